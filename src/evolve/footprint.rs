//! The memory that a search takes. What it cannot do without is estimated from the profile, before it queues.
//! The rest is models and shared intermediate results, which can be made again, and get what is spare.

use super::fitness::CACHE_BYTES;
use super::search::GREEDY_POOL;
use super::settings::{Encoding, Mutation, Resplit};
use super::training::{AMPLE_BYTES, Entry, MOST_IDLE};
use super::{Params, Search};
use crate::compute::{Memo, Memory};
use crate::data::{Kind, Profile};
use crate::model::Weighting;

const MEGABYTE: f64 = (1 << 20) as f64;
/// Threads' stacks and buffers, and the winner's file.
const OVERHEAD: f64 = 16.0 * MEGABYTE;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "the experiment needs about {:.0} MB of memory, and training has {:.0} MB: {:.0} MB for the table, \
     {:.0} MB for the predictions of {:.0} learners, and {:.0} MB for the fits that run at once; \
     lower `population_size` or `ensemble_size`, set `folds` to 1, or give the server more with --memory-mb",
    .needed.bytes() as f64 / MEGABYTE, *.available as f64 / MEGABYTE, .needed.table / MEGABYTE,
    .needed.predictions / MEGABYTE, .needed.learners, .needed.fits / MEGABYTE,
)]
pub struct TooLarge {
    needed: Footprint,
    available: usize,
}

/// In bytes, but for the count of learners.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    table: f64,
    learners: f64,
    predictions: f64,
    fits: f64,
}

impl Footprint {
    /// What an experiment needs, if `memory` could ever give that much.
    pub fn within(memory: &Memory, params: &Params, profile: &Profile) -> Result<Self, TooLarge> {
        let (needed, available) = (Self::new(params, profile, memory.threads() as f64), memory.for_training());
        if needed.bytes() <= available { Ok(needed) } else { Err(TooLarge { needed, available }) }
    }

    pub fn bytes(&self) -> usize {
        (self.table + self.predictions + self.fits) as usize
    }

    fn new(params: &Params, profile: &Profile, threads: f64) -> Self {
        let (rows, features) = (profile.rows as f64, features(params, profile));
        let classes = profile.column(&params.target).map_or(2, |target| target.distinct) as f64;
        let is_held_out_once = params.folds == 1;
        // A learner's predictions are a number for each class and one for the row's own.
        let each = 4.0 * (classes + 1.0) * if is_held_out_once { rows / 10.0 } else { rows };
        let learners = learners(params, each);
        let combined = match params.ensemble_weighting_method {
            Weighting::Unweighted => 0.0,
            _ => (CACHE_BYTES as f64).min(1e4 * each),
        };
        let fits_at_once = if is_held_out_once { (threads / 8.0).ceil() } else { threads };
        // A table is read in 8 bytes a cell and kept in 4, with its bins; each fold lists its rows.
        let table = rows * (4.0 * profile.columns.len() as f64 + 7.0 * features);
        Self {
            table: table + rows * 4.0 * (params.folds * params.repeats) as f64,
            learners,
            predictions: learners * each + combined,
            // A fit copies its rows and keeps a few numbers for each class. Scoring mixes a few predictions.
            fits: OVERHEAD + fits_at_once * rows * (4.0 * features + 16.0 * classes) + threads * 3.0 * each,
        }
    }
}

/// About how many features the columns become.
fn features(params: &Params, profile: &Profile) -> f64 {
    let used = profile.columns.iter().filter(|column| !params.ignore_columns.contains(&column.name));
    let kinds: Vec<Kind> = used.map(|column| *params.column_kinds.get(&column.name).unwrap_or(&column.kind)).collect();
    let count = |wanted| kinds.iter().filter(|&&kind| kind == wanted).count() as f64;
    // Text columns share one allowance of words.
    let (rows, texts) = (profile.rows as f64, count(Kind::Text));
    let words = (texts * rows / 10.0).min(1e8 / rows).min(512.0).max(16.0 * texts);
    count(Kind::Numeric) + count(Kind::Categorical) + 5.0 * count(Kind::Datetime) + words
}

/// About the most learners that the archive holds at once, if each has `each` bytes of predictions.
fn learners(params: &Params, each: f64) -> f64 {
    let population = params.population_size as f64;
    let members = population * (params.ensemble_size.min + params.ensemble_size.max) as f64 / 2.0;
    let newcomers = match (params.chromosome, params.mutation) {
        (Encoding::Bits, _) => population,
        (_, Mutation::FixedRate) => members * params.mutpb,
        (_, Mutation::Swap | Mutation::Guided) => population,
    };
    let in_use =
        if params.greedy || params.portfolio { members.min(GREEDY_POOL as f64 / 2.0).max(population) } else { members };
    let with_idle = if params.greedy { GREEDY_POOL as f64 } else { in_use + MOST_IDLE as f64 };
    match params.resplit {
        // The last split's learners stay until those of the next, or of the champions' final, are trained.
        Resplit::Folds => in_use + (in_use + newcomers).max(25.0 * params.ensemble_size.min as f64),
        Resplit::Never | Resplit::Rows => in_use.max(with_idle.min(AMPLE_BYTES as f64 / each)) + newcomers,
    }
}

impl Search {
    /// Keeps what can be made again within `spare` bytes. That can cost time, but changes no result.
    pub fn keep_within(&mut self, spare: usize) {
        let for_memo = (spare / 3).min(Memo::AMPLE * (1 + self.lab.pool.threads()));
        self.lab.task.frame.memo().set_budget(for_memo);
        self.lab.archive.set_model_budget(spare - for_memo);
    }

    /// What its learners' models hold.
    pub fn model_bytes(&self) -> usize {
        self.lab.archive.entries().map(Entry::held_model_bytes).sum()
    }
}
