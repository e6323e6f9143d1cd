//! Files: uploaded datasets, saved models and stashed learners. Each is written under a temporary name, synced, and
//! then renamed, so a file that has its name is whole. Only the owner of the process can read them.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, BufRead};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use xxhash_rust::xxh3::Xxh3Default;

use super::Id;

const STAGING: &str = "staging";

/// Deleting a record takes room in the database's log. On a full disk this file gives up that room.
const BALLAST: &str = "ballast";
const BALLAST_BYTES: usize = 4 << 20;

/// A younger file may belong to a write that is still under way, perhaps in another process.
const SETTLING_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub(super) enum Shelf {
    Datasets,
    Models,
    /// A model's held-out predictions, under the model's id.
    Predictions,
    Learners,
}

impl Shelf {
    pub const ALL: [Self; 4] = [Self::Datasets, Self::Models, Self::Predictions, Self::Learners];

    fn name(self) -> &'static str {
        match self {
            Self::Datasets => "datasets",
            Self::Models => "models",
            Self::Predictions => "predictions",
            Self::Learners => "learners",
        }
    }
}

/// A file being written. Dropping it removes it.
pub struct Staged {
    file: tokio::fs::File,
    path: TempPath,
    bytes: u64,
    hasher: Box<Xxh3Default>,
}

impl Staged {
    pub async fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes += bytes.len() as u64;
        self.hasher.update(bytes);
        self.file.write_all(bytes).await
    }

    /// Where all that was appended can be read.
    pub async fn flushed_path(&mut self) -> io::Result<PathBuf> {
        self.file.flush().await?;
        Ok(self.path.to_path_buf())
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn checksum(&self) -> i64 {
        self.hasher.digest().cast_signed()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Blobs {
    root: Arc<Path>,
}

impl Blobs {
    pub fn open(root: &Path) -> io::Result<Self> {
        for folder in Shelf::ALL.map(Shelf::name).into_iter().chain([STAGING]) {
            DirBuilder::new().recursive(true).mode(0o700).create(root.join(folder))?;
        }
        File::open(root)?.sync_all()?;
        Ok(Self { root: root.into() })
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        let first = |shelf: Shelf| std::fs::read_dir(self.root.join(shelf.name())).map(|mut files| files.next());
        Ok(first(Shelf::Datasets)?.is_none() && first(Shelf::Models)?.is_none())
    }

    pub fn path(&self, shelf: Shelf, id: Id) -> PathBuf {
        self.root.join(shelf.name()).join(id.to_string())
    }

    pub fn stage(&self) -> io::Result<Staged> {
        let (file, path) = NamedTempFile::new_in(self.root.join(STAGING))?.into_parts();
        Ok(Staged { file: file.into(), path, bytes: 0, hasher: Box::default() })
    }

    pub fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.root.join(STAGING))
    }

    /// On return the file and its name would both survive a loss of power.
    pub async fn keep(&self, mut staged: Staged, shelf: Shelf, id: Id) -> io::Result<()> {
        staged.file.flush().await?;
        staged.file.sync_all().await?;
        staged.path.persist(self.path(shelf, id))?;
        tokio::fs::File::open(self.root.join(shelf.name())).await?.sync_all().await
    }

    pub async fn write(&self, bytes: &[u8], shelf: Shelf, id: Id) -> io::Result<()> {
        let mut staged = self.stage()?;
        staged.append(bytes).await?;
        self.keep(staged, shelf, id).await
    }

    /// As [`Staged::checksum`] gave it, if the file is unharmed.
    pub async fn checksum(&self, shelf: Shelf, id: Id) -> io::Result<i64> {
        let path = self.path(shelf, id);
        let read = tokio::task::spawn_blocking(move || {
            let mut hasher = Xxh3Default::new();
            let mut file = io::BufReader::with_capacity(256 << 10, File::open(path)?);
            while let block @ [_, ..] = file.fill_buf()? {
                hasher.update(block);
                let length = block.len();
                file.consume(length);
            }
            Ok(hasher.digest().cast_signed())
        });
        read.await?
    }

    /// Puts the ballast in place, unless it is there or the disk has no room for it.
    pub async fn lay_ballast(&self) {
        let path = self.root.join(BALLAST);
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
        remove_if_present(&self.root.join(BALLAST)).await
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub async fn copy_from(&self, original: &Path, shelf: Shelf, id: Id) -> io::Result<()> {
        let staged = self.stage()?;
        tokio::fs::copy(original, &staged.path).await?;
        self.keep(staged, shelf, id).await
    }

    pub async fn remove_at_once(&self, shelf: Shelf, id: Id) -> io::Result<()> {
        remove_if_present(&self.path(shelf, id)).await
    }

    /// During a backup the file goes once that has ended, which the caller does not wait for.
    pub async fn remove(&self, shelf: Shelf, id: Id) -> io::Result<()> {
        let (blobs, path) = (self.clone(), self.path(shelf, id));
        if !blobs.are_removals_held() {
            return remove_if_present(&path).await;
        }
        tokio::spawn(async move {
            while blobs.are_removals_held() {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            // One that stays is an orphan, and is collected later.
            let _ = remove_if_present(&path).await;
        });
        Ok(())
    }

    /// No process removes a file until the result is dropped, or this process dies.
    pub async fn hold_removals(&self) -> io::Result<File> {
        let lock = self.removal_lock()?;
        tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await?
    }

    fn are_removals_held(&self) -> bool {
        self.removal_lock().is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn removal_lock(&self) -> io::Result<File> {
        File::open(self.root.join(Shelf::Datasets.name()))
    }

    /// The files that are too old to be still waiting for their record.
    pub async fn settled(&self, shelf: Shelf) -> io::Result<Vec<Id>> {
        let paths = self.settled_in(shelf.name()).await?;
        Ok(paths.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect())
    }

    pub async fn clear_settled_staging(&self) -> io::Result<usize> {
        let paths = self.settled_in(STAGING).await?;
        for path in &paths {
            remove_if_present(path).await?;
        }
        Ok(paths.len())
    }

    async fn settled_in(&self, folder: &str) -> io::Result<Vec<PathBuf>> {
        let mut entries = tokio::fs::read_dir(self.root.join(folder)).await?;
        let mut paths = Vec::new();
        while let Some(entry) = entries.next_entry().await? {
            let modified = entry.metadata().await.and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|age| age > SETTLING_TIME)) {
                paths.push(entry.path());
            }
        }
        Ok(paths)
    }
}

async fn remove_if_present(path: &Path) -> io::Result<()> {
    match tokio::fs::remove_file(path).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
