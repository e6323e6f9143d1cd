//! What a search resumes from. The checkpoint is committed with its generation's event, so the two always agree.
//! The stash of trained learners beside it is only a cache, and lasts while the experiment is queued or running.

use std::collections::BTreeMap;

use super::blobs::Shelf;
use super::database::Transaction;
use super::{Id, Lease, Result, Store, events, loose};
use crate::evolve::SavedSearch;

/// Saving the same again changes nothing.
pub(super) async fn save(transaction: &mut Transaction, id: Id, saved: &SavedSearch) -> Result<()> {
    let query = "INSERT INTO checkpoints (experiment_id, state) VALUES ($1, $2)
                 ON CONFLICT (experiment_id) DO UPDATE SET state = excluded.state";
    sqlx::query(query).bind(id).bind(saved.state.as_slice()).execute(&mut **transaction).await?;
    for (first, trials) in &saved.trials {
        let query = "INSERT INTO checkpoint_trials (experiment_id, first_trial, trials) VALUES ($1, $2, $3)
                     ON CONFLICT (experiment_id, first_trial) DO UPDATE SET trials = excluded.trials";
        sqlx::query(query).bind(id).bind(*first as i64).bind(trials.as_slice()).execute(&mut **transaction).await?;
    }
    Ok(())
}

pub(super) async fn forget(transaction: &mut Transaction, id: Id) -> Result<()> {
    sqlx::query("DELETE FROM checkpoints WHERE experiment_id = $1").bind(id).execute(&mut **transaction).await?;
    Ok(())
}

impl Store {
    pub async fn checkpoint(&self, experiment: Id) -> Result<Option<SavedSearch>> {
        let query = sqlx::query_scalar("SELECT state FROM checkpoints WHERE experiment_id = $1");
        let Some(state) = query.bind(experiment).fetch_optional(self.database.reader()).await? else { return Ok(None) };
        let query = "SELECT first_trial, trials FROM checkpoint_trials WHERE experiment_id = $1 ORDER BY first_trial";
        let pieces: Vec<(i64, Vec<u8>)> =
            sqlx::query_as(query).bind(experiment).fetch_all(self.database.reader()).await?;
        let trials = pieces.into_iter().map(|(first, trials)| (first as usize, trials)).collect();
        Ok(Some(SavedSearch { state, trials }))
    }

    /// Forgets the checkpoint, and the generations that led to it: they will not be the history of the model.
    pub async fn start_over(&self, lease: Lease) -> Result<()> {
        let (mut transaction, _) = self.begin_under(lease).await?;
        forget(&mut transaction, lease.experiment).await?;
        events::forget_generations(&mut transaction, lease.experiment).await?;
        let query = "UPDATE experiments SET progress = NULL WHERE id = $1";
        sqlx::query(query).bind(lease.experiment).execute(&mut *transaction).await?;
        self.commit(transaction).await
    }

    /// The files of an experiment's stashed learners, by name.
    pub async fn stash(&self, experiment: Id) -> Result<BTreeMap<String, Id>> {
        let query = sqlx::query_as("SELECT name, id FROM stashed_learners WHERE experiment_id = $1 ORDER BY id");
        Ok(query.bind(experiment).fetch_all(self.database.reader()).await?.into_iter().collect())
    }

    pub async fn stashed_learner(&self, file: Id) -> Result<Option<Vec<u8>>> {
        self.blobs.read(Shelf::Learners, file).await
    }

    /// Returns the id of the file. It counts as the experiment's progress.
    pub async fn stash_learner(&self, lease: Lease, name: &str, bytes: &[u8]) -> Result<Id> {
        self.check_held(lease).await?;
        let store = |id| async move {
            self.blobs.write(bytes, Shelf::Learners, id).await?;
            self.in_time(self.record_stashed(lease, name, id)).await
        };
        self.with_new_files(&[Shelf::Learners], store).await
    }

    async fn record_stashed(&self, lease: Lease, name: &str, file: Id) -> Result<()> {
        let (mut transaction, _) = self.begin_under(lease).await?;
        loose::adopt(&mut transaction, file).await?;
        let query = sqlx::query("INSERT INTO stashed_learners (id, experiment_id, name) VALUES ($1, $2, $3)");
        query.bind(file).bind(lease.experiment).bind(name).execute(&mut *transaction).await?;
        let query = sqlx::query("UPDATE experiments SET deaths = 0, lapses = 0 WHERE id = $1");
        query.bind(lease.experiment).execute(&mut *transaction).await?;
        self.commit(transaction).await
    }

    pub async fn unstash(&self, lease: Lease, files: &[Id]) -> Result<()> {
        let discard = async {
            let (mut transaction, _) = self.begin_under(lease).await?;
            for &file in files {
                sqlx::query("DELETE FROM stashed_learners WHERE id = $1").bind(file).execute(&mut *transaction).await?;
                loose::discard(&mut transaction, &[Shelf::Learners], file).await?;
            }
            self.commit(transaction).await
        };
        self.in_time(discard).await?;
        self.remove_discarded(&[Shelf::Learners], files).await;
        Ok(())
    }

    /// Removes the stashed learners of experiments that have ended.
    pub async fn clear_stashes(&self) -> Result<()> {
        let query = "SELECT id FROM stashed_learners
                     WHERE NOT EXISTS
                     (SELECT 1 FROM experiments e WHERE e.id = experiment_id AND status IN ('queued', 'running'))";
        let files: Vec<Id> = sqlx::query_scalar(query).fetch_all(self.database.reader()).await?;
        self.remove_stashed(&files).await
    }

    /// The files go first: a record without its file is harmless here, and they may hold training rows.
    async fn remove_stashed(&self, files: &[Id]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        for &file in files {
            if let Err(error) = self.blobs.remove(Shelf::Learners, file).await {
                // What ended their experiment has taken effect, and must not seem to have failed.
                tracing::warn!(%error, "stashed learners are left to be collected");
                return Ok(());
            }
        }
        let mut transaction = self.database.begin_concurrent().await?;
        for &file in files {
            sqlx::query("DELETE FROM stashed_learners WHERE id = $1").bind(file).execute(&mut *transaction).await?;
        }
        self.commit(transaction).await
    }
}
