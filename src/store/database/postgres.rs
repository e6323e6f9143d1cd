//! What is particular to PostgreSQL: its URL, the settings of a connection, and its error codes.

use std::time::Duration;
use std::{fmt, io};

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};
use tokio::time::timeout;
use url::Url;

use super::{Database, Engine, Result, Schema, StoreError};

/// How long a query waits for a connection, and so for a server that is restarting.
const PATIENCE: Duration = Duration::from_secs(10);

const SETTINGS: &str = concat!(
    // A process that freezes or is cut off in a transaction would otherwise keep its locks.
    "SET idle_in_transaction_session_timeout = '10s';",
    // The locking relies on each statement seeing what was committed before it.
    "SET default_transaction_isolation = 'read committed';",
    // Bitmap scans never learn to skip dead rows, of which a queue is full.
    "SET enable_bitmapscan = off;",
    // Planning a claim takes longer than running it.
    "SET plan_cache_mode = force_generic_plan;",
    "SET client_min_messages = error",
);

/// The key is this installation's own, should another share the database in a different schema.
pub(super) const TAKE_TURN: &str = "SELECT 1 FROM pg_advisory_xact_lock('experiments'::regclass::oid::bigint)";

/// sqlx would ignore any other, and log its value.
const PARAMETERS: [&str; 11] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
];

/// It can hold a password, so no part of it is ever shown. That is why it is checked only when it is used:
/// the parser of the command line quotes what it refuses.
#[derive(Clone)]
pub struct DatabaseUrl(String);

impl From<String> for DatabaseUrl {
    fn from(url: String) -> Self {
        Self(url)
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("DatabaseUrl")
    }
}

impl DatabaseUrl {
    fn checked(&self) -> Result<Url> {
        // A password's unescaped `/`, `?` or `#` would pass the rest of it off as something else.
        let is_sound = |url: &Url| {
            matches!(url.scheme(), "postgres" | "postgresql") && !url.path().contains('@') && url.fragment().is_none()
        };
        let url = Url::parse(&self.0).ok().filter(is_sound).ok_or(StoreError::DatabaseUrl(
            "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with the password percent-encoded",
        ))?;
        if url.query_pairs().all(|(name, _)| PARAMETERS.contains(&&*name)) {
            return Ok(url);
        }
        Err(StoreError::DatabaseUrl(
            "after `?` it takes only sslmode, sslrootcert, sslcert, sslkey, host, port, dbname, user, password, \
             options and application_name",
        ))
    }

    /// Makes pools of one connection, which is not opened until it is asked for.
    pub(in crate::store) fn for_listening(&self) -> Result<impl Fn() -> PgPool + Send + 'static + use<>> {
        let options = PgConnectOptions::from_url(&self.checked()?)?;
        Ok(move || PgPoolOptions::new().max_connections(1).acquire_timeout(PATIENCE).connect_lazy_with(options.clone()))
    }
}

impl Database {
    /// `connections` bounds those for reading and for workers. One more is made while something else is written.
    pub async fn connect(url: &DatabaseUrl, connections: u32, schema: Schema) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let options = AnyConnectOptions::from_url(&url.checked()?)?;
        let pool = |size| {
            let pool = AnyPoolOptions::new().max_connections(size).acquire_timeout(PATIENCE);
            // sqlx's own test of a returned connection has no time limit, and holds its place in the pool meanwhile.
            let pool = pool.after_release(|connection, _| {
                Box::pin(
                    async move { timeout(PATIENCE, connection.ping()).await.map_err(io::Error::from)?.map(|()| true) },
                )
            });
            pool.idle_timeout(Duration::from_secs(60)).after_connect(|connection, _| {
                Box::pin(async move { sqlx::Executor::execute(connection, SETTINGS).await.map(drop) })
            })
        };
        let readers = pool(connections).connect_with(options.clone()).await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => StoreError::DatabaseUrl("no server there takes a connection"),
            other => other.into(),
        })?;
        match schema {
            // Processes that start together take turns, under a lock of the migrator's.
            Schema::Migrated => sqlx::migrate!("migrations/postgres").run(&readers).await?,
            Schema::AsFound => {
                let query = sqlx::query("SELECT 1 WHERE to_regclass('experiments') IS NOT NULL");
                let found = query.fetch_optional(&readers).await?;
                found.ok_or(StoreError::DatabaseUrl("no server has kept its data in this database"))?;
            }
        }
        Ok(Self { engine: Engine::Postgres, writer: pool(1).connect_lazy_with(options), readers })
    }
}

/// By the class of its SQLSTATE: a lost connection, a transaction that timed out or met a standby, a password that is
/// being changed, a deadlock, a lack of resources, a lock not had, a shutdown, or a fault of the server's system.
pub(super) fn may_pass(error: &PgDatabaseError) -> bool {
    matches!(error.code().get(..2), Some("08" | "25" | "28" | "40" | "53" | "55" | "57" | "58"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_could_spill_its_password_is_refused_without_being_quoted() {
        for url in [
            "mysql://me:secret@host/db",
            "postgres://me:secret/more@host/db",
            "postgres://me:12/secret@host/db",
            "postgres://me:12#secret@host/db",
            "postgres://me:12?secret@host/db",
            "postgres://me@host/db?pwd=secret",
        ] {
            let url = DatabaseUrl::from(url.to_owned());
            assert!(!format!("{url:?} {}", url.checked().unwrap_err()).contains("secret"));
        }
        DatabaseUrl::from("postgresql://me:a%2Fb@host:5432/db?sslmode=verify-full".to_owned()).checked().unwrap();
    }
}
