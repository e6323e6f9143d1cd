//! How much work importance may take. Like the search, it counts work, and only against a time limit
//! does it correct the count by the clock.

use std::time::{Duration, Instant};

use crate::compute::{Interrupted, Stop};
use crate::evolve::lab::Lab;

/// Of the run.
pub const SHARE: f64 = 0.05;
/// Of a time limit. The rest is for saving the model.
const LATEST: f64 = 0.98;
/// Even the shortest run can spare this.
const LEAST: Duration = Duration::from_millis(10);
/// How long it may take where the user has asked for the best so far.
const GRACE: Duration = Duration::from_millis(200);

pub struct Allowance {
    /// In counted nanoseconds, as are the other amounts.
    work: f64,
    spent: f64,
    began: Instant,
    deadline: Option<Instant>,
    threads: usize,
    stop: Stop,
}

impl Allowance {
    /// For a search that began at `started`. Only a request on `stop` counts, not its deadline.
    pub fn new(lab: &Lab, started: Instant, stop: &Stop) -> Self {
        let (began, limit) = (stop.now(), lab.task.params.time_limit_s);
        let in_time = limit.map(|limit| {
            let end = started + Duration::from_secs_f64(LATEST * limit);
            let share = began.saturating_duration_since(started).mul_f64(SHARE);
            // A fifth of it is kept even if the evaluation has run late, for a first figure of each column.
            end.min(began + share).max(began + LEAST.max(share / 5))
        });
        Self {
            work: limit.map_or((SHARE * lab.budget.spent).max(LEAST.as_nanos() as f64), |_| f64::INFINITY),
            spent: 0.0,
            began,
            deadline: in_time.into_iter().chain(stop.is_requested().then(|| began + GRACE)).min(),
            threads: lab.pool.threads(),
            stop: stop.clone(),
        }
    }

    /// What came before the first probe says nothing of their pace.
    pub(super) fn begin(&mut self) {
        self.began = self.stop.now();
    }

    fn elapsed(&self) -> Duration {
        self.stop.now() - self.began
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.spent == 0.0
    }

    pub(super) fn spend(&mut self, work: f64) {
        self.spent += work;
    }

    pub(super) fn total(&self) -> f64 {
        // A wave that ends late is lost, so the plan leaves a margin.
        const PLANNED: f64 = 0.9;
        let Some(deadline) = self.deadline else { return self.work };
        let nanoseconds = |span: Duration| span.as_nanos().max(1) as f64;
        let pace = if self.is_untouched() { self.threads as f64 } else { self.spent / nanoseconds(self.elapsed()) };
        self.work.min(PLANNED * pace * nanoseconds(deadline.saturating_duration_since(self.began)))
    }

    pub(super) fn left(&self) -> f64 {
        if self.check().is_ok() { self.total() - self.spent } else { 0.0 }
    }

    pub(super) fn check(&self) -> Result<(), Interrupted> {
        self.stop.until_abandoned().check()?;
        let is_late = self.deadline.is_some_and(|deadline| self.stop.now() >= deadline);
        if is_late || (self.stop.is_requested() && self.elapsed() > GRACE) { Err(Interrupted) } else { Ok(()) }
    }
}
