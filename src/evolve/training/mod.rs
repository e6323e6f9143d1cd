//! Trains each new gene once on every fold, and keeps its out-of-fold predictions.

mod archive;
mod batch;
mod fit;
mod race;
mod ranking;
mod split;

pub use archive::Archive;
pub use batch::{Ending, Report, train};
pub use race::Race;
pub use split::Split;
