//! Experiments that run at once take turns at having every core, while the others are paused. A pause is not on
//! an experiment's clock, so a time limit buys the same work whatever else runs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use crate::compute::Stop;

/// Long enough to make the refilling of caches negligible, and too short for a person to notice.
const TURN: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
struct Circle {
    /// All but the first are paused.
    members: Mutex<VecDeque<Arc<Stop>>>,
    joined: Notify,
}

#[derive(Clone, Debug, Default)]
pub struct Turns(Arc<Circle>);

/// Dropping it passes its turn on.
#[derive(Debug)]
pub struct Place {
    turns: Turns,
    stop: Arc<Stop>,
}

impl Turns {
    pub fn join(&self, stop: &Stop) -> Place {
        let (mut members, stop) = (self.members(), Arc::new(stop.clone()));
        if !members.is_empty() {
            stop.pause();
        }
        members.push_back(stop.clone());
        self.0.joined.notify_one();
        Place { turns: self.clone(), stop }
    }

    /// Never returns.
    pub async fn rotate(self) {
        loop {
            while self.members().len() < 2 {
                self.0.joined.notified().await;
            }
            tokio::time::sleep(TURN).await;
            let mut members = self.members();
            if members.len() > 1 {
                members[0].pause();
                members.rotate_left(1);
                members[0].resume();
            }
        }
    }

    fn members(&self) -> MutexGuard<'_, VecDeque<Arc<Stop>>> {
        self.0.members.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut members = self.turns.members();
        members.retain(|member| !Arc::ptr_eq(member, &self.stop));
        self.stop.resume();
        members.front().inspect(|first| first.resume());
    }
}
