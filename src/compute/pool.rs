//! The threads that train. rayon has no priorities, so training gets a pool of its own at a
//! lower priority in the operating system, and predictions never wait for it.

use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

#[derive(Clone, Debug)]
pub struct TrainingPool(Arc<ThreadPool>);

impl TrainingPool {
    /// With no count, one thread for each core that the process may use.
    pub fn new(threads: Option<usize>) -> Result<Self, ThreadPoolBuildError> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads.unwrap_or(0))
            .thread_name(|index| format!("train-{index}"))
            .start_handler(|_| lower_priority())
            .build()?;
        Ok(Self(Arc::new(pool)))
    }

    pub fn threads(&self) -> usize {
        self.0.current_num_threads()
    }

    /// Runs `work` with this pool behind every parallel iterator in it.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.install(work)
    }
}

/// Only Linux gives each thread a niceness of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::debug!(%error, "training keeps its normal priority");
    }
}
