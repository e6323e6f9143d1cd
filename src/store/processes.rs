//! Tells at once that a worker's process on this machine has died, with no wait for its leases to run out.
//! Each process holds a lock on a file of its own, which the system releases however the process ends.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::{Id, Result, Store};

const FOLDER: &str = "processes";

/// A process that claims experiments. It counts as dead once this is dropped.
#[derive(Debug)]
pub struct Claimant {
    pub(super) id: Id,
    /// How long it may be silent before its experiments are taken from it.
    pub(super) term: Duration,
    /// How many experiments it runs at once.
    pub(super) slots: usize,
    lock: File,
}

impl Drop for Claimant {
    /// Closing alone is not enough while a child that is being started has a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl Store {
    pub fn enlist(&self, term: Duration, slots: usize) -> Result<Claimant> {
        let (id, folder) = (Id::fresh(), self.blobs.data_folder.path.join(FOLDER));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // It is locked before it has its name, so that it is never seen unlocked while the process lives.
        let file = NamedTempFile::new_in(folder)?;
        file.as_file().lock()?;
        Ok(Claimant { id, term, slots, lock: file.persist(self.lock_of(id)).map_err(|failed| failed.error)? })
    }

    /// False where that cannot be known, as of a process on another machine.
    fn has_died(&self, process: Id) -> bool {
        File::open(self.lock_of(process)).is_ok_and(|file| file.try_lock_shared().is_ok())
    }

    pub(super) fn dead_processes(&self) -> Vec<Id> {
        let Ok(files) = std::fs::read_dir(self.blobs.data_folder.path.join(FOLDER)) else { return Vec::new() };
        let known = files.filter_map(|file| file.ok()?.file_name().to_str()?.parse().ok());
        known.filter(|&process| self.has_died(process)).collect()
    }

    pub async fn forget_dead_processes(&self) -> Result<()> {
        let dead = self.dead_processes();
        let query = "SELECT holder FROM experiments WHERE status = 'running'";
        let holders: Vec<Id> = sqlx::query_scalar(query).fetch_all(self.database.reader()).await?;
        for process in dead.into_iter().filter(|process| !holders.contains(process)) {
            std::fs::remove_file(self.lock_of(process))?;
        }
        Ok(())
    }

    fn lock_of(&self, process: Id) -> PathBuf {
        self.blobs.data_folder.path.join(FOLDER).join(process.to_string())
    }
}
