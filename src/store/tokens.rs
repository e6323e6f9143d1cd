//! Tokens, and the sessions that browsers trade them for. Only digests are stored: a secret is random enough
//! that a plain hash protects it, and is seen once, by whoever made it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::database::{Columns, Record, to_json};
use super::{Id, Notice, Page, PageRequest, Result, Store, StoreError};

const MAX_TOKENS: i64 = 1000;
const MAX_SESSIONS: i64 = 1000;
const MAX_NAME_CHARACTERS: usize = 64;

/// 43 letters and digits hold 256 bits.
const SECRET_CHARACTERS: usize = 43;

/// A SHA-256 in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub(super) String);

impl Digest {
    pub fn of(secret: &str) -> Self {
        Sha256::new_with_prefix(secret).into()
    }

    /// What a session is stored under. It can be found only while its token is known, so it ends with the token.
    pub fn of_session(&self, cookie: &str) -> Self {
        Sha256::new_with_prefix(&self.0).chain_update(cookie).into()
    }
}

impl From<Sha256> for Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hex::encode(hasher.finalize()))
    }
}

fn new_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), SECRET_CHARACTERS)
}

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Everything, including making tokens
    Full,
    /// Only ask a model for predictions
    Predict,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TokenName(String);

impl TryFrom<String> for TokenName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARACTERS || name.contains(char::is_control) {
            return Err(format!("a token's name is one line of 1 to {MAX_NAME_CHARACTERS} characters"));
        }
        Ok(Self(name))
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Token {
    pub id: Id,
    pub name: String,
    pub scope: Scope,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

impl Record for Token {
    const KIND: &'static str = "token";

    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            scope: row.json("scope")?,
            created_at: row.time("created_at")?,
        })
    }
}

#[derive(Serialize, ToSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub record: Token,
    /// The secret. It cannot be shown again.
    pub token: String,
}

/// All that deciding on a request needs.
#[derive(Debug, Default)]
pub struct Credentials {
    /// Revoked tokens count.
    pub ever_issued: bool,
    pub tokens: HashMap<Digest, Scope>,
    pub sessions: HashSet<Digest>,
}

impl Store {
    pub async fn issue_token(&self, TokenName(name): &TokenName, scope: Scope) -> Result<IssuedToken> {
        // The prefix lets a scanner recognise a token that has leaked.
        let token = format!("mng_{}", new_secret());
        let mut transaction = self.database.begin().await?;
        let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM tokens WHERE revoked_at IS NULL");
        if count.fetch_one(&mut *transaction).await? >= MAX_TOKENS {
            return Err(StoreError::Conflict(format!("there are {MAX_TOKENS} tokens, which is the limit; revoke one")));
        }
        let row = sqlx::query(
            "INSERT INTO tokens (id, name, scope, digest, created_at) VALUES ($1, $2, $3, $4, (SELECT now_ms FROM clock))
             ON CONFLICT DO NOTHING RETURNING id, name, scope, created_at",
        )
        .bind(Id::fresh())
        .bind(name)
        .bind(to_json(&scope))
        .bind(Digest::of(&token).0)
        .fetch_optional(&mut *transaction)
        .await?;
        let taken = || StoreError::Conflict(format!("there is a token named `{name}`; revoke it or pick another name"));
        let record = Token::read(&row.ok_or_else(taken)?)?;
        self.commit_and_tell(transaction, Notice::Credentials).await?;
        Ok(IssuedToken { record, token })
    }

    pub async fn token(&self, id: Id) -> Result<Token> {
        self.database.find("SELECT * FROM tokens WHERE id = $1 AND revoked_at IS NULL", id).await
    }

    pub async fn tokens(&self, page: &PageRequest) -> Result<Page<Token>> {
        let query = "SELECT * FROM tokens WHERE id < $1 AND revoked_at IS NULL ORDER BY id DESC LIMIT $2";
        self.database.list(query, page).await
    }

    pub async fn all_tokens(&self) -> Result<Vec<Token>> {
        Ok(self.tokens(&PageRequest { limit: MAX_TOKENS as usize, after: None }).await?.items)
    }

    pub async fn revoke_token(&self, id: Id) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let query = "UPDATE tokens SET revoked_at = (SELECT now_ms FROM clock) WHERE id = $1 AND revoked_at IS NULL";
        if sqlx::query(query).bind(id).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(StoreError::not_found(Token::KIND, id));
        }
        self.commit_and_tell(transaction, Notice::Credentials).await
    }

    /// Returns the cookie's value. The oldest sessions make room for it.
    pub async fn open_session(&self, token: &Digest, lifetime: Duration) -> Result<String> {
        let cookie = new_secret();
        let mut transaction = self.database.begin().await?;
        let query = "DELETE FROM sessions WHERE digest NOT IN
                     (SELECT digest FROM sessions, clock WHERE expires_at > now_ms ORDER BY expires_at DESC LIMIT $1)";
        sqlx::query(query).bind(MAX_SESSIONS - 1).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO sessions (digest, expires_at) SELECT $1, now_ms + $2 FROM clock")
            .bind(token.of_session(&cookie).0)
            .bind(lifetime.as_millis() as i64)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(cookie)
    }

    pub async fn close_session(&self, session: &Digest) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        sqlx::query("DELETE FROM sessions WHERE digest = $1").bind(&session.0).execute(&mut *transaction).await?;
        self.commit_and_tell(transaction, Notice::Credentials).await
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        let reader = self.database.reader();
        let tokens = sqlx::query("SELECT digest, scope FROM tokens WHERE revoked_at IS NULL").fetch_all(reader).await?;
        let tokens = tokens.iter().map(|row| Ok((Digest(row.try_get("digest")?), row.json("scope")?)));
        let tokens = tokens.collect::<Result<_>>()?;
        let sessions = sqlx::query_scalar("SELECT digest FROM sessions, clock WHERE expires_at > now_ms");
        let sessions = sessions.fetch_all(reader).await?.into_iter().map(Digest).collect();
        let ever_issued = sqlx::query("SELECT 1 FROM tokens LIMIT 1").fetch_optional(reader).await?.is_some();
        Ok(Credentials { ever_issued, tokens, sessions })
    }
}
