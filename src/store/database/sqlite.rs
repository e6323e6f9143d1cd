//! What is particular to SQLite: its file, its write-ahead log and its error codes.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::error::DatabaseError;
use sqlx::sqlite::SqliteError;

use super::{Database, Engine, Result, Schema};

const READERS: u32 = 4;

/// `FULL` syncs every commit, so that what was acknowledged survives a loss of power.
/// `secure_delete` overwrites deleted records, which hold previews of users' rows.
const WRITER_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";

/// Takes the write lock at once: a transaction that reads first could not wait for it later.
pub(super) const BEGIN: &str = "BEGIN IMMEDIATE";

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
            sqlx::migrate!("migrations/sqlite").run(&writer).await?;
        }
        Ok(Self { engine: Engine::Sqlite, writer, readers: pool(READERS).connect_with(options).await? })
    }

    /// Empties the write-ahead log, which still holds copies of what was deleted. While a long reader such as a
    /// backup needs the log, that is tried again in the background: waiting would hold up every write.
    pub(super) async fn empty_log_soon(&self) -> Result<()> {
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
}

fn code(error: &sqlx::Error) -> Option<u32> {
    error.as_database_error()?.try_downcast_ref::<SqliteError>()?.code()?.parse().ok()
}

/// `SQLITE_FULL`, or the failure of a write or of a file's growth, which is how a quota or a size limit shows.
pub fn is_full(error: &sqlx::Error) -> bool {
    matches!(code(error), Some(13 | 778 | 4874))
}

/// Busy, locked, out of memory, read-only, an I/O error or a file that cannot be opened.
pub(super) fn may_pass(error: &sqlx::Error) -> bool {
    matches!(code(error).map(|extended| extended & 0xff), Some(5..=8 | 10 | 14))
}
