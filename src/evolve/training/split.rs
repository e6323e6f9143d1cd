//! The folds on which every learner of a generation is trained and scored.

use std::sync::OnceLock;

use crate::compute::Seed;
use crate::evolve::task::Task;
use crate::features::{INNER_PARTS, folds};
use crate::learners::FitError;
use crate::metrics::Truth;

/// With one fold, one part in this many is held out.
const HOLDOUT_PARTS: usize = 10;

#[derive(Debug)]
pub struct Fold {
    pub seed: Seed,
    pub train: Vec<u32>,
    pub held_out: Vec<u32>,
    /// The place of each held-out row among the split's scored rows.
    pub places: Vec<u32>,
    /// The features by the experiment's `feature_selection`, best first. Made on first use.
    pub ranking: OnceLock<Result<Vec<u32>, FitError>>,
    inner_parts: OnceLock<Vec<u32>>,
}

impl Fold {
    /// The inner part of each training row.
    pub fn inner_parts(&self, labels: &[u32]) -> &[u32] {
        self.inner_parts.get_or_init(|| folds::deal(labels, &self.train, INNER_PARTS, self.seed.named("inner parts")))
    }
}

#[derive(Debug)]
pub struct Split {
    /// All folds of the first repeat, then those of the next.
    pub folds: Vec<Fold>,
    pub repeats: usize,
    /// For the scored rows: those that some fold holds out.
    pub truth: Truth,
    combiner_halves: OnceLock<[Truth; 2]>,
}

impl Split {
    /// `number` tells the splits of one experiment apart.
    pub fn new(task: &Task, number: u32, repeats: usize) -> Self {
        let (labels, count) = (&task.truth.labels, task.params.folds);
        let rows: Vec<u32> = (0..labels.len() as u32).collect();
        let mut all = Vec::new();
        for repeat in 0..repeats {
            let seed = task.seed("split").at(number.into()).at(repeat as u64);
            let dealt = folds::deal(labels, &rows, if count == 1 { HOLDOUT_PARTS } else { count }, seed);
            all.extend((0..count as u32).map(|part| {
                let (held_out, train) = folds::take_part(&rows, &dealt, part);
                let places = if count == 1 { (0..held_out.len() as u32).collect() } else { held_out.clone() };
                Fold {
                    seed: seed.at(part.into()),
                    train,
                    held_out,
                    places,
                    ranking: OnceLock::new(),
                    inner_parts: OnceLock::new(),
                }
            }));
        }
        let truth = if count == 1 { task.truth.select(&all[0].held_out) } else { task.truth.clone() };
        Self { folds: all, repeats, truth, combiner_halves: OnceLock::new() }
    }

    /// Folds keep threads busy by themselves. A lone held-out part means a large table, whose fits
    /// are too few and too long for that, and large enough to share among several threads.
    pub fn threads_per_fit(&self, threads: usize) -> usize {
        if self.folds.len() == 1 { threads.min(8) } else { 1 }
    }

    /// The halves on which every ensemble's combiner is fitted, each to predict the other.
    pub fn combiner_halves(&self, task: &Task) -> &[Truth; 2] {
        self.combiner_halves.get_or_init(|| self.halves(task.seed("combiner halves")))
    }

    /// Two stratified halves of the scored rows: the same answers, with the other half's weights at 0.
    pub fn halves(&self, seed: Seed) -> [Truth; 2] {
        let dealt = folds::deal(&self.truth.labels, &(0..self.truth.rows() as u32).collect::<Vec<_>>(), 2, seed);
        [0, 1].map(|half| {
            let weights =
                self.truth.weights.iter().zip(&dealt).map(|(&weight, &part)| if part == half { weight } else { 0.0 });
            Truth { labels: self.truth.labels.clone(), weights: weights.collect(), ..self.truth }
        })
    }
}
