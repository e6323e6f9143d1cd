//! Random forests and extra trees: the mean of many deep trees, each on its own draw of rows or
//! of whole groups, calibrated on the rows that each tree did not draw.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cart::{Cart, Growth};
use super::columns::Columns;
use super::ensemble::Ensemble;

use super::routing::{WALKS, walk};
use super::sampling::draw_counts;
use super::tree::Tree;
use crate::compute::spaced;
use crate::compute::vector::ln;
use crate::features::{Binning, BlockView, FeatureKind};
use crate::learners::units::Units;
use crate::learners::{Calibration, Damaged, Dimension, FitError, Learner, Predictor, Problem, Shape, Work};
use crate::metrics::Probabilities;

/// The search keeps to forests of about this size.
const SEARCHED_BYTES: usize = 32 << 20;
/// Leaves are made larger where a forest could otherwise pass this size.
const MOST_BYTES: usize = 512 << 20;
/// So many rows are enough to fit a slope and the biases.
const CALIBRATION_ROWS: usize = 4000;
/// The mean of fewer trees is too noisy to stand for the forest.
const FEWEST_VOTES: f32 = 4.5;

pub type RandomForest = Forest<BestThresholds>;
pub type ExtraTrees = Forest<RandomThresholds>;

/// Whether a node tries all thresholds of a feature, or a random one.
pub trait Thresholds {
    const ARE_RANDOM: bool;
}

#[derive(Clone, Debug)]
pub struct BestThresholds;

impl Thresholds for BestThresholds {
    const ARE_RANDOM: bool = false;
}

#[derive(Clone, Debug)]
pub struct RandomThresholds;

impl Thresholds for RandomThresholds {
    const ARE_RANDOM: bool = true;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "")]
pub struct Forest<T: Thresholds> {
    /// How many trees are averaged.
    pub trees: usize,
    /// The most splits between the root and a leaf.
    pub max_depth: usize,
    /// The fewest distinct rows of a leaf.
    pub min_leaf_rows: usize,
    /// A node draws the number of features to this power: 0.5 is the square root, and 1 is all.
    pub feature_power: f32,
    /// The size of each tree's draw, as a share of the rows.
    pub row_share: f32,
    /// Whether rows are drawn with replacement.
    pub bootstrap: bool,
    /// A node's class shares count those of its parent as this many rows.
    pub smoothing: f32,
    /// Whether probabilities are calibrated on the rows that trees did not draw.
    pub calibrate: bool,
    #[serde(skip)]
    pub(super) thresholds: PhantomData<fn() -> T>,
}

impl<T: Thresholds> Default for Forest<T> {
    fn default() -> Self {
        Self {
            trees: 100,
            max_depth: 64,
            min_leaf_rows: 2,
            feature_power: if T::ARE_RANDOM { 0.7 } else { 0.5 },
            row_share: if T::ARE_RANDOM { 0.7 } else { 1.0 },
            bootstrap: !T::ARE_RANDOM,
            smoothing: 1.0,
            calibrate: true,
            thresholds: PhantomData,
        }
    }
}

impl<T: Thresholds> Learner for Forest<T> {
    type Model = ForestModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let rows = shape.rows as f64;
        let most_share = (100_000.0 / rows).clamp(0.05, if T::ARE_RANDOM { 0.8 } else { 1.0 });
        let most_trees = (3e6 / rows).clamp(100.0, 300.0) as usize;
        let fewest_rows = ((rows * most_share / 3.0) as usize * most_trees * leaf_bytes(shape.classes))
            .div_ceil(SEARCHED_BYTES)
            .max(1);
        let most_power =
            (100f64.ln() / (shape.features().max(2) as f64).ln()).min(if T::ARE_RANDOM { 1.0 } else { 0.85 });
        vec![
            Dimension::whole("trees", most_trees / 3, most_trees).log(),
            Dimension::whole("min_leaf_rows", fewest_rows, (4 * fewest_rows).max(8)).log(),
            Dimension::real("feature_power", most_power / 2.5, most_power),
            Dimension::real("row_share", most_share / 2.0, most_share),
            Dimension::real("smoothing", 0.05, 5.0).log(),
        ]
    }

    fn cost(&self, shape: &Shape) -> Work {
        let share = f64::from(self.row_share);
        let rows = shape.rows as f64 * if self.bootstrap { 1.0 - (-share).exp() } else { share };
        let growth = self.growth(shape);
        let (trees, features) = (self.trees as f64, shape.features() as f64);
        let (leaves, depth) = growth.size(rows);
        let walked = (depth - 8.0).max(0.0) * if leaves > 256.0 { 6.0 } else { 0.0 };
        let walk = 1.0 + 0.08 * leaves.min(256.0) + walked + 0.3 * shape.classes as f64;
        let tree = growth.cost(rows, shape.classes) + 5.0 * shape.rows as f64;
        Work {
            fit: shape.rows as f64 * features + trees * tree,
            predict_row: 3.0 * features.min(trees * leaves) + trees * walk,
        }
    }

    fn fit(&self, problem: &Problem) -> Result<ForestModel, FitError> {
        self.plant(problem, self.growth(&problem.shape()))
    }
}

/// The places in the calibration's sample of the rows that a tree did not draw, each with the leaf that it reaches.
type Votes = Vec<(u32, u32)>;

impl<T: Thresholds> Forest<T> {
    fn growth(&self, shape: &Shape) -> Growth {
        let most_leaves = (MOST_BYTES / leaf_bytes(shape.classes) / self.trees.max(1)).max(1);
        Growth {
            max_depth: self.max_depth,
            min_leaf_rows: self.min_leaf_rows.max((shape.rows as f32 * self.row_share.min(1.0)) as usize / most_leaves),
            features: Growth::drawn_features(shape.features(), self.feature_power),
            random_thresholds: T::ARE_RANDOM,
            smoothing: self.smoothing,
        }
    }

    fn plant(&self, problem: &Problem, growth: Growth) -> Result<ForestModel, FitError> {
        let problem = &Problem { watch: &[], ..*problem };
        let columns = Columns::new(problem)?;
        let columns = &columns.slices();
        let (cart, weights) = (Cart::new(problem, columns, growth), problem.weights_of(problem.rows));
        let units = Units::of(problem);
        let sample: Vec<usize> = spaced(weights.len(), CALIBRATION_ROWS).collect();
        let grown = problem.try_map(self.trees.max(1), |index| {
            let random = &mut problem.seed.at(index as u64).generator();
            let counts = units.spread(draw_counts(units.count(), self.row_share, self.bootstrap, random));
            let drawn: Vec<f32> =
                counts.iter().zip(&weights).map(|(&count, weight)| f32::from(count) * weight).collect();
            let tree = cart.grow(&drawn, random)?;
            let votes = if self.calibrate { undrawn_votes(&tree, columns, &counts, &sample) } else { Votes::new() };
            Ok((tree, votes))
        })?;
        let calibration = calibrate(&grown, &cart, &weights, &sample);
        let trees = grown.into_iter().map(|(tree, _)| tree).collect();
        Ok(ForestModel {
            classes: problem.classes,
            ensemble: Ensemble::new(problem.frame, trees, 1, problem.classes),
            calibration,
        })
    }
}

fn leaf_bytes(classes: usize) -> usize {
    16 + 4 * classes
}

fn undrawn_votes(tree: &Tree, columns: &[&[u8]], counts: &[u8], sample: &[usize]) -> Votes {
    let mut votes: Votes =
        (0..).zip(sample).filter(|&(_, &row)| counts[row] == 0).map(|(place, _)| (place, 0)).collect();
    for votes in votes.chunks_mut(WALKS) {
        let leaves = walk(votes.len(), |_| tree, |at, feature| columns[feature][sample[votes[at].0 as usize]]);
        votes.iter_mut().zip(leaves).for_each(|(vote, leaf)| vote.1 = leaf);
    }
    votes
}

/// None when most rows have too few votes.
fn calibrate(grown: &[(Tree, Votes)], cart: &Cart, weights: &[f32], sample: &[usize]) -> Option<Calibration> {
    let classes = cart.priors.len();
    let mut totals = vec![0.0; sample.len() * classes];
    for (tree, votes) in grown {
        for &(place, leaf) in votes {
            let totals = &mut totals[place as usize * classes..][..classes];
            totals.iter_mut().zip(&tree.values()[leaf as usize * classes..]).for_each(|(total, share)| *total += share);
        }
    }
    let (mut shares, mut labels, mut kept_weights) = (Vec::new(), Vec::new(), Vec::new());
    for (totals, &row) in totals.chunks(classes).zip(sample) {
        if totals.iter().sum::<f32>() >= FEWEST_VOTES {
            shares.extend_from_slice(totals);
            labels.push(cart.labels[row]);
            kept_weights.push(weights[row]);
        }
    }
    let scores = scores_of(&Probabilities::from_rows(&shares, classes));
    (2 * shares.len() > totals.len()).then(|| Calibration::fit(&scores, &labels, &kept_weights, classes))
}

/// The logits of mean shares. A few trees more or less say little, so shares near 0 are lifted.
fn scores_of(shares: &Probabilities) -> Vec<f32> {
    let lift = 0.004 / shares.classes() as f32;
    let log = |share: &f32| ln(share + lift);
    match shares.classes() {
        2 => shares.class(1).iter().zip(shares.class(0)).map(|(second, first)| log(second) - log(first)).collect(),
        _ => shares.values().iter().map(log).collect(),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForestModel {
    classes: usize,
    ensemble: Ensemble,
    calibration: Option<Calibration>,
}

impl Predictor for ForestModel {
    fn score(&self, rows: BlockView) -> Probabilities {
        let mut totals = self.ensemble.totals(rows);
        totals.iter_mut().for_each(|total| *total = total.max(1e-9));
        let shares = Probabilities::from_rows(&totals, self.classes);
        match &self.calibration {
            Some(calibration) => calibration.probabilities(scores_of(&shares)),
            None => shares,
        }
    }

    fn binnings(&self) -> Vec<(u32, Arc<Binning>)> {
        self.ensemble.binnings()
    }

    fn compile(&self) {
        self.ensemble.compile();
    }

    fn row_cost(&self) -> f64 {
        100.0 + self.ensemble.row_cost()
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        Damaged::unless(self.classes == classes, "classes")?;
        self.calibration.iter().try_for_each(|calibration| calibration.check(classes))?;
        self.ensemble.check(features, 1, classes)
    }

    fn bytes(&self) -> usize {
        self.ensemble.bytes()
    }
}
