//! What an ensemble takes to predict one row, by the cost model, and how it is kept within `max_predict_us`.
//!
//! A row's out-of-fold prediction comes from one model of each repeat, so that is all that a score vouches for.
//! A learner's price is the cost of those few. The room is what the prices of an ensemble may add up to.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;

use super::genes::Gene;
use super::genome::Genome;
use super::training::Archive;
use super::{Params, SettingsError};
use crate::compute::{Seed, Stop};
use crate::features::Encoder;
use crate::learners::{FitError, Predictor};
use crate::metrics::{Probabilities, Truth};
use crate::model::{Combiner, FoldModel, Weighting};

/// The room of a search without `max_predict_us`.
pub const UNLIMITED: Duration = Duration::MAX;

pub fn microseconds(cost: Duration) -> f64 {
    cost.as_nanos() as f64 / 1e3
}

pub fn limit(params: &Params) -> Option<Duration> {
    // A figure that was given out in microseconds comes back as the same nanoseconds, and no other is rounded up.
    params.max_predict_us.map(|limit| Duration::from_nanos((limit * 1e3 + 1e-6) as u64))
}

/// What a model costs apart from its members. Under a limit, a network is paid for as if it had the most members.
pub fn fixed_cost(params: &Params, encoder: &Encoder, classes: usize, stop: &Stop) -> Result<Duration, FitError> {
    const ROWS: u32 = 32;
    if params.max_predict_us.is_none() || params.ensemble_weighting_method != Weighting::Ann {
        return Ok(encoder.row_cost());
    }
    // A network's cost follows from its shape, so one that is fitted on made-up predictions has it too.
    let mut random = Seed(0).generator();
    let shares: Vec<f32> = (0..ROWS as usize * classes).map(|_| random.random_range(0.1..1.0)).collect();
    let (member, most) = (Probabilities::from_rows(&shares, classes), params.ensemble_size.max);
    let truth = Truth::new((0..ROWS).map(|row| row % 2).collect(), vec![1.0; ROWS as usize], classes, 0);
    let network = Combiner::fit(Weighting::Ann, &vec![&member; most], &[], &truth, Seed(0), &stop.until_abandoned())?;
    Ok(encoder.row_cost() + network.row_cost())
}

/// For a search whose cheapest learner has the price `least`, and does not fit.
pub fn out_of_reach(least: Duration, fixed: Duration) -> SettingsError {
    let (all, fixed) = (microseconds(least + fixed), microseconds(fixed));
    let problem = format!(
        "the least possible is {all} microseconds, with the cheapest of `learners`; any model of these columns \
         takes {fixed} before its first member"
    );
    SettingsError::new("max_predict_us", problem)
}

/// The most of a booster's first `rounds` that are within `room`, and at least one.
pub fn rounds_within(booster: &FoldModel, rounds: usize, room: Duration) -> usize {
    let fits = |&rounds: &usize| {
        let mut cut = booster.clone();
        cut.fitted.truncate(rounds);
        cut.row_cost() <= room
    };
    if fits(&rounds) { rounds } else { Vec::from_iter(1..rounds).partition_point(fits).max(1) }
}

impl Archive {
    /// Of an ensemble. A learner that is listed twice is paid for once.
    pub fn price<'a>(&self, genes: impl IntoIterator<Item = &'a Arc<Gene>>) -> Duration {
        let mut genes: Vec<_> = genes.into_iter().collect();
        genes.sort_unstable_by_key(|gene| gene.id);
        genes.dedup();
        genes.into_iter().map(|gene| self.entry(gene).price).sum()
    }

    /// Gives the places of the members that are worst alone to the best, until the ensemble is within `room`.
    pub fn shrink(&self, genome: &mut Genome, room: Duration) {
        while self.price(&genome.0) > room {
            let mut members = genome.0.clone();
            members.sort_by(|a, b| self.entry(a).log_loss.total_cmp(&self.entry(b).log_loss).then(a.id.cmp(&b.id)));
            members.dedup();
            let [best, .., worst] = members.as_slice() else { return };
            genome.0.iter_mut().filter(|gene| *gene == worst).for_each(|gene| *gene = best.clone());
        }
    }
}
