//! What is settled in the transaction that makes a thing: that its request has not been served before,
//! and that the queue has room for it.

use sqlx::Row;

use super::database::Transaction;
use super::{Digest, Id, Result, Store, StoreError};

const KEY_LIFETIME_MS: i64 = 24 * 3_600_000;

/// A client's name for a request, under which it can safely send it again.
#[derive(Clone, Debug)]
pub struct RequestKey {
    pub key: Digest,
    /// Of all that the request says.
    pub fingerprint: Digest,
}

/// What a handle on the store requires of the things made through it.
#[derive(Clone, Debug, Default)]
pub(super) struct Admission {
    key: Option<RequestKey>,
    max_queue: Option<u32>,
}

impl Store {
    /// A handle that refuses to let more than `experiments` wait.
    pub fn with_max_queue(mut self, experiments: u32) -> Self {
        self.admission.max_queue = Some(experiments);
        self
    }

    /// A handle that commits `key` with what it makes, and makes nothing if the key is taken.
    pub fn with_key(mut self, key: RequestKey) -> Self {
        self.admission.key = Some(key);
        self
    }

    /// What an earlier sending of this request made.
    pub async fn made_under(&self, key: &RequestKey) -> Result<Option<Id>> {
        let query = "SELECT fingerprint, made_id FROM request_keys, clock WHERE digest = $1 AND expires_at > now_ms";
        match sqlx::query(query).bind(&key.key.0).fetch_optional(self.database.reader()).await? {
            None => Ok(None),
            Some(row) if Digest(row.try_get("fingerprint")?) == key.fingerprint => Ok(Some(row.try_get("made_id")?)),
            Some(_) => Err(StoreError::KeyTaken),
        }
    }

    pub(super) async fn record_key(&self, transaction: &mut Transaction, made: Id) -> Result<()> {
        let Some(RequestKey { key, fingerprint }) = &self.admission.key else { return Ok(()) };
        let expired = "DELETE FROM request_keys WHERE expires_at <= (SELECT now_ms FROM clock)";
        sqlx::query(expired).execute(&mut **transaction).await?;
        let inserted = sqlx::query(
            "INSERT INTO request_keys (digest, fingerprint, made_id, expires_at)
             VALUES ($1, $2, $3, (SELECT now_ms FROM clock) + $4) ON CONFLICT DO NOTHING",
        )
        .bind(&key.0)
        .bind(&fingerprint.0)
        .bind(made)
        .bind(KEY_LIFETIME_MS)
        .execute(&mut **transaction)
        .await?;
        if inserted.rows_affected() == 0 { Err(StoreError::KeyTaken) } else { Ok(()) }
    }

    /// Comes after `transaction` has queued its experiments.
    pub(super) async fn check_queue_length(&self, transaction: &mut Transaction) -> Result<()> {
        let Some(limit) = self.admission.max_queue else { return Ok(()) };
        let query = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM experiments WHERE status = 'queued'");
        let queued = query.fetch_one(&mut **transaction).await?;
        if queued > limit.into() { Err(StoreError::QueueFull { limit }) } else { Ok(()) }
    }

    /// How many experiments have each status. One that none has is left out.
    pub async fn experiment_counts(&self) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as("SELECT status, COUNT(*) FROM experiments GROUP BY status");
        Ok(query.fetch_all(self.database.reader()).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn record(store: &Store, made: Id) -> Result<()> {
        let mut transaction = store.database.begin().await?;
        store.record_key(&mut transaction, made).await?;
        Ok(transaction.commit().await?)
    }

    #[tokio::test]
    async fn a_key_is_taken_until_it_expires() {
        let folder = tempfile::tempdir().unwrap();
        let key = RequestKey { key: Digest::of("key"), fingerprint: Digest::of("request") };
        let store =
            Store::open(crate::store::tests::location(folder.path()).await).await.unwrap().with_key(key.clone());
        let (first, second) = (Id::fresh(), Id::fresh());
        record(&store, first).await.unwrap();
        assert!(matches!(record(&store, second).await, Err(StoreError::KeyTaken)));
        assert_eq!(store.made_under(&key).await.unwrap(), Some(first));

        let mut transaction = store.database.begin().await.unwrap();
        let age = sqlx::query("UPDATE request_keys SET expires_at = expires_at - $1").bind(KEY_LIFETIME_MS);
        age.execute(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!(store.made_under(&key).await.unwrap(), None);
        record(&store, second).await.unwrap();
        assert_eq!(store.made_under(&key).await.unwrap(), Some(second));
    }
}
