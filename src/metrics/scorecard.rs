//! Scores one set of predictions by any metric and under any row weights. The sorting and the
//! logarithms are done once, so that resampling is cheap.

use std::cell::LazyCell;
use std::sync::OnceLock;

use super::confusion::{Confusion, mean, ratio};
use super::ranking::Ranking;
use super::{DecisionRule, Measure, Metric, Predictions, Probabilities, Truth};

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

    pub fn of(truth: &'a Truth, predictions: &'a Predictions) -> Self {
        let decisions = predictions.labels.clone().into();
        Self { decisions, ..Self::new(truth, &predictions.probabilities, DecisionRule::Likeliest) }
    }

    /// Where the rows cannot give the metric, it is that of guessing.
    pub fn score(&self, metric: Metric, weights: &[f32]) -> f64 {
        self.measures(&[Measure::Metric(metric)], weights)[0].unwrap_or(if metric == Metric::Auc { 0.5 } else { 0.0 })
    }

    /// With more than two classes AUC, average precision, F1 and the rates are means over the classes
    /// that have one, and Brier is a sum over all of them.
    pub fn measures(&self, measures: &[Measure], weights: &[f32]) -> Vec<Option<f64>> {
        let confusion = LazyCell::new(|| {
            let decisions = self.decisions.get_or_init(|| self.rule.decide(self.predicted));
            Confusion::new(self.truth.classes, &self.truth.labels, decisions, weights)
        });
        let measure = |&measure: &Measure| match measure {
            Measure::Metric(Metric::LogLoss) => weighted_mean(self.log_losses(), weights),
            Measure::Metric(Metric::Brier) => weighted_mean(self.squared_errors(), weights),
            Measure::Metric(Metric::Auc) => mean(self.rankings().filter_map(|ranking| ranking.auc(weights))),
            Measure::Metric(Metric::AveragePrecision) => {
                mean(self.rankings().filter_map(|ranking| ranking.average_precision(weights)))
            }
            _ => confusion.measure(measure, self.truth.scored_classes()),
        };
        measures.iter().map(measure).collect()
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

fn weighted_mean(values: &[f64], weights: &[f32]) -> Option<f64> {
    let add = |(sum, total): (f64, f64), (value, &weight): (&f64, &f32)| {
        (sum + value * f64::from(weight), total + f64::from(weight))
    };
    let (sum, total) = values.iter().zip(weights).fold((0.0, 0.0), add);
    ratio(sum, total)
}
