//! The end of a search: the final between champions, and the assembly of the model.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::SearchError;
use super::choice::Choice;
use super::fitness::Judge;
use super::lab::Lab;
use super::records::{Records, Scored};
use super::settings::Threshold;
use super::training::Split;
use crate::compute::Stop;
use crate::features::{Derivation, Grouping};
use crate::metrics::{Evaluation, Method, best_threshold};
use crate::model::{Cutoff, Member, Model, Recalibration};

/// Where every generation had its own split, the champions meet on a new and doubly repeated one.
/// With no time left for that, the best on the last split stands.
pub fn hold_final(lab: &mut Lab, records: &mut Records, stop: &Stop, generation: u32) {
    if stop.check().is_err() {
        return;
    }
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

pub fn build_model(judge: &Judge, Choice { shares, replayed }: Choice) -> Result<Model, SearchError> {
    let (task, truth) = (judge.task, &judge.archive.split.truth);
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
