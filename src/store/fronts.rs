//! An experiment's latency front: a record for each point, and one file from which any of them can be made a model.
//! A front belongs to the experiment's latest success, and goes when that is replaced or the experiment is deleted.

use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::blobs::Shelf;
use super::database::{Columns, Record, Transaction, to_json};
use super::{Id, NewModel, Page, PageRequest, Result, Store, StoreError, loose};
use crate::evolve::{Front, Kit, Point};

const SHELVES: &[Shelf] = &[Shelf::Fronts];

#[derive(Debug, Serialize, ToSchema)]
pub struct FrontPoint {
    pub id: Id,
    /// The model that it is saved as. Null until it is saved, and after that model is deleted.
    pub model_id: Option<Id>,
    /// Whether it is the experiment's own model, which is always the last point.
    pub is_winner: bool,
    #[serde(flatten)]
    pub point: Point,
    #[serde(skip)]
    pub experiment_id: Id,
    /// Its place on the front, from 0.
    #[serde(skip)]
    pub number: usize,
    /// The file that it is made from; the winner has none.
    #[serde(skip)]
    pub file: Option<Id>,
}

impl Record for FrontPoint {
    const KIND: &'static str = "point";

    fn read(row: &AnyRow) -> Result<Self> {
        let file: Option<Id> = row.try_get("front_id")?;
        Ok(Self {
            id: row.try_get("id")?,
            model_id: row.try_get("model_id")?,
            is_winner: file.is_none(),
            point: row.json("point")?,
            experiment_id: row.try_get("experiment_id")?,
            number: row.count("number")? as usize,
            file,
        })
    }
}

/// A front in the form that is stored.
#[derive(Debug)]
pub(super) struct NewFront {
    points: Vec<String>,
    file: Option<Vec<u8>>,
}

impl NewFront {
    pub fn of(front: &Front) -> Self {
        Self { points: front.points.iter().map(to_json).collect(), file: front.kit.as_ref().map(Kit::to_bytes) }
    }

    /// `file` is from [`Store::with_front_file`], and `model` is the last point's.
    pub async fn insert(
        &self,
        transaction: &mut Transaction,
        experiment: Id,
        file: Option<Id>,
        model: Id,
    ) -> Result<()> {
        if let Some(file) = file {
            let query = sqlx::query("INSERT INTO fronts (id, experiment_id) VALUES ($1, $2)");
            query.bind(file).bind(experiment).execute(&mut **transaction).await?;
            loose::adopt(transaction, file).await?;
        }
        for (number, point) in self.points.iter().enumerate() {
            let is_winner = number + 1 == self.points.len();
            sqlx::query(
                "INSERT INTO front_points (id, experiment_id, number, point, front_id, model_id)
                 VALUES ($1, $2, $3, $4, $5, $6)",
            )
            .bind(Id::fresh())
            .bind(experiment)
            .bind(number as i64)
            .bind(point)
            .bind(file.filter(|_| !is_winner))
            .bind(is_winner.then_some(model))
            .execute(&mut **transaction)
            .await?;
        }
        Ok(())
    }
}

/// Deletes the fronts of an experiment, or of a sweep's. [`Store::remove_fronts`] follows the commit, with the answer.
pub(super) async fn discard(transaction: &mut Transaction, owner: Id) -> Result<Vec<Id>> {
    macro_rules! delete_from {
        ($table:literal) => {
            concat!(
                "DELETE FROM ",
                $table,
                " WHERE experiment_id IN (SELECT id FROM experiments WHERE id = $1 OR sweep_id = $1) RETURNING id"
            )
        };
    }
    sqlx::query(delete_from!("front_points")).bind(owner).fetch_all(&mut **transaction).await?;
    let files: Vec<Id> = sqlx::query_scalar(delete_from!("fronts")).bind(owner).fetch_all(&mut **transaction).await?;
    for &file in &files {
        loose::discard(transaction, SHELVES, file).await?;
    }
    Ok(files)
}

impl Store {
    /// Writes the front's file, if it has one, and then runs `record`, which commits [`NewFront::insert`].
    pub(super) async fn with_front_file<F>(&self, front: &NewFront, record: impl FnOnce(Option<Id>) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let Some(bytes) = &front.file else { return record(None).await };
        let store = |file| async move {
            self.blobs.write(bytes, Shelf::Fronts, file).await?;
            record(Some(file)).await
        };
        self.with_new_files(SHELVES, store).await.map(drop)
    }

    pub(super) async fn remove_fronts(&self, files: &[Id]) {
        if !files.is_empty() {
            self.remove_discarded(SHELVES, files).await;
        }
    }

    /// Cheapest first. Empty until the experiment has succeeded.
    pub async fn front(&self, experiment: Id, page: &PageRequest) -> Result<Page<FrontPoint>> {
        self.experiment(experiment).await?;
        let query = "SELECT * FROM front_points WHERE experiment_id = $1 AND number > $2 ORDER BY number LIMIT $3";
        let query = sqlx::query(query).bind(experiment).bind(page.cursor(-1_i64)?).bind(page.rows_to_fetch());
        let rows = query.fetch_all(self.database.reader()).await?;
        let points = rows.iter().map(|row| FrontPoint::read(row).map(|point| (point.number, point)));
        Ok(page.page(points.collect::<Result<_>>()?))
    }

    pub async fn front_point(&self, experiment: Id, id: Id) -> Result<FrontPoint> {
        let point: FrontPoint = self.database.find("SELECT * FROM front_points WHERE id = $1", id).await?;
        if point.experiment_id == experiment { Ok(point) } else { Err(StoreError::not_found(FrontPoint::KIND, id)) }
    }

    pub async fn front_file(&self, file: Id) -> Result<Option<Vec<u8>>> {
        self.blobs.read(Shelf::Fronts, file).await
    }

    /// A conflict if the point has been saved meanwhile, or is gone.
    pub async fn save_point(&self, point: &FrontPoint, model: &NewModel) -> Result<Id> {
        let store = |id| async move {
            self.write_model_file(model, id).await?;
            let mut transaction = self.database.begin().await?;
            // Touching the row holds it, and with it the experiment, until the commit.
            let query = sqlx::query("UPDATE front_points SET model_id = NULL WHERE id = $1 AND model_id IS NULL");
            if query.bind(point.id).execute(&mut *transaction).await?.rows_affected() == 0 {
                return Err(StoreError::Conflict("the point has just been saved, or its front replaced".into()));
            }
            model.insert(&mut transaction, id, Some(point.experiment_id)).await?;
            let query = sqlx::query("UPDATE front_points SET model_id = $2 WHERE id = $1");
            query.bind(point.id).bind(id).execute(&mut *transaction).await?;
            self.commit(transaction).await
        };
        self.with_new_files(Shelf::OF_A_MODEL, store).await
    }
}
