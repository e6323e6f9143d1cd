//! Workers take experiments from the queue, run them on blocking threads, and store what comes of them.

mod attempt;
mod history;
pub mod training;

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::compute::TrainingPool;
use crate::data::Limits;
use crate::store::{Notice, Store};

/// How often an idle worker looks for what no notice tells of: lapsed leases, and work queued by other processes.
const POLL: Duration = Duration::from_secs(1);

/// Runs one experiment at a time. Its clones share the training threads.
#[derive(Clone, Debug)]
pub struct Worker {
    pub store: Store,
    pub pool: TrainingPool,
    pub limits: Limits,
    /// How long the worker may be silent before its experiment is taken from it.
    pub lease_term: Duration,
    pub shutdown: CancellationToken,
}

impl Worker {
    /// Returns after shutdown, with its experiment handed back to the queue.
    pub async fn run(self) {
        let mut queued = self.store.subscribe(Notice::Queued);
        while !self.shutdown.is_cancelled() {
            let started = Instant::now();
            match self.store.claim(self.lease_term).await {
                Ok(Some(job)) => {
                    let span = tracing::error_span!("experiment", experiment_id = %job.lease.experiment);
                    attempt::run(&self, job, started).instrument(span).await;
                    continue;
                }
                Ok(None) => {}
                Err(error) => tracing::error!(%error, "cannot read the queue"),
            }
            self.shutdown.run_until_cancelled(queued.wait(POLL)).await;
        }
    }
}
