//! Cooperative stopping. Dropping a future does not stop a thread, so long work polls a [`Stop`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// Work was cut short by a request to stop or by a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A flag shared by all clones, and an optional deadline of this clone's own.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    requested: Arc<AtomicBool>,
    deadline: Option<Instant>,
}

impl Stop {
    pub fn request(&self) {
        self.requested.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.requested.load(Ordering::Relaxed)
    }

    /// The same flag, with the earlier of this deadline and `deadline`.
    pub fn until(&self, deadline: Option<Instant>) -> Stop {
        let deadline = self.deadline.into_iter().chain(deadline).min();
        Stop { requested: self.requested.clone(), deadline }
    }

    /// Costs a clock reading: call it once a tree, a batch or a block, not once a row.
    pub fn check(&self) -> Result<(), Interrupted> {
        let late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if late || self.is_requested() { Err(Interrupted) } else { Ok(()) }
    }
}
