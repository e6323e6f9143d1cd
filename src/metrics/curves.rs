//! One class against the rest, at every threshold: the ROC, precision-recall and decision curves.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ranking::Ranking;
use super::{CalibrationCurve, Truth};

/// Sensitivity, specificity and the threshold together move by about this much between two points.
const STEP: f64 = 0.016;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Curves {
    /// An index into the model's classes.
    pub class: usize,
    /// The weight of the rows that have the class.
    pub positives: f64,
    pub negatives: f64,
    /// The ROC and precision-recall curves, from the highest threshold to the lowest: at most 200 points.
    pub points: Vec<CurvePoint>,
    pub calibration: CalibrationCurve,
    pub decision: Vec<DecisionPoint>,
}

/// What comes of calling a row positive where its probability is at least `threshold`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CurvePoint {
    pub threshold: f64,
    pub true_positives: f64,
    pub false_positives: f64,
    /// Also called recall.
    pub sensitivity: f64,
    pub specificity: f64,
    pub precision: f64,
}

/// Net benefit is true positives less false positives × the threshold's odds, for each row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DecisionPoint {
    pub threshold: f64,
    pub net_benefit: f64,
    /// The net benefit of calling every row positive. That of calling none is 0.
    pub treat_all: f64,
}

impl Curves {
    /// None where the rows lack the class, or all have it.
    pub(super) fn new(truth: &Truth, probabilities: &[f32], class: usize) -> Option<Self> {
        let ranking = Ranking::new(probabilities, &truth.labels, class);
        let accumulate = |sums: &mut (f64, f64), (p, with, without): (f32, f64, f64)| {
            *sums = (sums.0 + with, sums.1 + without);
            Some((f64::from(p), sums.0, sums.1))
        };
        let steps: Vec<_> = ranking.ties(&truth.weights).scan((0.0, 0.0), accumulate).collect();
        let &(_, positives, negatives) = steps.last().filter(|totals| totals.1 > 0.0 && totals.2 > 0.0)?;
        let point = |&(threshold, true_positives, false_positives): &(f64, f64, f64)| CurvePoint {
            threshold,
            true_positives,
            false_positives,
            sensitivity: rounded(true_positives / positives),
            specificity: rounded(1.0 - false_positives / negatives),
            precision: rounded(true_positives / (true_positives + false_positives).max(f64::MIN_POSITIVE)),
        };
        let decision = |percent: u8| {
            let threshold = f64::from(percent) / 100.0;
            let benefit = |with: f64, without: f64| {
                rounded((with - without * threshold / (1.0 - threshold)) / (positives + negatives))
            };
            let called = steps[..steps.partition_point(|step| step.0 >= threshold)].last();
            DecisionPoint {
                threshold,
                net_benefit: called.map_or(0.0, |step| benefit(step.1, step.2)),
                treat_all: benefit(positives, negatives),
            }
        };
        Some(Self {
            class,
            positives,
            negatives,
            points: spaced(steps.iter().map(point)),
            calibration: CalibrationCurve::new(truth, probabilities, class, &ranking),
            decision: (1..100).map(decision).collect(),
        })
    }
}

/// The first and the last of `points`, and enough of the others to draw them.
fn spaced(points: impl ExactSizeIterator<Item = CurvePoint>) -> Vec<CurvePoint> {
    let (last, mut due) = (points.len() - 1, f64::NEG_INFINITY);
    let is_kept = |(at, point): &(usize, CurvePoint)| {
        let way = point.sensitivity - point.specificity - point.threshold;
        let is_due = way >= due || *at == last;
        due = if is_due { way + STEP } else { due };
        is_due
    };
    points.enumerate().filter(is_kept).map(|(_, point)| point).collect()
}

fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}
