//! Penalised logistic regression, multinomial for more than two classes.

use std::iter::zip;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::basis::{Basis, Plan, Size, Zeros};
use super::block::{Block, stride};
use super::design::Design;
use super::lbfgs::Minimiser;
use super::model::LinearModel;
use crate::compute::{Interrupted, map_parts};
use crate::features::Scaling;
use crate::learners::{Dimension, FitError, Learner, Objective, Problem, Shape, Work};

const MOST_PARTS: usize = 8;
/// A pass over less data than this is not worth a thread.
const PART_BYTES: usize = 1 << 19;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Logistic {
    /// The weight of the penalty against the log loss summed over the rows: scikit-learn's 1 / C.
    pub penalty: f32,
    /// The share of the penalty that is L1: 0 is ridge, 1 is lasso, and between is an elastic net.
    pub l1_ratio: f32,
    /// How numbers are scaled.
    pub scaling: Scaling,
    /// From 2, each number also gets a curve of this many straight pieces, which makes an additive model.
    pub spline_pieces: usize,
    /// How freely the curves bend: the penalty on them falls as this rises.
    pub spline_scale: f32,
    /// The most steps of the optimiser.
    pub iterations: usize,
    /// The optimiser stops when a step promises less than this share of the penalised loss.
    pub tolerance: f32,
}

impl Default for Logistic {
    fn default() -> Self {
        let Plan { scaling, spline_pieces, spline_scale } = Plan::DEFAULT;
        Self { penalty: 2.0, l1_ratio: 0.0, scaling, spline_pieces, spline_scale, iterations: 200, tolerance: 1e-5 }
    }
}

impl Logistic {
    fn plan(&self) -> Plan {
        Plan { scaling: self.scaling, spline_pieces: self.spline_pieces, spline_scale: self.spline_scale }
    }
}

impl Learner for Logistic {
    type Model = LinearModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let strongest = (10.0 * shape.features() as f64).clamp(30.0, 1000.0);
        let mut space = vec![
            Dimension::real("penalty", 0.05, strongest).log(),
            Dimension::options("l1_ratio", [0.0, 0.0, 0.0, 0.1, 0.5, 1.0]),
        ];
        // With more levels than rows, the last steps cost the most and hardly change a prediction.
        if shape.dense_width(shape.rows) > shape.rows + shape.numeric {
            space.push(Dimension::options("tolerance", [1e-3]));
        }
        space.extend(Plan::space(shape));
        space
    }

    fn canonical(self) -> Self {
        let Plan { scaling, spline_pieces, spline_scale } = self.plan().canonical();
        Self { scaling, spline_pieces, spline_scale, ..self }
    }

    fn cost(&self, shape: &Shape) -> Work {
        let Size { rows, outputs, dense, levels, lookups, encode_row } = self.plan().size(shape);
        let pass_row = 4.0 * outputs + dense * (0.1 + 0.06 * outputs) + lookups * (1.5 + 0.15 * outputs);
        let step = rows * pass_row + 4.0 * (dense + levels) * outputs + 1000.0;
        Work { fit: rows * encode_row + step * (self.iterations as f64).min(40.0), predict_row: encode_row + pass_row }
    }

    fn fit(&self, problem: &Problem) -> Result<LinearModel, FitError> {
        let objective = Objective { classes: problem.classes };
        let basis = Basis::fit(problem, self.plan(), Zeros::Skipped)?;
        let design = Design::new(problem, &basis, problem.rows)?;
        let (priors, stride) = (problem.priors(), stride(objective.outputs()));
        let (l1, l2) = elastic_net(self.penalty, self.l1_ratio);
        let minimiser = Minimiser {
            l1,
            l2,
            free: stride,
            scales: &step_scales(&design, &priors, l1 + l2)?,
            iterations: self.iterations,
            tolerance: self.tolerance.into(),
            stop: problem.stop,
        };
        let mut start = objective.baseline(&priors);
        start.resize(basis.columns() * stride, 0.0);
        let weights = minimiser.run(start, |weights| loss(&design, objective, weights))?;
        LinearModel::new(basis, weights, objective)
    }
}

/// The strengths of the L1 and L2 parts.
pub fn elastic_net(penalty: f32, l1_ratio: f32) -> (f32, f32) {
    let (penalty, l1_ratio) = (penalty.max(0.0), l1_ratio.clamp(0.0, 1.0));
    (penalty * l1_ratio, penalty * (1.0 - l1_ratio))
}

/// The weighted log loss summed over the rows, and its gradient.
fn loss(design: &Design, objective: Objective, weights: &[f32]) -> Result<(f64, Vec<f32>), Interrupted> {
    sum_blocks(design, weights.len(), |block, span, gradient| {
        let (labels, row_weights) = (&design.labels[span.clone()], &design.weights[span]);
        let scores = block.scores(weights, objective.outputs());
        let (mut errors, mut hessians) = (scores.clone(), scores.clone());
        objective.derivatives(&scores, labels, row_weights, &mut errors, &mut hessians);
        block.add_gradient(&errors, gradient);
        f64::from(objective.loss(&scores, labels, row_weights)) * f64::from(row_weights.iter().sum::<f32>())
    })
}

/// From the Hessian's diagonal at the start, when every row has the class shares. The levels of nested
/// categories are far from independent, so its square root converges sooner than the diagonal itself.
fn step_scales(design: &Design, priors: &[f32], penalty: f32) -> Result<Vec<f32>, Interrupted> {
    let (_, masses) = sum_blocks(design, design.basis.columns(), |block, span, masses| {
        block.add_masses(&design.weights[span], masses);
        0.0
    })?;
    let outputs = Objective { classes: priors.len() }.outputs();
    let mut variances: Vec<f32> = priors.iter().take(outputs).map(|prior| prior * (1.0 - prior)).collect();
    variances.resize(stride(outputs), 1.0);
    let scale = |mass: f32, variance: f32| {
        let [own, intercept] = [mass, masses[0]].map(|mass| mass * variance + penalty + 1e-3);
        (own * intercept).sqrt().recip()
    };
    Ok(masses.iter().flat_map(|&mass| variances.iter().map(move |&variance| scale(mass, variance))).collect())
}

/// Sums a number and a vector of `length` over the blocks, in parts that depend on the data alone.
fn sum_blocks(
    design: &Design,
    length: usize,
    add: impl Fn(&Block, Range<usize>, &mut [f32]) -> f64 + Sync,
) -> Result<(f64, Vec<f32>), Interrupted> {
    let worthwhile = design.bytes() / PART_BYTES.max(2 * size_of::<f32>() * length);
    let parts = 1 << worthwhile.clamp(1, MOST_PARTS.min(design.blocks())).ilog2();
    let sums = map_parts(design.problem.threads, 0..parts, |part| {
        let (mut total, mut vector) = (0.0, vec![0.0; length]);
        for index in (part..design.blocks()).step_by(parts) {
            total += add(&*design.block(index)?, design.span(index), &mut vector);
        }
        Ok((total, vector))
    });
    let mut sums = sums.into_iter();
    let (mut total, mut vector) = sums.next().expect("at least one part")?;
    for sum in sums {
        let (other_total, other) = sum?;
        total += other_total;
        zip(&mut vector, other).for_each(|(sum, other)| *sum += other);
    }
    Ok((total, vector))
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};
    use rand::RngExt;
    use smartcore::linalg::basic::arrays::Array;
    use smartcore::linalg::basic::matrix::DenseMatrix;
    use smartcore::linear::logistic_regression::{LogisticRegression, LogisticRegressionParameters};

    use super::*;
    use crate::compute::Seed;
    use crate::features::{DenseEncoder, Feature, FeatureKind};
    use crate::learners::Predictor;
    use crate::learners::testing::Sample;

    fn exact(penalty: f32, l1_ratio: f32) -> Logistic {
        Logistic { penalty, l1_ratio, tolerance: 0.0, ..Logistic::default() }
    }

    fn standardised(sample: &Sample) -> Array2<f32> {
        DenseEncoder::fit(&sample.frame, &sample.train, Scaling::Standard, 0).encode_frame(&sample.frame, &sample.train)
    }

    #[test]
    fn ridge_weights_match_smartcore() {
        let sample = Sample::blobs(450, 5, 2);
        let model = exact(3.0, 0.0).fit(&sample.problem()).unwrap();
        let rows = standardised(&sample).axis_iter(Axis(0)).map(|row| row.mapv(f64::from).to_vec()).collect();
        let (rows, labels) = (DenseMatrix::from_2d_vec(&rows).unwrap(), sample.problem().labels_of(&sample.train));
        let peer = LogisticRegression::fit(&rows, &labels, LogisticRegressionParameters::default().with_alpha(3.0));
        let peer = peer.unwrap();
        let expected = peer.intercept().iterator(0).chain(peer.coefficients().iterator(0));
        assert!(zip(&model.weights, expected).all(|(&a, b)| (f64::from(a) - b).abs() < 5e-3), "{model:?} {peer:?}");
    }

    #[test]
    fn lasso_and_elastic_net_meet_the_optimality_conditions() {
        let mut zeros = 0;
        for (classes, l1_ratio) in [(2, 1.0), (3, 1.0), (5, 0.5)] {
            let mut sample = Sample::blobs(300, 16, classes);
            sample.weights.iter_mut().step_by(3).for_each(|weight| *weight = 2.0);
            let model = exact(10.0, l1_ratio).fit(&sample.problem()).unwrap();
            let predicted = model.predict(sample.frame.matrix(&sample.train).view());
            let (l1, l2) = elastic_net(10.0, l1_ratio);
            let outputs = Objective { classes }.outputs();
            for (values, weights) in zip(standardised(&sample).columns(), model.weights.chunks(stride(outputs)).skip(1))
            {
                for (class, &weight) in zip(classes - outputs..classes, weights) {
                    let error = |row| predicted.get(row, class) - f32::from(sample.labels[row] as usize == class);
                    let slope: f32 = values.indexed_iter().map(|(row, x)| sample.weights[row] * error(row) * x).sum();
                    let excess = if weight == 0.0 {
                        slope.abs() - l1
                    } else {
                        (slope + l2 * weight + l1.copysign(weight)).abs()
                    };
                    assert!(excess < 0.1, "{excess} with {classes} classes");
                    zeros += usize::from(weight == 0.0);
                }
            }
        }
        assert!(zeros > 10);
    }

    #[test]
    fn levels_and_rare_flags_get_their_own_class_shares() {
        // Of every 40 rows, 3 have the flag and 7 each level; the share of class 1 differs among them.
        let group = |row: usize| (row % 40 + 4) / 7;
        let labels = (0..6000).map(|row| u32::from(row / 40 % 10 <= group(row))).collect();
        let column = |value: &dyn Fn(usize) -> usize| (0..6000).map(|row| value(group(row)) as f32).collect();
        let flags = Feature::new(FeatureKind::Numeric, column(&|group| usize::from(group == 0)));
        let levels = Feature::new(FeatureKind::Categorical { levels: 100_000 }, column(&|group| group.max(1) * 9999));
        let sample = Sample::new(vec![flags, levels], labels, 2);
        let model = exact(1e-3, 0.0).fit(&sample.problem()).unwrap();
        let predicted = model.predict(sample.frame.matrix(&sample.train[..40]).view());
        assert!((0..40).all(|row| (predicted.get(row, 1) - (group(row) + 1) as f32 / 10.0).abs() < 5e-3));
        assert_eq!(model.weights.len(), 8);
    }

    #[test]
    fn splines_find_a_curve_that_no_line_can() {
        let mut random = Seed(1).generator();
        let values: Vec<f32> = (0..900).map(|_| random.random_range(-2.0..2.0)).collect();
        let labels = values.iter().map(|value| u32::from(value.abs() < 1.0)).collect();
        let sample = Sample::new(vec![Feature::new(FeatureKind::Numeric, values)], labels, 2);
        let accuracy = |spline_pieces| {
            sample.test_accuracy(&Logistic { spline_pieces, ..Logistic::default() }.fit(&sample.problem()).unwrap())
        };
        assert!(accuracy(0) < 0.75 && accuracy(8) > 0.95);
    }

    #[test]
    fn sums_in_several_parts_do_not_depend_on_the_threads() {
        let sample = Sample::blobs(30_000, 30, 2);
        let fit = |threads| Logistic::default().fit(&Problem { threads, ..sample.problem() }).unwrap().weights;
        assert_eq!(fit(1), fit(2));
    }
}
