//! Picks the final ensemble, estimates how well it does, and assembles the model.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::fitness::Judge;
use super::genome::{Genome, Shares};
use super::lab::Lab;
use super::records::{Records, Scored};
use super::settings::{Resplit, Threshold};
use super::training::Split;
use super::{SearchError, greedy};
use crate::compute::Stop;
use crate::features::{Derivation, Grouping};
use crate::metrics::{Evaluation, Method, Probabilities, Truth, best_threshold};
use crate::model::{Cutoff, Member, Model, Recalibration, Weighting};

/// A member with less of the weight costs more to serve than it adds.
const SMALLEST_SHARE: f32 = 0.015;

/// Where every generation had its own split, the champions meet on a new and doubly repeated one.
/// With no time left for that, the best on the last split stands.
pub fn hold_final(lab: &mut Lab, records: &mut Records, stop: &Stop, generation: u32) {
    let finalists: Vec<Scored> = records.hall.iter().take(1).chain(&records.champions).cloned().collect();
    let repeats = if lab.task.params.folds > 1 { 2 * lab.task.params.repeats } else { 1 };
    let split = Split::new(&lab.task, u32::MAX, repeats);
    if lab
        .resplit(split, finalists.iter().flat_map(|finalist| finalist.genome.0.clone()), stop, generation)
        .was_interrupted
    {
        return;
    }
    let judge = lab.judge();
    let rescore = |mut finalist: Scored| {
        // A member that fails only on this split gives its places to the best that did not.
        let stand_in = judge.archive.best_first().next()?;
        finalist.genome.0.iter_mut().filter(|gene| !judge.archive.has(gene)).for_each(|gene| *gene = stand_in.clone());
        Some(Scored { fitness: judge.fitness(&finalist.genome, &judge.archive.split.truth), ..finalist })
    };
    records.hall.clear();
    records.admit(lab.pool.install(|| finalists.into_par_iter().filter_map(rescore).collect()), &judge);
}

pub fn build_model(judge: &Judge, records: &Records) -> Result<Model, SearchError> {
    let (task, truth) = (judge.task, &judge.archive.split.truth);
    let is_averaged = task.params.greedy && task.params.resplit == Resplit::Rows;
    let pool: Vec<_> = judge.archive.entries().map(|entry| entry.gene.clone()).collect();
    let choose = |rows: &Truth| {
        if is_averaged {
            return greedy::grow(Genome::default(), task.params.ensemble_size.max, &pool, judge, rows);
        }
        let merits: Vec<f64> = records.hall.iter().map(|best| judge.merit(judge.fitness(&best.genome, rows))).collect();
        records.hall[super::operators::selection::ranking(&merits)[0]].genome.clone()
    };
    let (choices, replayed) = replay(judge, if is_averaged { pool.len() } else { 200 }, choose);
    let shares = if is_averaged {
        prune(Genome::mean_shares(&choices), task.params.ensemble_size.max)
    } else {
        records.hall[0].genome.shares()
    };

    let calibration = Recalibration::fit(truth, &replayed);
    let replayed = calibration.apply(replayed);
    let threshold = |threshold| match threshold {
        Threshold::Fixed(threshold) => threshold as f32,
        Threshold::Best(metric) => best_threshold(metric, truth, &replayed),
    };
    let cutoff = (truth.classes == 2)
        .then(|| Cutoff { positive: truth.positive, threshold: task.params.threshold.map_or(0.5, threshold) });
    let keys: BTreeSet<_> = shares.iter().flat_map(|(gene, _)| &gene.derived).filter_map(Derivation::key).collect();
    let member = |(gene, _): &(_, _)| {
        let entry = judge.archive.entry(std::sync::Arc::as_ref(gene));
        Member { family: entry.gene.family, params: entry.gene.params.clone(), folds: entry.folds.clone() }
    };
    Ok(Model {
        target: task.params.target.clone(),
        classes: task.classes.clone(),
        encoder: task.encoder.clone(),
        groups: keys.into_iter().map(|key| Grouping::of(&task.frame, key).table.clone()).collect(),
        members: shares.iter().map(member).collect(),
        combiner: judge.combiner(&shares, truth)?,
        evaluation: Evaluation::new(
            Method::ReplayedSelection,
            truth,
            &replayed,
            Cutoff::rule(cutoff),
            task.seed("intervals"),
        ),
        calibration,
        cutoff,
        notes: task.notes.clone(),
    })
}

/// Makes the choice on several halves of the rows. Gives the choices, and for each row the mean
/// prediction of those that did not see it. A choice costs about `scans` passes for each place.
fn replay(judge: &Judge, scans: usize, choose: impl Fn(&Truth) -> Genome + Sync) -> (Vec<Genome>, Probabilities) {
    let split = &judge.archive.split;
    let is_quick = judge.task.params.ensemble_weighting_method == Weighting::Unweighted;
    let scans = scans + if judge.is_plain_log_loss() { 0 } else { 200 * split.truth.classes };
    // The more rows, the less the choices differ.
    let halvings = (4_000_000 / (split.truth.rows() * scans)).clamp(1, if is_quick { 24 } else { 2 });
    let halve = |index| {
        let [first, second] = split.halves(judge.task.seed("replay").at(index));
        let choices: [Genome; 2] = rayon::join(|| choose(&first), || choose(&second)).into();
        let mut predictions = Probabilities::clone(&judge.predictions(&choices[0]));
        predictions.replace_rows(&first.weights, &judge.predictions(&choices[1]));
        (choices, (predictions, 1.0 / halvings as f32))
    };
    let (choices, predictions): (Vec<_>, Vec<_>) = (0..halvings as u64).into_par_iter().map(halve).unzip();
    (choices.into_iter().flatten().collect(), Probabilities::mix(predictions))
}

/// The heaviest `most` members, with their shares scaled back up to 1.
fn prune(mut shares: Shares, most: usize) -> Shares {
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares.truncate(shares.partition_point(|share| share.1 >= SMALLEST_SHARE).clamp(1, most));
    let total: f32 = shares.iter().map(|share| share.1).sum();
    shares.iter_mut().for_each(|share| share.1 /= total);
    shares
}
