//! The final choice of ensemble. It is replayed on halves of the rows, which gives held-out
//! predictions to calibrate and evaluate on and, under greedy selection, many choices to average.

use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;

use super::estimate::Replay;
use super::fitness::Judge;
use super::genes::Gene;
use super::genome::{Genome, Shares, total_shares};
use super::greedy;
use super::latency::UNLIMITED;
use super::operators::selection;
use super::records::Scored;
use crate::metrics::{Probabilities, Truth};
use crate::model::Weighting;

/// A member with less of the weight costs more to serve than it adds.
const SMALLEST_SHARE: f32 = 0.015;
/// About how many passes over the rows it takes to score an ensemble by any metric.
const SCORING_PASSES: usize = 64;
/// Rows × passes that the choices on first halves may take together: a few hundredths of a second.
const WORK: usize = 48_000_000;

const SINGLE_FINALISTS: usize = 8;
const SKETCHED_PLACES: usize = 6;
/// On this many rows luck is small beside a real gain, and a sketch does not weigh the portfolio apart.
const ROWS_TO_TRUST: usize = 5000;

/// About what the best of this many learners gains in log likelihood by chance.
pub fn luck(tries: usize) -> f64 {
    2.0 * (tries as f64).ln()
}

/// How far to believe a gain in log likelihood, from 0 to 1, where chance alone gives about `luck`.
pub fn trust(gain: f64, luck: f64) -> f32 {
    (gain.powi(2) / (gain.powi(2) + luck.powi(2)).max(f64::MIN_POSITIVE)) as f32
}

#[derive(Clone)]
pub struct Choice {
    pub shares: Shares,
    pub replay: Replay,
}

/// The portfolio's learners, and all.
type Pools<'a> = [&'a [Arc<Gene>]; 2];

impl Choice {
    /// The best ensemble ever seen. `hall` is best first.
    pub fn best_ever(judge: &Judge, hall: &[Scored]) -> Self {
        let choose = |rows: &Truth| {
            let merits: Vec<f64> = hall.iter().map(|best| judge.merit(judge.fitness(&best.genome, rows))).collect();
            hall[selection::ranking(&merits)[0]].genome.clone()
        };
        let (passes, predict) = (SCORING_PASSES * hall.len() * judge.archive.split.truth.classes, |genome: &Genome| {
            judge.predictions(genome)
        });
        let replayed = match judge.room {
            UNLIMITED => Self::replay(judge, halvings(judge, passes), choose, predict),
            _ => Self::capped(judge, choose, predict),
        };
        Self { shares: hall[0].genome.shares(), ..replayed }
    }

    /// The mean of many greedy selections from the archive, or one selection where there is no room for that mean.
    ///
    /// Learners that were bred on these rows look better on them than they are. So their ensemble displaces that of
    /// the `portfolio`, which was fixed beforehand, only as far as its gain exceeds the [`luck`] of that many `tries`.
    pub fn consensus(judge: &Judge, portfolio: &[Arc<Gene>], tries: usize) -> Self {
        let all: Vec<_> = judge.archive.entries().map(|entry| entry.gene.clone()).collect();
        let fixed: Vec<_> = all.iter().filter(|gene| portfolio.contains(gene)).cloned().collect();
        let mean = Self::mean_of_selections(&Judge { room: UNLIMITED, ..*judge }, [&fixed, &all], tries);
        if mean.price(judge) <= judge.room {
            return mean;
        }
        Self::either([&fixed, &all], judge, tries, |pool| {
            let length = length(judge, greedy::PARTS_OF_ROOM.len() * greedy::passes(pool.len(), judge));
            Self::capped(judge, |rows| greedy::pack(length, pool, judge, rows), |genome| judge.predictions(genome))
        })
    }

    /// A plain mean within the room, for a small part of the work of a consensus. The second pool is not empty.
    pub fn sketched(judge: &Judge, [fixed, all]: Pools, tries: usize) -> Self {
        let length = judge.task.params.ensemble_size.max.min(SKETCHED_PLACES);
        let fixed = if judge.archive.split.truth.rows() < ROWS_TO_TRUST { fixed } else { &[] };
        Self::either([fixed, all], judge, tries, |pool| {
            let predict = |genome: &Genome| Arc::new(judge.archive.mix(&genome.shares()));
            Self::capped(judge, |rows| greedy::sketch(length, pool, judge, rows), predict)
        })
    }

    /// The learner that is best alone by the experiment's metric, of the few with the least log loss.
    pub fn single(judge: &Judge) -> Self {
        let (archive, metric) = (judge.archive, judge.task.params.metric);
        let finalists: Vec<_> = archive.best_first().take(SINGLE_FINALISTS).collect();
        let choose = |rows: &Truth| {
            let merit = |gene: &&Arc<Gene>| judge.merit(metric.score(rows, &archive.entry(gene).predictions));
            Genome(vec![finalists[selection::ranking(&finalists.iter().map(merit).collect::<Vec<_>>())[0]].clone()])
        };
        // Its figures are only compared with, and get a tenth of the work.
        let halvings = halvings(judge, 10 * SCORING_PASSES * finalists.len() * archive.split.truth.classes);
        let predict = |genome: &Genome| Arc::new(archive.mix(&genome.shares()));
        Self { shares: choose(&archive.split.truth).shares(), ..Self::replay(judge, halvings, choose, predict) }
    }

    pub fn price(&self, judge: &Judge) -> Duration {
        judge.archive.price(self.shares.iter().map(|(gene, _)| gene))
    }

    fn mean_of_selections(judge: &Judge, [fixed, all]: Pools, tries: usize) -> Self {
        let most = judge.task.params.ensemble_size.max;
        let select = |pool: &[Arc<Gene>]| {
            let passes = greedy::passes(pool.len(), judge);
            let length = length(judge, passes);
            let choose = |rows: &Truth| greedy::grow(Genome::default(), length, pool, judge, rows);
            Self::replay(judge, halvings(judge, length * passes), choose, |genome| judge.predictions(genome))
        };
        if fixed.is_empty() || fixed.len() == all.len() {
            return select(all).pruned(most);
        }
        let (fixed, bred) = rayon::join(|| select(fixed), || select(all));
        let trust = bred.trust_beside(&fixed, judge, tries);
        let parts = [(&fixed, 1.0 - trust), (&bred, trust)];
        let shares = total_shares(
            parts.iter().flat_map(|(choice, part)| choice.shares.iter().map(move |(gene, share)| (gene, part * share))),
        );
        let probabilities = Probabilities::mix(parts.map(|(choice, part)| (&choice.replay.probabilities, part)));
        Self { shares, replay: Replay { probabilities, is_capped: false } }.pruned(most)
    }

    /// The selection from one pool or the other, since there is no room to mix the two.
    fn either([fixed, all]: Pools, judge: &Judge, tries: usize, select: impl Fn(&[Arc<Gene>]) -> Self + Sync) -> Self {
        if fixed.is_empty() || fixed == all {
            return select(all);
        }
        let (fixed, bred) = rayon::join(|| select(fixed), || select(all));
        if bred.trust_beside(&fixed, judge, tries) > 0.5 { bred } else { fixed }
    }

    fn trust_beside(&self, fixed: &Self, judge: &Judge, tries: usize) -> f32 {
        let truth = &judge.archive.split.truth;
        let gain = truth.gain(&truth.hits(&fixed.replay.probabilities), &truth.hits(&self.replay.probabilities));
        trust(gain.max(0.0), luck(tries))
    }

    /// The choice on all rows, replayed on one pair of halves: a mean over more would be a larger ensemble than
    /// there is room for, and would score better than the choice can.
    fn capped(
        judge: &Judge,
        choose: impl Fn(&Truth) -> Genome + Sync,
        predict: impl Fn(&Genome) -> Arc<Probabilities> + Sync,
    ) -> Self {
        let on_all_rows = || choose(&judge.archive.split.truth).shares();
        let (shares, replayed) = rayon::join(on_all_rows, || Self::replay(judge, 1, &choose, &predict));
        Self { shares, replay: Replay { is_capped: true, ..replayed.replay } }
    }

    /// Averages `choose` over `halvings` pairs of halves of the rows.
    fn replay(
        judge: &Judge,
        halvings: usize,
        choose: impl Fn(&Truth) -> Genome + Sync,
        predict: impl Fn(&Genome) -> Arc<Probabilities> + Sync,
    ) -> Self {
        let halve = |index| {
            let [first, second] = judge.archive.split.halves(judge.task.seed("replay").at(index));
            let choices: [Genome; 2] = rayon::join(|| choose(&first), || choose(&second)).into();
            let mut predictions = Probabilities::clone(&predict(&choices[0]));
            predictions.replace_rows(&first.weights, &predict(&choices[1]));
            (choices, (predictions, 1.0 / halvings as f32))
        };
        let halved: Vec<_> = (0..halvings as u64).into_par_iter().map(halve).collect();
        let (choices, predictions): (Vec<_>, Vec<_>) = halved.into_iter().unzip();
        let replay = Replay { probabilities: Probabilities::mix(predictions), is_capped: false };
        Self { shares: Genome::mean_shares(choices.iter().flatten()), replay }
    }

    /// Keeps the heaviest `most` members, with their shares scaled back up to 1.
    fn pruned(mut self, most: usize) -> Self {
        let shares = &mut self.shares;
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares.truncate(shares.partition_point(|share| share.1 >= SMALLEST_SHARE).clamp(1, most));
        let total: f32 = shares.iter().map(|share| share.1).sum();
        shares.iter_mut().for_each(|share| share.1 /= total);
        self
    }
}

/// How often to replay a choice that takes about `passes` over the rows. The more rows, the less the choices differ.
fn halvings(judge: &Judge, passes: usize) -> usize {
    let is_quick = judge.task.params.ensemble_weighting_method == Weighting::Unweighted;
    (WORK / (judge.archive.split.truth.rows() * passes)).clamp(1, if is_quick { 20 } else { 2 })
}

/// How many places to fill where each takes `passes`. A very long ensemble on very many rows would not be chosen
/// in time, and would gain nothing.
fn length(judge: &Judge, passes: usize) -> usize {
    judge.task.params.ensemble_size.max.min((4 * WORK / (judge.archive.split.truth.rows() * passes)).max(16))
}
