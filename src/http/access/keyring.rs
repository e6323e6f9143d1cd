//! A copy in memory of the tokens and sessions, so that checking one costs no query.
//! Only digests are compared, so the time that a comparison takes says nothing of a secret.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::store::{Credentials, Digest, Scope, Store, StoreError};

/// How often the copy is renewed, and so how long another process's revocation can go unseen.
pub const REREAD: Duration = Duration::from_secs(1);

/// A copy this old lets nobody in.
const STALE: Duration = Duration::from_secs(4);

/// The least time between readings, which bounds the work that wrong tokens can cause.
const SPACING: Duration = Duration::from_millis(20);

/// What a request offers as proof.
pub enum Credential {
    Nothing,
    Token(Digest),
    Cookies(Vec<String>),
}

pub struct Keys {
    pub is_open: bool,
    credentials: Credentials,
    /// When the reading began: it holds all that was committed before.
    read_at: Instant,
}

impl Keys {
    async fn read(store: &Store, given: Option<&Digest>, may_be_open: bool) -> Result<Arc<Self>, StoreError> {
        let read_at = Instant::now();
        let mut credentials = store.credentials().await?;
        credentials.tokens.extend(given.map(|digest| (digest.clone(), Scope::Full)));
        Ok(Arc::new(Self { is_open: may_be_open && !credentials.ever_issued, credentials, read_at }))
    }

    /// The session that one of `cookies` stands for, if its token is still good.
    pub fn session(&self, cookies: &[String]) -> Option<Digest> {
        let Credentials { tokens, sessions, .. } = &self.credentials;
        let full = tokens.iter().filter(|(_, scope)| **scope == Scope::Full);
        let mut possible = full.flat_map(|(token, _)| cookies.iter().map(|cookie| token.of_session(cookie)));
        possible.find(|session| sessions.contains(session))
    }

    fn scope_of(&self, credential: &Credential) -> Option<Scope> {
        match credential {
            _ if self.is_open => Some(Scope::Full),
            Credential::Nothing => None,
            Credential::Token(digest) => self.credentials.tokens.get(digest).copied(),
            Credential::Cookies(cookies) => self.session(cookies).map(|_| Scope::Full),
        }
    }
}

pub struct Keyring {
    store: Store,
    /// The token of the command line, which is never stored.
    given: Option<Digest>,
    keys: RwLock<Arc<Keys>>,
    reading: Mutex<()>,
}

impl Keyring {
    pub async fn read(store: Store, given: Option<Digest>, is_on_loopback: bool) -> Result<Self, StoreError> {
        let keys = Keys::read(&store, given.as_ref(), is_on_loopback && given.is_none()).await?;
        Ok(Self { store, given, keys: RwLock::new(keys), reading: Mutex::new(()) })
    }

    pub fn latest(&self) -> Arc<Keys> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Keys that hold all that was committed before the call. Callers that wait together share one reading.
    pub async fn fresh(&self) -> Result<Arc<Keys>, StoreError> {
        let asked_at = Instant::now();
        let _turn = self.reading.lock().await;
        let latest = self.latest();
        if latest.read_at > asked_at {
            return Ok(latest);
        }
        sleep_until(latest.read_at + SPACING).await;
        let keys = Keys::read(&self.store, self.given.as_ref(), latest.is_open).await?;
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys.clone();
        Ok(keys)
    }

    /// What is not recognised is looked for afresh, since another process may have just made it.
    pub async fn scope_of(&self, credential: &Credential) -> Result<Option<Scope>, StoreError> {
        let keys = self.latest();
        match keys.scope_of(credential) {
            Some(scope) if keys.read_at.elapsed() < STALE => Ok(Some(scope)),
            None if matches!(credential, Credential::Nothing) => Ok(None),
            _ => Ok(self.fresh().await?.scope_of(credential)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_known_token_needs_no_database_until_the_copy_is_stale() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).await.unwrap();
        let issued = store.issue_token(&"app".to_owned().try_into().unwrap(), Scope::Predict).await.unwrap();
        let token = Credential::Token(Digest::of(&issued.token));
        let mut keyring = Keyring::read(store.clone(), None, true).await.unwrap();
        store.close().await;
        let date = |keyring: &mut Keyring, at| Arc::get_mut(keyring.keys.get_mut().unwrap()).unwrap().read_at = at;
        date(&mut keyring, Instant::now());
        assert_eq!(keyring.scope_of(&token).await.unwrap(), Some(Scope::Predict));
        date(&mut keyring, Instant::now() - STALE);
        assert!(keyring.scope_of(&token).await.is_err());
    }
}
