//! The loss, its gradient and the link from scores to probabilities, for every learner that
//! outputs scores. Scores are stored output by output, each with one value a row.

use serde::{Deserialize, Serialize};

use crate::compute::vector::{exp, ln, sigmoid, sum_pairs};
use crate::compute::vectorised;
use crate::metrics::Probabilities;

/// Log loss: one logistic output for two classes, a softmax over one output a class for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objective {
    pub classes: usize,
}

impl Objective {
    pub fn outputs(self) -> usize {
        if self.classes == 2 { 1 } else { self.classes }
    }

    /// The constant scores that give these class shares.
    pub fn baseline(self, priors: &[f32]) -> Vec<f32> {
        match priors {
            [first, second] => vec![(second / first).ln()],
            _ => priors.iter().map(|prior| prior.ln()).collect(),
        }
    }

    pub fn link(self, scores: &[f32]) -> Probabilities {
        let mut result = Probabilities::zeros(scores.len() / self.outputs(), self.classes);
        link(scores, self.classes, result.values_mut());
        result
    }

    /// The first and second derivatives of the weighted loss, laid out like `scores`.
    pub fn derivatives(
        self,
        scores: &[f32],
        labels: &[u32],
        weights: &[f32],
        gradients: &mut [f32],
        hessians: &mut [f32],
    ) {
        derivatives(scores, self.classes, labels, weights, gradients, hessians);
    }

    /// The weighted mean loss.
    pub fn loss(self, scores: &[f32], labels: &[u32], weights: &[f32]) -> f32 {
        loss(scores, self.classes, labels, weights)
    }
}

vectorised! {
    fn link(scores: &[f32], classes: usize, out: &mut [f32]) {
        if classes > 2 {
            return softmax(scores, classes, out);
        }
        let (first, second) = out.split_at_mut(scores.len());
        for ((first, second), &score) in first.iter_mut().zip(second).zip(scores) {
            (*first, *second) = (sigmoid(-score), sigmoid(score));
        }
    }

    fn derivatives(scores: &[f32], classes: usize, labels: &[u32], weights: &[f32], gradients: &mut [f32], hessians: &mut [f32]) {
        if classes == 2 {
            for (p, &score) in gradients.iter_mut().zip(scores) {
                *p = sigmoid(score);
            }
        } else {
            softmax(scores, classes, gradients);
        }
        let rows = labels.len().max(1);
        let outputs = gradients.chunks_mut(rows).zip(hessians.chunks_mut(rows));
        for (class, (gradients, hessians)) in (u32::from(classes == 2)..).zip(outputs) {
            for (((gradient, hessian), &label), &weight) in gradients.iter_mut().zip(hessians).zip(labels).zip(weights) {
                let p = *gradient;
                *gradient = weight * (p - f32::from(label == class));
                *hessian = weight * (p * (1.0 - p)).max(1e-12);
            }
        }
    }

    fn loss(scores: &[f32], classes: usize, labels: &[u32], weights: &[f32]) -> f32 {
        let rows = labels.len();
        let mut hits = vec![0.0; scores.len()];
        if classes == 2 {
            for ((hit, &score), &label) in hits.iter_mut().zip(scores).zip(labels) {
                *hit = sigmoid(if label == 1 { score } else { -score });
            }
        } else {
            softmax(scores, classes, &mut hits);
            for (row, &label) in labels.iter().enumerate() {
                hits[row] = hits[label as usize * rows + row];
            }
        }
        -sum_pairs(&hits[..rows], weights, |hit, weight| weight * ln(hit.max(1e-30))) / sum_pairs(weights, weights, |weight, _| weight)
    }
}

#[inline(always)]
fn softmax(scores: &[f32], classes: usize, out: &mut [f32]) {
    const BLOCK: usize = 256;
    let rows = scores.len() / classes;
    for start in (0..rows).step_by(BLOCK) {
        let span = |class: usize| class * rows + start..class * rows + rows.min(start + BLOCK);
        let (mut highest, mut totals) = ([f32::MIN; BLOCK], [0.0; BLOCK]);
        for class in 0..classes {
            for (highest, &score) in highest.iter_mut().zip(&scores[span(class)]) {
                *highest = highest.max(score);
            }
        }
        for class in 0..classes {
            for (((out, &score), highest), total) in
                out[span(class)].iter_mut().zip(&scores[span(class)]).zip(&highest).zip(&mut totals)
            {
                *out = exp(score - highest);
                *total += *out;
            }
        }
        for class in 0..classes {
            for (out, total) in out[span(class)].iter_mut().zip(&totals) {
                *out /= total;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradients_match_finite_differences_of_the_loss() {
        for classes in [2, 3] {
            let objective = Objective { classes };
            let (labels, weights) = ([0, 1, 1, classes as u32 - 1], [0.5, 1.0, 2.0, 0.5]);
            let scores: Vec<f32> = (0..4 * objective.outputs()).map(|at| (at as f32 * 1.7).sin()).collect();
            let (mut gradients, mut hessians) = (scores.clone(), scores.clone());
            objective.derivatives(&scores, &labels, &weights, &mut gradients, &mut hessians);
            for (at, gradient) in gradients.iter().enumerate() {
                let total_at = |step: f32| {
                    let mut moved = scores.clone();
                    moved[at] += step;
                    4.0 * objective.loss(&moved, &labels, &weights)
                };
                assert!(((total_at(0.01) - total_at(-0.01)) / 0.02 - gradient).abs() < 1e-3);
            }
        }
    }
}
