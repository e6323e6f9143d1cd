//! Moves an installation from SQLite to PostgreSQL, and its files to shared storage. The source is only read.
//!
//! The files go first. Then one transaction brings every record and pairs the target with its files. Until that
//! commits no server accepts the target, and a second run takes up the files where the first left off.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::blobs::{Blobs, Shelf};
use super::database::{Database, Schema};
use super::installation::Installation;
use super::upkeep::recorded_ids;
use super::{DatabaseUrl, Id, Result, Store, StoreError, tables};

const FILES_AT_ONCE: usize = 4;

#[derive(Debug)]
pub enum Moved {
    Now {
        rows: u64,
        files: usize,
    },
    /// By an earlier run. The target may have been in use since, so it is left alone.
    Already,
}

impl Store {
    /// No other process can open this store from then on, until it is dropped.
    pub async fn move_to(&self, database_url: &DatabaseUrl, blob_url: &str) -> Result<Moved> {
        self.blobs.data_folder.keep_others_out()?;
        let source = self.check_paired().await?;
        let blobs = Blobs::beside(self.blobs.data_folder.clone(), Some(blob_url))?;
        let database = Database::connect(database_url, 2, Schema::Migrated).await?;
        let moved = self.fill(source, &database, &blobs).await;
        database.close().await;
        moved
    }

    async fn fill(&self, source: Id, database: &Database, blobs: &Blobs) -> Result<Moved> {
        if schema_version(&self.database).await? != schema_version(database).await? {
            return Err(StoreError::refusal("the data folder is of another release; serve it once with this one"));
        }
        let target = reserve(source, database, blobs).await?;
        if target.is_paired {
            return Ok(Moved::Already);
        }
        blobs.claim(target.id).await?;
        let mut files = 0;
        for &shelf in Shelf::ALL {
            files += self.move_shelf(shelf, blobs).await?;
        }
        let mut transaction = database.begin_slow().await?;
        let rows = tables::copy_all(&self.database, &mut transaction).await?;
        Installation { is_paired: true, ..target }.save(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Moved::Now { rows, files })
    }

    async fn move_shelf(&self, shelf: Shelf, blobs: &Blobs) -> Result<usize> {
        let wanted: HashSet<Id> = recorded_ids(&self.database, shelf).await?.into_iter().collect();
        let present: HashSet<Id> = blobs.ids(shelf).await?.into_iter().collect();
        // What an earlier run brought, and the source has deleted since.
        for &id in present.difference(&wanted) {
            blobs.remove(shelf, id).await?;
        }
        let moves = stream::iter(wanted).map(|id| self.move_file(shelf, id, blobs, present.contains(&id)));
        moves.buffer_unordered(FILES_AT_ONCE).try_fold(0, async |files, moved| Ok(files + usize::from(moved))).await
    }

    /// False if the source has no such file, and needs none.
    async fn move_file(&self, shelf: Shelf, id: Id, blobs: &Blobs, is_present: bool) -> Result<bool> {
        let file = match shelf.vital_to() {
            Some(kind) => Some(self.checked_file(shelf, kind, id).await?),
            None => self.blobs.fetch(shelf, id).await?,
        };
        let Some(file) = file else { return Ok(false) };
        let checksum = Some(file.checksum().await?);
        if is_present && blobs.checksum(shelf, id).await? == checksum {
            return Ok(true);
        }
        blobs.copy_from(&file, shelf, id).await?;
        if blobs.checksum(shelf, id).await? != checksum {
            return Err(StoreError::Storage(format!("the copy of {} differs from it", shelf.key(id))));
        }
        Ok(true)
    }
}

/// Records that `database` is to take the installation `source`, unless it or `blobs` holds another.
async fn reserve(source: Id, database: &Database, blobs: &Blobs) -> Result<Installation> {
    let is_vacant = blobs.is_vacant().await?;
    let mut transaction = database.begin_slow().await?;
    // One that was never paired, and is not being filled, is left from a start that was refused.
    let found = Installation::read(&mut *transaction).await?;
    match found.filter(|found| found.is_paired || found.moved_from.is_some()) {
        Some(other) if other.moved_from != Some(source) => {
            Err(StoreError::refusal("the target database holds another installation; give an empty one"))
        }
        Some(ours) if blobs.belong_to(ours.id).await? => Ok(ours),
        Some(ours) if ours.is_paired => {
            Err(StoreError::refusal("it has been moved to this database already, with another --blob-url"))
        }
        _ if !is_vacant => Err(blobs.taken()),
        _ => {
            // With an id of its own, the target accepts neither the source's files nor those of a run given up.
            let target = Installation { id: Id::fresh(), is_paired: false, moved_from: Some(source) };
            target.save(&mut *transaction).await?;
            transaction.commit().await?;
            Ok(target)
        }
    }
}

async fn schema_version(database: &Database) -> Result<i64> {
    let query = "SELECT version FROM _sqlx_migrations ORDER BY version DESC LIMIT 1";
    Ok(sqlx::query_scalar(query).fetch_one(database.reader()).await?)
}
