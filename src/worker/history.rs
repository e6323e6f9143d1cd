//! Carries generations from a search to the database. The search only adds to a list in memory;
//! a writer commits whatever has gathered there, so the search never waits for the disk.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::evolve::{Generation, Params};
use crate::store::{Lease, Progress, Report, Store, StoreError};

/// The least time between commits. Each costs a sync, and generations can come every millisecond.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct History {
    time_limit_s: Option<f64>,
    generations: Option<u32>,
    gathered: Mutex<Report>,
    added: Notify,
}

impl History {
    pub fn new(params: &Params) -> Self {
        let (time_limit_s, generations) = (params.time_limit_s, params.generations);
        Self { time_limit_s, generations, gathered: Mutex::default(), added: Notify::new() }
    }

    /// Returns the progress that `generation` marks.
    pub fn add(&self, generation: &Generation, notes: &[String]) -> Progress {
        let of_time = self.time_limit_s.map_or(0.0, |limit| generation.elapsed_s / limit);
        let of_count =
            self.generations.map_or(0.0, |last| f64::from(generation.generation + 1) / (f64::from(last) + 1.0));
        let progress = Progress {
            fraction: of_time.max(of_count).min(1.0),
            generation: Some(generation.generation),
            best_ever: Some(generation.best_ever),
            elapsed_s: generation.elapsed_s,
        };
        self.gathered().add(generation, progress.clone(), notes);
        self.added.notify_one();
        progress
    }

    fn gathered(&self) -> MutexGuard<'_, Report> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Commits generations as they come, and the last of them once `ended`.
    /// A commit that fails is tried again with the next; only the last one's failure is returned.
    pub async fn write(&self, store: &Store, lease: Lease, ended: &CancellationToken) -> Result<(), StoreError> {
        let mut unsaved = Report::default();
        loop {
            let last = ended.run_until_cancelled(self.added.notified()).await.is_none();
            unsaved.extend(std::mem::take(&mut *self.gathered()));
            let saved = if unsaved.is_empty() { Ok(()) } else { store.report(lease, &unsaved).await };
            match saved {
                _ if last => return saved,
                Ok(()) => unsaved = Report::default(),
                Err(StoreError::LeaseLost) => return saved,
                Err(error) => tracing::warn!(%error, "generations are not saved yet"),
            }
            ended.run_until_cancelled(tokio::time::sleep(PAUSE)).await;
        }
    }
}
