//! What the pages read: records with only the parts that a list shows, and a long history thinned for a plot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::database::{Columns, Record};
use super::{Dataset, Experiment, Id, Page, PageRequest, Result, SavedModel, Store};
use crate::evolve::Generation;
use crate::metrics::Estimate;
use crate::model::Makeup;

/// A search gains most at its start, so these generations are never thinned.
const FIRST_GENERATIONS: i64 = 16;

#[derive(Debug)]
pub struct DatasetOverview {
    pub id: Id,
    pub name: String,
    pub bytes: u64,
    pub created_at: Timestamp,
    pub rows: usize,
    pub columns: usize,
}

impl Record for DatasetOverview {
    const KIND: &'static str = Dataset::KIND;

    fn read(row: &AnyRow) -> Result<Self> {
        #[derive(Deserialize)]
        struct Shape {
            rows: usize,
            columns: Vec<IgnoredAny>,
        }
        let Shape { rows, columns } = row.json("profile")?;
        let (id, name) = (row.try_get("id")?, row.try_get("name")?);
        Ok(Self {
            id,
            name,
            bytes: row.count("bytes")?,
            created_at: row.time("created_at")?,
            rows,
            columns: columns.len(),
        })
    }
}

#[derive(Debug)]
pub struct ExperimentOverview {
    pub experiment: Experiment,
    pub settings: Value,
    /// The settings that its sweep chose for it.
    pub sweep_point: Option<Value>,
    pub dataset_id: Id,
    /// None once the dataset is deleted.
    pub dataset_name: Option<String>,
    /// Its model's evaluation, by metric.
    pub scores: BTreeMap<String, Estimate>,
    pub makeup: Option<Makeup>,
    pub is_finishing: bool,
}

impl Record for ExperimentOverview {
    const KIND: &'static str = Experiment::KIND;

    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            experiment: Experiment::read(row)?,
            settings: row.json("params")?,
            sweep_point: row.json("sweep_point")?,
            dataset_id: row.try_get("dataset_id")?,
            dataset_name: row.try_get("dataset_name")?,
            scores: row.json::<Option<_>>("scores")?.unwrap_or_default(),
            makeup: row.json("makeup")?,
            is_finishing: row.optional_time("finish_requested_at")?.is_some(),
        })
    }
}

#[derive(Debug)]
pub struct ModelOverview {
    pub id: Id,
    pub experiment_id: Option<Id>,
    pub bytes: u64,
    pub created_at: Timestamp,
    pub target: String,
    /// Those of its experiment, if that is still there.
    pub name: Option<String>,
    pub dataset_name: Option<String>,
    pub scores: BTreeMap<String, Estimate>,
}

impl Record for ModelOverview {
    const KIND: &'static str = SavedModel::KIND;

    fn read(row: &AnyRow) -> Result<Self> {
        #[derive(Deserialize)]
        struct Summary {
            target: String,
            evaluation: Evaluation,
        }
        #[derive(Deserialize)]
        struct Evaluation {
            metrics: BTreeMap<String, Value>,
        }
        let Summary { target, evaluation } = row.json("summary")?;
        // An imported model's score can be no number, and must not take the list down with it.
        let readable = |(name, score): (String, Value)| Some((name, serde_json::from_value::<Estimate>(score).ok()?));
        Ok(Self {
            id: row.try_get("id")?,
            experiment_id: row.try_get("experiment_id")?,
            bytes: row.count("bytes")?,
            created_at: row.time("created_at")?,
            target,
            name: row.json::<Value>("params")?["name"].as_str().map(str::to_owned),
            dataset_name: row.try_get("dataset_name")?,
            scores: evaluation.metrics.into_iter().filter_map(readable).collect(),
        })
    }
}

macro_rules! select_experiments {
    ($condition:literal) => {
        concat!(
            "SELECT e.*, d.name AS dataset_name FROM experiments e
             LEFT JOIN datasets d ON d.id = e.dataset_id ",
            $condition
        )
    };
}

macro_rules! select_models {
    ($condition:literal) => {
        concat!(
            "SELECT m.*, e.params, d.name AS dataset_name FROM models m
             LEFT JOIN experiments e ON e.id = m.experiment_id LEFT JOIN datasets d ON d.id = e.dataset_id ",
            $condition
        )
    };
}

impl Store {
    pub async fn dataset_overviews(&self, page: &PageRequest) -> Result<Page<DatasetOverview>> {
        self.database.list("SELECT * FROM datasets WHERE id < $1 ORDER BY id DESC LIMIT $2", page).await
    }

    /// The ids and names of the newest datasets.
    pub async fn dataset_names(&self, most: usize) -> Result<Vec<(Id, String)>> {
        let query = sqlx::query_as("SELECT id, name FROM datasets ORDER BY id DESC LIMIT $1");
        Ok(query.bind(most as i64).fetch_all(self.database.reader()).await?)
    }

    pub async fn experiment_overview(&self, id: Id) -> Result<ExperimentOverview> {
        self.database.find(select_experiments!("WHERE e.id = $1"), id).await
    }

    pub async fn experiment_overviews(&self, page: &PageRequest) -> Result<Page<ExperimentOverview>> {
        self.database.list(select_experiments!("WHERE e.id < $1 ORDER BY e.id DESC LIMIT $2"), page).await
    }

    pub async fn model_overview(&self, id: Id) -> Result<ModelOverview> {
        self.database.find(select_models!("WHERE m.id = $1"), id).await
    }

    pub async fn model_overviews(&self, page: &PageRequest) -> Result<Page<ModelOverview>> {
        self.database.list(select_models!("WHERE m.id < $1 ORDER BY m.id DESC LIMIT $2"), page).await
    }

    /// The first generations, the last one, and at most `most` at even steps between.
    pub async fn sampled_generations(&self, id: Id, most: u32) -> Result<Vec<Generation>> {
        let query = sqlx::query(
            "WITH latest AS (SELECT MAX(generation) AS last FROM events WHERE experiment_id = $1)
             SELECT data FROM latest, events WHERE experiment_id = $1 AND generation >= 0
               AND (generation < $3 OR generation = last OR generation % (last / $2 + 1) = 0)
             ORDER BY generation",
        );
        let query = query.bind(id).bind(i64::from(most)).bind(FIRST_GENERATIONS);
        query.fetch_all(self.database.reader()).await?.iter().map(|row| row.json("data")).collect()
    }
}
