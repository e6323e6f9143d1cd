//! What the data folder is for, wherever records and stored files are: temporary files, room that is set aside,
//! and the locks by which the processes of one machine keep out of each other's way.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use super::staging::Staging;
use super::{Result, StoreError};

const STAGING: &str = "staging";

/// Deleting a record takes room in the database's log. On a full disk this file gives up that room.
const BALLAST: &str = "ballast";
const BALLAST_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(super) struct DataFolder {
    pub path: PathBuf,
    pub staging: Arc<Staging>,
    /// Every process that uses the folder has a share of this lock.
    in_use: File,
}

impl DataFolder {
    /// Creates it if it is absent.
    pub fn open(path: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.join(STAGING))?;
        let in_use = File::open(path)?;
        unless_locked(in_use.try_lock_shared(), "`menagerie migrate-store` is moving this data folder")?;
        Ok(Self { path: path.into(), staging: Arc::new(Staging::Own(path.join(STAGING))), in_use })
    }

    /// No other process can open the folder until this one closes it.
    pub fn keep_others_out(&self) -> Result<()> {
        unless_locked(self.in_use.try_lock(), "a server or another command is using this data folder; stop it first")
    }

    pub fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.staging.folder())
    }

    /// Puts the ballast in place, unless it is there or the disk has no room for it.
    pub async fn lay_ballast(&self) {
        let path = self.path.join(BALLAST);
        let lay = async {
            let mut file = tokio::fs::OpenOptions::new().create(true).append(true).mode(0o600).open(&path).await?;
            let missing = BALLAST_BYTES.saturating_sub(file.metadata().await?.len() as usize);
            file.write_all(&vec![0; missing]).await?;
            file.flush().await
        };
        if let Err(error) = lay.await {
            tracing::warn!(%error, "no room is set aside for deleting on a full disk");
            let _ = self.drop_ballast().await;
        }
    }

    pub async fn drop_ballast(&self) -> io::Result<()> {
        match tokio::fs::remove_file(self.path.join(BALLAST)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    /// No process of this data folder removes a stored file until the result is dropped, or this process dies.
    pub async fn hold_removals(&self) -> io::Result<File> {
        let lock = self.removal_lock()?;
        tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await?
    }

    pub fn are_removals_held(&self) -> bool {
        self.removal_lock().is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn removal_lock(&self) -> io::Result<File> {
        File::open(self.staging.folder())
    }
}

fn unless_locked(tried: Result<(), TryLockError>, refusal: &str) -> Result<()> {
    tried.map_err(|error| match error {
        TryLockError::WouldBlock => StoreError::refusal(refusal),
        TryLockError::Error(error) => error.into(),
    })
}
