//! What a learner is asked to fit, and the outline of it that sizes search spaces and costs.

use crate::compute::{Interrupted, Seed, Stop, map_parts};
use crate::features::{FeatureKind, Frame, folds};

/// Dealing weighs every part for every group, and cannot be interrupted. Further parts stay empty.
const MOST_GROUPED_PARTS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// Has at least one feature. Any of them may be constant, or all gaps, on `rows`.
    pub frame: &'a Frame,
    /// The class of each row of the frame. Only those of `rows` may shape the model.
    pub labels: &'a [u32],
    /// The weight of each row of the frame: positive on `rows` and `watch`, and about 1 on average.
    pub weights: &'a [f32],
    /// The group of each row of the frame. Rows that a learner holds out from itself go by whole groups.
    pub groups: Option<&'a [u32]>,
    /// At least two. A class may have no row in `rows`; it then gets a probability near 0.
    pub classes: usize,
    /// The rows to learn from: at least one, distinct and ascending.
    pub rows: &'a [u32],
    /// Rows on which a booster records its loss, and stops once that no longer falls.
    /// With none it runs all of its rounds. Other learners ignore them.
    pub watch: &'a [u32],
    pub seed: Seed,
    pub stop: &'a Stop,
    /// How many threads of the current rayon pool the fit may use. With 1 it does not call rayon.
    pub threads: usize,
}

impl Problem<'_> {
    pub fn shape(&self) -> Shape {
        Shape::new(&self.frame.kinds(), self.rows.len(), self.classes)
    }

    pub fn labels_of(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.labels[row as usize]).collect()
    }

    pub fn weights_of(&self, rows: &[u32]) -> Vec<f32> {
        rows.iter().map(|&row| self.weights[row as usize]).collect()
    }

    /// Each class's share of the training weight, never quite 0.
    pub fn priors(&self) -> Vec<f32> {
        let mut totals = vec![1e-3; self.classes];
        for &row in self.rows {
            totals[self.labels[row as usize] as usize] += f64::from(self.weights[row as usize]);
        }
        let total: f64 = totals.iter().sum();
        totals.iter().map(|class| (class / total) as f32).collect()
    }

    /// `work` on each index below `count`, on the fit's threads, with a check for a stop before each.
    pub fn try_map<T: Send>(
        &self,
        count: usize,
        work: impl Fn(usize) -> Result<T, Interrupted> + Send + Sync,
    ) -> Result<Vec<T>, Interrupted> {
        map_parts(self.threads, 0..count, |index| self.stop.check().and_then(|()| work(index))).into_iter().collect()
    }

    /// Deals `rows` into stratified parts, for a learner that needs held-out rows of its
    /// own. Gives the part of each of `rows`, in their order.
    pub fn inner_folds(&self, parts: usize) -> Vec<u32> {
        self.inner_folds_of(self.rows, parts)
    }

    /// The same for some of the rows, in any order.
    pub fn inner_folds_of(&self, rows: &[u32], parts: usize) -> Vec<u32> {
        let parts = if self.groups.is_some() { parts.min(MOST_GROUPED_PARTS) } else { parts };
        folds::deal(self.labels, self.groups, rows, parts, self.seed.named("inner folds"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Training rows of one fit.
    pub rows: usize,
    pub classes: usize,
    /// How many features are numbers.
    pub numeric: usize,
    /// The level count of each categorical feature.
    pub levels: Vec<u32>,
}

impl Shape {
    pub fn new(features: &[FeatureKind], rows: usize, classes: usize) -> Self {
        let levels: Vec<u32> = features
            .iter()
            .filter_map(|kind| match kind {
                FeatureKind::Numeric => None,
                FeatureKind::Categorical { levels } => Some(*levels),
            })
            .collect();
        Self { rows, classes, numeric: features.len() - levels.len(), levels }
    }

    pub fn features(&self) -> usize {
        self.numeric + self.levels.len()
    }

    /// About how many columns a dense encoding with this cap on levels has.
    pub fn dense_width(&self, max_levels: usize) -> usize {
        self.numeric + self.levels.iter().map(|&levels| max_levels.min(levels as usize)).sum::<usize>()
    }
}
