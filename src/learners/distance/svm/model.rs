//! A fitted SVM: stored vectors, the sums over their similarities to a row, and the way from
//! those sums to probabilities.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::kernel::{Kernel, KernelKind};
use crate::compute::vector::{dot, exp, ln};
use crate::compute::{matrix, vectorised};
use crate::features::{BlockView, FeatureKind, PointEncoder};
use crate::learners::distance::references::{Queries, References};
use crate::learners::{Calibration, Damaged, FitError, Objective, Predictor};
use crate::metrics::Probabilities;

/// Similarities are held for this many rows at a time.
const BLOCK_ROWS: usize = 128;

/// A run of stored vectors and what they add to some of the outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub outputs: Vec<u32>,
    /// A row for each of `outputs` and a column for each vector.
    pub coefficients: Array2<f32>,
}

/// What either way of fitting finds.
#[derive(Debug)]
pub struct Solution {
    /// Group after group.
    pub points: Array2<f32>,
    pub groups: Vec<Group>,
    /// One for each output.
    pub biases: Vec<f32>,
    pub is_pairwise: bool,
    pub calibration: Option<Calibration>,
}

impl Solution {
    /// Under the linear kernel, the vectors of each output add up to one.
    fn collapse(&mut self) {
        let mut sums = Array2::zeros((self.biases.len(), self.points.ncols()));
        let mut first = 0;
        for group in &self.groups {
            let points = self.points.slice(s![first..first + group.coefficients.ncols(), ..]);
            for (&output, sum) in group.outputs.iter().zip(matrix::product(group.coefficients.view(), points).rows()) {
                sums.row_mut(output as usize).scaled_add(1.0, &sum);
            }
            first += points.nrows();
        }
        let alone = |output| Group { outputs: vec![output], coefficients: Array2::ones((1, 1)) };
        (self.points, self.groups) = (sums, (0..self.biases.len() as u32).map(alone).collect());
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SvmModel {
    encoder: Arc<PointEncoder>,
    kernel: Kernel,
    vectors: References,
    groups: Vec<Group>,
    biases: Vec<f32>,
    /// Whether the outputs are the log odds within each of [`class_pairs`], and not scores of the classes.
    is_pairwise: bool,
    /// Absent when the scores are logits already.
    calibration: Option<Calibration>,
    classes: usize,
}

impl SvmModel {
    pub fn new(
        encoder: Arc<PointEncoder>,
        kernel: Kernel,
        mut solution: Solution,
        classes: usize,
    ) -> Result<Self, FitError> {
        if !solution
            .groups
            .iter()
            .flat_map(|group| &group.coefficients)
            .chain(&solution.biases)
            .all(|value| value.is_finite())
        {
            return Err(FitError::Failed("the solver diverged".into()));
        }
        if kernel.kind == KernelKind::Linear && solution.biases.len() < solution.points.nrows() {
            solution.collapse();
        }
        let Solution { points, groups, biases, is_pairwise, calibration } = solution;
        Ok(Self {
            encoder,
            kernel,
            vectors: References::new(points.view()),
            groups,
            biases,
            is_pairwise,
            calibration,
            classes,
        })
    }

    /// Output by output, each with a value for every point.
    fn decisions(&self, points: ArrayView2<f32>) -> Vec<f32> {
        let (rows, count) = (points.nrows(), self.vectors.len());
        let mut decisions: Vec<f32> = self.biases.iter().flat_map(|&bias| std::iter::repeat_n(bias, rows)).collect();
        let mut dots = vec![0.0; rows.min(BLOCK_ROWS) * count];
        for (index, block) in points.axis_chunks_iter(Axis(0), BLOCK_ROWS).enumerate() {
            let queries = Queries::new(block);
            self.vectors.dots(&queries, 0..count, &mut dots[..block.nrows() * count], count);
            for (row, &square) in queries.squares.iter().enumerate() {
                let similarities = &mut dots[row * count..][..count];
                self.kernel.apply(square, self.vectors.squares(), similarities);
                add_groups(&self.groups, similarities, &mut decisions[index * BLOCK_ROWS + row..], rows);
            }
        }
        decisions
    }
}

impl Predictor for SvmModel {
    fn score(&self, rows: BlockView) -> Probabilities {
        let mut scores = self.decisions(self.encoder.encode(rows).view());
        if self.is_pairwise {
            let log_odds = std::mem::replace(&mut scores, vec![0.0; self.classes * rows.rows()]);
            for (log_odds, classes) in log_odds.chunks_exact(rows.rows().max(1)).zip(class_pairs(self.classes)) {
                couple(log_odds, classes, &mut scores);
            }
            finish_coupling(&mut scores);
        }
        if let Some(calibration) = &self.calibration {
            calibration.rescale(&mut scores);
        }
        Objective { classes: self.classes }.link(&scores)
    }

    fn row_cost(&self) -> f64 {
        let coefficients: usize = self.groups.iter().map(|group| group.coefficients.len()).sum();
        self.encoder.row_cost()
            + self.vectors.row_cost()
            + 400.0
            + self.vectors.len() as f64
            + 0.15 * coefficients as f64
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        Damaged::unless(
            self.encoder.fits(features.len()) && self.vectors.width() == self.encoder.width(),
            "vectors and features",
        )?;
        let outputs = if self.is_pairwise { classes * (classes - 1) / 2 } else { Objective { classes }.outputs() };
        let is_shaped = self.classes == classes && self.biases.len() == outputs && (classes > 2 || !self.is_pairwise);
        Damaged::unless(is_shaped, "outputs and classes")?;
        let is_sound = |group: &Group| {
            !group.outputs.is_empty()
                && group.coefficients.nrows() == group.outputs.len()
                && group.outputs.iter().all(|&output| (output as usize) < outputs)
        };
        let count = || self.groups.iter().map(|group| group.coefficients.ncols()).sum::<usize>();
        Damaged::unless(self.groups.iter().all(is_sound) && count() == self.vectors.len(), "vectors and coefficients")?;
        self.calibration.as_ref().map_or(Ok(()), |calibration| calibration.check(classes))
    }

    fn bytes(&self) -> usize {
        let cells = self.groups.iter().map(|group| group.outputs.len() + group.coefficients.len()).sum::<usize>();
        self.encoder.bytes() + self.vectors.bytes() + size_of::<f32>() * (cells + self.biases.len())
    }
}

pub fn class_pairs(classes: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| [first, second]))
}

vectorised! {
    /// Adds one row's sums to its decisions, which lie `stride` apart.
    fn add_groups(groups: &[Group], mut similarities: &[f32], decisions: &mut [f32], stride: usize) {
        for group in groups {
            let (own, rest) = similarities.split_at(group.coefficients.ncols());
            let coefficients = group.coefficients.as_slice().expect("standard layout");
            for (&output, coefficients) in group.outputs.iter().zip(coefficients.chunks_exact(own.len().max(1))) {
                decisions[output as usize * stride] += dot(own, coefficients);
            }
            similarities = rest;
        }
    }

    /// Adds to each of two classes the odds of the other against it. By the rule of Price, Knerr,
    /// Personnaz and Dreyfus (1995), the probability of a class is 1 / (1 + all odds against it).
    pub fn couple(log_odds: &[f32], [first, second]: [usize; 2], odds_against: &mut [f32]) {
        for (class, sign) in [(first, 1.0), (second, -1.0)] {
            for (total, log_odds) in odds_against[class * log_odds.len()..].iter_mut().zip(log_odds) {
                *total += exp(sign * log_odds.clamp(-30.0, 30.0));
            }
        }
    }

    /// Turns the sums of [`couple`] into log probabilities.
    pub fn finish_coupling(odds_against: &mut [f32]) {
        for total in odds_against {
            *total = -ln(1.0 + *total);
        }
    }
}
