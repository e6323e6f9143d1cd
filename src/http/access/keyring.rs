//! A copy in memory of the tokens and sessions, so that checking one costs no query.
//! Only digests are compared, so the time that a comparison takes says nothing of a secret.

use crate::http::mirror::{Mirror, Mirrored};
use crate::store::{Credentials, Digest, Notice, Scope, Store, StoreError};

/// What a request offers as proof.
pub enum Credential {
    Nothing,
    Token(Digest),
    Cookies(Vec<String>),
}

pub struct Keys {
    pub is_open: bool,
    credentials: Credentials,
    /// The token of the command line, which is never stored.
    given: Option<Digest>,
}

impl Mirrored for Keys {
    const WHAT: &'static str = "tokens";
    const CHANGED: Notice = Notice::Credentials;

    async fn reread(&self, store: &Store) -> Result<Self, StoreError> {
        let mut credentials = store.credentials().await?;
        credentials.tokens.extend(self.given.clone().map(|digest| (digest, Scope::Full)));
        Ok(Self { is_open: self.is_open && !credentials.ever_issued, credentials, given: self.given.clone() })
    }
}

impl Keys {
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

pub type Keyring = Mirror<Keys>;

impl Keyring {
    pub async fn read(store: Store, given: Option<Digest>, is_on_loopback: bool) -> Result<Self, StoreError> {
        let blank = Keys { is_open: is_on_loopback && given.is_none(), credentials: Credentials::default(), given };
        let keyring = Self::new(store, blank);
        keyring.fresh().await?;
        Ok(keyring)
    }

    /// A copy that has gone stale lets nobody in.
    pub async fn scope_of(&self, credential: &Credential) -> Result<Option<Scope>, StoreError> {
        // A server that has closed never opens again.
        if matches!(credential, Credential::Nothing) && !self.latest().is_open {
            return Ok(None);
        }
        self.find(|keys| keys.scope_of(credential)).await
    }
}
