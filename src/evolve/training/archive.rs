//! Every learner that is fully trained on the current split. Which learners it holds never depends on the
//! machine; only whether it also holds their models does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Entry, Split};
use crate::evolve::genes::{Gene, GeneId};
use crate::evolve::genome::Shares;
use crate::learners::Family;
use crate::metrics::Probabilities;

/// Learners that are out of use are forgotten while all together are larger than this.
pub const AMPLE_BYTES: usize = 768 << 20;
/// Or while there are more of them than this.
pub const MOST_IDLE: usize = 256;

#[derive(Debug)]
pub struct Filed {
    pub entry: Arc<Entry>,
    /// The last generation in which it was new or in use.
    pub last_used: u32,
}

#[derive(Debug)]
pub struct Archive {
    pub split: Split,
    entries: BTreeMap<GeneId, Filed>,
    /// Learners that failed or lost their race. They are not tried again.
    pub rejected: BTreeSet<GeneId>,
    /// The most bytes of models that it holds.
    model_budget: usize,
}

impl Archive {
    pub fn new(split: Split) -> Self {
        Self { split, entries: BTreeMap::new(), rejected: BTreeSet::new(), model_budget: usize::MAX }
    }

    /// An empty archive for another split, with the memory that this one leaves.
    pub fn successor(&self, split: Split) -> Self {
        Self { model_budget: self.room(), ..Self::new(split) }
    }

    pub fn has(&self, gene: &Gene) -> bool {
        self.entries.contains_key(&gene.id)
    }

    pub fn has_tried(&self, gene: &Gene) -> bool {
        self.has(gene) || self.rejected.contains(&gene.id)
    }

    /// The gene must be in the archive.
    pub fn entry(&self, gene: &Gene) -> &Entry {
        &self.entries[&gene.id].entry
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.filed().map(|filed| &*filed.entry)
    }

    pub fn filed(&self) -> impl Iterator<Item = &Filed> {
        self.entries.values()
    }

    pub(super) fn insert(&mut self, entry: Entry, last_used: u32) {
        self.entries.insert(entry.gene.id, Filed { entry: Arc::new(entry), last_used });
    }

    pub(super) fn reject(&mut self, gene: &Gene) {
        self.rejected.insert(gene.id);
    }

    pub fn mix(&self, shares: &Shares) -> Probabilities {
        Probabilities::mix(shares.iter().map(|(gene, share)| (&self.entry(gene).predictions, *share)))
    }

    /// From the lowest log loss alone to the highest.
    pub fn best_first(&self) -> impl Iterator<Item = &Arc<Gene>> {
        let mut entries: Vec<&Entry> = self.entries().collect();
        entries.sort_by(|a, b| a.log_loss.total_cmp(&b.log_loss));
        entries.into_iter().map(|entry| &entry.gene)
    }

    pub fn leaders(&self, family: Family, count: usize) -> Vec<&Arc<Gene>> {
        self.best_first().filter(|gene| gene.family == family).take(count).collect()
    }

    /// Forgets the learners longest out of use until at most `most` remain, within the bounds above.
    pub fn tidy(&mut self, in_use: &BTreeSet<GeneId>, generation: u32, most: usize) {
        let mut idle = Vec::new();
        for (id, filed) in &mut self.entries {
            if in_use.contains(id) {
                filed.last_used = generation;
            } else {
                idle.push((filed.last_used, *id));
            }
        }
        idle.sort_unstable();
        let most = most.min(self.entries.len() - idle.len() + MOST_IDLE);
        let mut bytes: usize = self.entries().map(Entry::whole_bytes).sum();
        for (_, id) in idle {
            if bytes <= AMPLE_BYTES && self.entries.len() <= most {
                break;
            }
            bytes -= self.entries.remove(&id).map_or(0, |filed| filed.entry.whole_bytes());
        }
    }

    /// Sheds the models that are least likely to win, until a quarter of `bytes` is free for newcomers.
    pub fn set_model_budget(&mut self, bytes: usize) {
        self.model_budget = bytes;
        if self.room() < bytes / 4 || self.room() == 0 {
            let mut filed: Vec<&Filed> = self.filed().collect();
            filed.sort_by(|a, b| a.entry.log_loss.total_cmp(&b.entry.log_loss));
            filed.sort_by_key(|filed| Reverse(filed.last_used));
            let mut room = bytes - bytes / 4;
            filed.into_iter().for_each(|filed| filed.entry.fit_into(&mut room));
        }
    }

    /// The bytes of further models that it can hold.
    pub(super) fn room(&self) -> usize {
        self.model_budget.saturating_sub(self.entries().map(Entry::held_model_bytes).sum())
    }

    /// Files a learner that was trained by an earlier process.
    pub fn admit(&mut self, entry: Entry) {
        entry.fit_into(&mut self.room());
        self.insert(entry, 0);
    }

    pub fn filed_as(&mut self, id: GeneId) -> Option<&mut Filed> {
        self.entries.get_mut(&id)
    }
}
