//! Everything that outlives the process: records in SQL, and files beside them.
//!
//! A file is safely stored before the record that points to it is committed, and is removed after it.

mod admission;
mod aliases;
mod backup;
mod blobs;
mod checkpoints;
mod data_folder;
mod database;
mod datasets;
mod events;
mod experiments;
#[cfg(test)]
mod file_tests;
mod fronts;
mod id;
mod installation;
mod lapses;
mod leases;
mod location;
mod loose;
mod models;
mod moving;
mod notices;
mod objects;
mod overviews;
mod page;
mod processes;
mod queue;
mod relay;
mod staging;
mod sweeps;
mod tables;
#[cfg(test)]
pub(crate) mod tests;
mod tokens;
mod upkeep;

use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::TryFutureExt;

pub use admission::RequestKey;
pub use aliases::{Alias, AliasHistory, AliasMove, AliasName};
pub use backup::Backup;
pub use database::DatabaseUrl;
pub use datasets::Dataset;
pub use events::{Event, Follower, Listing, StatusChange};
pub use experiments::{Experiment, FailedFits, Progress, Status};
pub use fronts::FrontPoint;
pub use id::Id;
pub use leases::{Lease, Report, Success};
pub use location::Location;
pub use models::{NewModel, SavedModel};
pub use moving::Moved;
pub use notices::{Notice, Subscription};
pub use overviews::{DatasetOverview, ExperimentOverview, ModelOverview};
pub use page::{Page, PageRequest};
pub use processes::Claimant;
pub use queue::Job;
pub use staging::{LocalFile, Staged};
pub use sweeps::{StatusCounts, Sweep, SweepMember};
pub use tokens::{Credentials, Digest, IssuedToken, Scope, Token, TokenName};

use admission::Admission;
use blobs::Blobs;
use database::{Database, Schema, Transaction};
use notices::Notices;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no {kind} with the id `{id}`")]
    NotFound { kind: &'static str, id: String },
    #[error("there is no alias named `{0}`")]
    NoAlias(String),
    /// The request is sound, but not for the record as it stands.
    #[error("{0}")]
    Conflict(String),
    #[error("`after` is not a cursor of this list; pass the `next` of the page before")]
    BadCursor,
    #[error("this `Idempotency-Key` has been used for a different request; give each request a new key")]
    KeyTaken,
    #[error("more than {limit} experiments would be waiting, which --max-queue does not allow; try again later")]
    QueueFull { limit: u32 },
    #[error("the experiment was cancelled, or has passed to another worker")]
    LeaseLost,
    #[error("--database-url: {0}")]
    DatabaseUrl(&'static str),
    #[error("the database failed: {0}")]
    Database(#[source] sqlx::Error),
    #[error("the database cannot be brought up to date: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("the data folder cannot be read or written: {0}")]
    Io(#[source] io::Error),
    #[error("the storage of files failed: {0}")]
    Storage(String),
    /// The store is not to be used as it was asked to be.
    #[error("{0}")]
    Refused(String),
    #[error("the disk of the data folder is full; make room on it, or delete datasets or models")]
    Full,
    #[error("the stored file of {kind} `{id}` is missing or damaged; restore it from a backup, or delete the {kind}")]
    DamagedFile { kind: &'static str, id: Id },
    /// Gives no more than the place, since a record can hold cell values and this is logged.
    #[error("a stored record is damaged in its `{0}`")]
    Damaged(&'static str),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        if database::is_full(&error) { Self::Full } else { Self::Database(error) }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge) { Self::Full } else { Self::Io(error) }
    }
}

impl StoreError {
    /// Whether the fault is the disk's, the bucket's or the database's, so that the same call may work later.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Database(error) => database::may_pass(error),
            other => matches!(other, Self::Full | Self::Io(_) | Self::Storage(_)),
        }
    }

    /// Whether the database is out of reach, or every connection to it stayed taken for too long.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Database(error) if database::is_unavailable(error))
    }

    fn refusal(reason: impl Into<String>) -> Self {
        Self::Refused(reason.into())
    }

    fn not_found(kind: &'static str, id: Id) -> Self {
        Self::NotFound { kind, id: id.to_string() }
    }
}

const DATABASE: &str = "menagerie.db";
const LONGEST_CALL: Duration = Duration::from_secs(30);
/// Less than a probe waits, so that it gets an answer.
const LONGEST_PROBE: Duration = Duration::from_secs(3);

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle that is cheap to clone.
#[derive(Clone, Debug)]
pub struct Store {
    database: Database,
    blobs: Blobs,
    notices: Notices,
    admission: Admission,
    #[cfg(test)]
    pub(crate) faults: tests::Faults,
}

impl Store {
    /// Creates what is absent, migrates the database, and makes sure that the files are its own.
    pub async fn open(location: impl Into<Location>) -> Result<Self> {
        let store = Self::open_with(&location.into(), Schema::Migrated).await?;
        store.pair().await?;
        store.blobs.clear_staging().await?;
        Ok(store)
    }

    /// Leaves the schema as it is: the store's server may be of an earlier release, and still running.
    pub async fn visit(location: impl Into<Location>) -> Result<Self> {
        Self::open_with(&location.into(), Schema::AsFound).await
    }

    async fn open_with(location: &Location, schema: Schema) -> Result<Self> {
        let blobs = Blobs::open(&location.folder, location.blobs.as_deref())?;
        let (database, notices) = if let Some(url) = &location.database {
            (Database::connect(url, location.connections(), schema).await?, Notices::relayed(url.for_listening()?))
        } else {
            let path = location.folder.canonicalize()?.join(DATABASE);
            // The last look is for a process that has just made both the database and its mark.
            if !path.try_exists()? && !blobs.is_vacant().await? && !path.try_exists()? {
                return Err(StoreError::refusal(format!("{DATABASE} is missing, and {}", blobs.taken())));
            }
            (upkeep::even_on_a_full_disk(&blobs, || Database::open(&path, schema)).await?, Notices::default())
        };
        Ok(Self {
            database,
            blobs,
            notices,
            admission: Admission::default(),
            #[cfg(test)]
            faults: tests::Faults::default(),
        })
    }

    /// Whether processes on other machines can use it too.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    /// Bounds a call to the database by a loop that must go on. A server that vanishes without closing its
    /// connections, as in a failover, would leave the call waiting for ever: sqlx sets no TCP keepalive.
    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.within(LONGEST_CALL, call).await
    }

    async fn within<T>(&self, patience: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
        let patience = if self.is_shared() { patience } else { Duration::MAX };
        tokio::time::timeout(patience, call).await.map_err(|late| sqlx::Error::Io(late.into()))?
    }

    pub fn exists_in(folder: &Path) -> io::Result<bool> {
        folder.join(DATABASE).try_exists()
    }

    /// An empty private file, which is removed unless it becomes a dataset.
    pub fn stage(&self) -> Result<Staged> {
        Ok(self.blobs.stage()?)
    }

    /// An empty private file with no name, so that not even a crash leaves it behind.
    pub fn scratch_file(&self) -> io::Result<std::fs::File> {
        self.blobs.data_folder.scratch_file()
    }

    /// Subscribe before reading the state that `notice` is about, so that no change falls between the two.
    pub fn subscribe(&self, notice: Notice) -> Subscription {
        self.notices.subscribe(notice)
    }

    pub async fn check_ready(&self) -> Result<()> {
        let query = sqlx::query("SELECT 1 FROM experiments LIMIT 1").execute(self.database.reader());
        self.within(LONGEST_PROBE, query.err_into()).await?;
        self.stage().map(drop)
    }

    /// Tests can make it fail, before it takes effect or after.
    async fn commit(&self, transaction: Transaction) -> Result<()> {
        #[cfg(test)]
        self.faults.pass()?;
        transaction.commit().await?;
        #[cfg(test)]
        self.faults.pass()?;
        Ok(())
    }

    async fn commit_and_tell(&self, transaction: Transaction, notice: Notice) -> Result<()> {
        self.commit(transaction).await?;
        self.notices.send(notice);
        Ok(())
    }

    pub async fn close(&self) {
        self.notices.close();
        self.database.close().await;
    }
}
