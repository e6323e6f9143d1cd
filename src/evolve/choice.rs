//! The final choice of ensemble. It is replayed on halves of the rows, which gives held-out
//! predictions to calibrate and evaluate on and, under greedy selection, many choices to average.

use std::sync::Arc;

use rayon::prelude::*;

use super::fitness::Judge;
use super::genes::Gene;
use super::genome::{Genome, Shares, total_shares};
use super::greedy;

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

/// How far to believe a gain in log likelihood, from 0 to 1, where chance alone gives about `luck`.
pub fn trust(gain: f64, luck: f64) -> f32 {
    (gain.powi(2) / (gain.powi(2) + luck.powi(2)).max(f64::MIN_POSITIVE)) as f32
}

pub struct Choice {
    pub shares: Shares,
    /// For each row, the mean prediction of the replayed choices that did not see it.
    pub replayed: Probabilities,
}

impl Choice {
    /// The best ensemble ever seen. `hall` is best first.
    pub fn best_ever(judge: &Judge, hall: &[Scored]) -> Self {
        let choose = |rows: &Truth| {
            let merits: Vec<f64> = hall.iter().map(|best| judge.merit(judge.fitness(&best.genome, rows))).collect();
            hall[selection::ranking(&merits)[0]].genome.clone()
        };
        Self {
            shares: hall[0].genome.shares(),
            ..Self::replay(judge, SCORING_PASSES * hall.len() * judge.archive.split.truth.classes, choose)
        }
    }

    /// The mean of many greedy selections from the archive.
    ///
    /// Learners that were bred on these rows look better on them than they are: the best of N
    /// tries gains about ln N in log likelihood by luck alone. So their ensemble displaces that of
    /// the `portfolio`, which was fixed beforehand, only as far as its gain exceeds that.
    pub fn consensus(judge: &Judge, portfolio: &[Arc<Gene>], tries: usize) -> Self {
        let (truth, most) = (&judge.archive.split.truth, judge.task.params.ensemble_size.max);
        let select = |pool: &[Arc<Gene>]| {
            let passes = greedy::passes(pool.len(), judge);
            // A very long ensemble on very many rows would not be chosen in time, and would gain nothing.
            let length = most.min((4 * WORK / (truth.rows() * passes)).max(16));
            Self::replay(judge, length * passes, |rows| greedy::grow(Genome::default(), length, pool, judge, rows))
        };
        let all: Vec<_> = judge.archive.entries().map(|entry| entry.gene.clone()).collect();
        let fixed: Vec<_> = all.iter().filter(|gene| portfolio.contains(gene)).cloned().collect();
        if fixed.is_empty() || fixed.len() == all.len() {
            return select(&all).pruned(most);
        }
        let (fixed, bred) = rayon::join(|| select(&fixed), || select(&all));
        let gain = truth.gain(&truth.hits(&fixed.replayed), &truth.hits(&bred.replayed));
        let trust = trust(gain.max(0.0), (tries as f64).ln() + 1.0);
        let parts = [(&fixed, 1.0 - trust), (&bred, trust)];
        let shares = total_shares(
            parts.iter().flat_map(|(choice, part)| choice.shares.iter().map(move |(gene, share)| (gene, part * share))),
        );
        Self { shares, replayed: Probabilities::mix(parts.map(|(choice, part)| (&choice.replayed, part))) }.pruned(most)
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
        let passes = 10 * SCORING_PASSES * finalists.len() * archive.split.truth.classes;
        let predict = |genome: &Genome| Arc::new(archive.mix(&genome.shares()));
        Self { shares: choose(&archive.split.truth).shares(), ..Self::replay_with(judge, passes, choose, predict) }
    }

    fn replay(judge: &Judge, passes: usize, choose: impl Fn(&Truth) -> Genome + Sync) -> Self {
        Self::replay_with(judge, passes, choose, |genome| judge.predictions(genome))
    }

    /// Averages `choose` over several halves of the rows. One choice takes about `passes` over them.
    fn replay_with(
        judge: &Judge,
        passes: usize,
        choose: impl Fn(&Truth) -> Genome + Sync,
        predict: impl Fn(&Genome) -> Arc<Probabilities> + Sync,
    ) -> Self {
        let split = &judge.archive.split;
        let is_quick = judge.task.params.ensemble_weighting_method == Weighting::Unweighted;

        // The more rows, the less the choices differ.
        let halvings = (WORK / (split.truth.rows() * passes)).clamp(1, if is_quick { 20 } else { 2 });
        let halve = |index| {
            let [first, second] = split.halves(judge.task.seed("replay").at(index));
            let choices: [Genome; 2] = rayon::join(|| choose(&first), || choose(&second)).into();
            let mut predictions = Probabilities::clone(&predict(&choices[0]));
            predictions.replace_rows(&first.weights, &predict(&choices[1]));
            (choices, (predictions, 1.0 / halvings as f32))
        };
        let halved: Vec<_> = (0..halvings as u64).into_par_iter().map(halve).collect();
        let (choices, predictions): (Vec<_>, Vec<_>) = halved.into_iter().unzip();
        Self { shares: Genome::mean_shares(choices.iter().flatten()), replayed: Probabilities::mix(predictions) }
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
