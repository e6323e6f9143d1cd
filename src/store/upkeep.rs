//! Keeps files and records in step: checks a file against its record, and clears up after a crash.

use std::io;

use futures_util::TryFutureExt;
use rustix::io::Errno;
use sqlx::AssertSqlSafe;

use super::blobs::{Blobs, Shelf};
use super::database::Database;
use super::{Id, LocalFile, Result, Store, StoreError};

/// The ids under which `shelf` can have files.
pub(super) async fn recorded_ids(database: &Database, shelf: Shelf) -> Result<Vec<Id>> {
    let query = AssertSqlSafe(format!("SELECT id FROM {}", shelf.table()));
    Ok(sqlx::query_scalar(query).fetch_all(database.reader()).await?)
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
        Err(StoreError::Full) => blobs.data_folder.drop_ballast().await?,
        written => return written,
    }
    write().await
}

impl Store {
    /// A file, once it is found to be as it was stored.
    pub(super) async fn checked_file(&self, shelf: Shelf, kind: &'static str, id: Id) -> Result<LocalFile> {
        let stored = self.stored_checksum(shelf, kind, id).await?;
        let found = async {
            let Some(file) = self.blobs.fetch(shelf, id).await? else { return Ok(None) };
            Ok((file.checksum().await? == stored).then_some(file))
        };
        let fault = match found.await {
            Ok(Some(file)) => return Ok(file),
            Ok(None) => StoreError::DamagedFile { kind, id },
            Err(StoreError::Io(error)) if self.blobs.root.is_some() && is_damage(&error) => {
                self.blobs.absent::<()>().await.err().unwrap_or(StoreError::DamagedFile { kind, id })
            }
            Err(error) => error,
        };
        // It may have been deleted meanwhile.
        self.stored_checksum(shelf, kind, id).await.and(Err(fault))
    }

    async fn stored_checksum(&self, shelf: Shelf, kind: &'static str, id: Id) -> Result<i64> {
        let query = AssertSqlSafe(format!("SELECT checksum FROM {} WHERE id = $1", shelf.table()));
        let stored = sqlx::query_scalar(query).bind(id).fetch_optional(self.database.reader());
        self.in_time(stored.err_into()).await?.ok_or_else(|| StoreError::not_found(kind, id))
    }

    /// Ends a deletion: clears what the database's log holds of it, and lays the ballast again if that was used.
    pub(super) async fn forget_deleted(&self) -> Result<()> {
        even_on_a_full_disk(&self.blobs, || self.database.forget_deleted()).await?;
        self.blobs.data_folder.lay_ballast().await;
        Ok(())
    }

    /// Removes the files that a crash left without a record, and counts them.
    pub async fn collect_orphans(&self) -> Result<usize> {
        let (staged, loose) = (self.blobs.clear_staging().await?, self.collect_loose_files().await);
        self.clear_stashes().await?;
        self.forget_dead_processes().await?;
        // A crash may have cut a deletion short.
        self.database.forget_deleted().await?;
        self.blobs.data_folder.lay_ballast().await;
        Ok(staged + loose?)
    }
}
