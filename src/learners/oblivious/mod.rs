//! Boosted oblivious trees. Every node of a level asks the same question, so a tree is a short list
//! of splits and a table of leaves. Categories enter as ordered target statistics.

mod booster;
mod categories;
mod columns;
mod cost;
mod flags;
mod grower;
mod histogram;
mod inputs;
mod leaves;
mod model;
mod shard;
mod statistics;
mod table;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::{Dimension, FitError, Learner, Problem, Shape, Work};

/// A leaf's number fits in a byte.
const MAX_DEPTH: usize = 8;

/// What a side's squared gradient sum is divided by when splits are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SplitScore {
    /// The rows' weight, which is the steadier on noisy data.
    Gradient,
    /// The loss's curvature, which converges in fewer rounds.
    Newton,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ObliviousGbdt {
    /// The most trees. One tree serves all classes.
    pub rounds: usize,
    /// The share of each tree's step that is taken.
    pub learning_rate: f32,
    /// The most splits in a tree, from 1 to 8.
    pub depth: usize,
    /// The penalty on squared leaf values.
    pub l2: f32,
    /// Newton steps towards each leaf's best value.
    pub leaf_steps: usize,
    /// Whether a leaf also has a ridge-penalised slope for each number that its tree splits on.
    pub linear_leaves: bool,
    /// How splits are compared.
    pub split_score: SplitScore,
    /// The strength of the noise on split scores. Part of it fades as the model grows.
    pub split_noise: f32,
    /// The share of rows that choose a tree's splits. Rows with large gradients are preferred.
    pub row_fraction: f32,
    /// The share of features that each tree may use.
    pub feature_fraction: f32,
    /// The most bins for the values of a number, from 2 to 255.
    pub max_bins: usize,
    /// A category with at most this many levels is split one level at a time, with no statistics.
    pub one_hot_levels: usize,
    /// How many rows' worth of the overall class shares each level's statistic starts from.
    pub category_smoothing: f32,
    /// The most categories in a combination, from 1 to 4.
    pub combination_size: usize,
    /// How many random orders of the rows the statistics are worked out in, from 1 to 8.
    pub orders: usize,
}

impl Default for ObliviousGbdt {
    fn default() -> Self {
        Self {
            rounds: 300,
            learning_rate: 0.06,
            depth: 6,
            l2: 1.5,
            leaf_steps: 1,
            linear_leaves: false,
            split_score: SplitScore::Newton,
            split_noise: 0.5,
            row_fraction: 0.6,
            feature_fraction: 1.0,
            max_bins: 128,
            one_hot_levels: 4,
            category_smoothing: 1.0,
            combination_size: 3,
            orders: 3,
        }
    }
}

impl ObliviousGbdt {
    /// The settings in force on data of this shape: fewer bins or orders where memory calls for it.
    fn fitted_to(&self, shape: &Shape) -> Self {
        const HISTOGRAM_BYTES: usize = 256 << 20;
        const SCORES_OF_ALL_ORDERS: usize = 4 << 20;
        let settings = self.clone().canonical();
        let cell_bytes = size_of::<i64>() * histogram::words_for(shape.classes);
        let bin_bytes = (shape.numeric.max(1) * cell_bytes) << (settings.depth - 1);
        Self {
            max_bins: settings.max_bins.min((HISTOGRAM_BYTES / bin_bytes).max(16)),
            orders: (SCORES_OF_ALL_ORDERS / (shape.rows * shape.classes).max(1)).clamp(1, settings.orders),
            ..settings
        }
    }
}

impl Learner for ObliviousGbdt {
    type Model = model::Model;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let mut space = vec![
            Dimension::real("learning_rate", 0.03, 0.2).log(),
            Dimension::whole("depth", if shape.rows < 2000 { 2 } else { 4 }, if shape.rows < 2000 { 7 } else { 8 }),
            Dimension::real("l2", 0.3, 10.0).log(),
            Dimension::options("split_score", [SplitScore::Gradient, SplitScore::Newton, SplitScore::Newton]),
            Dimension::real("split_noise", 0.1, 3.0).log(),
            Dimension::real("row_fraction", 0.25, if shape.rows < 100_000 { 0.9 } else { 0.5 }),
            Dimension::real("feature_fraction", if shape.features() < 12 { 0.6 } else { 0.25 }, 1.0),
        ];
        if shape.numeric > 0 {
            space.push(Dimension::options("max_bins", [24, 64, 64, 128, 255]));
        }
        if shape.numeric > 0 && shape.rows <= 100_000 && shape.classes <= 10 {
            space.push(Dimension::flag("linear_leaves"));
        }
        if !shape.levels.is_empty() {
            space.push(Dimension::options("one_hot_levels", [2, 4, 10, 32]));
            space.push(Dimension::real("category_smoothing", 0.3, 5.0).log());
            space.push(Dimension::whole("orders", 1, 3));
        }
        if shape.levels.len() > 1 {
            space.push(Dimension::whole("combination_size", 1, 4));
        }
        space
    }

    fn canonical(self) -> Self {
        Self {
            depth: self.depth.clamp(1, MAX_DEPTH),
            l2: self.l2.max(1e-4),
            leaf_steps: self.leaf_steps.max(1),
            split_noise: self.split_noise.max(0.0),
            row_fraction: self.row_fraction.clamp(0.01, 1.0),
            feature_fraction: self.feature_fraction.clamp(0.01, 1.0),
            max_bins: self.max_bins.clamp(2, 255),
            one_hot_levels: self.one_hot_levels.min(255),
            category_smoothing: self.category_smoothing.max(0.01),
            combination_size: self.combination_size.clamp(1, 4),
            orders: self.orders.clamp(1, 8),
            ..self
        }
    }

    fn cost(&self, shape: &Shape) -> Work {
        cost::estimate(&self.fitted_to(shape), shape)
    }

    fn fit(&self, problem: &Problem) -> Result<Self::Model, FitError> {
        problem.stop.check()?;
        let settings = self.fitted_to(&problem.shape());
        match histogram::words_for(problem.classes) {
            1 => booster::fit::<1>(&settings, problem),
            2 => booster::fit::<2>(&settings, problem),
            _ => booster::fit::<4>(&settings, problem),
        }
    }
}

/// Random bits that depend on `key` alone, so that neither vector width nor threads can change them.
#[inline(always)]
fn scramble(key: u32) -> u32 {
    let mixed = (key ^ (key >> 16)).wrapping_mul(0x7feb_352d);
    let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x846c_a68b);
    mixed ^ (mixed >> 16)
}
