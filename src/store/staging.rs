//! Temporary files: those being written, and copies of files in a bucket. Only the owner of the process can read them.
//! Each goes when it is dropped, and what a crash leaves is cleared by the next process.

use std::fs::File;
use std::io::{self, BufRead};
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use xxhash_rust::xxh3::Xxh3Default;

/// A younger file may belong to a write that is still under way, perhaps on another machine.
pub(super) const SETTLING_TIME: Duration = Duration::from_secs(3600);

/// A folder of temporary files.
#[derive(Debug)]
pub(super) enum Staging {
    /// A file is in use while it is locked.
    Own(PathBuf),
    /// Locks may not reach other machines, so a file is in use until it has long been unchanged.
    Shared(PathBuf),
}

impl Staging {
    pub fn folder(&self) -> &Path {
        let (Self::Own(folder) | Self::Shared(folder)) = self;
        folder
    }

    pub fn stage(&self) -> io::Result<Staged> {
        loop {
            let (file, path) = NamedTempFile::new_in(self.folder())?.into_parts();
            if let Self::Own(_) = self {
                file.lock()?;
            }
            // Another process may have cleared it away before it was locked.
            if file.metadata()?.nlink() > 0 {
                return Ok(Staged { path, file: file.into(), bytes: 0, hasher: Box::default() });
            }
        }
    }

    /// Removes the files that no process is using, and counts them.
    pub fn clear(&self) -> io::Result<usize> {
        let is_abandoned = |file: &File| match self {
            Self::Own(_) => file.try_lock().is_ok(),
            Self::Shared(_) => (file.metadata().and_then(|metadata| metadata.modified()))
                .is_ok_and(|modified| modified.elapsed().is_ok_and(|age| age > SETTLING_TIME)),
        };
        let mut removed = 0;
        for entry in std::fs::read_dir(self.folder())? {
            let path = entry?.path();
            let Ok(file) = File::open(&path) else { continue };
            removed += usize::from(is_abandoned(&file) && std::fs::remove_file(path).is_ok());
        }
        Ok(removed)
    }
}

/// A file being written. Dropping it removes it.
pub struct Staged {
    path: TempPath,
    file: tokio::fs::File,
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

    /// On return the file and its name would both survive a loss of power.
    pub(super) async fn move_to(mut self, folder: &Path, name: &str) -> io::Result<()> {
        self.file.flush().await?;
        self.file.sync_all().await?;
        self.path.persist(folder.join(name))?;
        tokio::fs::File::open(folder).await?.sync_all().await
    }
}

/// The path at which a stored file can be read for as long as this is kept.
pub struct LocalFile {
    path: PathBuf,
    copy: Option<Staged>,
}

impl LocalFile {
    pub(super) fn in_place(path: PathBuf) -> Self {
        Self { path, copy: None }
    }

    pub(super) async fn copied(mut copy: Staged) -> io::Result<Self> {
        Ok(Self { path: copy.flushed_path().await?, copy: Some(copy) })
    }

    /// As [`Staged::checksum`] gave it, if the file is unharmed.
    pub(super) async fn checksum(&self) -> io::Result<i64> {
        if let Some(copy) = &self.copy {
            return Ok(copy.checksum());
        }
        let path = self.path.clone();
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
}

impl Deref for LocalFile {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for LocalFile {
    fn as_ref(&self) -> &Path {
        self
    }
}
