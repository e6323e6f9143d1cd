//! Keeps files and records in step: checks a file against its record, and removes files that have none.

use std::io;
use std::path::PathBuf;

use rustix::io::Errno;

use super::blobs::{Blobs, Shelf};
use super::{Id, Result, Store, StoreError};

impl Shelf {
    /// Selects the record of the file with the id `$1`.
    fn record(self) -> &'static str {
        match self {
            Self::Datasets => "SELECT checksum FROM datasets WHERE id = $1",
            Self::Models | Self::Predictions => "SELECT checksum FROM models WHERE id = $1",
            Self::Learners => "SELECT 1 FROM stashed_learners WHERE id = $1",
        }
    }
}

/// Whether reading failed for a fault of that one file, which waiting will not mend.
fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{IsADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | PermissionDenied | IsADirectory) || Errno::from_io_error(error) == Some(Errno::IO)
}

/// Runs `write`, and if the disk is full, once more with the room of the ballast.
pub(super) async fn even_on_a_full_disk<T, F>(blobs: &Blobs, write: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    match write().await {
        Err(StoreError::Full) => blobs.drop_ballast().await?,
        written => return written,
    }
    write().await
}

impl Store {
    /// Where a file is, once it is found to be as it was stored.
    pub(super) async fn checked_file(&self, shelf: Shelf, kind: &'static str, id: Id) -> Result<PathBuf> {
        let found = self.blobs.checksum(shelf, id).await;
        let stored: Option<i64> =
            sqlx::query_scalar(shelf.record()).bind(id).fetch_optional(self.database.reader()).await?;
        match (stored.ok_or_else(|| StoreError::not_found(kind, id))?, found) {
            (stored, Ok(found)) if stored == found => Ok(self.blobs.path(shelf, id)),
            (_, Err(error)) if !is_damage(&error) => Err(error.into()),
            _ => Err(StoreError::DamagedFile { kind, id }),
        }
    }

    /// Passes on how the commit of a new file's record went. If it failed, the file goes too.
    pub(super) async fn recorded<T>(&self, shelf: Shelf, id: Id, committed: Result<T>) -> Result<T> {
        // A commit can take effect and still report an error, so the database is asked. No backup points to a file
        // that never had a record, and a removal that waited for one could hit the file of a later try.
        if committed.is_err()
            && let Ok(true) = self.is_orphan(shelf, id).await
            && let Err(error) = self.blobs.remove_at_once(shelf, id).await
        {
            tracing::warn!(%error, "a file without a record is left to be collected");
        }
        committed
    }

    async fn is_orphan(&self, shelf: Shelf, id: Id) -> Result<bool> {
        Ok(sqlx::query(shelf.record()).bind(id).fetch_optional(self.database.reader()).await?.is_none())
    }

    /// Ends a deletion: clears what the database's log holds of it, and lays the ballast again if that was used.
    pub(super) async fn forget_deleted(&self) -> Result<()> {
        even_on_a_full_disk(&self.blobs, || self.database.forget_deleted()).await?;
        self.blobs.lay_ballast().await;
        Ok(())
    }

    /// Removes the files that a crash left without a record, and counts them.
    pub async fn collect_orphans(&self) -> Result<usize> {
        let mut removed = self.blobs.clear_settled_staging().await?;
        for shelf in Shelf::ALL {
            for id in self.blobs.settled(shelf).await? {
                if self.is_orphan(shelf, id).await? {
                    self.blobs.remove(shelf, id).await?;
                    removed += 1;
                }
            }
        }
        self.clear_stashes().await?;
        self.forget_dead_processes().await?;
        // A crash may have cut a deletion short.
        self.database.forget_deleted().await?;
        self.blobs.lay_ballast().await;
        Ok(removed)
    }
}
