//! How good predictions are: log loss, AUC, MCC and the rest, with row weights, intervals and curves.

mod calibration;
mod confusion;
mod curves;
mod evaluation;
mod interval;
mod method;
mod metric;
mod probabilities;
mod ranking;
mod resampling;
mod scorecard;
#[cfg(test)]
mod tests;
mod threshold;
mod truth;

pub use calibration::{CalibrationBin, CalibrationCurve};
pub use curves::{CurvePoint, Curves, DecisionPoint};
pub use evaluation::{Evaluation, paired_difference};
pub use interval::Estimate;
pub use method::Method;
pub use metric::{Measure, Metric, Rate};
pub use probabilities::Probabilities;
pub use scorecard::Scorecard;
pub use threshold::{DecisionRule, Predictions, Requirement, Threshold};
pub use truth::Truth;
