//! A dataset is the file as it was uploaded, the options that it is read with, and its profile.

use jiff::Timestamp;
use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::blobs::Shelf;
use super::database::{Columns, Record, to_json};
use super::upkeep::even_on_a_full_disk;
use super::{Id, LocalFile, Page, PageRequest, Result, Staged, Store, StoreError, loose};
use crate::data::{Profile, ReadOptions};

#[derive(Debug, Serialize, ToSchema)]
pub struct Dataset {
    pub id: Id,
    pub name: String,
    /// The size of the file as uploaded.
    pub bytes: u64,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// What the upload's query said about reading the file.
    #[schema(value_type = Object)]
    pub options: ReadOptions,
    #[serde(flatten)]
    pub profile: Profile,
}

impl Record for Dataset {
    const KIND: &'static str = "dataset";

    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            bytes: row.count("bytes")?,
            created_at: row.time("created_at")?,
            options: row.json("options")?,
            profile: row.json("profile")?,
        })
    }
}

impl Store {
    pub async fn add_dataset(&self, name: &str, file: Staged, options: &ReadOptions, profile: &Profile) -> Result<Id> {
        let (bytes, checksum) = (file.bytes(), file.checksum());
        let store = |id| async move {
            self.blobs.keep(file, Shelf::Datasets, id).await?;
            let mut transaction = self.database.begin().await?;
            sqlx::query(
                "INSERT INTO datasets (id, name, bytes, options, profile, checksum, created_at)
                 SELECT $1, $2, $3, $4, $5, $6, now_ms FROM clock",
            )
            .bind(id)
            .bind(name)
            .bind(bytes as i64)
            .bind(to_json(options))
            .bind(to_json(profile))
            .bind(checksum)
            .execute(&mut *transaction)
            .await?;
            loose::adopt(&mut transaction, id).await?;
            self.record_key(&mut transaction, id).await?;
            self.commit(transaction).await
        };
        self.with_new_files(&[Shelf::Datasets], store).await
    }

    pub async fn dataset(&self, id: Id) -> Result<Dataset> {
        self.database.find("SELECT * FROM datasets WHERE id = $1", id).await
    }

    pub async fn datasets(&self, page: &PageRequest) -> Result<Page<Dataset>> {
        self.database.list("SELECT * FROM datasets WHERE id < $1 ORDER BY id DESC LIMIT $2", page).await
    }

    /// The file, once it is found to be as it was uploaded.
    pub async fn checked_dataset_file(&self, id: Id) -> Result<LocalFile> {
        self.checked_file(Shelf::Datasets, Dataset::KIND, id).await
    }

    /// The checkpoints of its experiments go with it.
    pub async fn delete_dataset(&self, id: Id) -> Result<()> {
        even_on_a_full_disk(&self.blobs, || self.delete_dataset_record(id)).await?;
        self.remove_discarded(&[Shelf::Datasets], &[id]).await;
        self.clear_stashes().await?;
        self.forget_deleted().await
    }

    async fn delete_dataset_record(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let user: Option<Id> = sqlx::query_scalar(
            "SELECT id FROM experiments WHERE status IN ('queued', 'running') AND $1 IN (dataset_id, test_dataset_id) LIMIT 1",
        )
        .bind(id)
        .fetch_optional(&mut *transaction)
        .await?;
        if let Some(user) = user {
            return Err(StoreError::Conflict(format!(
                "experiment `{user}` is using this dataset; cancel it or wait for it to end"
            )));
        }
        let deleted = sqlx::query("DELETE FROM datasets WHERE id = $1").bind(id).execute(&mut *transaction).await?;
        if deleted.rows_affected() == 0 {
            return Err(StoreError::not_found(Dataset::KIND, id));
        }
        loose::discard(&mut transaction, &[Shelf::Datasets], id).await?;
        let query = "DELETE FROM checkpoints WHERE experiment_id IN (SELECT id FROM experiments WHERE dataset_id = $1)";
        sqlx::query(query).bind(id).execute(&mut *transaction).await?;
        self.commit(transaction).await
    }
}
