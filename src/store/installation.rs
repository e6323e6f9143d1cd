//! Pairs a database with the place of its files, so that neither is ever used with a stranger.
//! The database has an id, and the place has one file of that name.

use sqlx::{AnyExecutor, Row};

use super::blobs::{Blobs, Shelf};
use super::database::Database;
use super::{Id, Result, Store, StoreError};

const MARK: &[u8] = b"The name of this file says which Menagerie database the files beside it belong to. Keep it.\n";

#[derive(Clone, Copy, Debug)]
pub(super) struct Installation {
    pub id: Id,
    /// Whether its place is marked and holds all of its files.
    pub is_paired: bool,
    /// The installation that `migrate-store` made it from.
    pub moved_from: Option<Id>,
}

impl Installation {
    pub async fn read(executor: impl AnyExecutor<'_>) -> Result<Option<Self>> {
        let Some(row) = sqlx::query("SELECT * FROM installation").fetch_optional(executor).await? else {
            return Ok(None);
        };
        let is_paired = row.try_get::<i64, _>("is_paired")? != 0;
        Ok(Some(Self { id: row.try_get("id")?, is_paired, moved_from: row.try_get("moved_from")? }))
    }

    pub async fn save(self, executor: impl AnyExecutor<'_>) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO installation (one, id, is_paired, moved_from) VALUES (1, $1, $2, $3) ON CONFLICT (one)
             DO UPDATE SET id = excluded.id, is_paired = excluded.is_paired, moved_from = excluded.moved_from",
        );
        query.bind(self.id).bind(i64::from(self.is_paired)).bind(self.moved_from).execute(executor).await?;
        Ok(())
    }

    /// The id is committed before any place is marked with it, so a crash between the two leaves no stranger's mark.
    async fn pair(database: &Database, blobs: &Blobs) -> Result<()> {
        let mut transaction = database.begin().await?;
        if Self::read(&mut *transaction).await?.is_none() {
            Self { id: Id::fresh(), is_paired: false, moved_from: None }.save(&mut *transaction).await?;
        }
        transaction.commit().await?;
        // Processes that start together take turns here, and only the first marks its place.
        let mut transaction = database.begin_slow().await?;
        if let Some(new @ Self { is_paired: false, moved_from: None, .. }) = Self::read(&mut *transaction).await? {
            blobs.claim(new.id).await?;
            Self { is_paired: true, ..new }.save(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}

impl Blobs {
    pub async fn is_vacant(&self) -> Result<bool> {
        for &shelf in [Shelf::Installation].iter().chain(Shelf::ALL) {
            if !self.is_bare(shelf).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn belong_to(&self, installation: Id) -> Result<bool> {
        Ok(self.ids(Shelf::Installation).await?.contains(&installation))
    }

    /// Marks a place that is vacant. Claiming it again changes nothing.
    pub async fn claim(&self, installation: Id) -> Result<()> {
        if !self.belong_to(installation).await? && !self.is_vacant().await? {
            return Err(self.taken());
        }
        self.write(MARK, Shelf::Installation, installation).await?;
        // Of two databases that claim it at once, at least one sees the other's mark.
        if self.ids(Shelf::Installation).await? != [installation] {
            self.remove(Shelf::Installation, installation).await?;
            return Err(self.taken());
        }
        Ok(())
    }

    pub fn taken(&self) -> StoreError {
        StoreError::refusal(format!(
            "{} holds the files of another database; use that database, or an empty place for this one's files",
            self.place
        ))
    }
}

impl Store {
    /// Pairs a new database with a vacant place, and refuses any two that are not a pair.
    pub(super) async fn pair(&self) -> Result<()> {
        if !Installation::read(self.database.reader()).await?.is_some_and(|found| found.is_paired) {
            Installation::pair(&self.database, &self.blobs).await?;
        }
        let installation = self.check_paired().await?;
        if self.blobs.root.is_none() {
            // Keys that can only read are better found out now than by the first upload.
            self.blobs.write(MARK, Shelf::Installation, installation).await?;
        }
        Ok(())
    }

    /// Gives the id of the installation.
    pub(super) async fn check_paired(&self) -> Result<Id> {
        let Some(Installation { id, is_paired: true, .. }) = Installation::read(self.database.reader()).await? else {
            return Err(StoreError::refusal(
                "the database is not ready: if `menagerie migrate-store` was filling it, run that again",
            ));
        };
        if self.blobs.belong_to(id).await? {
            return Ok(id);
        }
        Err(StoreError::refusal(format!(
            "{} does not hold this database's files, which have `{}` among them; see --blob-url",
            self.blobs.place,
            Shelf::Installation.key(id)
        )))
    }
}
