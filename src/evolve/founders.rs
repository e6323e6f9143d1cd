//! A first population that draws on one shared set of learners: the portfolio, or random ones.

use rand::seq::IndexedRandom;

use super::genes::portfolio;
use super::genome::{Genome, Individual};
use super::lab::{Lab, Tally};
use crate::compute::{Generator, Stop};

/// The share of a time limit that a portfolio learner of weight 1 may take.
const SHARE: f64 = 0.07;
/// The first few are trained even if only on a sample of the rows.
const ESSENTIAL: usize = 2;
/// Any other is passed over if it would have to be made more than this many times cheaper.
const MOST_HURRY: f64 = 4.0;
/// No wave starts once less than this share of the time is left.
const LEFT_TO_EVOLVE: f64 = 0.35;
/// Under `max_predict_us`, the part of the room that a learner is sized for.
const PART: f64 = 0.45;

/// It trains in waves, each sized by how fast the earlier ones ran.
pub fn train_portfolio(lab: &mut Lab, stop: &Stop, random: &mut Generator) -> Tally {
    let (mut tally, part) = (Tally::default(), lab.budget.tariff.shared(PART));
    let mut waiting = portfolio(&lab.space, &lab.budget.shape, random).into_iter().enumerate().peekable();
    while waiting.peek().is_some() && !tally.was_interrupted && lab.budget.share_left() > LEFT_TO_EVOLVE {
        let affordable = |(place, (mut draft, weight))| {
            let allowance = lab.budget.allowance(SHARE * weight);
            let has_room = lab.budget.trim(&mut draft, f64::INFINITY, part, &lab.space);
            let is_near = lab.budget.expected(&draft) < MOST_HURRY * allowance;
            let is_worth_it =
                place < ESSENTIAL || (is_near && lab.budget.trim(&mut draft, allowance, part, &lab.space));
            (has_room && is_worth_it).then(|| lab.budget.afford(draft, allowance, part, &lab.space))
        };
        let genes: Vec<_> = waiting.by_ref().filter_map(affordable).take(lab.budget.wave()).collect();
        let wave = lab.train(genes, None, stop, 0);
        tally.newcomers.extend(wave.newcomers);
        tally.was_interrupted = wave.was_interrupted;
    }
    tally
}

/// Random ensembles of the trained learners, as short as the settings allow and at least pairs.
pub fn mix(lab: &Lab, random: &mut Generator) -> Vec<Individual> {
    let (params, trained) = (&lab.task.params, lab.archive.best_first().collect::<Vec<_>>());
    let length = params.ensemble_size.min.max(2).min(params.ensemble_size.max);
    let individual = |_| {
        (0..length)
            .map(|_| trained.choose(random).copied().cloned())
            .collect::<Option<_>>()
            .map(Genome)
            .map(Individual::of)
    };
    (0..params.population_size).filter_map(individual).collect()
}
