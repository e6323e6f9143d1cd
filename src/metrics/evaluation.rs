//! Every metric with its interval, for one set of held-out predictions.

use std::collections::BTreeMap;

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DecisionRule, Metric, Probabilities, Scorecard, Truth};
use crate::compute::Seed;

/// Where the scored predictions come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The final choice of ensemble was made again on halves of the out-of-fold predictions, and
    /// each row was scored by choices that did not see it.
    ReplayedSelection,
}

/// A score and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Evaluation {
    pub method: Method,
    /// How many rows were scored.
    pub rows: usize,
    pub metrics: BTreeMap<String, Estimate>,
}

impl Evaluation {
    /// Intervals are 1.96 bootstrap standard errors wide on each side.
    pub fn new(method: Method, truth: &Truth, predicted: &Probabilities, rule: DecisionRule, seed: Seed) -> Self {
        let card = Scorecard::new(truth, predicted, rule);
        let values = Metric::ALL.map(|metric| card.score(metric, &truth.weights));
        // Narrow intervals, which many rows give, need few resamples.
        let resamples = (1_000_000 / (truth.rows() * truth.scored_classes().len()).max(1)).clamp(24, 200);
        let resampled: Vec<_> = (0..resamples as u64)
            .into_par_iter()
            .map(|index| {
                let weights = bootstrap(&truth.weights, seed.at(index));
                Metric::ALL.map(|metric| card.score(metric, &weights))
            })
            .collect();
        let estimate = |(at, metric): (usize, Metric)| {
            let value = values[at];
            let variance = resampled.iter().map(|scores| (scores[at] - value).powi(2)).sum::<f64>() / resamples as f64;
            let (margin, (lowest, highest)) = (1.96 * variance.sqrt(), metric.range());
            (
                metric.name().to_owned(),
                Estimate { value, low: (value - margin).max(lowest), high: (value + margin).min(highest).max(value) },
            )
        };
        Self { method, rows: truth.rows(), metrics: Metric::ALL.into_iter().enumerate().map(estimate).collect() }
    }
}

fn bootstrap(weights: &[f32], seed: Seed) -> Vec<f32> {
    let (mut random, mut drawn) = (seed.generator(), vec![0.0; weights.len()]);
    for _ in weights {
        let row = random.random_range(0..weights.len());
        drawn[row] += weights[row];
    }
    drawn
}
