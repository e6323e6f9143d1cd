//! Metrics of labels, from the margins and the diagonal of the confusion matrix.

use super::Metric;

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

    /// F1 is averaged over `f1_classes`. A metric of probabilities has no value here, and gives 0.
    pub fn score(&self, metric: Metric, f1_classes: std::ops::Range<usize>) -> f64 {
        let (total, correct): (f64, f64) = (self.actual.iter().sum(), self.correct.iter().sum());
        let value = match metric {
            Metric::Accuracy => ratio(correct, total),
            Metric::BalancedAccuracy => {
                mean(self.correct.iter().zip(&self.actual).filter_map(|(&hit, &all)| ratio(hit, all)))
            }
            Metric::F1 => mean(
                f1_classes
                    .filter_map(|class| ratio(2.0 * self.correct[class], self.actual[class] + self.predicted[class])),
            ),
            Metric::Mcc => {
                let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
                let spread = |counts: &[f64]| counts.iter().sum::<f64>().powi(2) - dot(counts, counts);
                ratio(
                    correct * total - dot(&self.actual, &self.predicted),
                    (spread(&self.actual) * spread(&self.predicted)).sqrt(),
                )
            }
            Metric::LogLoss | Metric::Brier | Metric::Auc | Metric::AveragePrecision => None,
        };
        value.unwrap_or(0.0)
    }
}

pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    ratio(sum, count)
}
