//! Wake-ups. A notice carries no state: whoever wakes reads the database, and reads it after a while in any case,
//! so a lost notice costs only time. With PostgreSQL they are relayed to the other processes too.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::sync::broadcast;

use super::Id;
use super::relay::Relay;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// An experiment joined the queue.
    Queued,
    /// This experiment has new events.
    Events(Id),
    /// Someone is waiting for this experiment's events.
    Followed(Id),
    /// This experiment was cancelled or asked to finish.
    Stop(Id),
    /// A token or a session has come or gone.
    Credentials,
    /// An alias was moved or deleted.
    Aliases,
    ModelDeleted,
}

#[derive(Clone, Debug)]
pub(super) struct Notices {
    local: broadcast::Sender<Notice>,
    relay: Option<Relay>,
}

impl Default for Notices {
    fn default() -> Self {
        Self { local: broadcast::Sender::new(256), relay: None }
    }
}

impl Notices {
    pub fn relayed(new_pool: impl Fn() -> PgPool + Send + 'static) -> Self {
        let local = Self::default().local;
        Self { relay: Some(Relay::start(new_pool, local.clone())), local }
    }

    pub fn send(&self, notice: Notice) {
        // Sending fails only when nobody listens.
        let _ = self.local.send(notice);
        self.relay.iter().for_each(|relay| relay.send(notice));
    }

    pub fn close(&self) {
        self.relay.iter().for_each(Relay::stop);
    }

    pub fn subscribe(&self, wanted: Notice) -> Subscription {
        Subscription { wanted, receiver: self.local.subscribe() }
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
