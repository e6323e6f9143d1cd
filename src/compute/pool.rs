//! The threads that train. rayon has no priorities, so training gets a pool of its own at a
//! lower priority in the operating system, and predictions never wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// Work in which finished tasks can give rise to more.
pub trait Schedule {
    type Task: Send;
    type Outcome: Send;

    /// A task that can start now.
    fn next(&mut self) -> Option<Self::Task>;

    fn record(&mut self, outcome: Self::Outcome);
}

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

    /// Runs tasks of `threads_each` threads until `schedule` has no more, from a thread outside the pool.
    ///
    /// Only a few are handed over at a time. So a result can decide what runs next, and
    /// experiments that share the pool take turns in it.
    pub fn drive<S: Schedule>(
        &self,
        schedule: &mut S,
        threads_each: usize,
        run: impl Fn(S::Task) -> S::Outcome + Sync,
    ) {
        // Tasks of one thread get a spare, so that no thread waits for this one to wake. Wider
        // tasks must not: a thread that waits inside one would start the spare, and stall it.
        let most = if threads_each == 1 { self.threads() + 1 } else { (self.threads() / threads_each).max(1) };
        let (sender, receiver) = mpsc::channel();
        self.0.in_place_scope(|scope| {
            let mut running = 0;
            loop {
                while running < most
                    && let Some(task) = schedule.next()
                {
                    let (sender, run) = (sender.clone(), &run);
                    scope.spawn(move |_| drop(sender.send(catch_unwind(AssertUnwindSafe(|| run(task))))));
                    running += 1;
                }
                if running == 0 {
                    return;
                }
                let outcome = receiver.recv().expect("this thread holds a sender");
                schedule.record(outcome.unwrap_or_else(|panic| resume_unwind(panic)));
                running -= 1;
            }
        });
    }
}

/// Only Linux gives each thread a niceness of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::debug!(%error, "training keeps its normal priority");
    }
}
