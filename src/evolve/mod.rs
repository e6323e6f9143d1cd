//! The genetic algorithm. The presets are three sets of values for the one loop in [`Search`].
//!
//! Each distinct learner is trained once, across the folds. An ensemble's fitness comes from its
//! members' out-of-fold predictions alone, so nearly all of the time goes to new learners.

mod assembly;
mod baselines;
mod breeding;
mod checkpoint;
mod choice;
mod cohort;
mod estimate;
mod exam;
mod fitness;
mod footprint;
mod founders;
mod front;
mod genes;
mod genome;
mod greedy;
mod history;
mod importance;
mod lab;
mod latency;
mod leaks;
mod local_search;
mod operators;
mod records;
mod search;
mod settings;
pub mod sweep;
mod task;
#[cfg(test)]
mod tests;
mod thinning;
mod timing;
mod training;
mod winner;

pub use checkpoint::{Checkpoint, Learner, SavedSearch, Stash, Unusable};
pub use footprint::{Footprint, TooLarge};
pub use front::{Front, Kit, Point};
pub use history::{Champion, Generation, Trial, TrialStatus};
pub use search::{Outcome, Run, Search, SearchError, StopReason};
pub use settings::{Params, Preset, SettingsError};
pub use training::tally;
