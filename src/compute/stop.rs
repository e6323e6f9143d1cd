//! Cooperative stopping and pausing. Dropping a future does not stop a thread, so long work polls a [`Stop`].
//!
//! A stop also keeps the work's own clock, which stands still during a pause. Deadlines are on that clock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Work was cut short by a request to stop or by a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

#[derive(Debug, Default)]
struct Shared {
    requested: AtomicBool,
    abandoned: AtomicBool,
    /// Whether `paused_at` is set, so that polling takes no lock.
    is_paused: AtomicBool,
    paused_at: Mutex<Option<Instant>>,
    resumed: Condvar,
    /// How far the work's clock is behind the system's, in nanoseconds.
    lag: AtomicI64,
}

/// Flags and a clock that all clones share, and an optional deadline of this clone's own.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    shared: Arc<Shared>,
    deadline: Option<Instant>,
    ignores_request: bool,
}

impl Stop {
    /// Ends the work with the best result so far.
    pub fn request(&self) {
        self.shared.requested.store(true, Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.shared.requested.load(Relaxed) || self.is_abandoned()
    }

    /// Ends the work, paused or not. Nobody wants its result.
    pub fn abandon(&self) {
        self.shared.abandoned.store(true, Release);
        self.resume();
    }

    pub fn is_abandoned(&self) -> bool {
        self.shared.abandoned.load(Acquire)
    }

    /// The same flags, with the earlier of this deadline and `deadline`.
    pub fn until(&self, deadline: Option<Instant>) -> Stop {
        Stop { deadline: self.deadline.into_iter().chain(deadline).min(), ..self.clone() }
    }

    /// For work without which there is no result at all: no request or deadline ends it.
    pub fn until_abandoned(&self) -> Stop {
        Stop { shared: self.shared.clone(), deadline: None, ignores_request: true }
    }

    /// Waits out a pause. Costs a clock reading: call it once a tree, a batch or a block, not once a row.
    pub fn check(&self) -> Result<(), Interrupted> {
        self.wait_while_paused();
        let late = self.deadline.is_some_and(|deadline| self.now() >= deadline);
        let told = if self.ignores_request { self.is_abandoned() } else { self.is_requested() };
        if late || told { Err(Interrupted) } else { Ok(()) }
    }

    /// The work's clock. Waits out a pause.
    pub fn now(&self) -> Instant {
        self.wait_while_paused();
        let lag = self.shared.lag.load(Relaxed);
        let distance = Duration::from_nanos(lag.unsigned_abs());
        if lag > 0 { Instant::now() - distance } else { Instant::now() + distance }
    }

    /// Seconds on the work's clock.
    pub fn seconds_since(&self, earlier: Instant) -> f64 {
        (self.now() - earlier).as_secs_f64()
    }

    /// Makes the work's clock read `time`.
    pub fn set_clock(&self, time: Instant) {
        let now = self.now();
        self.shared.lag.fetch_add((now - time).as_nanos() as i64 - (time - now).as_nanos() as i64, Relaxed);
    }

    /// Each thread of the work waits at its next poll.
    pub fn pause(&self) {
        let mut paused_at = self.paused_at();
        if !self.is_abandoned() {
            paused_at.get_or_insert_with(Instant::now);
            self.shared.is_paused.store(true, Relaxed);
        }
    }

    pub fn resume(&self) {
        let mut paused_at = self.paused_at();
        if let Some(since) = paused_at.take() {
            self.shared.lag.fetch_add(since.elapsed().as_nanos() as i64, Relaxed);
            // Whoever sees the pause end must see the lag that it added.
            self.shared.is_paused.store(false, Release);
            self.shared.resumed.notify_all();
        }
    }

    fn wait_while_paused(&self) {
        if self.shared.is_paused.load(Acquire) {
            drop(self.shared.resumed.wait_while(self.paused_at(), |paused_at| paused_at.is_some()));
        }
    }

    fn paused_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.shared.paused_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_holds_the_work_and_is_not_on_its_clock() {
        const PAUSE: Duration = Duration::from_millis(30);
        let (stop, started) = (Stop::default(), Instant::now());
        stop.pause();
        std::thread::scope(|scope| {
            let work = scope.spawn(|| (stop.check(), stop.now(), Instant::now()));
            std::thread::sleep(PAUSE);
            stop.resume();
            let (checked, own, system) = work.join().unwrap();
            assert!(checked.is_ok() && system - started >= PAUSE && system - own >= PAUSE);
        });
    }

    #[test]
    fn deadlines_follow_the_clock_as_it_is_set() {
        let (now, hour) = (Instant::now(), Duration::from_secs(3600));
        let stop = Stop::default().until(Some(now + hour));
        stop.set_clock(now + 2 * hour);
        assert!(stop.check().is_err());
        stop.set_clock(now);
        assert!(stop.check().is_ok());
    }

    #[test]
    fn only_abandoning_ends_work_that_cannot_be_done_without() {
        let stop = Stop::default().until(Some(Instant::now()));
        stop.request();
        assert!(stop.until_abandoned().check().is_ok());
        stop.pause();
        stop.abandon();
        assert!(stop.until_abandoned().check().is_err());
    }
}
