//! Carries generations and checkpoints from a search to the database. The search only leaves them in memory;
//! a writer commits whatever has gathered there, so the search never waits for the disk.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::stash::StoredStash;
use crate::evolve::{Checkpoint, Generation, Learner, Params};
use crate::store::{Lease, Progress, Report, Store, StoreError};

/// The least time between commits. Each costs a sync, and generations can come every millisecond.
const PAUSE: Duration = Duration::from_millis(500);
/// And for each byte of the last checkpoint, about a hundred times what it takes to encode and write one.
const PAUSE_PER_BYTE: Duration = Duration::from_micros(2);

/// Generations that are not committed, and the checkpoint of the last.
#[derive(Debug)]
struct Unsaved {
    report: Report,
    checkpoint: Checkpoint,
}

impl Unsaved {
    fn after(mut self, earlier: Option<Self>) -> Self {
        if let Some(Self { report: Report { mut generations, .. }, checkpoint }) = earlier {
            generations.append(&mut self.report.generations);
            self.report.generations = generations;
            self.checkpoint.supersede(checkpoint);
        }
        self
    }
}

#[derive(Debug)]
pub struct History {
    time_limit_s: Option<f64>,
    generations: Option<u32>,
    unsaved: Mutex<Option<Unsaved>>,
    added: Notify,
}

impl History {
    pub fn new(params: &Params) -> Self {
        let (time_limit_s, generations) = (params.time_limit_s, params.generations);
        Self { time_limit_s, generations, unsaved: Mutex::default(), added: Notify::new() }
    }

    /// Returns the progress that `generation` marks.
    pub fn add(&self, generation: &Generation, notes: Vec<String>, checkpoint: Checkpoint) -> Progress {
        let of_time = self.time_limit_s.map_or(0.0, |limit| generation.elapsed_s / limit);
        let of_count =
            self.generations.map_or(0.0, |last| f64::from(generation.generation + 1) / (f64::from(last) + 1.0));
        let progress = Progress {
            fraction: of_time.max(of_count).min(1.0),
            generation: Some(generation.generation),
            best_ever: Some(generation.best_ever),
            elapsed_s: generation.elapsed_s,
        };
        let later = Unsaved { report: Report::of(generation, progress.clone(), notes), checkpoint };
        let mut unsaved = self.unsaved();
        *unsaved = Some(later.after(unsaved.take()));
        self.added.notify_one();
        progress
    }

    fn unsaved(&self) -> MutexGuard<'_, Option<Unsaved>> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Commits what has gathered, and returns the checkpoint's size and learners. After a failure it is all still there.
    pub async fn commit(&self, store: &Store, lease: Lease) -> Result<Option<(usize, Vec<Learner>)>, StoreError> {
        let Some(mut taken) = self.unsaved().take() else { return Ok(None) };
        taken.report.checkpoint = taken.checkpoint.encode();
        if let Err(error) = store.in_time(store.report(lease, &taken.report)).await {
            let mut unsaved = self.unsaved();
            *unsaved = Some(match unsaved.take() {
                Some(later) => later.after(Some(taken)),
                None => taken,
            });
            self.added.notify_one();
            return Err(error);
        }
        Ok(Some((taken.report.checkpoint.state.len(), taken.checkpoint.into_learners())))
    }

    /// Commits generations as they come until `ended`, and leaves the last of them to the caller.
    pub async fn write(&self, store: &Store, lease: Lease, mut stash: StoredStash, ended: &CancellationToken) {
        let mut is_failing = false;
        while ended.run_until_cancelled(self.added.notified()).await.is_some() {
            let committed = self.commit(store, lease).await;
            let was_failing = std::mem::replace(&mut is_failing, committed.is_err());
            let mut pause = PAUSE;
            match committed {
                Ok(Some((bytes, learners))) => {
                    pause += PAUSE_PER_BYTE * bytes as u32;
                    if let Err(error) = stash.update(learners, ended).await {
                        tracing::debug!(%error, "learners are not stashed");
                    }
                }
                Err(StoreError::LeaseLost) => return,
                Err(error) if !was_failing => tracing::warn!(%error, "generations are not saved yet"),
                Ok(None) | Err(_) => {}
            }
            ended.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }
}
