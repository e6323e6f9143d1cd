//! Turns a learner's scores into probabilities: Platt scaling for the one score of two classes,
//! and a shared slope (an inverse temperature) with a bias for each class for more.

use serde::{Deserialize, Serialize};

use super::strata::Strata;
use super::{Damaged, Objective};
use crate::compute::vector::{dot, ln, sum_pairs};
use crate::compute::{Cholesky, vectorised};
use crate::metrics::Probabilities;

/// A fit reads about this many scores at most, which keeps it to a few tens of milliseconds.
const MOST_SCORES: usize = 1 << 18;
const MOST_STEPS: usize = 25;
/// Newton's method ends when it expects less than this from its next step, in mean log loss.
const TOLERANCE: f64 = 1e-5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    slope: f32,
    /// One for each output.
    biases: Vec<f32>,
}

impl Calibration {
    /// `scores` are finite and laid out as [`Objective`] has them, with a label and a weight for
    /// each of their rows. They should come from rows that the learner did not see.
    ///
    /// The slope is never negative: scores that point the wrong way give the class shares.
    pub fn fit(scores: &[f32], labels: &[u32], weights: &[f32], classes: usize) -> Self {
        Self::fit_with_least_slope(scores, labels, weights, classes, 0.0)
    }

    /// The same, with a slope of at least `least`, which is near 0.
    pub fn fit_with_least_slope(scores: &[f32], labels: &[u32], weights: &[f32], classes: usize, least: f32) -> Self {
        let rows = Rows::new(scores, labels, weights, Objective { classes });
        let fitted = rows.minimise();
        let best = if fitted.slope > 0.0 { fitted } else { rows.constant() };
        let slope = (best.slope / rows.spread).max(least);
        Self {
            slope,
            biases: best.biases.iter().zip(&rows.centres).map(|(bias, centre)| bias - slope * centre).collect(),
        }
    }

    /// What each score is multiplied by.
    pub fn slope(&self) -> f32 {
        self.slope
    }

    /// Rescales `scores` in place, so that they become logits.
    pub fn rescale(&self, scores: &mut [f32]) {
        let rows = scores.len() / self.biases.len();
        for (scores, bias) in scores.chunks_mut(rows.max(1)).zip(&self.biases) {
            for score in scores {
                *score = *score * self.slope + bias;
            }
        }
    }

    pub fn probabilities(&self, mut scores: Vec<f32>) -> Probabilities {
        self.rescale(&mut scores);
        Objective { classes: self.biases.len().max(2) }.link(&scores)
    }

    pub fn check(&self, classes: usize) -> Result<(), Damaged> {
        let is_finite = self.slope.is_finite() && self.biases.iter().all(|bias| bias.is_finite());
        Damaged::unless(is_finite && self.biases.len() == Objective { classes }.outputs(), "calibration and classes")
    }
}

/// What a calibration is fitted to.
struct Rows {
    objective: Objective,
    /// Less `centres` and divided by `spread`, which keeps Newton's steps well conditioned.
    scores: Vec<f32>,
    centres: Vec<f32>,
    spread: f32,
    /// They sum to 1.
    weights: Vec<f32>,
    /// Weight × wanted probability, class by class. As in Platt's method, the rows of a class of
    /// weight N give 1 / (N + 2) to the other classes, so that separable scores have a finite slope.
    targets: Vec<f32>,
}

impl Rows {
    fn new(scores: &[f32], labels: &[u32], weights: &[f32], objective: Objective) -> Self {
        let all_rows = labels.len();
        let every_row: Vec<u32> = (0..all_rows as u32).collect();
        let kept = Strata::new(&every_row, labels, weights, objective.classes).thinned(MOST_SCORES / objective.classes);
        let (rows, total) = (kept.rows.len(), kept.weights.iter().sum::<f32>());
        let weights: Vec<f32> = kept.weights.iter().map(|weight| weight / total).collect();
        let mut targets = vec![0.0; objective.classes * rows];
        for label in 0..objective.classes {
            let span = kept.span(label);
            let doubt = (kept.weights[span.clone()].iter().sum::<f32>() + 2.0).recip();
            for class in 0..objective.classes {
                let share = if class == label { 1.0 - doubt } else { doubt / (objective.classes - 1) as f32 };
                for (target, weight) in targets[class * rows..][span.clone()].iter_mut().zip(&weights[span.clone()]) {
                    *target = share * weight;
                }
            }
        }
        let (mut centred, mut centres, mut variance) = (Vec::new(), Vec::new(), 0.0);
        for output in 0..objective.outputs() {
            centred.extend(kept.rows.iter().map(|&row| scores[output * all_rows + row as usize]));
            let scores = &mut centred[output * rows..];
            let centre = dot(scores, &weights);
            scores.iter_mut().for_each(|score| *score -= centre);
            // The last term keeps rounding errors around a constant from passing for a signal.
            variance += sum_pairs(scores, &weights, |score, weight| weight * score * score) + 1e-8 * centre * centre;
            centres.push(centre);
        }
        let spread = (variance / centres.len() as f32).sqrt().max(1e-12);
        centred.iter_mut().for_each(|score| *score /= spread);
        Self { objective, scores: centred, centres, spread, weights, targets }
    }

    /// The best calibration that ignores the scores.
    fn constant(&self) -> Calibration {
        let rows = self.weights.len();
        let share = |class: usize| sum_pairs(&self.targets[class * rows..][..rows], &self.weights, |target, _| target);
        let shares: Vec<f32> = (0..self.objective.classes).map(|class| share(class).max(1e-12)).collect();
        Calibration { slope: 0.0, biases: self.objective.baseline(&shares) }
    }

    /// Newton's method, halving each step until it lowers the loss.
    fn minimise(&self) -> Calibration {
        let mut best = self.trial(self.constant());
        for _ in 0..MOST_STEPS {
            let (gradient, hessian) = derivatives(self, &best.probabilities);
            let size = gradient.len();
            // Adding one number to every bias changes nothing; the ridge settles that direction.
            let entry = |i: usize, j: usize| hessian[i * size + j] + if i == j { 1e-6 } else { 0.0 };
            let step = Cholesky::new(size, 0.0, entry).solve(gradient.clone());
            if step.iter().zip(&gradient).map(|(step, gradient)| step * gradient).sum::<f64>() < TOLERANCE {
                break;
            }
            let moved = |length: f64| Calibration {
                slope: best.calibration.slope - (length * step[size - 1]) as f32,
                biases: best
                    .calibration
                    .biases
                    .iter()
                    .zip(&step)
                    .map(|(bias, step)| bias - (length * step) as f32)
                    .collect(),
            };
            let mut trials = (0..8).map(|halvings| self.trial(moved(0.5f64.powi(halvings))));
            let Some(better) = trials.find(|trial| trial.loss < best.loss) else { break };
            best = better;
        }
        best.calibration
    }

    fn trial(&self, calibration: Calibration) -> Trial {
        let probabilities = calibration.probabilities(self.scores.clone());
        Trial { loss: cross_entropy(&self.targets, probabilities.values()), calibration, probabilities }
    }
}

struct Trial {
    calibration: Calibration,
    probabilities: Probabilities,
    loss: f32,
}

vectorised! {
    fn cross_entropy(targets: &[f32], probabilities: &[f32]) -> f32 {
        -sum_pairs(targets, probabilities, |target, p| target * ln(p.max(1e-36)))
    }

    /// The gradient and the upper half of the Hessian, in the biases and then the slope.
    fn derivatives(data: &Rows, probabilities: &Probabilities) -> (Vec<f64>, Vec<f64>) {
        let (rows, outputs) = (data.weights.len(), data.objective.outputs());
        let (first_class, size) = (data.objective.classes - outputs, outputs + 1);
        let scores = |output: usize| &data.scores[output * rows..][..rows];
        let mut expected = vec![0.0; rows];
        for output in 0..outputs {
            for ((expected, p), score) in expected.iter_mut().zip(probabilities.class(first_class + output)).zip(scores(output)) {
                *expected += p * score;
            }
        }
        let (mut gradient, mut hessian) = (vec![0.0; size], vec![0.0; size * size]);
        let (mut masses, mut errors, mut leads) = (vec![0.0; rows], vec![0.0; rows], vec![0.0; rows]);
        for output in 0..outputs {
            let (own, targets) = (probabilities.class(first_class + output), &data.targets[(first_class + output) * rows..][..rows]);
            let (scores, weights) = (scores(output), &data.weights[..rows]);
            for row in 0..rows {
                masses[row] = weights[row] * own[row];
                errors[row] = masses[row] - targets[row];
                leads[row] = masses[row] * (scores[row] - expected[row]);
            }
            gradient[output] = f64::from(sum_pairs(&errors, scores, |error, _| error));
            gradient[outputs] += f64::from(dot(&errors, scores));
            hessian[output * size + output] = f64::from(sum_pairs(&masses, own, |mass, p| mass * (1.0 - p)));
            for other in output + 1..outputs {
                hessian[output * size + other] = -f64::from(dot(&masses, probabilities.class(first_class + other)));
            }
            hessian[output * size + outputs] = f64::from(sum_pairs(&leads, scores, |lead, _| lead));
            hessian[size * size - 1] += f64::from(dot(&leads, scores));
        }
        (gradient, hessian)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::compute::Seed;

    /// Scores, and labels drawn with the probabilities that `truth` gives them.
    fn drawn(truth: &Calibration, rows: usize) -> (Vec<f32>, Vec<u32>) {
        let mut random = Seed(1).generator();
        let scores: Vec<f32> = (0..rows * truth.biases.len()).map(|_| random.random_range(-2.0..3.0)).collect();
        let probabilities = truth.probabilities(scores.clone());
        let label = |row| {
            let mut left: f32 = random.random();
            let is_reached = |p| {
                left -= p;
                left < 0.0
            };
            probabilities.row(row).position(is_reached).unwrap_or(0) as u32
        };
        (scores, (0..rows).map(label).collect())
    }

    #[test]
    fn the_slope_and_biases_behind_the_labels_are_recovered() {
        for (biases, rows) in [(vec![-0.7], 30_000), (vec![-2.5], 200_000), (vec![0.0, 1.0, -1.0, 0.5], 30_000)] {
            let classes = biases.len().max(2);
            let truth = Calibration { slope: 1.8, biases };
            let (scores, labels) = drawn(&truth, rows);
            let fitted = Calibration::fit(&scores, &labels, &vec![1.0; rows], classes);
            let (found, wanted) = (fitted.probabilities(scores.clone()), truth.probabilities(scores));
            assert!(found.values().iter().zip(wanted.values()).all(|(a, b)| (a - b).abs() < 0.025), "{fitted:?}");
        }
    }

    #[test]
    fn separable_scores_reach_platts_weighted_targets() {
        let fitted = Calibration::fit(&[-1.0, 1.0], &[0, 1], &[8.0, 3.0], 2);
        let found = fitted.probabilities(vec![-1.0, 1.0]);
        assert!((found.get(0, 1) - 0.1).abs() < 3e-3 && (found.get(1, 1) - 0.8).abs() < 3e-3, "{found:?}");
    }

    #[test]
    fn constant_or_contrary_scores_give_the_class_shares() {
        let labels: Vec<u32> = (0..1000).map(|row| u32::from(row < 250)).collect();
        for scores in [vec![0.3; 1000], labels.iter().map(|&label| -(label as f32)).collect()] {
            let found = Calibration::fit(&scores, &labels, &[1.0; 1000], 2).probabilities(scores);
            assert!(found.class(1).iter().all(|p| (p - 0.25).abs() < 2e-3));
        }
    }
}
