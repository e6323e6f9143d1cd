//! One attempt at one experiment: a search on a blocking thread, a heartbeat that keeps its lease
//! and passes on requests to stop, and the storing of how it ended.

use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::Worker;
use super::history::History;
use super::training::{self, TrainingError};
use crate::compute::Stop;
use crate::data::Source;
use crate::evolve::Run;
use crate::store::{Job, Lease, Notice, Progress, Store, StoreError, Success};

const HEARTBEATS_PER_TERM: u32 = 5;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Training(#[from] TrainingError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the search crashed, which is a bug; the server's log says where")]
    Panic,
}

/// The two ways to stop a search: with a model, or without.
#[derive(Clone, Debug, Default)]
struct Brake {
    stop: Stop,
    abandoned: CancellationToken,
}

impl Brake {
    fn abandon(&self) {
        self.abandoned.cancel();
        self.stop.request();
    }
}

pub async fn run(worker: &Worker, job: Job, started: Instant) {
    let (store, lease, brake) = (&worker.store, job.lease, Brake::default());
    tracing::info!("started");
    let heartbeat = keep_lease(store.clone(), lease, brake.clone(), job.finish_requested);
    let _heartbeat = AbortOnDropHandle::new(tokio::spawn(heartbeat.in_current_span()));
    let stored = match worker.shutdown.run_until_cancelled(search(worker, job, &brake, started)).await {
        Some(searched) => conclude(store, lease, searched).await,
        None => {
            brake.abandon();
            store.release(lease).await.map(|()| "handed back to the queue")
        }
    };
    match stored {
        Ok(ending) => tracing::info!(elapsed_s = started.elapsed().as_secs_f64(), "{ending}"),
        Err(error @ StoreError::LeaseLost) => tracing::info!("stopped: {error}"),
        Err(error) => tracing::error!(%error, "the ending is not stored; the experiment will run again"),
    }
}

/// Renews the lease until it is lost. A request to finish that came before the attempt is left to the search,
/// which first needs a generation to keep.
async fn keep_lease(store: Store, lease: Lease, brake: Brake, finish_came_before: bool) {
    let mut stops = store.subscribe(Notice::Stop(lease.experiment));
    loop {
        match store.heartbeat(lease).await {
            Ok(finish_requested) if finish_requested && !finish_came_before => brake.stop.request(),
            Ok(_) => {}
            Err(StoreError::LeaseLost) => return brake.abandon(),
            Err(error) => tracing::warn!(%error, "a heartbeat failed"),
        }
        stops.wait(lease.term / HEARTBEATS_PER_TERM).await;
    }
}

/// Returns only when the search's thread has, so that a worker never has two searches running.
async fn search(worker: &Worker, job: Job, brake: &Brake, started: Instant) -> Result<Success, Failure> {
    let params = job.params?;
    let options = worker.store.dataset_options(job.dataset_id).await?;
    let (path, limits) = (worker.store.dataset_file(job.dataset_id), worker.limits.clone());
    let run = Run { pool: worker.pool.clone(), stop: brake.stop.clone(), started };
    let (history, ended) = (Arc::new(History::new(&params)), CancellationToken::new());
    let thread = tokio::task::spawn_blocking({
        let (history, brake, span, ended) = (history.clone(), brake.clone(), Span::current(), ended.clone());
        move || {
            let (_span, ended) = (span.enter(), ended.drop_guard());
            let mut progress = Progress::default();
            let search = training::evolve(Source::Path(&path), &options, &limits, params, run, |generation, notes| {
                progress = history.add(generation, notes);
                if job.finish_requested {
                    brake.stop.request();
                }
            })?;
            // The last generations are committed while the model is made.
            drop(ended);
            if brake.abandoned.is_cancelled() {
                return Err(Failure::Store(StoreError::LeaseLost));
            }
            let outcome = search.finish().map_err(TrainingError::from)?;
            Ok(Success::of(
                &outcome,
                &Progress { fraction: 1.0, elapsed_s: started.elapsed().as_secs_f64(), ..progress },
            ))
        }
    });
    let (written, searched) = tokio::join!(history.write(&worker.store, job.lease, &ended), thread);
    written?;
    searched.map_err(|_| Failure::Panic)?
}

async fn conclude(store: &Store, lease: Lease, searched: Result<Success, Failure>) -> Result<&'static str, StoreError> {
    let failure = match searched {
        Ok(success) => match store.succeed(lease, &success).await {
            Ok(()) => return Ok("succeeded"),
            Err(error) => error.into(),
        },
        Err(failure) => failure,
    };
    // The reason may quote cells, so it goes to the experiment's record and not to the log.
    store.fail(lease, &failure.to_string()).await.map(|()| "failed")
}
