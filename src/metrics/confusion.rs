//! Metrics of labels, from the margins and the diagonal of the confusion matrix.

use std::ops::Range;

use super::{Measure, Metric, Rate};

/// Weight by class: of the rows that have it, that were given it, and both.
#[derive(Clone, Debug)]
pub struct Confusion {
    pub actual: Vec<f64>,
    pub predicted: Vec<f64>,
    pub correct: Vec<f64>,
}

impl Confusion {
    pub fn new(classes: usize, labels: &[u32], decisions: &[u32], weights: &[f32]) -> Self {
        let zeros = vec![0.0; classes];
        let mut counts = Self { actual: zeros.clone(), predicted: zeros.clone(), correct: zeros };
        for ((&label, &decision), &weight) in labels.iter().zip(decisions).zip(weights) {
            let weight = f64::from(weight);
            counts.actual[label as usize] += weight;
            counts.predicted[decision as usize] += weight;
            counts.correct[label as usize] += weight * f64::from(label == decision);
        }
        counts
    }

    /// F1 and the rates are means over `scored` classes. None where the rows cannot give it, and for a
    /// metric of probabilities.
    pub fn measure(&self, measure: Measure, scored: Range<usize>) -> Option<f64> {
        let (total, correct): (f64, f64) = (self.actual.iter().sum(), self.correct.iter().sum());
        match measure {
            Measure::Rate(rate) => mean(scored.filter_map(|class| self.rate(rate, class, total))),
            Measure::Metric(Metric::Accuracy) => ratio(correct, total),
            Measure::Metric(Metric::BalancedAccuracy) => {
                self.measure(Measure::Rate(Rate::Sensitivity), 0..self.actual.len())
            }
            Measure::Metric(Metric::F1) => mean(
                scored.filter_map(|class| ratio(2.0 * self.correct[class], self.actual[class] + self.predicted[class])),
            ),
            Measure::Metric(Metric::Mcc) => {
                let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
                let spread = |counts: &[f64]| counts.iter().sum::<f64>().powi(2) - dot(counts, counts);
                let lead = correct * total - dot(&self.actual, &self.predicted);
                // Giving every row one label is no better than chance.
                let mcc = ratio(lead, (spread(&self.actual) * spread(&self.predicted)).sqrt()).unwrap_or(0.0);
                (spread(&self.actual) > 0.0).then_some(mcc)
            }
            Measure::Metric(Metric::LogLoss | Metric::Brier | Metric::Auc | Metric::AveragePrecision) => None,
        }
    }

    fn rate(&self, rate: Rate, class: usize, total: f64) -> Option<f64> {
        let (actual, predicted, hits) = (self.actual[class], self.predicted[class], self.correct[class]);
        let rejections = (total - actual - predicted + hits).max(0.0);
        // What a subtraction leaves of two equal sums is rounding.
        let rest = |part: f64| if total - part > 1e-12 * total { total - part } else { 0.0 };
        let share = match rate {
            Rate::Sensitivity => ratio(hits, actual),
            Rate::Specificity => ratio(rejections, rest(actual)),
            // In a mean over classes, one that is never given must not drop out.
            Rate::Ppv => ratio(hits, predicted).or((self.actual.len() > 2 && actual > 0.0).then_some(0.0)),
            Rate::Npv => ratio(rejections, rest(predicted)),
        };
        share.map(|share| share.min(1.0))
    }
}

pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    ratio(sum, count)
}
