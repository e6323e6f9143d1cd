//! Connections, transactions, and the reading of columns. Queries are written once, for sqlx's `Any` driver; all that
//! is particular to a database is in `sqlite`, `postgres` and the migrations.

mod postgres;
mod sqlite;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::postgres::PgDatabaseError;
use sqlx::{Any, AnyPool, AssertSqlSafe, Row, SqlSafeStr, SqlStr};

pub use self::postgres::DatabaseUrl;
pub(super) use self::sqlite::is_full;
use super::{Id, Page, PageRequest, Result, StoreError};

pub(super) type Transaction = sqlx::Transaction<'static, Any>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Schema {
    Migrated,
    AsFound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Engine {
    Sqlite,
    Postgres,
}

#[derive(Clone, Debug)]
pub(super) struct Database {
    engine: Engine,
    /// One connection, so that writers wait their turn for it rather than for a lock.
    writer: AnyPool,
    readers: AnyPool,
}

impl Database {
    /// Whether processes on other machines can use it too.
    pub fn is_shared(&self) -> bool {
        self.engine == Engine::Postgres
    }

    pub fn reader(&self) -> &AnyPool {
        &self.readers
    }

    /// No two of these overlap, in any process, so what one has checked still holds when it writes.
    /// Only a queued or running experiment can change under it, unless its row is read with [`locking`].
    pub async fn begin(&self) -> Result<Transaction> {
        match self.engine {
            Engine::Sqlite => Ok(self.writer.begin_with(sqlite::BEGIN).await?),
            Engine::Postgres => {
                let mut transaction = self.writer.begin().await?;
                sqlx::query(postgres::TAKE_TURN).execute(&mut *transaction).await?;
                Ok(transaction)
            }
        }
    }

    /// For workers, who must not wait for each other. It may change only experiments whose rows it has locked.
    pub async fn begin_concurrent(&self) -> Result<Transaction> {
        match self.engine {
            Engine::Sqlite => self.begin().await,
            Engine::Postgres => Ok(self.readers.begin().await?),
        }
    }

    /// Clears the copies of what was deleted. PostgreSQL leaves that to its own vacuuming.
    pub async fn forget_deleted(&self) -> Result<()> {
        match self.engine {
            Engine::Sqlite => self.empty_log_soon().await,
            Engine::Postgres => Ok(()),
        }
    }

    /// The record that `query` selects by the id `$1`.
    pub async fn find<T: Record>(&self, query: &'static str, id: Id) -> Result<T> {
        let row = sqlx::query(query).bind(id).fetch_optional(&self.readers).await?;
        T::read(&row.ok_or_else(|| StoreError::not_found(T::KIND, id))?)
    }

    /// A page, newest first, from a `query` that takes the cursor as `$1` and the limit as `$2`.
    pub async fn list<T: Record>(&self, query: &'static str, request: &PageRequest) -> Result<Page<T>> {
        let query = sqlx::query(query).bind(request.cursor(Id::LAST)?).bind(request.rows_to_fetch());
        let rows = query.fetch_all(&self.readers).await?;
        let records = rows.iter().map(|row| Ok((row.try_get::<Id, _>("id")?, T::read(row)?)));
        Ok(request.page(records.collect::<Result<_>>()?))
    }

    /// As `begin`, for a transaction that waits for more than the database, longer than one is usually let idle.
    pub async fn begin_slow(&self) -> Result<Transaction> {
        let mut transaction = self.begin().await?;
        if self.is_shared() {
            sqlx::query("SET LOCAL idle_in_transaction_session_timeout = '2min'").execute(&mut *transaction).await?;
        }
        Ok(transaction)
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

/// A query that locks rows. SQLite has no words for that and needs none, since a transaction locks all of it.
pub(super) fn locking(transaction: &Transaction, query: &'static str) -> SqlStr {
    if transaction.backend_name() == <sqlx::Postgres as sqlx::Database>::NAME {
        return query.into_sql_str();
    }
    AssertSqlSafe(query.replace("FOR UPDATE", "").replace("SKIP LOCKED", "")).into_sql_str()
}

/// Free text as a column can hold it: PostgreSQL refuses NUL.
pub(super) fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// Whether the database is out of reach or too busy just now.
pub(super) fn is_unavailable(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Database, Io, PoolTimedOut, Protocol, Tls};
    match error {
        Database(error) => error.try_downcast_ref::<PgDatabaseError>().is_some_and(postgres::may_pass),
        other => matches!(other, Io(_) | PoolTimedOut | Protocol(_) | Tls(_)),
    }
}

/// Neither damage nor a wrong query.
pub(super) fn may_pass(error: &sqlx::Error) -> bool {
    is_unavailable(error) || sqlite::may_pass(error)
}

/// What a row with an `id` becomes.
pub(super) trait Record: Sized {
    const KIND: &'static str;

    fn read(row: &AnyRow) -> Result<Self>;
}

/// Columns that hold more than SQL's types say.
pub(super) trait Columns {
    /// SQL's null reads as JSON's.
    fn json<T: DeserializeOwned>(&self, column: &'static str) -> Result<T>;

    fn optional_time(&self, column: &'static str) -> Result<Option<Timestamp>>;

    fn time(&self, column: &'static str) -> Result<Timestamp> {
        self.optional_time(column)?.ok_or(StoreError::Damaged(column))
    }

    fn count(&self, column: &'static str) -> Result<u64>;
}

impl Columns for AnyRow {
    fn json<T: DeserializeOwned>(&self, column: &'static str) -> Result<T> {
        let text: Option<String> = self.try_get(column)?;
        serde_json::from_str(text.as_deref().unwrap_or("null")).map_err(|_| StoreError::Damaged(column))
    }

    fn optional_time(&self, column: &'static str) -> Result<Option<Timestamp>> {
        let milliseconds: Option<i64> = self.try_get(column)?;
        milliseconds.map(Timestamp::from_millisecond).transpose().map_err(|_| StoreError::Damaged(column))
    }

    fn count(&self, column: &'static str) -> Result<u64> {
        self.try_get::<i64, _>(column)?.try_into().map_err(|_| StoreError::Damaged(column))
    }
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only text for keys")
}
