//! Whether probabilities mean what they say: the calibration curve, slope and intercept.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::interval::{Figure, small_sample_factor};
use super::ranking::Ranking;
use super::{Estimate, Truth};

const MOST_BINS: usize = 10;
const FEWEST_IN_A_BIN: usize = 10;
const MOST_STEPS: usize = 50;
/// Probabilities are held this far from 0 and 1, which is about what an `f32` near 1 can tell apart.
const NEAREST: f64 = 1e-7;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CalibrationCurve {
    /// Of a logistic regression on the predicted log odds: 1 is right, and less is too sure.
    /// Null where the predictions do not vary, or separate the classes.
    pub slope: Option<Estimate>,
    /// What must be added to the log odds, with the slope held at 1: 0 is right, and more means too low a risk.
    pub intercept: Option<Estimate>,
    /// Tenths of the rows, from the lowest probability to the highest.
    pub bins: Vec<CalibrationBin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CalibrationBin {
    /// The mean probability.
    pub predicted: f64,
    /// The share that has the class.
    pub observed: Estimate,
    pub rows: usize,
}

struct Row {
    at: u32,
    p: f64,
    log_odds: f64,
    outcome: f64,
    weight: f64,
    unit: u32,
}

impl CalibrationCurve {
    pub(super) fn new(truth: &Truth, probabilities: &[f32], class: usize, ranking: &Ranking) -> Self {
        let (units, count) = truth.units();
        let row = |row: usize| {
            let p = f64::from(probabilities[row]);
            let held = p.clamp(NEAREST, 1.0 - NEAREST);
            let (outcome, weight) = (f64::from(truth.labels[row] as usize == class), f64::from(truth.weights[row]));
            Row { at: row as u32, p, log_odds: (held / (1.0 - held)).ln(), outcome, weight, unit: units[row] }
        };
        let rows: Vec<Row> = ranking.rows().rev().map(row).filter(|row| row.weight > 0.0).collect();
        let factor = small_sample_factor(truth.observations());
        let estimate = |has_slope| {
            regress(&rows, count, has_slope)
                .map(|Figure { value, variance }| Estimate::symmetric(value, factor * variance))
        };
        Self { slope: estimate(true), intercept: estimate(false), bins: bins(&rows, truth) }
    }
}

/// Rows of equal probability stay in one bin.
fn bins(rows: &[Row], truth: &Truth) -> Vec<CalibrationBin> {
    let count = (rows.len() / FEWEST_IN_A_BIN).clamp(1, MOST_BINS);
    let end = |bin: usize| rows.partition_point(|row| row.p <= rows[bin * rows.len() / count - 1].p);
    let mut ends: Vec<usize> = [0].into_iter().chain((1..=count).map(end)).collect();
    ends.dedup();
    let bin = |ends: &[usize]| {
        let rows = &rows[ends[0]..ends[1]];
        let sum = |term: fn(&Row) -> f64| rows.iter().map(|row| row.weight * term(row)).sum::<f64>();
        let (total, places) = (sum(|_| 1.0), rows.iter().map(|row| row.at).collect::<Vec<_>>());
        let observed = Estimate::share_of(sum(|row| row.outcome) / total, truth.select(&places).observations());
        CalibrationBin { predicted: sum(|row| row.p) / total, observed, rows: rows.len() }
    };
    ends.windows(2).map(bin).collect()
}

/// Newton's method for P(outcome) = σ(intercept + slope × log odds). Gives the slope, or the intercept
/// with the slope held at 1, and its sandwich variance over the units.
fn regress(rows: &[Row], units: usize, has_slope: bool) -> Option<Figure> {
    // From a slope of 0 no row is saturated, so that the steps do not overshoot.
    let (mut intercept, mut slope) = (0.0, f64::from(!has_slope));
    let mut scores = vec![[0.0; 2]; units];
    for _ in 0..MOST_STEPS {
        let (mut mass, mut first, mut second) = (0.0, 0.0, 0.0);
        scores.fill([0.0; 2]);
        for row in rows {
            let fitted = (1.0 + (-intercept - slope * row.log_odds).exp()).recip();
            let (error, curvature) = (row.weight * (row.outcome - fitted), row.weight * fitted * (1.0 - fitted));
            let score = &mut scores[row.unit as usize];
            *score = [score[0] + error, score[1] + error * row.log_odds];
            mass += curvature;
            first += curvature * row.log_odds;
            second += curvature * row.log_odds * row.log_odds;
        }
        let (centre, spread) = (first / mass, second - first * first / mass);
        (!has_slope || spread > 1e-9 * second).then_some(())?;
        // How far each unit pulls the figure that is wanted.
        let pull = |score: &[f64; 2]| if has_slope { (score[1] - centre * score[0]) / spread } else { score[0] / mass };
        let total = scores.iter().fold([0.0; 2], |sum, score| [sum[0] + score[0], sum[1] + score[1]]);
        let tilt = if has_slope { pull(&total) } else { 0.0 };
        let shift = total[0] / mass - centre * tilt;
        let length = (2.0 / shift.abs()).min(1.0);
        (intercept, slope) = (intercept + length * shift, slope + length * tilt);
        if shift.abs().max(tilt.abs()) < 1e-6 {
            let variance: f64 = scores.iter().map(|score| pull(score).powi(2)).sum();
            let value = if has_slope { slope } else { intercept };
            return (value + variance).is_finite().then_some(Figure { value, variance });
        }
    }
    None
}
