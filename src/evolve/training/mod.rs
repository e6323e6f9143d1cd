//! Trains each new gene once on every fold, and keeps its out-of-fold predictions.

mod archive;
mod batch;
mod fit;
mod race;
mod ranking;
mod split;
pub mod tally;

pub use archive::{Archive, Entry};
pub use batch::{Ending, Report, train, train_apart};
pub use race::Race;
pub use split::{Split, past_share};
