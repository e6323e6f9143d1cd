//! Gradient-boosted trees, grown leaf-wise on histograms: one tree a round for two classes,
//! and one for each class otherwise.

use serde::{Deserialize, Serialize};

use super::booster::Booster;
use super::columns::Columns;
use super::grower::Grower;
use super::layout::Resolution;
use super::matrix::Matrix;
use super::parallel;
use super::scores::Scores;
use super::tree::Tree;
use crate::compute::{Interrupted, Seed};

use crate::learners::early_stop::EarlyStop;
use crate::learners::{Dimension, FitError, Learner, Objective, Problem, Shape, Work};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gbdt {
    /// The most rounds of boosting.
    pub rounds: usize,
    /// The share of its Newton step that each tree takes.
    pub learning_rate: f32,
    /// The most leaves of a tree.
    pub leaves: usize,
    /// The most splits between the root and a leaf. With 1 the model is additive.
    pub max_depth: usize,
    /// The fewest rows of a leaf, reckoned from its hessian: well-predicted rows count for less.
    pub min_leaf_rows: usize,
    /// The L1 penalty on leaf values.
    pub l1: f32,
    /// The L2 penalty on leaf values.
    pub l2: f32,
    /// The share of the rows that each tree draws.
    pub row_share: f32,
    /// The share of the features that each tree draws.
    pub feature_share: f32,
    /// Whether a node tries one random threshold of each feature instead of all.
    pub random_thresholds: bool,
    /// The most ranges into which a number is cut.
    pub max_bins: usize,
    /// A category of at most this many levels is split one level against the rest; others into groups.
    pub one_hot_levels: usize,
    /// The fewest rows of a group of levels.
    pub min_group_rows: usize,
    /// Pulls rare levels to the middle of the ranking that forms groups. Levels with fewer rows stay out of it.
    pub category_smoothing: f32,
    /// More L2 penalty for the leaves of a split into groups.
    pub category_l2: f32,
}

impl Default for Gbdt {
    fn default() -> Self {
        Self {
            rounds: 300,
            learning_rate: 0.05,
            leaves: 20,
            max_depth: 32,
            min_leaf_rows: 8,
            l1: 0.0,
            l2: 1.0,
            row_share: 0.9,
            feature_share: 0.5,
            random_thresholds: false,
            max_bins: 255,
            one_hot_levels: 8,
            min_group_rows: 30,
            category_smoothing: 5.0,
            category_l2: 10.0,
        }
    }
}

impl Learner for Gbdt {
    type Model = Booster;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let is_small = shape.rows < 1500;
        let features = shape.features() as f64;
        let mut space = vec![
            Dimension::real("learning_rate", 0.025, 0.2).log(),
            Dimension::whole("leaves", if is_small { 3 } else { 5 }, (shape.rows / 25).clamp(8, 200)).log(),
            Dimension::options(
                "max_depth",
                if is_small { [1, 2, 2, 3, 3, 4, 32, 32] } else { [1, 3, 4, 6, 32, 32, 32, 32] },
            ),
            Dimension::whole("min_leaf_rows", 1, (shape.rows / 15).clamp(2, 80)).log(),
            Dimension::real("l1", 0.001, 2.0).log(),
            Dimension::real("l2", 0.05, 20.0).log(),
            Dimension::real("row_share", if is_small { 0.4 } else { 0.65 }, 1.0),
            Dimension::real("feature_share", (4.0 / features).max(features.sqrt().recip()).clamp(0.05, 0.7), 1.0).log(),
            Dimension::flag("random_thresholds"),
        ];
        if shape.numeric > 0 {
            space.push(Dimension::options("max_bins", [16, 32, 64, 128, 255, 255]));
        }
        if shape.levels.iter().any(|&levels| levels > 3) {
            space.extend([
                Dimension::options("one_hot_levels", [3, 8, 32, 256]),
                Dimension::whole("min_group_rows", 3, (shape.rows / 20).clamp(3, 100)).log(),
                Dimension::real("category_smoothing", 1.0, 25.0).log(),
                Dimension::real("category_l2", 1.0, 50.0).log(),
            ]);
        }
        space
    }

    fn canonical(self) -> Self {
        Self { leaves: self.leaves.min(1 << self.max_depth.min(30)), ..self }
    }

    fn cost(&self, shape: &Shape) -> Work {
        let (rows, features) = (shape.rows as f64, shape.features() as f64);
        let drawn = rows * f64::from(self.row_share);
        let leaves = (self.leaves as f64).min(drawn / (1.5 * self.min_leaf_rows.max(1) as f64)).max(2.0);
        let levels: usize = shape.levels.iter().map(|&levels| levels.min(255) as usize).sum();
        // Hundreds of features are mostly flags or counts, with few bins and few uncommon rows.
        let drawn_share = f64::from(self.feature_share) * (200.0 / features).sqrt().clamp(0.4, 1.0);
        let bins = self.max_bins.min(shape.rows / 3).min(if features > 400.0 { 16 } else { 100 });
        let cells = (shape.numeric * bins + 4 * levels) as f64;
        let summing = drawn * leaves.log2() * (1.6 + 0.3 * features * drawn_share) * (rows / 1e5).clamp(1.0, 1.4);
        let tree = rows * 5.5 + summing + leaves * (400.0 + 1.3 * cells * drawn_share);
        let trees = (self.rounds * Objective { classes: shape.classes }.outputs()) as f64;
        Work {
            fit: 3.0 * rows * features + trees * tree,
            predict_row: 3.0 * features.min(trees * leaves) + trees * (0.8 + 0.08 * leaves.min(400.0)),
        }
    }

    fn fit(&self, problem: &Problem) -> Result<Booster, FitError> {
        Booster::check_rate(self.learning_rate)?;
        if [self.l1, self.l2, self.category_l2, self.category_smoothing].iter().any(|penalty| *penalty < 0.0) {
            return Err(FitError::Failed("a penalty is negative".into()));
        }
        let baseline = Objective { classes: problem.classes }.baseline(&problem.priors());
        let (trees, curve) = self.boost(problem, &baseline)?;
        Ok(Booster::new(problem, baseline, trees, 1, curve))
    }
}

impl Gbdt {
    fn boost(&self, problem: &Problem, baseline: &[f32]) -> Result<(Vec<Tree>, Vec<f32>), Interrupted> {
        let columns = Columns::new(problem)?;
        let columns = &columns.slices();
        let matrix =
            Matrix::new(problem, columns, Resolution { max_bins: self.max_bins, one_hot_levels: self.one_hot_levels })?;
        let mut scores = Scores::new(problem, columns, baseline)?;
        // Whole trees are the best work to share out; threads left over work inside a tree.
        let teams = problem.threads.clamp(1, baseline.len());
        let grower = |_| Grower::new(self, &matrix, columns, problem.rows.len(), problem.threads / teams, problem.stop);
        let mut growers: Vec<Grower> = (0..teams).map(grower).collect();
        let (mut trees, mut last_round, mut early_stop) = (Vec::new(), 0, EarlyStop::new(self.learning_rate));
        for round in 0..self.rounds {
            scores.advance(&trees[last_round..])?;
            last_round = trees.len();
            let seed = problem.seed.at(round as u64);
            trees.extend(grow_round(&mut growers, &scores, baseline.len(), seed)?.into_iter().flatten());
            if !problem.watch.is_empty() && early_stop.is_done_after(scores.watch(&trees[last_round..])?) {
                break;
            }
        }
        Ok((trees, early_stop.into_curve()))
    }
}

/// A tree for each output, grouped by the grower that grew them.
fn grow_round(
    growers: &mut [Grower],
    scores: &Scores,
    outputs: usize,
    seed: Seed,
) -> Result<Vec<Vec<Tree>>, Interrupted> {
    let teams = growers.len();
    parallel::try_map(teams, growers.iter_mut().enumerate(), |(team, grower)| {
        (team * outputs / teams..(team + 1) * outputs / teams)
            .map(|output| grower.grow(scores, output, seed.at(output as u64)))
            .collect()
    })
}
