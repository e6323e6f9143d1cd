//! Scores one set of predictions by any metric and under any row weights. The sorting and the
//! logarithms are done once, so that resampling is cheap.

use std::sync::OnceLock;

use super::confusion::{Confusion, mean, ratio};
use super::ranking::Ranking;
use super::{DecisionRule, Metric, Probabilities, Truth};

#[derive(Debug)]
pub struct Scorecard<'a> {
    truth: &'a Truth,
    predicted: &'a Probabilities,
    rule: DecisionRule,
    log_losses: OnceLock<Vec<f64>>,
    squared_errors: OnceLock<Vec<f64>>,
    decisions: OnceLock<Vec<u32>>,
    rankings: OnceLock<Vec<Ranking>>,
}

impl<'a> Scorecard<'a> {
    pub fn new(truth: &'a Truth, predicted: &'a Probabilities, rule: DecisionRule) -> Self {
        let (log_losses, squared_errors, decisions, rankings) = Default::default();
        Self { truth, predicted, rule, log_losses, squared_errors, decisions, rankings }
    }

    /// With more than two classes AUC, average precision and F1 are means over the classes
    /// present, and Brier is a sum over all of them.
    pub fn score(&self, metric: Metric, weights: &[f32]) -> f64 {
        match metric {
            Metric::LogLoss => weighted_mean(self.log_losses(), weights),
            Metric::Brier => weighted_mean(self.squared_errors(), weights),
            Metric::Auc => mean(self.rankings().filter_map(|ranking| ranking.auc(weights))).unwrap_or(0.5),
            Metric::AveragePrecision => {
                mean(self.rankings().filter_map(|ranking| ranking.average_precision(weights))).unwrap_or(0.0)
            }
            Metric::Mcc | Metric::Accuracy | Metric::BalancedAccuracy | Metric::F1 => {
                let decisions = self.decisions.get_or_init(|| self.rule.decide(self.predicted));
                Confusion::new(self.truth.classes, &self.truth.labels, decisions, weights)
                    .score(metric, self.truth.scored_classes())
            }
        }
    }

    fn log_losses(&self) -> &[f64] {
        self.log_losses.get_or_init(|| {
            self.truth.hits(self.predicted).iter().map(|&hit| -f64::from(hit).max(f64::EPSILON).ln()).collect()
        })
    }

    fn squared_errors(&self) -> &[f64] {
        self.squared_errors.get_or_init(|| {
            let mut errors = vec![0.0; self.truth.rows()];
            for class in self.truth.scored_classes() {
                for ((error, &p), &label) in errors.iter_mut().zip(self.predicted.class(class)).zip(&self.truth.labels)
                {
                    *error += (f64::from(p) - f64::from(label as usize == class)).powi(2);
                }
            }
            errors
        })
    }

    fn rankings(&self) -> impl Iterator<Item = &Ranking> {
        let rank = |class| Ranking::new(self.predicted.class(class), &self.truth.labels, class);
        self.rankings.get_or_init(|| self.truth.scored_classes().map(rank).collect()).iter()
    }
}

fn weighted_mean(values: &[f64], weights: &[f32]) -> f64 {
    let add = |(sum, total): (f64, f64), (value, &weight): (&f64, &f32)| {
        (sum + value * f64::from(weight), total + f64::from(weight))
    };
    let (sum, total) = values.iter().zip(weights).fold((0.0, 0.0), add);
    ratio(sum, total).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Probabilities in sixteenths, which tie often and are exact in `f32`.
    fn sample(classes: usize) -> (Truth, Probabilities) {
        let labels: Vec<u32> = (0..40).map(|row| (row * row / 3 % classes) as u32).collect();
        let weights = (0..40).map(|row| (row % 4) as f32 / 2.0).collect();
        let mut shares = vec![1.0; 40 * classes];
        for (row, shares) in shares.chunks_mut(classes).enumerate() {
            let hit = (row * 5 % 7 * 2) as f32;
            shares[labels[row] as usize] += hit;
            shares[row % classes] += 16.0 - classes as f32 - hit;
        }
        (Truth::new(labels, weights, classes, 1), Probabilities::from_rows(&shares, classes))
    }

    /// The expected figures are those of scikit-learn 1.9.1, in the order of `Metric::ALL`.
    #[test]
    fn metrics_match_scikit_learn_with_ties_and_weights() {
        let expected = [
            [
                0.85264783642,
                0.28984375,
                0.65072302558,
                0.62707802677,
                0.17274868196,
                0.58333333333,
                0.58565072303,
                0.60317460317,
            ],
            [
                0.57929687896,
                0.34348958333,
                0.92496515514,
                0.80500680991,
                0.61115162193,
                0.75,
                0.72502334267,
                0.70061192113,
            ],
        ];
        for (classes, expected) in (2..).zip(expected) {
            let (truth, predicted) = sample(classes);
            for (metric, expected) in Metric::ALL.into_iter().zip(expected) {
                let score = metric.score(&truth, &predicted);
                assert!((score - expected).abs() < 1e-9, "{metric:?} of {classes} classes is {score}");
            }
        }
    }
}
