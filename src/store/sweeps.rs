//! A sweep is a design and the ordinary experiments made from it. Its status follows from theirs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::database::{Columns, Record, Transaction, locking, to_json};
use super::upkeep::even_on_a_full_disk;
use super::{Id, Notice, Page, PageRequest, Progress, Result, Status, Store, StoreError, events, fronts, queue};
use crate::evolve::sweep::{Design, Plan};
use crate::metrics::Estimate;
use crate::model::Makeup;

#[derive(Debug, Serialize, ToSchema)]
pub struct Sweep {
    pub id: Id,
    /// Once all have ended: `cancelled` if the sweep was, else `succeeded` if any experiment has.
    pub status: Status,
    pub counts: StatusCounts,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub design: Design,
}

/// How many of a sweep's experiments have each status.
#[derive(Debug, Serialize, ToSchema)]
pub struct StatusCounts {
    queued: u64,
    running: u64,
    succeeded: u64,
    failed: u64,
    cancelled: u64,
}

impl StatusCounts {
    pub fn ended(&self) -> usize {
        (self.succeeded + self.failed + self.cancelled) as usize
    }

    pub fn total(&self) -> usize {
        self.ended() + (self.queued + self.running) as usize
    }

    fn overall(&self, sweep_cancelled: bool) -> Status {
        match *self {
            _ if sweep_cancelled => Status::Cancelled,
            Self { queued: 1.., running: 0, succeeded: 0, failed: 0, .. } => Status::Queued,
            Self { queued: 1.., .. } | Self { running: 1.., .. } => Status::Running,
            Self { succeeded: 1.., .. } => Status::Succeeded,
            Self { failed: 1.., .. } => Status::Failed,
            _ => Status::Cancelled,
        }
    }
}

impl Record for Sweep {
    const KIND: &'static str = "sweep";

    fn read(row: &AnyRow) -> Result<Self> {
        let counts = StatusCounts {
            queued: row.count("queued")?,
            running: row.count("running")?,
            succeeded: row.count("succeeded")?,
            failed: row.count("failed")?,
            cancelled: row.count("cancelled")?,
        };
        Ok(Self {
            id: row.try_get("id")?,
            status: counts.overall(row.optional_time("cancelled_at")?.is_some()),
            counts,
            created_at: row.time("created_at")?,
            design: row.json("design")?,
        })
    }
}

/// One of a sweep's experiments.
#[derive(Debug)]
pub struct SweepMember {
    pub id: Id,
    pub status: Status,
    pub settings: Map<String, Value>,
    /// Its model's evaluation, by metric.
    pub scores: BTreeMap<String, Estimate>,
    pub makeup: Option<Makeup>,
    pub elapsed_s: Option<f64>,
    pub model_id: Option<Id>,
    pub error: Option<String>,
}

impl SweepMember {
    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            status: Status::read(row)?,
            settings: row.json("sweep_point")?,
            scores: row.json::<Option<_>>("scores")?.unwrap_or_default(),
            makeup: row.json("makeup")?,
            elapsed_s: row.json::<Option<Progress>>("progress")?.map(|progress| progress.elapsed_s),
            model_id: row.try_get("model_id")?,
            error: row.try_get("error")?,
        })
    }
}

macro_rules! select_sweeps {
    ($condition:literal) => {
        concat!(
            "SELECT s.*,
                (SELECT COUNT(*) FROM experiments WHERE sweep_id = s.id AND status = 'queued') AS queued,
                (SELECT COUNT(*) FROM experiments WHERE sweep_id = s.id AND status = 'running') AS running,
                (SELECT COUNT(*) FROM experiments WHERE sweep_id = s.id AND status = 'succeeded') AS succeeded,
                (SELECT COUNT(*) FROM experiments WHERE sweep_id = s.id AND status = 'failed') AS failed,
                (SELECT COUNT(*) FROM experiments WHERE sweep_id = s.id AND status = 'cancelled') AS cancelled
             FROM sweeps s ",
            $condition
        )
    };
}

async fn current_status(transaction: &mut Transaction, id: Id) -> Result<Status> {
    let row = sqlx::query(select_sweeps!("WHERE id = $1")).bind(id).fetch_optional(&mut **transaction).await?;
    Ok(Sweep::read(&row.ok_or_else(|| StoreError::not_found(Sweep::KIND, id))?)?.status)
}

impl Store {
    /// Queues every point of the plan, or none.
    pub async fn submit_sweep(&self, dataset: Id, plan: &Plan) -> Result<Id> {
        let id = Id::fresh();
        let mut transaction = self.database.begin().await?;
        let query = sqlx::query("INSERT INTO sweeps (id, design, created_at) SELECT $1, $2, now_ms FROM clock");
        query.bind(id).bind(to_json(&plan.design)).execute(&mut *transaction).await?;
        let first_turn = queue::current_turn(&mut transaction).await?;
        for (turn, point) in (first_turn..).zip(&plan.points) {
            queue::enqueue(&mut transaction, dataset, &point.params, turn, Some((id, &point.settings))).await?;
        }
        self.check_queue_length(&mut transaction).await?;
        self.record_key(&mut transaction, id).await?;
        transaction.commit().await?;
        self.notices.send(Notice::Queued);
        Ok(id)
    }

    pub async fn sweep(&self, id: Id) -> Result<Sweep> {
        self.database.find(select_sweeps!("WHERE id = $1"), id).await
    }

    pub async fn sweeps(&self, page: &PageRequest) -> Result<Page<Sweep>> {
        self.database.list(select_sweeps!("WHERE id < $1 ORDER BY id DESC LIMIT $2"), page).await
    }

    /// In the order of the plan.
    pub async fn sweep_members(&self, id: Id) -> Result<Vec<SweepMember>> {
        let query = sqlx::query(
            "SELECT id, status, sweep_point, scores, makeup, progress, error, model_id
             FROM experiments WHERE sweep_id = $1 ORDER BY turn",
        );
        query.bind(id).fetch_all(self.database.reader()).await?.iter().map(SweepMember::read).collect()
    }

    /// Cancels the experiments that have not ended. The others keep their results.
    pub async fn cancel_sweep(&self, id: Id) -> Result<()> {
        even_on_a_full_disk(&self.blobs, || self.record_sweep_cancelled(id)).await
    }

    async fn record_sweep_cancelled(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let query = "SELECT id FROM experiments WHERE sweep_id = $1 AND status IN ('queued', 'running') FOR UPDATE";
        let query = sqlx::query_scalar(locking(&transaction, query)).bind(id);
        let unfinished: Vec<Id> = query.fetch_all(&mut *transaction).await?;
        match current_status(&mut transaction, id).await? {
            Status::Cancelled => return Ok(()),
            Status::Queued | Status::Running => {}
            ended => return Err(StoreError::Conflict(format!("the sweep has already {ended}"))),
        }
        events::cancel_all(&mut transaction, id).await?;
        let query = "DELETE FROM checkpoints WHERE experiment_id IN (SELECT id FROM experiments WHERE sweep_id = $1)";
        sqlx::query(query).bind(id).execute(&mut *transaction).await?;
        let query = "UPDATE sweeps SET cancelled_at = (SELECT now_ms FROM clock) WHERE id = $1";
        sqlx::query(query).bind(id).execute(&mut *transaction).await?;
        transaction.commit().await?;
        unfinished.into_iter().for_each(|experiment| self.tell_cancelled(experiment));
        self.clear_stashes().await
    }

    /// Deletes the sweep and its experiments. Their models stay.
    pub async fn delete_sweep(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let status = current_status(&mut transaction, id).await?;
        if !status.has_ended() {
            return Err(StoreError::Conflict(format!("the sweep is {status}; cancel it first")));
        }
        let files = fronts::discard(&mut transaction, id).await?;
        sqlx::query("DELETE FROM sweeps WHERE id = $1").bind(id).execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.remove_fronts(&files).await;
        self.forget_deleted().await
    }
}
