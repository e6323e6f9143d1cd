//! How many learners this process has tried, and at what cost. It is for monitoring: no search reads it.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::{Ending, Report};
use crate::learners::Family;

#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub learners: u64,
    pub seconds: f64,
}

/// By family and outcome.
type Totals = BTreeMap<(Family, &'static str), Total>;

static TOTALS: Mutex<Totals> = Mutex::new(Totals::new());

pub(super) fn add(report: &Report) {
    let outcome = match report.ending {
        Ending::Trained => "trained",
        Ending::Dropped => "dropped",
        Ending::TooSlow => "too_slow",
        Ending::Failed(_) => "failed",
        Ending::Interrupted => "interrupted",
    };
    let mut totals = TOTALS.lock().unwrap_or_else(PoisonError::into_inner);
    let total = totals.entry((report.gene.recipe.family(), outcome)).or_default();
    total.learners += 1;
    total.seconds += report.seconds;
}

pub fn totals() -> Totals {
    TOTALS.lock().unwrap_or_else(PoisonError::into_inner).clone()
}
