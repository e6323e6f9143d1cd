//! Every learner that is fully trained on the current split: its out-of-fold predictions and its
//! fold models. Bounded in bytes, except for the learners that the search still relies on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Split;
use crate::evolve::genes::{Gene, GeneId};
use crate::evolve::genome::Shares;
use crate::learners::Family;
use crate::metrics::{Metric, Probabilities};
use crate::model::FoldModel;

const BUDGET_BYTES: usize = 768 << 20;

#[derive(Debug)]
pub struct Entry {
    pub gene: Arc<Gene>,
    pub folds: Arc<[FoldModel]>,
    /// The fit on all rows, where the split has one.
    pub refit: Option<Arc<[FoldModel]>>,
    /// For the split's scored rows, averaged over its repeats.
    pub predictions: Probabilities,
    /// The probability of each row's own class.
    pub hits: Vec<f32>,
    /// Alone, by the experiment's metric.
    pub score: f64,
    pub log_loss: f64,
    /// The last generation in which it was new or in use.
    pub last_used: u32,
}

impl Entry {
    pub fn new(
        gene: Arc<Gene>,
        folds: Vec<FoldModel>,
        by_fold: &[Probabilities],
        split: &Split,
        metric: Metric,
    ) -> Self {
        let truth = &split.truth;
        let mut predictions = Probabilities::zeros(truth.rows(), truth.classes);
        for (fold, predicted) in split.folds.iter().zip(by_fold) {
            for class in 0..truth.classes {
                let total = predictions.class_mut(class);
                fold.places
                    .iter()
                    .zip(predicted.class(class))
                    .for_each(|(&place, p)| total[place as usize] += p / split.repeats as f32);
            }
        }
        let (score, log_loss) = (metric.score(truth, &predictions), Metric::LogLoss.score(truth, &predictions));
        Self {
            gene,
            folds: folds.into(),
            refit: None,
            hits: truth.hits(&predictions),
            predictions,
            score,
            log_loss,
            last_used: 0,
        }
    }

    /// The models whose mean predicts new rows.
    pub fn serving(&self) -> &Arc<[FoldModel]> {
        self.refit.as_ref().unwrap_or(&self.folds)
    }

    fn bytes(&self) -> usize {
        size_of_val(self.predictions.values())
            + size_of_val(self.hits.as_slice())
            + self.folds.iter().chain(self.refit.as_deref().into_iter().flatten()).map(FoldModel::bytes).sum::<usize>()
    }
}

#[derive(Debug)]
pub struct Archive {
    pub split: Split,
    entries: BTreeMap<GeneId, Entry>,
    /// Learners that failed or lost their race. They are not tried again.
    rejected: BTreeSet<GeneId>,
}

impl Archive {
    pub fn new(split: Split) -> Self {
        Self { split, entries: BTreeMap::new(), rejected: BTreeSet::new() }
    }

    pub fn has(&self, gene: &Gene) -> bool {
        self.entries.contains_key(&gene.id)
    }

    pub fn has_tried(&self, gene: &Gene) -> bool {
        self.has(gene) || self.rejected.contains(&gene.id)
    }

    /// The gene must be in the archive.
    pub fn entry(&self, gene: &Gene) -> &Entry {
        &self.entries[&gene.id]
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub(super) fn insert(&mut self, entry: Entry, generation: u32) {
        self.entries.insert(entry.gene.id, Entry { last_used: generation, ..entry });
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

    /// Forgets the learners longest out of use until at most `most` remain, within the byte budget.
    pub fn tidy(&mut self, in_use: &BTreeSet<GeneId>, generation: u32, most: usize) {
        let mut idle = Vec::new();
        for (id, entry) in &mut self.entries {
            if in_use.contains(id) {
                entry.last_used = generation;
            } else {
                idle.push((entry.last_used, *id));
            }
        }
        idle.sort_unstable();
        let mut bytes: usize = self.entries().map(Entry::bytes).sum();
        for (_, id) in idle {
            if bytes <= BUDGET_BYTES && self.entries.len() <= most {
                break;
            }
            bytes -= self.entries.remove(&id).map_or(0, |entry| entry.bytes());
        }
    }
}
