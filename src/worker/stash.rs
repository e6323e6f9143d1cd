//! Chooses which trained learners to store, so that a resumed search need not train them again.
//! Writing them all could take a tenth of a run, so training earns the time that may be spent on it.

use std::collections::{BTreeMap, BTreeSet};

use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::evolve::{Learner, Stash};
use crate::store::{Id, Lease, Store, StoreError};

/// The share of training's time that is earned.
const SHARE: f64 = 0.005;
/// A learner is written only if training it takes this many times as long.
const LEAST_SAVING: f64 = 10.0;

/// About the seconds of one core that it takes to encode, write and record a learner.
fn cost(learner: &Learner) -> f64 {
    4e-3 + 1e-8 * learner.bytes() as f64
}

fn saving(learner: &Learner) -> f64 {
    learner.seconds() / cost(learner)
}

#[derive(Debug)]
pub struct StoredStash {
    store: Store,
    lease: Lease,
    files: BTreeMap<String, Id>,
    /// The learners of the last checkpoint, which have had their earnings counted.
    counted: BTreeSet<String>,
    earned_s: f64,
}

impl StoredStash {
    pub fn new(store: Store, lease: Lease, files: BTreeMap<String, Id>) -> Self {
        Self { store, lease, counted: files.keys().cloned().collect(), files, earned_s: 0.0 }
    }

    /// Follows the `learners` of a checkpoint that is committed: drops the files of others, and writes some of theirs.
    pub async fn update(&mut self, learners: Vec<Learner>, ended: &CancellationToken) -> Result<(), StoreError> {
        let mut learners: Vec<(String, Learner)> =
            learners.into_iter().map(|learner| (learner.name(), learner)).collect();
        let new = learners.iter().filter(|(name, _)| !self.counted.contains(name));
        self.earned_s += SHARE * new.map(|(_, learner)| learner.seconds()).sum::<f64>();
        self.counted = learners.iter().map(|(name, _)| name.clone()).collect();
        let stale: Vec<Id> =
            self.files.extract_if(.., |name, _| !self.counted.contains(name)).map(|(_, file)| file).collect();
        if !stale.is_empty() {
            self.store.unstash(self.lease, &stale).await?;
        }
        learners.retain(|(name, learner)| !self.files.contains_key(name) && saving(learner) >= LEAST_SAVING);
        learners.sort_by(|a, b| saving(&b.1).total_cmp(&saving(&a.1)));
        for (_, learner) in learners {
            if cost(&learner) > self.earned_s || ended.is_cancelled() {
                break;
            }
            self.earned_s -= cost(&learner);
            self.write(learner).await?;
        }
        Ok(())
    }

    async fn write(&mut self, learner: Learner) -> Result<(), StoreError> {
        let name = learner.name();
        let bytes = spawn_blocking(move || learner.to_bytes()).await.map_err(std::io::Error::from)?;
        let file = self.store.stash_learner(self.lease, &name, &bytes).await?;
        match self.files.insert(name, file) {
            Some(damaged) => self.store.unstash(self.lease, &[damaged]).await,
            None => Ok(()),
        }
    }
}

/// For the search's thread, which may block.
impl Stash for StoredStash {
    fn fetch(&mut self, name: &str) -> Option<Vec<u8>> {
        Handle::current().block_on(self.store.stashed_learner(*self.files.get(name)?)).ok()?
    }

    /// What had to be trained twice is written at once, since the process may well die a third time.
    fn offer(&mut self, learner: Learner) {
        self.counted.insert(learner.name());
        if saving(&learner) >= 2.0
            && let Err(error) = Handle::current().block_on(self.write(learner))
        {
            tracing::debug!(%error, "a learner is not stashed");
        }
    }
}
