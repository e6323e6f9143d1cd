//! How good predictions are: log loss, AUC, MCC and the rest, all with row weights.

mod confusion;
mod evaluation;
mod metric;
mod probabilities;
mod ranking;
mod scorecard;
mod threshold;
mod truth;

pub use evaluation::{Estimate, Evaluation, Method};
pub use metric::Metric;
pub use probabilities::Probabilities;
pub use scorecard::Scorecard;
pub use threshold::{DecisionRule, best_threshold};
pub use truth::Truth;
