//! Connections, transactions, and the reading of columns. All that is particular to SQLite is here
//! and in the migrations; the queries elsewhere go through sqlx's `Any` driver.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::{Any, AnyPool, Row};

use super::{Id, Page, PageRequest, Result, StoreError};

pub(super) type Transaction = sqlx::Transaction<'static, Any>;

const READERS: u32 = 4;

/// `FULL` syncs every commit, so that what was acknowledged survives a loss of power.
/// `secure_delete` overwrites deleted records, which hold previews of users' rows.
const WRITER_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";

/// SQLite allows one writer, so writers wait their turn for one connection rather than for a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Schema {
    Migrated,
    AsFound,
}

#[derive(Clone, Debug)]
pub(super) struct Database {
    writer: AnyPool,
    readers: AnyPool,
}

impl Database {
    /// `path` is absolute.
    pub async fn open(path: &Path, schema: Schema) -> Result<Self> {
        // SQLite gives its journal files the mode of this one. Closing a file drops the process's locks on it,
        // so one that exists is left unopened.
        if !path.try_exists()? {
            OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
        }
        sqlx::any::install_default_drivers();
        let mut options: AnyConnectOptions = "sqlite:///".parse()?;
        if let Ok(mut segments) = options.database_url.path_segments_mut() {
            segments.clear().extend(path.iter().skip(1).map(|part| part.to_string_lossy()));
        }
        let pool = |size| AnyPoolOptions::new().max_connections(size).test_before_acquire(false);
        let writer = pool(1)
            .after_connect(|connection, _| {
                Box::pin(async move { sqlx::query(WRITER_SETTINGS).execute(connection).await.map(drop) })
            })
            .connect_with(options.clone())
            .await?;
        if schema == Schema::Migrated {
            sqlx::migrate!().run(&writer).await?;
        }
        Ok(Self { writer, readers: pool(READERS).connect_with(options).await? })
    }

    pub fn reader(&self) -> &AnyPool {
        &self.readers
    }

    /// Takes the write lock at once: a transaction that reads first could not wait for it later.
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    /// Empties the write-ahead log, which still holds copies of what was deleted. While a long reader such as a
    /// backup needs the log, that is tried again in the background: waiting would hold up every write.
    pub async fn forget_deleted(&self) -> Result<()> {
        if !self.empty_log().await? {
            let database = self.clone();
            tokio::spawn(async move {
                while let Ok(false) = database.empty_log().await {
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
            });
        }
        Ok(())
    }

    async fn empty_log(&self) -> Result<bool> {
        let mut writer = self.writer.acquire().await?;
        // Its settings must not outlive this call, however the call ends.
        writer.close_on_drop();
        sqlx::query("PRAGMA busy_timeout = 100").execute(&mut *writer).await?;
        let is_busy: i64 = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut *writer).await?;
        Ok(is_busy == 0)
    }

    /// Writes the database as it stands to a new private file, without holding up its writer.
    pub async fn copy_to(&self, path: &Path) -> Result<()> {
        let file = OpenOptions::new().create_new(true).write(true).mode(0o600).open(path)?;
        sqlx::query("VACUUM INTO $1").bind(path.to_string_lossy().into_owned()).execute(&self.readers).await?;
        Ok(file.sync_all()?)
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

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

/// `SQLITE_FULL`, or the failure of a write or of a file's growth, which is how a quota or a size limit shows.
pub(super) fn is_full(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    matches!(code.as_deref(), Some("13" | "778" | "4874"))
}

/// Busy, locked, out of memory, read-only, an I/O error or a file that cannot be opened; not damage or a wrong query.
pub(super) fn may_pass(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    matches!(code.map(|extended| extended & 0xff), Some(5..=8 | 10 | 14))
        || matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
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
