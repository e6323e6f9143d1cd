//! Files without a record: those about to have one, and those that have lost it. Each has a row in `loose_files`.
//!
//! Nothing else is ever removed, so a database cannot take a file that it does not know for rubbish. A record and a
//! removal race for the row, and only one wins. No id is written twice, so a removal that comes late hits nothing new.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use super::blobs::Shelf;
use super::database::Transaction;
use super::staging::SETTLING_TIME;
use super::{Id, Result, Store, StoreError};

/// Goes in the transaction that commits the record of new files.
pub(super) async fn adopt(transaction: &mut Transaction, id: Id) -> Result<()> {
    let query = sqlx::query("DELETE FROM loose_files WHERE id = $1 AND is_discarded = 0").bind(id);
    if query.execute(&mut **transaction).await?.rows_affected() == 0 {
        return Err(StoreError::Storage("a file took so long to store that it was given up".into()));
    }
    Ok(())
}

/// Goes in the transaction that deletes their record. [`Store::remove_discarded`] follows its commit.
pub(super) async fn discard(transaction: &mut Transaction, shelves: &[Shelf], id: Id) -> Result<()> {
    note(transaction, shelves, id, true).await
}

async fn note(transaction: &mut Transaction, shelves: &[Shelf], id: Id, is_discarded: bool) -> Result<()> {
    let names = Vec::from_iter(shelves.iter().map(|shelf| shelf.name())).join(" ");
    let query = "INSERT INTO loose_files (id, shelves, is_discarded, since) SELECT $1, $2, $3, now_ms FROM clock";
    sqlx::query(query).bind(id).bind(names).bind(i64::from(is_discarded)).execute(&mut **transaction).await?;
    Ok(())
}

impl Store {
    /// `store` gets a fresh id. Under it, it writes files on `shelves`, then commits their record along with
    /// [`adopt`]. If it fails, they go.
    pub(super) async fn with_new_files<F>(&self, shelves: &'static [Shelf], store: impl FnOnce(Id) -> F) -> Result<Id>
    where
        F: Future<Output = Result<()>>,
    {
        let id = Id::fresh();
        self.in_time(self.announce(shelves, id)).await?;
        let stored = store(id).await;
        if stored.is_err()
            && let Ok(false) = self.in_time(self.is_recorded(shelves[0], id)).await
        {
            self.remove_discarded(shelves, &[id]).await;
        }
        stored.map(|()| id)
    }

    async fn announce(&self, shelves: &[Shelf], id: Id) -> Result<()> {
        let mut transaction = self.database.begin_concurrent().await?;
        note(&mut transaction, shelves, id, false).await?;
        Ok(transaction.commit().await?)
    }

    /// A commit can take effect and still report an error, even later. Touching its row waits for it.
    async fn is_recorded(&self, shelf: Shelf, id: Id) -> Result<bool> {
        let mut transaction = self.database.begin_concurrent().await?;
        sqlx::query("DELETE FROM loose_files WHERE id = $1").bind(id).execute(&mut *transaction).await?;
        let query = AssertSqlSafe(format!("SELECT id FROM {} WHERE id = $1", shelf.table()));
        let record = sqlx::query(query).bind(id).fetch_optional(&mut *transaction).await?;
        // A commit could fail on a full disk, which is when the files most need to go.
        transaction.rollback().await?;
        Ok(record.is_some())
    }

    /// During a backup the files go once that has ended, which the caller does not wait for.
    pub(super) async fn remove_discarded(&self, shelves: &'static [Shelf], ids: &[Id]) {
        let (store, ids) = (self.clone(), ids.to_vec());
        let removal = async move {
            while store.blobs.data_folder.are_removals_held() {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            if let Err(error) = store.remove_loose(shelves, &ids).await {
                tracing::warn!(%error, "a file without a record is left to be collected");
            }
        };
        if self.blobs.data_folder.are_removals_held() { drop(tokio::spawn(removal)) } else { removal.await }
    }

    async fn remove_loose(&self, shelves: &[Shelf], ids: &[Id]) -> Result<()> {
        for &id in ids {
            for &shelf in shelves {
                self.blobs.remove(shelf, id).await?;
            }
        }
        let forget = async {
            let mut transaction = self.database.begin_concurrent().await?;
            for &id in ids {
                sqlx::query("DELETE FROM loose_files WHERE id = $1").bind(id).execute(&mut *transaction).await?;
            }
            Ok(transaction.commit().await?)
        };
        self.in_time(forget).await
    }

    /// Gives up on files that have long waited for their record, removes all that are discarded, and counts them.
    pub(super) async fn collect_loose_files(&self) -> Result<usize> {
        let mut transaction = self.database.begin().await?;
        let query = "UPDATE loose_files SET is_discarded = 1
                     WHERE is_discarded = 1 OR since < (SELECT now_ms FROM clock) - $1 RETURNING id, shelves";
        let query = sqlx::query_as(query).bind(SETTLING_TIME.as_millis() as i64);
        let discarded: Vec<(Id, String)> = query.fetch_all(&mut *transaction).await?;
        transaction.commit().await?;
        if self.blobs.data_folder.are_removals_held() {
            return Ok(0);
        }
        let mut outcome = Ok(());
        for (id, names) in &discarded {
            let is_named = |shelf: &Shelf| names.split(' ').any(|name| name == shelf.name());
            let shelves: Vec<Shelf> = Shelf::ALL.iter().copied().filter(is_named).collect();
            // One file that cannot go must not keep the rest.
            outcome = outcome.and(self.remove_loose(&shelves, &[*id]).await);
        }
        outcome.map(|()| discarded.len())
    }
}
