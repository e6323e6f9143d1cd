//! The queue: who goes next, claiming, and taking back the work of workers that have died.
//!
//! Each sweep is a lane, and the lone experiments together are another. A lane's experiments have consecutive
//! turns, starting from the turn being served, so the lanes alternate however long each is.

use std::time::Duration;

use serde_json::{Map, Value};
use sqlx::Row;

use super::database::{Columns, Record, Transaction, to_json};
use super::{Dataset, Experiment, Id, Lease, Notice, Result, Status, Store, StoreError, events, experiments};
use crate::evolve::Params;

/// An experiment fails once this many of its workers have died, since it is then likely to be the cause.
pub(super) const MAX_LAPSES: i64 = 5;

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
    let id = Id::fresh();
    let inserted = sqlx::query(
        "INSERT INTO experiments (id, dataset_id, sweep_id, sweep_point, params, status, turn, created_at)
         SELECT $1, datasets.id, $3, $4, $5, 'queued', $6, now_ms FROM datasets, clock WHERE datasets.id = $2",
    )
    .bind(id)
    .bind(dataset)
    .bind(sweep.map(|(sweep, _)| sweep))
    .bind(sweep.map(|(_, point)| to_json(point)))
    .bind(to_json(params))
    .bind(turn)
    .execute(&mut **transaction)
    .await?;
    if inserted.rows_affected() == 0 {
        return Err(StoreError::not_found(Dataset::KIND, dataset));
    }
    events::announce_status(transaction, id).await
}

/// Puts a running experiment back at its old turn, and so at the front.
pub(super) async fn requeue(transaction: &mut Transaction, id: Id, lapses: i64) -> Result<()> {
    sqlx::query("UPDATE experiments SET status = 'queued', lease_until = NULL, lapses = lapses + $2 WHERE id = $1")
        .bind(id)
        .bind(lapses)
        .execute(&mut **transaction)
        .await?;
    events::announce_status(transaction, id).await.map(drop)
}

/// Requeues or fails each experiment whose lease has run out, and returns them.
async fn take_back_lapsed(transaction: &mut Transaction) -> Result<Vec<Id>> {
    let query = "SELECT id, lapses FROM experiments, clock WHERE status = 'running' AND lease_until <= now_ms";
    let lapsed: Vec<(Id, i64)> = sqlx::query_as(query).fetch_all(&mut **transaction).await?;
    for &(id, lapses) in &lapsed {
        tracing::warn!(experiment_id = %id, "the worker's lease ran out");
        if lapses + 1 < MAX_LAPSES {
            requeue(transaction, id, 1).await?;
        } else {
            let error = format!(
                "the process died {MAX_LAPSES} times while running this experiment; it may be running out of memory"
            );
            experiments::end(transaction, id, Status::Failed, Some(&error)).await?;
        }
    }
    Ok(lapsed.into_iter().map(|(id, _)| id).collect())
}

async fn start_next(transaction: &mut Transaction, term: Duration) -> Result<Option<Job>> {
    let row = sqlx::query(
        "UPDATE experiments
         SET status = 'running', attempt = attempt + 1, progress = NULL, notes = NULL,
             started_at = (SELECT now_ms FROM clock), lease_until = (SELECT now_ms FROM clock) + $1
         WHERE id = (SELECT id FROM experiments WHERE status = 'queued' ORDER BY turn, id LIMIT 1)
         RETURNING id, attempt, dataset_id, params, finish_requested_at",
    )
    .bind(term.as_millis() as i64)
    .fetch_optional(&mut **transaction)
    .await?;
    let Some(row) = row else { return Ok(None) };
    let lease = Lease { experiment: row.try_get("id")?, attempt: row.try_get("attempt")?, term };
    // The search starts afresh, so an earlier attempt's generations are not the history of its model.
    events::forget_generations(transaction, lease.experiment).await?;
    events::announce_status(transaction, lease.experiment).await?;
    Ok(Some(Job {
        lease,
        dataset_id: row.try_get("dataset_id")?,
        params: row.json("params"),
        finish_requested: row.optional_time("finish_requested_at")?.is_some(),
    }))
}

impl Store {
    /// The experiment whose turn it is, under a lease that must be renewed within `term`.
    pub async fn claim(&self, term: Duration) -> Result<Option<Job>> {
        let mut transaction = self.database.begin().await?;
        let lapsed = take_back_lapsed(&mut transaction).await?;
        let job = start_next(&mut transaction, term).await?;
        transaction.commit().await?;
        for id in lapsed.into_iter().chain(job.as_ref().map(|job| job.lease.experiment)) {
            self.notices.send(Notice::Events(id));
        }
        Ok(job)
    }
}
