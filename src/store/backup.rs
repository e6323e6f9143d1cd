//! A copy of the store as it stood at one moment, taken while it is in use.
//!
//! Files never change, and a file goes only after its record. So with removals held back from before the
//! database is copied, every file that the copy points to is still there to be copied after it.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::fs::File;

use super::blobs::{Blobs, Shelf};
use super::database::{Database, Schema};
use super::{DATABASE, Id, Result, Store};

/// Each shelf that a restored server needs, and the ids of the files that it must hold.
const CONTENTS: [(Shelf, &str); 3] = [
    (Shelf::Datasets, "SELECT id FROM datasets"),
    (Shelf::Models, "SELECT id FROM models"),
    (Shelf::Predictions, "SELECT id FROM models"),
];

#[derive(Debug, Default)]
pub struct Backup {
    pub files: usize,
    /// Files that the store had already lost. They do not keep the rest from being saved.
    pub missing: Vec<PathBuf>,
}

impl Store {
    /// `destination` becomes a data folder once the copy is whole.
    pub async fn back_up(&self, destination: &Path) -> Result<Backup> {
        let destination = std::path::absolute(destination)?;
        let (Some(parent), Some(name), false) =
            (destination.parent(), destination.file_name(), destination.try_exists()?)
        else {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, "the destination exists already").into());
        };
        let mut partial = tempfile::Builder::new()
            .prefix(&format!("{}.partial-", name.display()))
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let backup = self.copy_into(&partial.path().canonicalize()?).await?;
        tokio::fs::rename(partial.path(), &destination).await?;
        partial.disable_cleanup(true);
        File::open(parent).await?.sync_all().await?;
        Ok(backup)
    }

    async fn copy_into(&self, folder: &Path) -> Result<Backup> {
        let _held = self.blobs.hold_removals().await?;
        self.database.copy_to(&folder.join(DATABASE)).await?;
        let (blobs, database) = (Blobs::open(folder)?, Database::open(&folder.join(DATABASE), Schema::AsFound).await?);
        let mut backup = Backup::default();
        for (shelf, query) in CONTENTS {
            for id in sqlx::query_scalar::<_, Id>(query).fetch_all(database.reader()).await? {
                let original = self.blobs.path(shelf, id);
                if original.try_exists()? {
                    blobs.copy_from(&original, shelf, id).await?;
                    backup.files += 1;
                } else if !matches!(shelf, Shelf::Predictions) {
                    // An imported model never had predictions.
                    backup.missing.push(original);
                }
            }
        }
        database.close().await;
        Ok(backup)
    }
}
