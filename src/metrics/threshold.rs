//! From probabilities to labels, and the choice of the threshold between two classes.

use super::confusion::Confusion;
use super::ranking::Ranking;
use super::{Metric, Probabilities, Truth};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecisionRule {
    /// The likeliest class; the first of them in a tie.
    Likeliest,
    /// Of two classes, `positive` where its probability is at least `threshold`.
    Threshold { positive: usize, threshold: f32 },
}

impl DecisionRule {
    pub fn decide(self, predicted: &Probabilities) -> Vec<u32> {
        if let Self::Threshold { positive, threshold } = self {
            return predicted.class(positive).iter().map(|&p| positive as u32 ^ u32::from(p < threshold)).collect();
        }
        let (mut decisions, mut highest) = (vec![0; predicted.rows()], predicted.class(0).to_vec());
        for class in 1..predicted.classes() {
            for ((decision, highest), &p) in decisions.iter_mut().zip(&mut highest).zip(predicted.class(class)) {
                *decision = if p > *highest { class as u32 } else { *decision };
                *highest = highest.max(p);
            }
        }
        decisions
    }
}

/// The threshold that maximises a metric of labels, for two classes.
///
/// On few rows the observed metric is a jagged curve whose peak is mostly luck. So each row counts
/// partly by its label and partly by its calibrated probability, which gives a smooth curve; the
/// labels take over as they grow in number.
pub fn best_threshold(metric: Metric, truth: &Truth, calibrated: &Probabilities) -> f32 {
    const ROWS_TO_TRUST_BY_HALF: f64 = 2000.0;
    let trust = truth.rows() as f64 / (truth.rows() as f64 + ROWS_TO_TRUST_BY_HALF);
    let ranking = Ranking::new(calibrated.class(truth.positive), &truth.labels, truth.positive);
    let soften = |(p, with, without): (f32, f64, f64)| {
        let positives = trust * with + (1.0 - trust) * f64::from(p) * (with + without);
        (p, positives, with + without - positives)
    };
    let runs: Vec<_> = ranking.ties(&truth.weights).map(soften).collect();
    let (positives, negatives) = runs.iter().fold((0.0, 0.0), |totals, run| (totals.0 + run.1, totals.1 + run.2));
    let mut counts = Confusion {
        actual: vec![negatives, positives],
        predicted: vec![negatives + positives, 0.0],
        correct: vec![negatives, 0.0],
    };
    let mut best = (counts.score(metric, 1..2), runs.first().map_or(0.5, |run| run.0.next_up().max(0.5)));
    for (at, &(p, with, without)) in runs.iter().enumerate() {
        counts.predicted[0] -= with + without;
        counts.predicted[1] += with + without;
        counts.correct[0] -= without;
        counts.correct[1] += with;
        let score = counts.score(metric, 1..2);
        if score > best.0 + 1e-12 {
            best = (score, runs.get(at + 1).map_or(p.min(0.5), |next| p.midpoint(next.0)));
        }
    }
    best.1.min(1.0)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::compute::Seed;

    #[test]
    fn thresholds_land_where_theory_puts_them_for_calibrated_probabilities() {
        let mut random = Seed(1).generator();
        let risks: Vec<f32> = (0..4000).map(|_| random.random::<f32>().powi(3)).collect();
        let labels = risks.iter().map(|&risk| u32::from(random.random::<f32>() < risk)).collect();
        let truth = Truth::new(labels, vec![1.0; 4000], 2, 1);
        let shares: Vec<f32> = risks.iter().flat_map(|&risk| [1.0 - risk, risk]).collect();
        let predicted = Probabilities::from_rows(&shares, 2);
        // Accuracy peaks at one half, and balanced accuracy at the prevalence.
        assert!((best_threshold(Metric::Accuracy, &truth, &predicted) - 0.5).abs() < 0.08);
        assert!((best_threshold(Metric::BalancedAccuracy, &truth, &predicted) - 0.25).abs() < 0.08);
    }

    #[test]
    fn every_row_is_positive_where_that_is_best() {
        let truth = Truth::new((0..10).map(|row| u32::from(row > 0)).collect(), vec![1.0; 10], 2, 1);
        assert_eq!(best_threshold(Metric::Accuracy, &truth, &Probabilities::from_rows(&[0.1, 0.9].repeat(10), 2)), 0.5);
    }
}
