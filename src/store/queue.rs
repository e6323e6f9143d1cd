//! The queue: who goes next, and claiming.
//!
//! Each sweep is a lane, and the lone experiments together are another. A lane's experiments have consecutive
//! turns, starting from the turn being served, so the lanes alternate however long each is.

use serde_json::{Map, Value};
use sqlx::Row;

use super::database::{Columns, Record, Transaction, locking, to_json};
use super::lapses::SUSPECT;
use super::{Claimant, Dataset, Experiment, Id, Lease, Notice, Result, Store, StoreError, events};
use crate::evolve::Params;

/// An experiment that a worker has claimed.
#[derive(Debug)]
pub struct Job {
    pub lease: Lease,
    pub dataset_id: Id,
    /// An error here fails this experiment, rather than the claim and with it the whole queue.
    pub params: Result<Params>,
    /// It was asked to finish before this attempt began.
    pub finish_requested: bool,
}

pub(super) async fn current_turn(transaction: &mut Transaction) -> Result<i64> {
    let query = "SELECT COALESCE((SELECT MAX(turn) FROM experiments WHERE status = 'running'),
                                 (SELECT MIN(turn) FROM experiments WHERE status = 'queued'), 0)";
    Ok(sqlx::query_scalar(query).fetch_one(&mut **transaction).await?)
}

pub(super) async fn next_lone_turn(transaction: &mut Transaction) -> Result<i64> {
    let query = "SELECT COALESCE(MAX(turn) + 1, 0) FROM experiments
                 WHERE sweep_id IS NULL AND status IN ('queued', 'running')";
    let after_the_others: i64 = sqlx::query_scalar(query).fetch_one(&mut **transaction).await?;
    Ok(after_the_others.max(current_turn(transaction).await?))
}

pub(super) async fn enqueue(
    transaction: &mut Transaction,
    dataset: Id,
    params: &Params,
    turn: i64,
    sweep: Option<(Id, &Map<String, Value>)>,
) -> Result<Experiment> {
    let (id, test) = (Id::fresh(), params.test_dataset_id.as_ref().and_then(|id| id.parse::<Id>().ok()));
    if let Some(test) = test {
        let found = sqlx::query("SELECT 1 FROM datasets WHERE id = $1").bind(test).fetch_optional(&mut **transaction);
        found.await?.ok_or_else(|| StoreError::not_found(Dataset::KIND, test))?;
    }
    let inserted = sqlx::query(
        "INSERT INTO experiments
             (id, dataset_id, sweep_id, sweep_point, params, status, last_event, turn, test_dataset_id, created_at)
         SELECT $1, datasets.id, $3, $4, $5, 'queued', 1, $6, $7, now_ms FROM datasets, clock WHERE datasets.id = $2
         RETURNING *",
    )
    .bind(id)
    .bind(dataset)
    .bind(sweep.map(|(sweep, _)| sweep))
    .bind(sweep.map(|(_, point)| to_json(point)))
    .bind(to_json(params))
    .bind(turn)
    .bind(test)
    .fetch_optional(&mut **transaction)
    .await?;
    events::announce_status(transaction, &inserted.ok_or_else(|| StoreError::not_found(Dataset::KIND, dataset))?).await
}

/// Puts a running experiment back at its old turn, and so at the front.
pub(super) async fn requeue(transaction: &mut Transaction, id: Id) -> Result<()> {
    let query = "UPDATE experiments SET status = 'queued', last_event = last_event + 1, lease_until = NULL
                 WHERE id = $1 RETURNING *";
    let row = sqlx::query(query).bind(id).fetch_one(&mut **transaction).await?;
    events::announce_status(transaction, &row).await.map(drop)
}

/// Those whose worker died go first, to any free slot, and nothing starts beside a suspect. Otherwise a process runs
/// one experiment of a sweep at a time, and keeps one of its slots from sweeps.
async fn start_next(transaction: &mut Transaction, claimant: &Claimant) -> Result<Option<Job>> {
    let query = "SELECT lapses, sweep_id FROM experiments WHERE status = 'running' AND holder = $1";
    let held: Vec<(i64, Option<Id>)> = sqlx::query_as(query).bind(claimant.id).fetch_all(&mut **transaction).await?;
    if held.iter().any(|&(lapses, _)| lapses >= SUSPECT) {
        return Ok(None);
    }
    let sweeps = held.iter().filter(|(_, sweep)| sweep.is_some()).count();
    let takes_a_sweep = sweeps == 0 || sweeps + 1 < claimant.slots;
    let query = "UPDATE experiments
        SET status = 'running', last_event = last_event + 1, attempt = attempt + 1, holder = $1,
            claimed_at = (SELECT now_ms FROM clock), started_at = COALESCE(started_at, (SELECT now_ms FROM clock)),
            lease_until = (SELECT now_ms FROM clock) + $2
        WHERE id = COALESCE(
            (SELECT id FROM experiments WHERE status = 'queued' AND lapses > 0
             ORDER BY lapses DESC, turn, id LIMIT 1 FOR UPDATE SKIP LOCKED),
            (SELECT id FROM experiments
             WHERE status = 'queued' AND (sweep_id IS NULL OR ($3 = 1 AND sweep_id NOT IN (
                 SELECT sweep_id FROM experiments WHERE status = 'running' AND holder = $1 AND sweep_id IS NOT NULL)))
             ORDER BY turn, id LIMIT 1 FOR UPDATE SKIP LOCKED))
        RETURNING *";
    let query = sqlx::query(locking(transaction, query)).bind(claimant.id).bind(claimant.term.as_millis() as i64);
    let query = query.bind(i64::from(takes_a_sweep));
    let Some(row) = query.fetch_optional(&mut **transaction).await? else { return Ok(None) };
    let experiment = events::announce_status(transaction, &row).await?.id;
    Ok(Some(Job {
        lease: Lease { experiment, attempt: row.try_get("attempt")?, term: claimant.term },
        dataset_id: row.try_get("dataset_id")?,
        params: row.json("params"),
        finish_requested: row.optional_time("finish_requested_at")?.is_some(),
    }))
}

impl Store {
    /// The experiment whose turn it is, under a lease that must be renewed within the claimant's term.
    ///
    /// `running` are those that the claimant is at work on. If it could not renew their leases, as on a full disk,
    /// that is no reason for it to take them from itself.
    pub async fn claim(&self, claimant: &Claimant, running: &[Id]) -> Result<Option<Job>> {
        let mut transaction = self.database.begin_concurrent().await?;
        let lapsed = self.take_back_lapsed(&mut transaction, claimant, running).await?;
        // What a busy worker takes back is offered to the idle ones first.
        let gives_way = self.is_shared() && !running.is_empty() && !lapsed.is_empty();
        let job = if gives_way { None } else { start_next(&mut transaction, claimant).await? };
        if job.is_some() || !lapsed.is_empty() {
            self.commit(transaction).await?;
        }
        if !lapsed.is_empty() {
            self.notices.send(Notice::Queued);
        }
        for id in lapsed.into_iter().chain(job.as_ref().map(|job| job.lease.experiment)) {
            self.notices.send(Notice::Events(id));
        }
        Ok(job)
    }

    /// How many experiments are queued and how many are running. Those that have ended cost nothing to leave out.
    pub async fn unfinished_counts(&self) -> Result<Vec<(String, i64)>> {
        let query = "SELECT status, COUNT(*) FROM experiments WHERE status IN ('queued', 'running') GROUP BY status";
        Ok(sqlx::query_as(query).fetch_all(self.database.reader()).await?)
    }
}
