//! The worker takes experiments from the queue, runs them on threads of their own, and stores what comes of them.

mod attempt;
mod history;
mod stash;
#[cfg(test)]
mod tests;
pub mod training;
mod turns;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::attempt::Attempt;
use self::turns::Turns;
use crate::compute::Memory;
use crate::data::Limits;
use crate::store::{Id, Notice, Store, StoreError};

/// How often the worker looks for what no notice tells of: lapsed leases, and work queued by other processes.
const POLL: Duration = Duration::from_secs(1);
/// The same for a busy worker among others, since those that are idle do the looking.
const POLL_IF_BUSY: Duration = Duration::from_secs(5);
/// Among others, a worker waits this long for each experiment that it has before it takes another.
/// So work goes to whoever has least, and nobody has to know who that is.
const DEFERENCE: Duration = Duration::from_millis(250);
/// The pause before a call to the store that failed is made again. It doubles from the one to the other.
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(5);

/// One for each process.
#[derive(Debug)]
pub struct Worker {
    pub store: Store,
    /// How many experiments it runs at once.
    pub slots: usize,
    pub memory: Memory,
    pub limits: Limits,
    /// How long the worker may be silent before its experiments are taken from it.
    pub lease_term: Duration,
    pub shutdown: CancellationToken,
}

/// What the attempts of one worker have in common.
#[derive(Debug)]
struct Shared {
    worker: Worker,
    turns: Turns,
    /// Held by the one attempt that is next to get memory, so that small ones cannot keep a large one waiting.
    memory_line: Mutex<()>,
    /// The bytes that it waits for.
    first_in_line: AtomicUsize,
}

impl Worker {
    /// Returns after shutdown, with its experiments checkpointed and handed back to the queue.
    pub async fn run(self) {
        let (store, slots, shutdown) = (self.store.clone(), self.slots, self.shutdown.clone());
        let enlist = persist(&shutdown, || async { store.enlist(self.lease_term, slots) });
        let Some(Ok(claimant)) = enlist.await else { return };
        let shared = Arc::new(Shared {
            worker: self,
            turns: Turns::default(),
            memory_line: Mutex::default(),
            first_in_line: AtomicUsize::default(),
        });
        let _turns = AbortOnDropHandle::new(tokio::spawn(shared.turns.clone().rotate()));
        let mut queued = store.subscribe(Notice::Queued);
        let (mut attempts, mut running) = (JoinSet::new(), HashMap::<_, Id>::new());
        let (mut may_be_work, mut rested_at) = (true, Instant::now());
        while !shutdown.is_cancelled() {
            let load = if store.is_shared() { attempts.len() as u32 } else { 0 };
            let can_claim = may_be_work && attempts.len() < slots;
            tokio::select! {
                biased;
                () = shutdown.cancelled() => {}
                Some(ended) = attempts.join_next_with_id() => {
                    let (task, rest) = ended.unwrap_or_else(|crash| (crash.id(), Duration::ZERO));
                    running.remove(&task);
                    (may_be_work, rested_at) = (true, rested_at.max(Instant::now() + rest));
                }
                () = sleep_until(rested_at.max(Instant::now() + DEFERENCE * load)), if can_claim => {
                    let own = Vec::from_iter(running.values().copied());
                    let claimed = store.in_time(store.claim(&claimant, &own)).await;
                    let job = claimed.inspect_err(|error| tracing::error!(%error, "cannot take from the queue"));
                    let Ok(Some(job)) = job else {
                        may_be_work = false;
                        continue;
                    };
                    let (id, attempt) = (job.lease.experiment, Attempt::new(shared.clone(), job.lease));
                    let span = tracing::error_span!("experiment", experiment_id = %id);
                    running.insert(attempts.spawn(attempt.run(job).instrument(span)).id(), id);
                }
                () = queued.wait(if load == 0 { POLL } else { POLL_IF_BUSY }), if !can_claim => may_be_work = true,
            }
        }
        while attempts.join_next().await.is_some() {}
    }
}

/// Makes the call until the store answers it, or gives None once `given_up`.
/// A full disk, say, then delays an experiment and does not lose it.
async fn persist<T, F>(given_up: &CancellationToken, call: impl Fn() -> F) -> Option<Result<T, StoreError>>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut pause = FIRST_RETRY;
    loop {
        match call().await {
            Err(error) if error.may_pass() => tracing::warn!(%error, "waiting for the store"),
            answer => return Some(answer),
        }
        given_up.run_until_cancelled(tokio::time::sleep(pause)).await?;
        pause = (2 * pause).min(LAST_RETRY);
    }
}
