//! A saved model is its file and a summary of it, so that listing models opens no file.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use super::aliases::check_unaliased;
use super::blobs::Shelf;
use super::database::{Columns, Record, Transaction, to_json};
use super::upkeep::even_on_a_full_disk;
use super::{Id, LocalFile, Notice, Page, PageRequest, Result, Store, StoreError, loose};
use crate::model::{HeldOut, Model, Summary};

#[derive(Debug, Serialize, ToSchema)]
pub struct SavedModel {
    pub id: Id,
    /// Null if the model was imported, or its experiment deleted.
    pub experiment_id: Option<Id>,
    /// The size of the model's file.
    pub bytes: u64,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(flatten)]
    #[schema(value_type = Summary)]
    pub summary: Map<String, Value>,
}

impl Record for SavedModel {
    const KIND: &'static str = "model";

    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            experiment_id: row.try_get("experiment_id")?,
            bytes: row.count("bytes")?,
            created_at: row.time("created_at")?,
            summary: row.json("summary")?,
        })
    }
}

/// A model in the form that is stored.
#[derive(Debug)]
pub struct NewModel {
    file: Vec<u8>,
    predictions: Option<Vec<u8>>,
    checksum: i64,
    summary: String,
}

impl NewModel {
    /// Encodes the whole model, so it belongs on a blocking thread.
    pub fn of(model: &Model) -> Self {
        let file = model.to_bytes();
        Self { checksum: xxh3_64(&file).cast_signed(), file, predictions: None, summary: to_json(&model.summary()) }
    }

    pub fn with_held_out(self, held_out: &HeldOut) -> Self {
        Self { predictions: Some(held_out.to_bytes()), ..self }
    }

    pub(super) async fn insert(&self, transaction: &mut Transaction, id: Id, experiment: Option<Id>) -> Result<()> {
        sqlx::query(
            "INSERT INTO models (id, experiment_id, bytes, summary, checksum, created_at)
             SELECT $1, $2, $3, $4, $5, now_ms FROM clock",
        )
        .bind(id)
        .bind(experiment)
        .bind(self.file.len() as i64)
        .bind(&self.summary)
        .bind(self.checksum)
        .execute(&mut **transaction)
        .await?;
        loose::adopt(transaction, id).await
    }
}

impl Store {
    pub(super) async fn write_model_file(&self, model: &NewModel, id: Id) -> Result<()> {
        if let Some(predictions) = &model.predictions {
            self.blobs.write(predictions, Shelf::Predictions, id).await?;
        }
        self.blobs.write(&model.file, Shelf::Models, id).await
    }

    pub async fn import_model(&self, model: &NewModel) -> Result<Id> {
        let store = |id| async move {
            self.write_model_file(model, id).await?;
            let mut transaction = self.database.begin().await?;
            model.insert(&mut transaction, id, None).await?;
            self.record_key(&mut transaction, id).await?;
            self.commit(transaction).await
        };
        self.with_new_files(Shelf::OF_A_MODEL, store).await
    }

    pub async fn model(&self, id: Id) -> Result<SavedModel> {
        self.database.find("SELECT * FROM models WHERE id = $1", id).await
    }

    pub async fn models(&self, page: &PageRequest) -> Result<Page<SavedModel>> {
        self.database.list("SELECT * FROM models WHERE id < $1 ORDER BY id DESC LIMIT $2", page).await
    }

    /// The file, once it is found to be as it was saved.
    pub async fn model_file(&self, id: Id) -> Result<LocalFile> {
        self.checked_file(Shelf::Models, SavedModel::KIND, id).await
    }

    /// The bytes of a model's held-out predictions, if it has any.
    pub async fn predictions_file(&self, id: Id) -> Result<Option<Vec<u8>>> {
        self.blobs.read(Shelf::Predictions, id).await
    }

    pub async fn delete_model(&self, id: Id) -> Result<()> {
        even_on_a_full_disk(&self.blobs, || self.delete_model_record(id)).await?;
        self.remove_discarded(Shelf::OF_A_MODEL, &[id]).await;
        self.forget_deleted().await
    }

    async fn delete_model_record(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        check_unaliased(&mut transaction, id).await?;
        // A worker locks its experiment and then the model that it points to. The opposite order could deadlock.
        let query = sqlx::query("UPDATE experiments SET model_id = NULL WHERE model_id = $1");
        query.bind(id).execute(&mut *transaction).await?;
        let deleted = sqlx::query("DELETE FROM models WHERE id = $1").bind(id).execute(&mut *transaction).await?;
        if deleted.rows_affected() == 0 {
            return Err(StoreError::not_found(SavedModel::KIND, id));
        }
        loose::discard(&mut transaction, Shelf::OF_A_MODEL, id).await?;
        self.commit_and_tell(transaction, Notice::ModelDeleted).await
    }

    /// Those of `models` that are no longer there.
    pub async fn deleted_among(&self, mut models: Vec<Id>) -> Result<Vec<Id>> {
        if !models.is_empty() {
            // An id is only hexadecimal digits and hyphens.
            let list = models.iter().map(|id| format!("'{id}'")).collect::<Vec<_>>().join(", ");
            let query = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("SELECT id FROM models WHERE id IN ({list})")));
            let rows = query.fetch_all(self.database.reader()).await?;
            let present = rows.iter().map(|row| row.try_get("id")).collect::<Result<HashSet<Id>, _>>()?;
            models.retain(|id| !present.contains(id));
        }
        Ok(models)
    }
}
