//! From probabilities to labels, and the choice of the threshold between two classes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::confusion::Confusion;
use super::ranking::Ranking;
use super::{Measure, Metric, Probabilities, Truth};

/// With this many rows, their labels count as much as their probabilities in smoothing a metric.
const ROWS_TO_TRUST_BY_HALF: f64 = 2000.0;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predictions {
    pub probabilities: Probabilities,
    /// Each row's class.
    pub labels: Vec<u32>,
}

impl Predictions {
    pub fn new(probabilities: Probabilities, rule: DecisionRule) -> Self {
        Self { labels: rule.decide(&probabilities), probabilities }
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        let labels = rows.iter().map(|&row| self.labels[row as usize]).collect();
        Self { probabilities: self.probabilities.select(rows), labels }
    }
}

/// How the threshold is set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = "expected a number from 0 to 1; one of `mcc`, `f1`, `accuracy` and `balanced_accuracy`; \
                 or a required rate, such as {\"sensitivity\": 0.9} or {\"specificity\": 0.9}"
)]
pub enum Threshold {
    Fixed(f64),
    /// The threshold that maximises this metric.
    Best(Metric),
    Required(Requirement),
}

/// The least that a rate may be. The threshold then makes the other rate as high as it can.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Sensitivity(f64),
    Specificity(f64),
}

/// A run of equal probability, with its weight of positive and of negative rows.
type Run = (f32, f64, f64);

impl Threshold {
    /// For two classes: the threshold that each of `samples` gives. They differ only in their weights.
    pub fn choose(self, samples: &[Truth], calibrated: &Probabilities) -> Vec<f32> {
        let (labels, positive) = (&samples[0].labels, samples[0].positive);
        let ranking = Ranking::new(calibrated.class(positive), labels, positive);
        let choose = |truth: &Truth| {
            let runs: Vec<Run> = ranking.ties(&truth.weights).filter(|run| run.1 + run.2 > 0.0).collect();
            match self {
                Self::Fixed(threshold) => threshold as f32,
                Self::Best(metric) => below(&runs, best_count(metric, &runs, truth.rows())),
                Self::Required(requirement) => below(&runs, requirement.count(&runs, &truth.class_rows(), positive)),
            }
        };
        samples.iter().map(choose).collect()
    }
}

/// A threshold that the first `count` runs reach and the others do not.
fn below(runs: &[Run], count: usize) -> f32 {
    match (runs[..count].last(), runs.get(count)) {
        (Some(last), Some(next)) => last.0.midpoint(next.0).max(next.0.next_up()),
        (Some(last), None) => last.0.min(0.5),
        (None, next) => next.map_or(0.5, |next| next.0.next_up().clamp(0.5, 1.0)),
    }
}

/// How many runs to call positive for the best value of a metric of labels.
///
/// On few rows the observed metric is a jagged curve whose peak is mostly luck. So each row counts
/// partly by its label and partly by its calibrated probability, which gives a smooth curve; the
/// labels take over as they grow in number.
fn best_count(metric: Metric, runs: &[Run], rows: usize) -> usize {
    let trust = rows as f64 / (rows as f64 + ROWS_TO_TRUST_BY_HALF);
    let soften = |&(p, with, without): &Run| {
        let positives = trust * with + (1.0 - trust) * f64::from(p) * (with + without);
        (positives, with + without - positives)
    };
    let (positives, negatives) = runs.iter().map(soften).fold((0.0, 0.0), |sums, run| (sums.0 + run.0, sums.1 + run.1));
    let mut counts = Confusion {
        actual: vec![negatives, positives],
        predicted: vec![negatives + positives, 0.0],
        correct: vec![negatives, 0.0],
    };
    let score = |counts: &Confusion| counts.measure(Measure::Metric(metric), 1..2).unwrap_or(0.0);
    let mut best = (score(&counts), 0);
    for (count, (with, without)) in (1..).zip(runs.iter().map(soften)) {
        counts.predicted[0] -= with + without;
        counts.predicted[1] += with + without;
        counts.correct[0] -= without;
        counts.correct[1] += with;
        let score = score(&counts);
        if score > best.0 + 1e-12 {
            best = (score, count);
        }
    }
    best.1
}

impl Requirement {
    pub fn rate(self) -> f64 {
        let (Self::Sensitivity(rate) | Self::Specificity(rate)) = self;
        rate
    }

    /// How many runs to call positive. A new row falls among n others in n + 1 ways, so the rate is
    /// taken of one row more than there are: it then holds for new rows too, on average.
    fn count(self, runs: &[Run], class_rows: &[usize], positive: usize) -> usize {
        let needed = |weights: Vec<f64>, rows: usize| {
            let wanted = (self.rate() * (1.0 + 1.0 / rows as f64)).min(1.0) * weights.iter().sum::<f64>();
            let mut reached = 0.0;
            let is_short = |weight: &&f64| {
                let was_short = reached < wanted * (1.0 - 1e-12);
                reached += **weight;
                was_short
            };
            weights.iter().take_while(is_short).count()
        };
        match self {
            Self::Sensitivity(_) => needed(runs.iter().map(|run| run.1).collect(), class_rows[positive]),
            Self::Specificity(_) => {
                runs.len() - needed(runs.iter().rev().map(|run| run.2).collect(), class_rows[1 - positive])
            }
        }
    }
}
