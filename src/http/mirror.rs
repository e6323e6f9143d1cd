//! A copy in memory of a small part of the store, so that consulting it costs no query.
//! It is renewed on a notice, every second in any case, and at once when it lacks what is looked for.

use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::store::{Notice, Store, StoreError};

/// How often the copy is renewed, and so how long another process's change can go unseen.
pub const REREAD: Duration = Duration::from_secs(1);

/// A copy this old is not believed.
const STALE: Duration = Duration::from_secs(4);
/// The same for a database on another machine, whose restart should not hold up predictions.
const STALE_IF_SHARED: Duration = Duration::from_secs(30);

/// The least time between readings, which bounds the work that looking for absent things can cause.
const SPACING: Duration = Duration::from_millis(20);

pub trait Mirrored: Sized {
    /// For the log.
    const WHAT: &'static str;
    /// Tells that the copy is out of date.
    const CHANGED: Notice;

    fn reread(&self, store: &Store) -> impl Future<Output = Result<Self, StoreError>> + Send;
}

pub struct Reading<T> {
    value: T,
    /// It holds all that was committed before this. None for the blank that a mirror starts with.
    began_at: Option<Instant>,
}

impl<T> Deref for Reading<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub struct Mirror<T> {
    store: Store,
    latest: RwLock<Arc<Reading<T>>>,
    turn: Mutex<()>,
}

impl<T: Mirrored> Mirror<T> {
    pub fn new(store: Store, blank: T) -> Self {
        Self { store, latest: RwLock::new(Arc::new(Reading { value: blank, began_at: None })), turn: Mutex::new(()) }
    }

    pub fn latest(&self) -> Arc<Reading<T>> {
        self.latest.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A copy of all that was committed before the call. Callers that wait together share one reading.
    pub async fn fresh(&self) -> Result<Arc<Reading<T>>, StoreError> {
        // The wait for a turn is bounded too, or in an outage each caller would sit through all the failures before it.
        self.store.in_time(self.read_in_turn()).await
    }

    async fn read_in_turn(&self) -> Result<Arc<Reading<T>>, StoreError> {
        let asked_at = Instant::now();
        let _turn = self.turn.lock().await;
        let latest = self.latest();
        match latest.began_at {
            Some(began_at) if began_at > asked_at => return Ok(latest),
            Some(began_at) => sleep_until(began_at + SPACING).await,
            None => {}
        }
        let began_at = Some(Instant::now());
        let reading = Arc::new(Reading { value: latest.reread(&self.store).await?, began_at });
        *self.latest.write().unwrap_or_else(PoisonError::into_inner) = reading.clone();
        Ok(reading)
    }

    /// What is not found is looked for afresh, since another process may have just made it.
    pub async fn find<U>(&self, look: impl Fn(&T) -> Option<U>) -> Result<Option<U>, StoreError> {
        let (latest, stale) = (self.latest(), if self.store.is_shared() { STALE_IF_SHARED } else { STALE });
        if latest.began_at.is_some_and(|began_at| began_at.elapsed() < stale)
            && let Some(found) = look(&latest.value)
        {
            return Ok(Some(found));
        }
        Ok(look(&self.fresh().await?.value))
    }

    /// Puts a change that was just committed into effect. If that fails the copy soon counts as stale.
    pub async fn refresh(&self) {
        if let Err(error) = self.fresh().await {
            tracing::error!(%error, "cannot read the {}", T::WHAT);
        }
    }

    /// Never returns. While it runs, no request has to wait for the database to learn of a change.
    pub async fn keep_current(&self) {
        let mut changed = self.store.subscribe(T::CHANGED);
        loop {
            changed.wait(REREAD).await;
            self.refresh().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Tokens(usize);

    impl Mirrored for Tokens {
        const WHAT: &'static str = "tokens";
        const CHANGED: Notice = Notice::Credentials;

        async fn reread(&self, store: &Store) -> Result<Self, StoreError> {
            Ok(Self(store.credentials().await?.tokens.len()))
        }
    }

    #[tokio::test]
    async fn what_is_known_needs_no_database_until_the_copy_is_stale() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).await.unwrap();
        store.issue_token(&"app".to_owned().try_into().unwrap(), crate::store::Scope::Predict).await.unwrap();
        let (mut mirror, count) = (Mirror::new(store.clone(), Tokens(0)), |tokens: &Tokens| Some(tokens.0));
        assert_eq!(mirror.find(count).await.unwrap(), Some(1));
        store.close().await;
        let date = |mirror: &mut Mirror<Tokens>, at| {
            Arc::get_mut(mirror.latest.get_mut().unwrap()).unwrap().began_at = Some(at);
        };
        date(&mut mirror, Instant::now());
        assert_eq!(mirror.find(count).await.unwrap(), Some(1));
        date(&mut mirror, Instant::now() - STALE);
        assert!(mirror.find(count).await.is_err());
    }
}
