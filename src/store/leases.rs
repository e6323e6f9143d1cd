//! What a worker writes. Every write begins by renewing the lease in the same transaction,
//! so a worker whose experiment was cancelled or taken over can change nothing.

use std::time::Duration;

use futures_util::TryFutureExt;

use super::blobs::Shelf;
use super::database::{Transaction, to_json};
use super::fronts::{self, NewFront};
use super::{
    FailedFits, Id, Listing, NewModel, Notice, Progress, Result, Status, Store, StoreError, checkpoints, events,
    experiments, queue,
};
use crate::evolve::{Generation, Outcome, SavedSearch};
use crate::model::Makeup;

/// The right to write for one attempt at one experiment.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub experiment: Id,
    pub(super) attempt: i64,
    pub term: Duration,
}

/// What has happened in a search since its last report.
#[derive(Debug, Default)]
pub struct Report {
    /// Each generation's number, and its record as JSON.
    pub generations: Vec<(u32, String)>,
    pub progress: Progress,
    pub notes: Vec<String>,
    /// The search as the last of the generations left it.
    pub checkpoint: SavedSearch,
}

impl Report {
    /// Its checkpoint is still to be filled in.
    pub fn of(generation: &Generation, progress: Progress, notes: Vec<String>) -> Self {
        Self { generations: vec![(generation.generation, to_json(generation))], progress, notes, ..Self::default() }
    }
}

/// The end of a search, in the form that is stored.
#[derive(Debug)]
pub struct Success {
    model: NewModel,
    front: NewFront,
    progress: String,
    notes: String,
    stop_reason: String,
    scores: String,
    makeup: String,
    failed_fits: String,
    listings: [(Listing, String); 2],
}

impl Success {
    /// Encodes the whole model, so it belongs on a blocking thread.
    pub fn of(outcome: &Outcome, progress: &Progress) -> Self {
        let summary = outcome.model.summary();
        Self {
            model: NewModel::of(&outcome.model).with_held_out(&outcome.held_out),
            front: NewFront::of(&outcome.front),
            progress: to_json(progress),
            notes: to_json(&outcome.notes),
            stop_reason: to_json(&outcome.stop_reason),
            scores: to_json(&summary.evaluation.metrics),
            makeup: to_json(&Makeup::of(&summary)),
            failed_fits: to_json(&FailedFits::among(&outcome.learners)),
            listings: [
                (Listing::HallOfFame, to_json(&outcome.hall_of_fame)),
                (Listing::Learners, to_json(&outcome.learners)),
            ],
        }
    }
}

impl Store {
    /// A transaction in which `lease` is held, and whether the experiment has been asked to finish.
    pub(super) async fn begin_under(&self, lease: Lease) -> Result<(Transaction, bool)> {
        let mut transaction = self.database.begin_concurrent().await?;
        let finish_requested_at: Option<Option<i64>> = sqlx::query_scalar(
            "UPDATE experiments SET lease_until = (SELECT now_ms FROM clock) + $3
             WHERE id = $1 AND attempt = $2 AND status = 'running' RETURNING finish_requested_at",
        )
        .bind(lease.experiment)
        .bind(lease.attempt)
        .bind(lease.term.as_millis() as i64)
        .fetch_optional(&mut *transaction)
        .await?;
        Ok((transaction, finish_requested_at.ok_or(StoreError::LeaseLost)?.is_some()))
    }

    /// For before a file is written. Only the commit of its record, under the lease, makes the file count.
    pub(super) async fn check_held(&self, lease: Lease) -> Result<()> {
        let query = sqlx::query("SELECT 1 FROM experiments WHERE id = $1 AND attempt = $2 AND status = 'running'");
        let held = query.bind(lease.experiment).bind(lease.attempt).fetch_optional(self.database.reader());
        self.in_time(held.err_into()).await?.map(drop).ok_or(StoreError::LeaseLost)
    }

    async fn commit_events(&self, transaction: Transaction, lease: Lease) -> Result<()> {
        self.commit_and_tell(transaction, Notice::Events(lease.experiment)).await
    }

    /// Renews the lease, and tells whether the experiment has been asked to finish.
    pub async fn heartbeat(&self, lease: Lease) -> Result<bool> {
        let (transaction, finish_requested) = self.begin_under(lease).await?;
        transaction.commit().await?;
        Ok(finish_requested)
    }

    pub async fn report(&self, lease: Lease, report: &Report) -> Result<()> {
        let (mut transaction, _) = self.begin_under(lease).await?;
        events::append_generations(&mut transaction, lease.experiment, &report.generations).await?;
        checkpoints::save(&mut transaction, lease.experiment, &report.checkpoint).await?;
        sqlx::query("UPDATE experiments SET progress = $2, notes = $3, deaths = 0, lapses = 0 WHERE id = $1")
            .bind(lease.experiment)
            .bind(to_json(&report.progress))
            .bind(to_json(&report.notes))
            .execute(&mut *transaction)
            .await?;
        self.commit_events(transaction, lease).await
    }

    pub async fn succeed(&self, lease: Lease, success: &Success) -> Result<()> {
        self.check_held(lease).await?;
        let store = |model| async move {
            self.write_model_file(&success.model, model).await?;
            self.with_front_file(&success.front, |file| self.in_time(self.record_success(lease, success, model, file)))
                .await
        };
        self.with_new_files(Shelf::OF_A_MODEL, store).await.map(drop)
    }

    async fn record_success(&self, lease: Lease, success: &Success, model: Id, front_file: Option<Id>) -> Result<()> {
        let (mut transaction, _) = self.begin_under(lease).await?;
        success.model.insert(&mut transaction, model, Some(lease.experiment)).await?;
        let earlier = fronts::discard(&mut transaction, lease.experiment).await?;
        success.front.insert(&mut transaction, lease.experiment, front_file, model).await?;
        for (listing, items) in &success.listings {
            events::save_listing(&mut transaction, lease.experiment, *listing, items).await?;
        }
        sqlx::query(
            "UPDATE experiments SET progress = $2, notes = $3, stop_reason = $4, scores = $5, failed_fits = $6,
             makeup = $7 WHERE id = $1",
        )
        .bind(lease.experiment)
        .bind(&success.progress)
        .bind(&success.notes)
        .bind(&success.stop_reason)
        .bind(&success.scores)
        .bind(&success.failed_fits)
        .bind(&success.makeup)
        .execute(&mut *transaction)
        .await?;
        let query = sqlx::query("UPDATE experiments SET model_id = $2 WHERE id = $1");
        query.bind(lease.experiment).bind(model).execute(&mut *transaction).await?;
        experiments::end(&mut transaction, lease.experiment, Status::Succeeded, None).await?;
        self.commit_events(transaction, lease).await?;
        self.remove_fronts(&earlier).await;
        Ok(())
    }

    pub async fn fail(&self, lease: Lease, error: &str) -> Result<()> {
        let (mut transaction, _) = self.begin_under(lease).await?;
        experiments::end(&mut transaction, lease.experiment, Status::Failed, Some(error)).await?;
        self.commit_events(transaction, lease).await
    }

    /// Hands the experiment back to the queue. This does not count against it.
    pub async fn release(&self, lease: Lease) -> Result<()> {
        let (mut transaction, _) = self.begin_under(lease).await?;
        queue::requeue(&mut transaction, lease.experiment).await?;
        self.commit_events(transaction, lease).await?;
        self.notices.send(Notice::Queued);
        Ok(())
    }
}
