//! Takes back the experiments of workers that have died, and finds out which experiment is killing them.
//!
//! A death says little: every experiment in the process dies with it, and so does one that is merely unlucky.
//! The culprit is the one that dies again and again with no progress, with nothing beside it, at the same point.

use super::database::{Transaction, locking};
use super::{Claimant, Id, Result, Status, Store, experiments, queue};

/// After this many deaths with no progress, an experiment runs with nothing started beside it.
pub(super) const SUSPECT: i64 = 2;
/// After this many at the same point it fails.
pub(super) const MAX_LAPSES: i64 = 6;
/// And after this many wherever they come, since a suspect holds up the queue.
pub(super) const MAX_DEATHS: i64 = 20;

#[derive(sqlx::FromRow)]
struct Running {
    id: Id,
    holder: Id,
    deaths: i64,
    lapses: i64,
    last_life_ms: i64,
    claimed_at: i64,
    lease_until: i64,
}

impl Running {
    /// How long the attempt had run at its last heartbeat, and the count of deaths with this one.
    fn death(&self, term_ms: i64) -> (i64, i64) {
        let life_ms = (self.lease_until - term_ms - self.claimed_at).max(0);
        // A heartbeat places a death only roughly, and the same work does not always take the same time.
        let is_alike = (life_ms - self.last_life_ms).abs() <= (term_ms / 2).max(self.last_life_ms / 4);
        (life_ms, if is_alike { self.lapses + 1 } else { (self.lapses + 1).min(SUSPECT) })
    }
}

impl Store {
    /// Requeues or fails each experiment whose process has died or whose lease has run out, and returns them.
    /// No lease can be renewed while the database is down, so its return is followed by a term of grace.
    pub(super) async fn take_back_lapsed(
        &self,
        transaction: &mut Transaction,
        claimant: &Claimant,
        own: &[Id],
    ) -> Result<Vec<Id>> {
        let query = "SELECT id, holder, deaths, lapses, last_life_ms, claimed_at, lease_until FROM experiments
            WHERE status = 'running' AND ($2 LIKE '%' || holder || '%' OR (
                lease_until <= (SELECT now_ms FROM clock)
                AND (started_at > (SELECT up_since_ms FROM clock) OR (SELECT now_ms - up_since_ms FROM clock) >= $1)))
            FOR UPDATE SKIP LOCKED";
        let dead = self.dead_processes().iter().map(Id::to_string).collect::<Vec<_>>().join(" ");
        let query = sqlx::query_as(locking(transaction, query)).bind(claimant.term.as_millis() as i64).bind(dead);
        let mut lapsed: Vec<Running> = query.fetch_all(&mut **transaction).await?;
        lapsed.retain(|running| !(running.holder == claimant.id && own.contains(&running.id)));
        for running in &lapsed {
            let (life_ms, lapses) = running.death(claimant.term.as_millis() as i64);
            tracing::warn!(experiment_id = %running.id, lapses, "its worker has died or fallen silent");
            let query =
                sqlx::query("UPDATE experiments SET deaths = deaths + 1, lapses = $2, last_life_ms = $3 WHERE id = $1");
            query.bind(running.id).bind(lapses).bind(life_ms).execute(&mut **transaction).await?;
            let deaths = running.deaths + 1;
            if lapses < MAX_LAPSES && deaths < MAX_DEATHS {
                queue::requeue(transaction, running.id).await?;
            } else {
                let error = format!(
                    "the process died {deaths} times in a row while this experiment made no progress, the last time \
                     about {} s after taking it up; it may be running out of memory",
                    life_ms / 1000,
                );
                experiments::end(transaction, running.id, Status::Failed, Some(&error)).await?;
            }
        }
        Ok(lapsed.into_iter().map(|running| running.id).collect())
    }
}
