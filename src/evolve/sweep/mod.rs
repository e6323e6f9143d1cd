//! Sweeps: many experiments that differ in a few settings, and what each setting did to the score.

mod anova;
mod effects;
mod leaders;
mod plan;

pub use effects::{Effect, Level, effects};
pub use leaders::{Comparison, paired, verdict};
pub use plan::{Design, Grid, MAX_POINTS, Plan, Point, SweepError, SweepRequest};
