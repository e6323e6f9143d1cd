//! One attempt at one experiment: a search on a thread of its own, resumed from its checkpoint if it has one,
//! a heartbeat that keeps its lease and passes on requests to stop, and the storing of how it ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::TryFutureExt;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::history::History;
use super::stash::StoredStash;
use super::training::{self, TrainingError};
use super::turns::Place;
use super::{Shared, Worker, persist};
use crate::compute::{Reservation, Stop, TrainingPool};
use crate::data::{DataError, ReadOptions, Source};
use crate::evolve::{Footprint, Params, Run, Search, SearchError, TooLarge};
use crate::store::{Dataset, Experiment, Id, Job, Lease, LocalFile, Notice, Progress, Store, StoreError, Success};

const HEARTBEATS_PER_TERM: u32 = 5;
/// How many terms of a lease a worker tries to read a dataset for, and to store a model, which has cost more.
const TERMS_FOR_READING: u32 = 3;
const TERMS_FOR_STORING: u32 = 30;
const MEMORY_POLL: Duration = Duration::from_millis(100);

const STARTED_OVER: &str =
    "The search started again from generation 0: its checkpoint was damaged or from another release.";

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Training(#[from] TrainingError),
    #[error("`test_dataset_id`: {0}")]
    TestSet(DataError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("the threads for training cannot be started: {0}")]
    Threads(String),
    #[error("the search crashed, which is a bug; the server's log says where")]
    Panic,
    /// The lease is lost or the process is stopping. It says nothing of the experiment.
    #[error("abandoned")]
    Abandoned,
}

impl From<SearchError> for Failure {
    fn from(error: SearchError) -> Self {
        Self::Training(error.into())
    }
}

#[derive(Clone, Debug)]
pub struct Attempt {
    shared: Arc<Shared>,
    lease: Lease,
    stop: Stop,
    /// Cancelled with the stop's abandoning, for what waits rather than polls.
    abandoned: CancellationToken,
    /// Whether a request to finish can be passed on: not while that would cut the resuming of a search short.
    may_finish: watch::Sender<bool>,
}

/// A search that is ready for its next generation, with all that it holds.
struct Underway {
    search: Search,
    started: Instant,
    progress: Progress,
    /// What the experiment's notes say beyond the search's own.
    notes: Vec<String>,
    memory: Reservation,
    _place: Place,
}

impl Attempt {
    pub(super) fn new(shared: Arc<Shared>, lease: Lease) -> Self {
        let abandoned = shared.worker.shutdown.child_token();
        Self { shared, lease, stop: Stop::default(), abandoned, may_finish: watch::Sender::new(false) }
    }

    /// Gives how long the worker must take no other experiment. One that could not reach the files would be the first to
    /// take this one again.
    pub async fn run(self, job: Job) -> Duration {
        let (store, lease, started) = (self.store(), self.lease, Instant::now());
        tracing::info!("started");
        let _heartbeat = AbortOnDropHandle::new(tokio::spawn(self.clone().keep_lease().in_current_span()));
        let concluded = self.conclude(self.search(job).await).await;
        let is_at_fault = concluded.is_none() && !self.abandoned.is_cancelled();
        let stored = match concluded {
            Some(stored) => stored,
            None => store.in_time(store.release(lease)).await.map(|()| "handed back to the queue"),
        };
        match stored {
            Ok(ending) => tracing::info!(elapsed_s = started.elapsed().as_secs_f64(), "{ending}"),
            Err(error @ StoreError::LeaseLost) => tracing::info!("stopped: {error}"),
            Err(error) => tracing::error!(%error, "the ending is not stored; the experiment will resume"),
        }
        if let Err(error) = store.in_time(store.clear_stashes()).await {
            tracing::warn!(%error, "stashed learners are left to be collected");
        }
        if is_at_fault { lease.term } else { Duration::ZERO }
    }

    /// Stores how the search ended. None if the attempt was abandoned before that could be done.
    async fn conclude(&self, searched: Result<Success, Failure>) -> Option<Result<&'static str, StoreError>> {
        let (store, lease) = (self.store(), self.lease);
        let failure = match searched {
            Ok(success) => match self.persist_with_files(TERMS_FOR_STORING, || store.succeed(lease, &success)).await? {
                Ok(()) => return Some(Ok("succeeded")),
                Err(error) => error.into(),
            },
            Err(Failure::Abandoned) => return None,
            Err(failure) => failure,
        };
        // The reason may quote cells, so it goes to the experiment's record and not to the log.
        let reason = failure.to_string();
        Some(persist(&self.abandoned, || store.in_time(store.fail(lease, &reason))).await?.map(|()| "failed"))
    }

    async fn persist<T, F>(&self, call: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        Ok(persist(&self.abandoned, || self.store().in_time(call())).await.ok_or(Failure::Abandoned)??)
    }

    /// Where other machines could take over, it gives up after `terms` of the lease: the fault may be this one's own,
    /// such as expired keys or a full disk.
    async fn persist_with_files<T, F>(&self, terms: u32, call: impl Fn() -> F) -> Option<Result<T, StoreError>>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let (given_up, deadline) = (self.abandoned.child_token(), Instant::now() + terms * self.lease.term);
        let give_up_if_late = |error: &StoreError| {
            if self.store().is_shared() && !error.is_unavailable() && Instant::now() > deadline {
                given_up.cancel();
            }
        };
        persist(&given_up, || call().inspect_err(give_up_if_late)).await
    }

    async fn dataset_file(&self, id: Id) -> Result<LocalFile, Failure> {
        let fetched = self.persist_with_files(TERMS_FOR_READING, || self.store().checked_dataset_file(id)).await;
        Ok(fetched.ok_or(Failure::Abandoned)??)
    }

    fn store(&self) -> &Store {
        &self.shared.worker.store
    }

    /// Renews the lease until it is lost.
    async fn keep_lease(self) {
        let (store, lease) = (self.store(), self.lease);
        let (mut stops, mut may_finish) =
            (store.subscribe(Notice::Stop(lease.experiment)), self.may_finish.subscribe());
        let mut must_finish = false;
        loop {
            match store.in_time(store.heartbeat(lease)).await {
                Ok(finish_requested) => must_finish = finish_requested,
                Err(StoreError::LeaseLost) => return self.abandoned.cancel(),
                Err(error) => tracing::warn!(%error, "a heartbeat failed"),
            }
            if must_finish && *may_finish.borrow_and_update() {
                self.stop.request();
            }
            tokio::select! {
                () = stops.wait(lease.term / HEARTBEATS_PER_TERM) => {}
                _ = may_finish.changed(), if must_finish => {}
            }
        }
    }

    /// The outcome of `work`, unless the attempt is abandoned first. A thread that is left behind stops at its
    /// next poll, and can store nothing.
    async fn unless_abandoned<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let done = self.abandoned.run_until_cancelled(work).await;
        if self.abandoned.is_cancelled() {
            self.stop.abandon();
        }
        done.unwrap_or(Err(Failure::Abandoned))
    }

    async fn search(&self, job: Job) -> Result<Success, Failure> {
        let (store, lease, finish_requested) = (self.store(), self.lease, job.finish_requested);
        let params = job.params?;
        let history = Arc::new(History::new(&params));
        let prepared = async {
            let dataset = self.persist(|| store.dataset(job.dataset_id)).await?;
            self.prepare(dataset, params, finish_requested).await
        };
        let (underway, stash) = self.unless_abandoned(prepared).await?;

        let ended = self.abandoned.child_token();
        let thread = on_a_thread({
            let (attempt, history, ended) = (self.clone(), history.clone(), ended.clone());
            move || attempt.evolve(underway, &history, finish_requested, ended)
        });
        // The last generations are committed while the model is made, and also when the process is stopping.
        let written = async {
            history.write(store, lease, stash, &ended).await;
            let _ = history.commit(store, lease).await;
        };
        let ((), searched) = tokio::join!(written, self.unless_abandoned(thread));
        // A commit keeps its own time limit: one from outside would drop the generations that it has taken.
        persist(&self.abandoned, || history.commit(store, lease)).await.ok_or(Failure::Abandoned)??;
        searched
    }

    /// Waits for memory, reads the table, and takes the search to its checkpoint.
    async fn prepare(
        &self,
        dataset: Dataset,
        params: Params,
        finish_requested: bool,
    ) -> Result<(Underway, StoredStash), Failure> {
        let (store, lease, worker) = (self.store(), self.lease, &self.shared.worker);
        let memory = self.reserve(Footprint::within(&worker.memory, &params, &dataset.profile)?.bytes()).await;
        let path = self.dataset_file(dataset.id).await?;
        let test = self.test_set(&params).await?;
        let saved = self.persist(|| store.checkpoint(lease.experiment)).await?;
        let Experiment { mut progress, mut notes, .. } = self.persist(|| store.experiment(lease.experiment)).await?;
        notes.retain(|note| note == STARTED_OVER);
        let mut stash = StoredStash::new(store.clone(), lease, self.persist(|| store.stash(lease.experiment)).await?);
        // A request that came before the attempt waits for a generation to keep.
        self.may_finish.send_replace(saved.is_none() && !finish_requested);

        let pool = TrainingPool::new(Some(worker.memory.threads()));
        let (pool, started) = (pool.map_err(|error| Failure::Threads(error.to_string()))?, Instant::now());
        let (run, limits) = (Run { pool, stop: self.stop.clone(), started }, worker.limits.clone());
        let place = self.shared.turns.join(&self.stop);
        let (search, memory, stash, resumed) = on_a_thread(move || {
            let mut search = training::begin(Source::Path(&path), &dataset.options, &limits, params, run)?;
            if let Some((path, options)) = test {
                search.lock_test_set(Source::Path(&path), &options, &limits).map_err(Failure::TestSet)?;
            }
            search.keep_within(memory.spare());
            let resumed = saved.map(|saved| search.resume(&saved, &mut stash));
            Ok((search, memory, stash, resumed))
        })
        .await?;

        match resumed {
            Some(Ok(())) if finish_requested => self.stop.request(),
            Some(Ok(())) => tracing::info!(generation = progress.generation, "resumed"),
            None if progress.generation.is_none() => {}
            Some(Err(_)) | None => {
                tracing::warn!("the checkpoint cannot be used, so the search starts again");
                self.persist(|| store.start_over(lease)).await?;
                (progress, notes) = (Progress::default(), vec![STARTED_OVER.to_owned()]);
            }
        }
        self.may_finish.send_replace(!finish_requested);
        Ok((Underway { search, started, progress, notes, memory, _place: place }, stash))
    }

    /// The file of `test_dataset_id`, and how to read it.
    async fn test_set(&self, params: &Params) -> Result<Option<(LocalFile, ReadOptions)>, Failure> {
        let Some(id) = &params.test_dataset_id else { return Ok(None) };
        let (store, id) = (self.store(), id.parse().map_err(|_| StoreError::Damaged("params"))?);
        let options = self.persist(|| store.dataset(id)).await?.options;
        Ok(Some((self.dataset_file(id).await?, options)))
    }

    /// Waits in line, or passes the first in it where there would still be room for that one.
    async fn reserve(&self, bytes: usize) -> Reservation {
        let Shared { worker: Worker { memory, .. }, memory_line, first_in_line, .. } = &*self.shared;
        let in_line = async {
            let _first = memory_line.lock().await;
            first_in_line.store(bytes, Relaxed);
            poll(|| memory.reserve(bytes)).await
        };
        let passing =
            poll(|| (bytes + first_in_line.load(Relaxed) <= memory.for_training()).then(|| memory.reserve(bytes))?);
        let reservation = tokio::select! {
            biased;
            reservation = in_line => reservation,
            reservation = passing => reservation,
        };
        // The others shed models for it when their generations end.
        poll(|| memory.is_within_budget().then_some(())).await;
        reservation
    }

    /// Runs the generations, cancels `ended`, and makes the model.
    fn evolve(
        &self,
        underway: Underway,
        history: &History,
        finish_requested: bool,
        ended: CancellationToken,
    ) -> Result<Success, Failure> {
        let ended = ended.drop_guard();
        let Underway { mut search, started, mut progress, notes, mut memory, _place } = underway;
        let mut known_trials = search.trials();
        // A generation that was cut short by abandoning is not the one that an undisturbed search would have had.
        while let Some(generation) = search.step()?.filter(|_| !self.stop.is_abandoned()) {
            progress = history.add(&generation, [search.notes(), &notes].concat(), search.checkpoint(known_trials));
            known_trials = search.trials();
            search.keep_within(memory.spare());
            memory.report(search.model_bytes());
            if finish_requested {
                self.stop.request();
            }
        }
        drop(ended);
        if self.stop.is_abandoned() {
            return Err(Failure::Abandoned);
        }
        let mut outcome = search.finish()?;
        outcome.notes.extend(notes);
        Ok(Success::of(&outcome, &Progress { fraction: 1.0, elapsed_s: self.stop.seconds_since(started), ..progress }))
    }
}

async fn poll<T>(ready: impl Fn() -> Option<T>) -> T {
    loop {
        if let Some(value) = ready() {
            return value;
        }
        tokio::time::sleep(MEMORY_POLL).await;
    }
}

async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let (span, runtime, (sender, outcome)) = (Span::current(), Handle::current(), oneshot::channel());
    let thread = move || {
        let _runtime = runtime.enter();
        let _ = sender.send(span.in_scope(work));
    };
    std::thread::Builder::new()
        .name("search".into())
        .spawn(thread)
        .map_err(|error| Failure::Threads(error.to_string()))?;
    outcome.await.map_err(|_| Failure::Panic)?
}
