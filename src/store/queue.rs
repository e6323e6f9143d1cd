//! The queue: who goes next, and claiming.
//!
//! Each sweep is a lane, and the lone experiments together are another. A lane's experiments have consecutive
//! turns, starting from the turn being served, so the lanes alternate however long each is.

use serde_json::{Map, Value};
use sqlx::Row;

use super::database::{Columns, Record, Transaction, to_json};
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
        "INSERT INTO experiments (id, dataset_id, sweep_id, sweep_point, params, status, turn, test_dataset_id, created_at)
         SELECT $1, datasets.id, $3, $4, $5, 'queued', $6, $7, now_ms FROM datasets, clock WHERE datasets.id = $2",
    )
    .bind(id)
    .bind(dataset)
    .bind(sweep.map(|(sweep, _)| sweep))
    .bind(sweep.map(|(_, point)| to_json(point)))
    .bind(to_json(params))
    .bind(turn)
    .bind(test)
    .execute(&mut **transaction)
    .await?;
    if inserted.rows_affected() == 0 {
        return Err(StoreError::not_found(Dataset::KIND, dataset));
    }
    events::announce_status(transaction, id).await
}

/// Puts a running experiment back at its old turn, and so at the front.
pub(super) async fn requeue(transaction: &mut Transaction, id: Id) -> Result<()> {
    let query = "UPDATE experiments SET status = 'queued', lease_until = NULL WHERE id = $1";
    sqlx::query(query).bind(id).execute(&mut **transaction).await?;
    events::announce_status(transaction, id).await.map(drop)
}

/// Suspects go first, and nothing starts beside one. A process runs one experiment of a sweep at a time,
/// and keeps one of its slots from sweeps.
async fn next_for(transaction: &mut Transaction, claimant: &Claimant) -> Result<Option<Id>> {
    let query = "SELECT lapses, sweep_id FROM experiments WHERE status = 'running' AND holder = $1";
    let held: Vec<(i64, Option<Id>)> = sqlx::query_as(query).bind(claimant.id).fetch_all(&mut **transaction).await?;
    if held.iter().any(|&(lapses, _)| lapses >= SUSPECT) {
        return Ok(None);
    }
    let query =
        "SELECT id FROM experiments WHERE status = 'queued' AND lapses >= $1 ORDER BY lapses DESC, turn, id LIMIT 1";
    if let Some(suspect) = sqlx::query_scalar(query).bind(SUSPECT).fetch_optional(&mut **transaction).await? {
        return Ok(Some(suspect));
    }
    let sweeps = held.iter().filter(|(_, sweep)| sweep.is_some()).count();
    let query = sqlx::query_scalar(
        "SELECT id FROM experiments
         WHERE status = 'queued' AND (sweep_id IS NULL OR ($2 = 1 AND sweep_id NOT IN (
             SELECT sweep_id FROM experiments WHERE status = 'running' AND holder = $1 AND sweep_id IS NOT NULL)))
         ORDER BY turn, id LIMIT 1",
    );
    let takes_a_sweep = sweeps == 0 || sweeps + 1 < claimant.slots;
    Ok(query.bind(claimant.id).bind(i64::from(takes_a_sweep)).fetch_optional(&mut **transaction).await?)
}

async fn start_next(transaction: &mut Transaction, claimant: &Claimant) -> Result<Option<Job>> {
    let Some(id) = next_for(transaction, claimant).await? else { return Ok(None) };
    let row = sqlx::query(
        "UPDATE experiments
         SET status = 'running', attempt = attempt + 1, holder = $2, claimed_at = (SELECT now_ms FROM clock),
             started_at = COALESCE(started_at, (SELECT now_ms FROM clock)), lease_until = (SELECT now_ms FROM clock) + $3
         WHERE id = $1 RETURNING attempt, dataset_id, params, finish_requested_at",
    )
    .bind(id)
    .bind(claimant.id)
    .bind(claimant.term.as_millis() as i64)
    .fetch_one(&mut **transaction)
    .await?;
    events::announce_status(transaction, id).await?;
    Ok(Some(Job {
        lease: Lease { experiment: id, attempt: row.try_get("attempt")?, term: claimant.term },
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
        let mut transaction = self.database.begin().await?;
        let mut changed = self.take_back_lapsed(&mut transaction, claimant, running).await?;
        let job = start_next(&mut transaction, claimant).await?;
        changed.extend(job.as_ref().map(|job| job.lease.experiment));
        if !changed.is_empty() {
            self.commit(transaction).await?;
        }
        changed.into_iter().for_each(|id| self.notices.send(Notice::Events(id)));
        Ok(job)
    }
}
