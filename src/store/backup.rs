//! A copy of the store as it stood at one moment, taken while it is in use.
//!
//! Files never change, and a file goes only after its record. So with removals held back from before the
//! database is copied, every file that the copy points to is still there to be copied after it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio::fs::File;

use super::blobs::{Blobs, Shelf};
use super::database::{Database, Schema};
use super::upkeep::recorded_ids;
use super::{DATABASE, Result, Store, StoreError};

#[derive(Debug, Default)]
pub struct Backup {
    pub files: usize,
    /// Files that the store had already lost. They do not keep the rest from being saved.
    pub missing: Vec<String>,
}

impl Store {
    /// `destination` becomes a data folder once the copy is whole. It holds the files too, wherever they were.
    pub async fn back_up(&self, destination: &Path) -> Result<Backup> {
        if self.database.is_shared() {
            return Err(StoreError::refusal(
                "the records are in PostgreSQL; save them with pg_dump, and then copy what is at --blob-url",
            ));
        }
        self.copy_to(destination).await.map_err(|error| match error {
            // Their usual words would blame the data folder.
            StoreError::Io(error) => StoreError::refusal(error.to_string()),
            StoreError::Full => StoreError::refusal("the disk is full"),
            other => other,
        })
    }

    async fn copy_to(&self, destination: &Path) -> Result<Backup> {
        let destination = std::path::absolute(destination)?;
        let (Some(parent), Some(name), false) =
            (destination.parent(), destination.file_name(), destination.try_exists()?)
        else {
            return Err(StoreError::refusal("the destination exists already"));
        };
        tokio::fs::create_dir_all(parent).await?;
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
        let installation = self.check_paired().await?;
        let _held = self.blobs.data_folder.hold_removals().await?;
        self.database.copy_to(&folder.join(DATABASE)).await?;
        let (blobs, database) =
            (Blobs::open(folder, None)?, Database::open(&folder.join(DATABASE), Schema::AsFound).await?);
        blobs.claim(installation).await?;
        let mut backup = Backup::default();
        // Stashed learners only save time.
        for &shelf in Shelf::ALL.iter().filter(|&&shelf| shelf != Shelf::Learners) {
            for id in recorded_ids(&database, shelf).await? {
                if let Some(original) = self.blobs.fetch(shelf, id).await? {
                    blobs.copy_from(&original, shelf, id).await?;
                    backup.files += 1;
                } else if shelf.vital_to().is_some() {
                    backup.missing.push(shelf.key(id).to_string());
                }
            }
        }
        database.close().await;
        Ok(backup)
    }
}
