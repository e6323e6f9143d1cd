//! The base learners. They see only numbers: a frame, class indices and row weights.

mod contract;
mod early_stop;
mod family;
mod objective;
mod problem;
mod space;
#[cfg(test)]
pub(crate) mod testing;

// Trees
mod trees;

// Oblivious trees
mod oblivious;

// Linear and neural
pub mod linear;
pub mod neural;

// Distances and Gaussians
mod calibration;
mod distance;
mod gaussian;
mod inputs;
mod strata;

pub use calibration::Calibration;
pub use contract::{Damaged, FitError, Learner, Predictor, Work};
pub use family::{Family, Fitted, Hyperparameters, Recipe};
pub use objective::Objective;
pub use problem::{Problem, Shape};
pub use space::{Dimension, Range};
