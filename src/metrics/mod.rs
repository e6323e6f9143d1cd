//! How good predictions are: log loss, AUC, MCC and the rest, all with row weights.

mod probabilities;

pub use probabilities::Probabilities;
