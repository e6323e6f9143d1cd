//! Wake-ups within the process. A notice carries no state: whoever wakes reads the database,
//! and reads it after a while in any case, so a lost notice costs only time.

use std::time::Duration;

use tokio::sync::broadcast;

use super::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// An experiment joined the queue.
    Queued,
    /// This experiment has new events.
    Events(Id),
    /// This experiment was cancelled or asked to finish.
    Stop(Id),
}

#[derive(Clone, Debug)]
pub(super) struct Notices(broadcast::Sender<Notice>);

impl Default for Notices {
    fn default() -> Self {
        Self(broadcast::Sender::new(256))
    }
}

impl Notices {
    pub fn send(&self, notice: Notice) {
        // Sending fails only when nobody listens.
        let _ = self.0.send(notice);
    }

    pub fn subscribe(&self, wanted: Notice) -> Subscription {
        Subscription { wanted, receiver: self.0.subscribe() }
    }
}

#[derive(Debug)]
pub struct Subscription {
    wanted: Notice,
    receiver: broadcast::Receiver<Notice>,
}

impl Subscription {
    /// Returns once the notice may have been sent, or after `patience`.
    pub async fn wait(&mut self, patience: Duration) {
        // A receiver that has fallen behind may have missed it, and so returns too.
        let sent = async { while self.receiver.recv().await.is_ok_and(|notice| notice != self.wanted) {} };
        let _ = tokio::time::timeout(patience, sent).await;
        // The caller reads the database next, which covers every notice sent so far.
        self.receiver = self.receiver.resubscribe();
    }
}
