//! The averaged perceptron, with a margin and an elastic net. Its scores have no scale of their own,
//! so it trains on inner folds, calibrates on the rows that they held out, and averages their probabilities.

use std::iter::zip;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::basis::{Basis, Plan, Size, Zeros};
use super::block::{Block, Entry, stride, weighted_sum};
use super::design::{Design, KEPT_BYTES};
use super::logistic::elastic_net;
use crate::compute::vector::{add_scaled, dot};
use crate::compute::{Interrupted, transpose, vectorised};
use crate::features::{BlockView, FeatureKind, Scaling};
use crate::learners::units::{InnerSplit, Units};
use crate::learners::{Calibration, Damaged, Dimension, FitError, Learner, Objective, Predictor, Problem, Shape, Work};
use crate::metrics::Probabilities;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Perceptron {
    /// Passes over the rows.
    pub epochs: usize,
    /// A row counts as a mistake until it is right by this much for each feature. 0 is Rosenblatt's rule.
    pub margin: f32,
    /// How much the weights shrink for each row: scikit-learn's alpha.
    pub penalty: f32,
    /// The share of the penalty that is L1.
    pub l1_ratio: f32,
    /// How numbers are scaled.
    pub scaling: Scaling,
    /// From 2, each number also gets a curve of this many straight pieces, which makes an additive model.
    pub spline_pieces: usize,
    /// How freely the curves bend.
    pub spline_scale: f32,
}

impl Default for Perceptron {
    fn default() -> Self {
        let Plan { scaling, spline_pieces, spline_scale } = Plan::DEFAULT;
        Self { epochs: 8, margin: 1.0, penalty: 1e-5, l1_ratio: 0.0, scaling, spline_pieces, spline_scale }
    }
}

impl Perceptron {
    fn plan(&self) -> Plan {
        Plan { scaling: self.scaling, spline_pieces: self.spline_pieces, spline_scale: self.spline_scale }
    }

    /// The averaged weights of each fold that runs, laid out as a model has them.
    fn train(&self, design: &Design, folds: &[u32], runs: usize) -> Result<Vec<Vec<f32>>, Interrupted> {
        let problem = design.problem;
        let (outputs, columns) = (Objective { classes: problem.classes }.outputs(), design.basis.columns());
        let width = design.basis.dense_columns();
        let margin = self.margin * problem.frame.features().len() as f32;
        let zeros = vec![0.0; outputs * columns];
        let mut runs = vec![Run { columns, margin, weights: zeros.clone(), average: zeros }; runs];
        let mut random = problem.seed.named("order").generator();
        let mut blocks: Vec<usize> = (0..design.blocks()).collect();
        let (mut dense, mut order) = (vec![0.0; design.span(0).len() * width], Vec::new());
        let (turn, mut visited, mut unshrunk) = (1.0 / (self.epochs as f64 * folds.len() as f64), 0, 0);
        for _ in 0..self.epochs {
            blocks.shuffle(&mut random);
            for &index in &blocks {
                let (block, span) = (design.block(index)?, design.span(index));
                block.dense_rows(&mut dense, width);
                order.clear();
                order.extend(0..span.len());
                order.shuffle(&mut random);
                let (labels, weights) = (&design.labels[span.clone()], &design.weights[span.clone()]);
                let left = (1.0 - turn * visited as f64) as f32;
                let lesson = Lesson { block: &block, dense: &dense, width, labels, weights, left, turn: turn as f32 };
                (visited, unshrunk) = (visited + span.len(), unshrunk + span.len());
                // Shrinking visits every weight, so with very many it waits for enough rows.
                let shrinks = unshrunk * 64 >= columns;
                for (fold, run) in zip(0.., &mut runs) {
                    learn(run, &lesson, &order, &folds[span.clone()], fold);
                    if shrinks {
                        let (l1, l2) = elastic_net(self.penalty * unshrunk as f32, self.l1_ratio);
                        run.shrink(l1, l2, (1.0 - turn * visited as f64) as f32);
                    }
                }
                unshrunk = if shrinks { 0 } else { unshrunk };
            }
        }
        Ok(runs.iter().map(Run::by_column).collect())
    }
}

impl Learner for Perceptron {
    type Model = PerceptronModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let mut space = vec![
            Dimension::whole("epochs", 2, (2_000_000 / shape.rows).clamp(3, 30)).log(),
            Dimension::real("margin", 0.05, 15.0).log(),
            Dimension::real("penalty", 1e-7, 1e-3).log(),
            Dimension::options("l1_ratio", [0.0, 0.5, 1.0]),
        ];
        space.extend(Plan::space(shape));
        space
    }

    fn canonical(self) -> Self {
        let Plan { scaling, spline_pieces, spline_scale } = self.plan().canonical();
        Self { scaling, spline_pieces, spline_scale, ..self }
    }

    fn cost(&self, shape: &Shape) -> Work {
        let Size { rows, outputs, dense, levels, lookups, encode_row } = self.plan().size(shape);
        let runs = InnerSplit::new(shape.rows).held as f64;
        let score_row = outputs * (8.0 + 0.1 * dense + lookups);
        let unkept = (1.0 - KEPT_BYTES as f64 / (rows * (4.0 * dense + 8.0 * lookups))).max(0.0);
        let visit = 5.0 + unkept * encode_row + 0.2 * dense + runs * (15.0 + score_row + 0.1 * dense + lookups);
        let fit = rows * (30.0 + encode_row + self.epochs as f64 * visit) + 10.0 * levels * outputs * runs + 30_000.0;
        Work { fit, predict_row: encode_row + runs * score_row }
    }

    fn fit(&self, problem: &Problem) -> Result<PerceptronModel, FitError> {
        let objective = Objective { classes: problem.classes };
        // A perceptron is not run to an optimum, and learns less from columns that are not centred.
        let basis = Basis::fit(problem, self.plan(), Zeros::Centred)?;
        let split = InnerSplit::new(Units::of(problem).count());
        let folds = problem.inner_folds(split.folds);
        problem.stop.check()?;
        let (rows, folds) = shuffled(problem, &folds);
        let design = Design::new(problem, &basis, &rows)?;
        let runs = self.train(&design, &folds, split.held)?;
        let calibration = calibrate(&design, &folds, &runs, objective)?;
        Ok(PerceptronModel { basis, objective, runs, calibration })
    }
}

/// The rows with their folds, mixed so that a table sorted by class gives no block of one class.
/// On a large table neighbours move together, which keeps the reading of its columns fast.
fn shuffled(problem: &Problem, folds: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let together = (folds.len() / 8192).clamp(1, 32);
    let mut groups: Vec<_> = zip(problem.rows.chunks(together), folds.chunks(together)).collect();
    groups.shuffle(&mut problem.seed.named("rows").generator());
    groups.into_iter().flat_map(|(rows, folds)| zip(rows, folds)).unzip()
}

fn calibrate(design: &Design, folds: &[u32], runs: &[Vec<f32>], objective: Objective) -> Result<Calibration, FitError> {
    let (mut scores, mut labels, mut weights) = (vec![Vec::new(); objective.outputs()], Vec::new(), Vec::new());
    for index in 0..design.blocks() {
        let (block, span) = (design.block(index)?, design.span(index));
        for (fold, run) in zip(0.., runs) {
            let block_scores = block.scores(run, objective.outputs());
            for (row, at) in span.clone().enumerate().filter(|&(_, at)| folds[at] == fold) {
                zip(&mut scores, block_scores.chunks(span.len())).for_each(|(held, all)| held.push(all[row]));
                labels.push(design.labels[at]);
                weights.push(design.weights[at]);
            }
        }
    }
    let scores = scores.concat();
    if !scores.iter().chain(runs.iter().flatten()).all(|value| value.is_finite()) {
        return Err(FitError::Failed("the scores diverged".into()));
    }
    Ok(Calibration::fit(&scores, &labels, &weights, objective.classes))
}

/// One fold's perceptron. Weights are stored output by output.
#[derive(Clone)]
struct Run {
    columns: usize,
    margin: f32,
    weights: Vec<f32>,
    /// The mean of `weights` over the whole run, if they change no more: so each change is added
    /// here in proportion to the share of the run that is left.
    average: Vec<f32>,
}

/// A block as a perceptron reads it.
struct Lesson<'a> {
    block: &'a Block,
    /// Row by row, `width` cells each.
    dense: &'a [f32],
    width: usize,
    labels: &'a [u32],
    weights: &'a [f32],
    /// The share of the run that is left, and the share that one row takes.
    left: f32,
    turn: f32,
}

type Row<'a> = (&'a [f32], &'a [Entry]);

impl Run {
    #[inline(always)]
    fn score(&self, output: usize, (dense, entries): Row) -> f32 {
        let weights = &self.weights[output * self.columns..];
        dot(dense, &weights[..dense.len()]) + weighted_sum(entries, |column| [weights[column]])[0]
    }

    #[inline(always)]
    fn correct(&mut self, output: usize, (dense, entries): Row, step: f32, left: f32) {
        for (weights, step) in [(&mut self.weights, step), (&mut self.average, step * left)] {
            let weights = &mut weights[output * self.columns..];
            add_scaled(weights, step, dense);
            for entry in entries {
                weights[entry.column as usize] += step * entry.value;
            }
        }
    }

    /// Applies the penalty of some rows to every weight but the intercepts.
    fn shrink(&mut self, l1: f32, l2: f32, left: f32) {
        let kept = (-l2).exp();
        for (weights, average) in zip(self.weights.chunks_mut(self.columns), self.average.chunks_mut(self.columns)) {
            for (weight, average) in zip(&mut weights[1..], &mut average[1..]) {
                // The small term takes a decaying weight to zero before it becomes denormal.
                let shrunk = (weight.abs() * kept - (l1 + 1e-20)).max(0.0).copysign(*weight);
                *average += left * (shrunk - *weight);
                *weight = shrunk;
            }
        }
    }

    fn by_column(&self) -> Vec<f32> {
        let outputs = self.average.len() / self.columns;
        let mut weights = vec![0.0; self.columns * stride(outputs)];
        transpose(
            outputs,
            self.columns,
            |output| &self.average[output * self.columns..],
            &mut weights,
            stride(outputs),
        );
        weights
    }
}

vectorised! {
    /// Visits the rows in `order`, but for those whose fold is `held`.
    fn learn(run: &mut Run, lesson: &Lesson, order: &[usize], folds: &[u32], held: u32) {
        let outputs = run.weights.len() / run.columns;
        for (turns, &at) in order.iter().enumerate().filter(|&(_, &at)| folds[at] != held) {
            let row = (&lesson.dense[at * lesson.width..][..lesson.width], lesson.block.entries(at));
            let (label, step) = (lesson.labels[at] as usize, lesson.weights[at]);
            let left = lesson.left - lesson.turn * turns as f32;
            if outputs == 1 {
                let sign = if label == 1 { 1.0 } else { -1.0 };
                if sign * run.score(0, row) <= run.margin {
                    run.correct(0, row, sign * step, left);
                }
                continue;
            }
            let (mut rival, mut highest) = (label, f32::MIN);
            for output in (0..outputs).filter(|&output| output != label) {
                let score = run.score(output, row);
                (rival, highest) = if score > highest { (output, score) } else { (rival, highest) };
            }
            if run.score(label, row) - highest <= run.margin {
                run.correct(label, row, step, left);
                run.correct(rival, row, -step, left);
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PerceptronModel {
    basis: Basis,
    objective: Objective,
    /// The weights from each inner fold.
    runs: Vec<Vec<f32>>,
    calibration: Calibration,
}

impl Predictor for PerceptronModel {
    fn score(&self, rows: BlockView) -> Probabilities {
        let runs: Vec<&[f32]> = self.runs.iter().map(Vec::as_slice).collect();
        let scores = self.basis.scores(rows, &runs, self.objective.outputs());
        let share = (runs.len() as f32).recip();
        Probabilities::mix(scores.into_iter().map(|scores| (self.calibration.probabilities(scores), share)))
    }

    fn row_cost(&self) -> f64 {
        self.basis.row_cost(self.runs.len() * self.objective.outputs()) + 150.0 * self.runs.len() as f64
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        self.basis.check(features)?;
        Damaged::unless(self.objective.classes == classes && !self.runs.is_empty(), "outputs and classes")?;
        self.runs.iter().try_for_each(|run| self.basis.check_weights(run, self.objective.outputs()))?;
        self.calibration.check(classes)
    }

    fn bytes(&self) -> usize {
        self.basis.bytes() + self.runs.iter().map(|run| size_of_val(&run[..])).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learners::linear::Logistic;
    use crate::learners::testing::Sample;

    #[test]
    fn the_average_is_the_mean_of_the_weights_after_each_row() {
        // Rosenblatt's rule by hand. The weights (intercept, slope, level) after each row are
        // (1, 2, 0), (0, 1, -1), (0, 1, -1), and the same after the held-out row.
        let level = |row| (row, Entry { column: 2, value: 1.0 });
        let block = Block::new(4, Vec::new(), &[level(1), level(3)]);
        let (dense, labels) = (&[1.0, 2.0, 1.0, 1.0, 1.0, 3.0, 1.0, 9.0], &[1, 0, 1, 0]);
        let lesson = Lesson { block: &block, dense, width: 2, labels, weights: &[1.0; 4], left: 1.0, turn: 0.25 };
        let mut run = Run { columns: 3, margin: 0.0, weights: vec![0.0; 3], average: vec![0.0; 3] };
        learn(&mut run, &lesson, &[0, 1, 2, 3], &[1, 1, 1, 0], 0);
        assert_eq!((run.weights, run.average), (vec![0.0, 1.0, -1.0], vec![0.25, 1.25, -0.75]));
    }

    #[test]
    fn probabilities_are_near_those_of_logistic_regression_on_gaussian_classes() {
        for (rows, classes) in [(3000, 2), (12_000, 3)] {
            let mut sample = Sample::blobs(rows, 4, classes);
            sample.test.truncate(200);
            let rows = sample.frame.matrix(&sample.test);
            let found = Perceptron::default().fit(&sample.problem()).unwrap().predict(rows.view());
            let wanted = Logistic::default().fit(&sample.problem()).unwrap().predict(rows.view());
            let distance: f32 = zip(found.values(), wanted.values()).map(|(a, b)| (a - b).abs()).sum();
            assert!(distance / (found.values().len() as f32) < 0.02, "{distance}");
        }
    }

    #[test]
    fn a_strong_penalty_of_either_kind_shrinks_the_weights() {
        let sample = Sample::blobs(6000, 4, 2);
        let size = |penalty, l1_ratio| {
            let model = Perceptron { penalty, l1_ratio, ..Perceptron::default() }.fit(&sample.problem()).unwrap();
            model.runs[0][1..].iter().map(|weight| weight.abs()).sum::<f32>()
        };
        assert!(size(1e-3, 0.0) < 0.9 * size(0.0, 0.0) && size(1e-2, 1.0) < 0.9 * size(0.0, 0.0));
    }
}
