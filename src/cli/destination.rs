//! The files that `fit` writes. Each is checked before the search, and replaced whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use super::about;
use super::exit::Fault;

static WRITING: Mutex<()> = Mutex::new(());

/// While this is held no file is half written, so the process can end and leave no draft behind.
pub fn between_writes() -> MutexGuard<'static, ()> {
    WRITING.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
pub struct Destination {
    /// As the user wrote it.
    pub path: PathBuf,
    /// Absolute, and with links followed.
    real: PathBuf,
}

impl Destination {
    /// `taken` holds the real paths of the files that are read or written already, and gains this one.
    pub fn claim(flag: &str, path: &Path, taken: &mut Vec<PathBuf>) -> Result<Self, Fault> {
        let refuse = |problem: String| Fault::usage(format!("{flag} {}: {problem}", path.display()));
        let is_named_as_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_named_as_folder || path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(refuse("this is a folder or a device; give a file's name".into()));
        }
        let unwritable = |error: io::Error| refuse(format!("its folder cannot be written: {error}"));
        let destination = Self { path: path.into(), real: resolve(path).map_err(unwritable)? };
        if taken.contains(&destination.real) {
            return Err(refuse("it would overwrite another file of this command; choose another name".into()));
        }
        destination.draft().map_err(unwritable)?;
        taken.push(destination.real.clone());
        Ok(destination)
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), String> {
        let _writing = between_writes();
        let replace = || -> io::Result<()> {
            let mut draft = BufWriter::new(self.draft()?);
            fill(&mut draft)?;
            let draft = draft.into_inner()?;
            draft.as_file().sync_all()?;
            draft.persist(&self.real)?;
            Ok(())
        };
        replace().map_err(about(&self.path))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.real.parent().unwrap_or(&self.real))
    }
}

/// The file need not exist, but its folder must.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|error| {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
        Ok(folder.canonicalize()?.join(name))
    })
}
