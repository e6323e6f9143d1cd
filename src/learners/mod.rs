//! The base learners. They see only numbers: a frame, class indices and row weights.

mod calibration;
mod contract;
mod early_stop;
mod family;
mod inputs;
mod objective;
mod problem;
mod space;
mod strata;
#[cfg(test)]
pub(crate) mod testing;
mod units;

// The engines.
mod distance;
mod gaussian;
pub mod linear;
pub mod neural;
mod oblivious;
mod trees;

pub use calibration::Calibration;
pub use contract::{Damaged, FitError, Learner, Predictor, Work};
pub use family::{Family, Fitted, Hyperparameters, Recipe};
pub use objective::Objective;
pub use problem::{Problem, Shape};
pub use space::{Dimension, Narrowing, Range};
