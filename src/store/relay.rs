//! Carries notices between processes with PostgreSQL's LISTEN and NOTIFY, on one connection that is made again
//! whenever it is lost.
//!
//! Notices go after their commit, not in it: transactions that notify commit one at a time. And each wakes every
//! listener, so those of events, which are by far the most, go only while someone follows their experiment.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::PgPool;
use sqlx::postgres::PgListener;
use tokio::sync::{broadcast, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::database::to_json;
use super::{Id, Notice};

const CHANNEL: &str = "menagerie";
/// A payload holds 8,000 bytes, and a notice takes up to 52.
const BATCH: usize = 128;
const BACKLOG: usize = 4096;

/// How long an experiment counts as followed after a notice has said so.
pub(super) const INTEREST: Duration = Duration::from_secs(20);
/// A connection that has been quiet this long is tested, and is given as long again to answer.
const SILENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Relay {
    outgoing: mpsc::Sender<Notice>,
    task: Arc<AbortOnDropHandle<()>>,
}

impl Relay {
    /// What other processes send comes out on `local`.
    pub fn start(new_pool: impl Fn() -> PgPool + Send + 'static, local: broadcast::Sender<Notice>) -> Self {
        let (outgoing, waiting) = mpsc::channel(BACKLOG);
        let carrier = Carrier { id: Id::fresh(), local, waiting, followed: HashMap::new() };
        Self { outgoing, task: Arc::new(AbortOnDropHandle::new(tokio::spawn(carrier.run(new_pool)))) }
    }

    /// Never waits: a notice that finds the backlog full is lost.
    pub fn send(&self, notice: Notice) {
        let _ = self.outgoing.try_send(notice);
    }

    pub fn stop(&self) {
        self.task.abort();
    }
}

struct Carrier {
    /// Marks its own messages, which come back to it too.
    id: Id,
    local: broadcast::Sender<Notice>,
    waiting: mpsc::Receiver<Notice>,
    followed: HashMap<Id, Instant>,
}

impl Carrier {
    /// A connection to a server that has vanished never returns to its pool, so each has a pool of its own.
    async fn run(mut self, new_pool: impl Fn() -> PgPool) {
        while let Err(error) = self.carry(new_pool()).await {
            tracing::warn!(%error, "notices from other processes are interrupted; polling goes on");
            sleep(RETRY).await;
        }
    }

    /// Until the connection fails, or the store is dropped.
    async fn carry(&mut self, pool: PgPool) -> sqlx::Result<()> {
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.listen(CHANNEL).await?;
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                received = listener.recv() => self.deliver(received?.payload()),
                count = self.waiting.recv_many(&mut batch, BATCH) => match count {
                    0 => return Ok(()),
                    _ => self.publish(&mut listener, std::mem::take(&mut batch)).await?,
                },
                () = sleep(SILENCE) => promptly(sqlx::query("SELECT 1").execute(&mut listener)).await?,
            }
        }
    }

    /// A message that cannot be read is from another release, and polling covers it.
    fn deliver(&mut self, payload: &str) {
        let message = serde_json::from_str::<(Id, Vec<Notice>)>(payload).ok();
        for notice in message.filter(|(sender, _)| *sender != self.id).into_iter().flat_map(|(_, notices)| notices) {
            if let Notice::Followed(experiment) = notice {
                self.followed.retain(|_, told_at| told_at.elapsed() < INTEREST);
                self.followed.insert(experiment, Instant::now());
            } else {
                let _ = self.local.send(notice);
            }
        }
    }

    async fn publish(&self, listener: &mut PgListener, mut notices: Vec<Notice>) -> sqlx::Result<()> {
        notices.retain(|notice| match notice {
            Notice::Events(experiment) => self.followed.get(experiment).is_some_and(|told| told.elapsed() < INTEREST),
            _ => true,
        });
        notices.dedup();
        if notices.is_empty() {
            return Ok(());
        }
        let query = sqlx::query("SELECT pg_notify($1, $2)").bind(CHANNEL).bind(to_json(&(self.id, notices)));
        promptly(query.execute(listener)).await
    }
}

async fn promptly<T>(query: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<()> {
    timeout(SILENCE, query).await.map_err(io::Error::from)?.map(drop)
}
