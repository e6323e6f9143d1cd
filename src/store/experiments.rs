//! An experiment's record, and what its owner can do to it: submit, cancel, finish early, continue and delete.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::database::{Columns, Record, Transaction, locking, storable, to_json};
use super::upkeep::even_on_a_full_disk;
use super::{Id, Notice, Page, PageRequest, Result, Store, StoreError, checkpoints, events, fronts, queue};
use crate::evolve::{Params, StopReason, Trial};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Queued, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub(super) fn read(row: &AnyRow) -> Result<Self> {
        let name: String = row.try_get("status")?;
        Self::ALL.into_iter().find(|status| status.name() == name).ok_or(StoreError::Damaged("status"))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// From 0 to 1: how much of the time limit or of the generations is used, whichever is more.
    pub fraction: f64,
    /// The latest generation; null before the first.
    pub generation: Option<u32>,
    pub best_ever: Option<f64>,
    pub elapsed_s: f64,
}

/// Learners that could not be fitted. The search goes on without them.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct FailedFits {
    pub count: usize,
    /// How often each reason was given.
    pub reasons: BTreeMap<String, usize>,
}

impl FailedFits {
    pub fn among(trials: &[Trial]) -> Self {
        let mut reasons = BTreeMap::new();
        for reason in trials.iter().filter_map(|trial| trial.error.as_ref()) {
            *reasons.entry(reason.to_string()).or_default() += 1;
        }
        Self { count: reasons.values().sum(), reasons }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Experiment {
    pub id: Id,
    pub status: Status,
    /// Every setting, with defaults filled in. It can be posted again.
    #[schema(value_type = Params)]
    pub params: Box<RawValue>,
    pub progress: Progress,
    pub stop_reason: Option<StopReason>,
    /// Its latest model. Null until the experiment succeeds, and after that model is deleted.
    pub model_id: Option<Id>,
    pub notes: Vec<String>,
    /// Why the experiment failed.
    pub error: Option<String>,
    pub failed_fits: FailedFits,
    pub sweep_id: Option<Id>,
    /// How many times a worker has started it.
    pub attempt: u64,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

impl Record for Experiment {
    const KIND: &'static str = "experiment";

    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            status: Status::read(row)?,
            params: row.json("params")?,
            progress: row.json::<Option<_>>("progress")?.unwrap_or_default(),
            stop_reason: row.json("stop_reason")?,
            model_id: row.try_get("model_id")?,
            notes: row.json::<Option<_>>("notes")?.unwrap_or_default(),
            error: row.try_get("error")?,
            failed_fits: row.json::<Option<_>>("failed_fits")?.unwrap_or_default(),
            sweep_id: row.try_get("sweep_id")?,
            attempt: row.count("attempt")?,
            created_at: row.time("created_at")?,
            started_at: row.optional_time("started_at")?,
            ended_at: row.optional_time("ended_at")?,
        })
    }
}

/// A query for experiments, as `e`.
macro_rules! select_experiments {
    ($condition:literal) => {
        concat!("SELECT e.* FROM experiments e ", $condition)
    };
}

/// The experiment, which no worker can then change until `transaction` ends.
async fn current(transaction: &mut Transaction, id: Id) -> Result<Experiment> {
    let query = locking(transaction, select_experiments!("WHERE e.id = $1 FOR UPDATE"));
    let row = sqlx::query(query).bind(id).fetch_optional(&mut **transaction).await?;
    Experiment::read(&row.ok_or_else(|| StoreError::not_found(Experiment::KIND, id))?)
}

/// Gives an experiment its last status, which also voids its lease.
pub(super) async fn end(transaction: &mut Transaction, id: Id, status: Status, error: Option<&str>) -> Result<()> {
    let row = sqlx::query(
        "UPDATE experiments
         SET status = $2, last_event = last_event + 1, error = $3, lease_until = NULL,
             ended_at = (SELECT now_ms FROM clock)
         WHERE id = $1 RETURNING *",
    )
    .bind(id)
    .bind(status.name())
    .bind(error.map(storable))
    .fetch_one(&mut **transaction)
    .await?;
    // A sweep's experiment cannot be continued.
    if events::announce_status(transaction, &row).await?.sweep_id.is_some() {
        checkpoints::forget(transaction, id).await?;
    }
    Ok(())
}

impl Store {
    pub async fn submit(&self, dataset: Id, params: &Params) -> Result<Experiment> {
        let mut transaction = self.database.begin().await?;
        let turn = queue::next_lone_turn(&mut transaction).await?;
        let experiment = queue::enqueue(&mut transaction, dataset, params, turn, None).await?;
        self.check_queue_length(&mut transaction).await?;
        self.record_key(&mut transaction, experiment.id).await?;
        transaction.commit().await?;
        self.notices.send(Notice::Queued);
        Ok(experiment)
    }

    pub async fn experiment(&self, id: Id) -> Result<Experiment> {
        self.database.find(select_experiments!("WHERE e.id = $1"), id).await
    }

    pub async fn experiments(&self, page: &PageRequest) -> Result<Page<Experiment>> {
        self.database.list(select_experiments!("WHERE e.id < $1 ORDER BY e.id DESC LIMIT $2"), page).await
    }

    /// Takes effect at once: the worker's lease is void, so it can save nothing more.
    pub async fn cancel(&self, id: Id) -> Result<()> {
        even_on_a_full_disk(&self.blobs, || self.record_cancelled(id)).await
    }

    async fn record_cancelled(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        match current(&mut transaction, id).await?.status {
            Status::Cancelled => return Ok(()),
            Status::Queued | Status::Running => end(&mut transaction, id, Status::Cancelled, None).await?,
            ended => return Err(StoreError::Conflict(format!("the experiment has already {ended}"))),
        }
        transaction.commit().await?;
        self.tell_cancelled(id);
        self.clear_stashes().await
    }

    pub(super) fn tell_cancelled(&self, id: Id) {
        self.notices.send(Notice::Stop(id));
        self.notices.send(Notice::Events(id));
    }

    /// Asks the worker to stop and keep the best so far.
    pub async fn request_finish(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let status = current(&mut transaction, id).await?.status;
        if status.has_ended() {
            return Err(StoreError::Conflict(format!("the experiment has already ended: its status is `{status}`")));
        }
        sqlx::query("UPDATE experiments SET finish_requested_at = (SELECT now_ms FROM clock) WHERE id = $1")
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        self.notices.send(Notice::Stop(id));
        Ok(())
    }

    /// Queues an experiment that has ended again, with the limits in `params`, unless it has run since it was `seen`.
    pub async fn requeue_ended(&self, seen: &Experiment, params: &Params) -> Result<Experiment> {
        let mut transaction = self.database.begin().await?;
        let turn = queue::next_lone_turn(&mut transaction).await?;
        let updated = sqlx::query(
            "UPDATE experiments
             SET status = 'queued', last_event = last_event + 1, params = $3, turn = $4, deaths = 0, lapses = 0,
                 finish_requested_at = NULL, stop_reason = NULL, error = NULL, ended_at = NULL
             WHERE id = $1 AND attempt = $2 AND status NOT IN ('queued', 'running')
               AND dataset_id IN (SELECT id FROM datasets)
               AND COALESCE(test_dataset_id, dataset_id) IN (SELECT id FROM datasets)
             RETURNING *",
        )
        .bind(seen.id)
        .bind(seen.attempt as i64)
        .bind(to_json(params))
        .bind(turn)
        .fetch_optional(&mut *transaction)
        .await?;
        let Some(row) = updated else {
            return Err(StoreError::Conflict(
                "the experiment has just run again, or a dataset that it needs is deleted".into(),
            ));
        };
        self.check_queue_length(&mut transaction).await?;
        let experiment = events::announce_status(&mut transaction, &row).await?;
        self.commit(transaction).await?;
        self.notices.send(Notice::Queued);
        Ok(experiment)
    }

    /// Deletes the record, its history and its front. Its models stay.
    pub async fn delete_experiment(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let Experiment { status, sweep_id, .. } = current(&mut transaction, id).await?;
        if let Some(sweep) = sweep_id {
            return Err(StoreError::Conflict(format!("the experiment is part of sweep `{sweep}`; delete the sweep")));
        }
        if !status.has_ended() {
            return Err(StoreError::Conflict(format!("the experiment is {status}; cancel it first")));
        }
        let files = fronts::discard(&mut transaction, id).await?;
        sqlx::query("DELETE FROM experiments WHERE id = $1").bind(id).execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.remove_fronts(&files).await;
        self.forget_deleted().await
    }
}
