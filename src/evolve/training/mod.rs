//! Trains each new gene once on every fold, and keeps its out-of-fold predictions.

mod archive;
mod batch;
mod entry;
mod fit;
mod race;
mod ranking;
mod split;
pub mod tally;

pub use archive::{AMPLE_BYTES, Archive, MOST_IDLE};
pub use batch::{Ending, Report, train, train_apart};
pub use entry::{Entry, Models};
pub use race::Race;
pub use split::{Split, past_share};
