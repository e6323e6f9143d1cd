//! The end of a search: the final between champions, and the assembly of the model.

use std::collections::BTreeSet;

use std::time::Instant;

use rayon::prelude::*;

use super::SearchError;
use super::baselines::{self, Baseline};
use super::choice::Choice;
use super::cohort::Cohort;
use super::estimate::{self, Tuned};
use super::fitness::Judge;

use super::importance::{self, Allowance};
use super::lab::Lab;
use super::records::{Records, Scored};
use super::task::Task;
use super::training::{Entry, Split};
use crate::compute::Stop;
use crate::features::{Derivation, GroupTable, Grouping};
use crate::learners::FitError;
use crate::metrics::{Evaluation, Method, Probabilities};
use crate::model::{Background, Combiner, HeldOut, Importance, Member, Model};

/// Where every generation had its own split, the champions meet on a new and doubly repeated one.
/// With no time left for that, the best on the last split stands.
pub fn hold_final(lab: &mut Lab, records: &mut Records, stop: &Stop, generation: u32) {
    if stop.check().is_err() {
        return;
    }
    let finalists: Vec<Scored> = records.hall.iter().take(1).chain(&records.champions).cloned().collect();
    let params = &lab.task.params;
    let repeats = if params.folds > 1 && params.time_column.is_none() { 2 * params.repeats } else { 1 };
    let split = Split::new(&lab.task, u32::MAX, repeats);
    let genes = finalists.iter().flat_map(|finalist| &finalist.genome.0).cloned();
    if lab.resplit(split, genes, stop, generation).was_interrupted {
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

/// Makes a model of `choice`, and evaluates it with the help of the founders' `blind` mean.
/// Call it from a thread outside the pool.
pub fn conclude(
    lab: &Lab,
    choice: &Choice,
    blind: Option<&Probabilities>,
    started: Instant,
    stop: &Stop,
) -> Result<(Model, HeldOut), SearchError> {
    let logistic = baselines::train_logistic(lab);
    lab.pool.install(|| {
        let judge = lab.judge();
        let discounted = || {
            let discount =
                |blind| estimate::discount(&lab.archive.split.truth, &choice.replayed, blind, lab.trials.len());
            Tuned::new(&judge, blind.map(discount).as_ref().unwrap_or(&choice.replayed))
        };
        let (discounted, (tuned, baselines)) =
            rayon::join(discounted, || (Tuned::new(&judge, &choice.replayed), Baseline::all(lab, logistic.as_ref())));
        let held_out = estimate::held_out(&judge, discounted.predictions);
        let compared = if lab.task.locked.is_some() { &[] } else { baselines.as_slice() };
        let model = build_model(&judge, choice, &tuned, evaluate(&lab.task, &held_out, &tuned, compared))?;
        let (model, held_out) = match &lab.task.locked {
            Some(locked) => tested(model, &judge, locked, &baselines)?,
            None => (model, held_out),
        };
        let importance = importance::measure(lab, &choice.shares, &model, Allowance::new(lab, started, stop))?;
        Ok((Model { importance, ..model }, held_out))
    })
}

/// A baseline that shares the search's luck is set against the undiscounted `replay`, so that the luck cancels.
fn evaluate(
    task: &Task,
    HeldOut { truth, predictions, .. }: &HeldOut,
    replay: &Tuned,
    baselines: &[Baseline],
) -> Evaluation {
    let method = if task.times.is_some() { Method::ForwardValidation } else { Method::ReplayedSelection };
    let comparisons = baselines.iter().map(|other| {
        (other.name, if other.is_chosen { &replay.predictions } else { predictions }, &other.tuned.predictions)
    });
    Evaluation::new(method, truth, predictions, &comparisons.collect::<Vec<_>>(), task.seed("intervals"))
}

fn build_model(judge: &Judge, choice: &Choice, tuned: &Tuned, evaluation: Evaluation) -> Result<Model, SearchError> {
    let (task, split) = (judge.task, &judge.archive.split);
    let entries: Vec<&Entry> = choice.shares.iter().map(|(gene, _)| judge.archive.entry(gene)).collect();
    Ok(Model {
        target: task.params.target.clone(),
        classes: task.classes.clone(),
        encoder: task.encoder.clone(),
        groups: group_tables(task, &entries),
        members: entries.iter().map(|entry| member(entry, judge)).collect::<Result<_, _>>()?,
        combiner: judge.combiner(&choice.shares, &split.truth)?,
        calibration: tuned.calibration.clone(),
        cutoff: tuned.cutoff,
        evaluation,
        provenance: task.provenance.clone(),
        importance: Importance::default(),
        background: Background::of(&task.encoder, &task.frame, &task.truth, task.seed("background")),
        notes: task.notes.clone(),
        compiled: Default::default(),
    })
}

/// The model with its evaluation on the locked rows.
fn tested(model: Model, judge: &Judge, locked: &Cohort, baselines: &[Baseline]) -> Result<(Model, HeldOut), FitError> {
    let task = judge.task;
    let predict = |Baseline { entry, tuned, .. }: &Baseline| {
        let alone = Model {
            groups: group_tables(task, &[entry]),
            members: vec![member(entry, judge)?],
            combiner: Combiner::Weights(vec![1.0]),
            calibration: tuned.calibration.clone(),
            cutoff: tuned.cutoff,
            ..model.clone()
        };
        Ok(alone.predict(&locked.table))
    };
    let (predictions, others) = (model.predict(&locked.table), baselines.iter().map(predict));
    let others = others.collect::<Result<Vec<_>, FitError>>()?;
    let others: Vec<_> =
        baselines.iter().zip(&others).map(|(other, theirs)| (other.name, &predictions, theirs)).collect();
    let method = if task.params.holdout_fraction.is_some() { Method::Holdout } else { Method::TestDataset };
    let evaluation = Evaluation::new(method, &locked.truth, &predictions, &others, task.seed("intervals"));
    Ok((Model { evaluation, ..model }, HeldOut { rows: locked.rows.clone(), truth: locked.truth.clone(), predictions }))
}

fn member(entry: &Entry, judge: &Judge) -> Result<Member, FitError> {
    Ok(Member { family: entry.gene.family, params: entry.gene.params.clone(), folds: entry.models(judge)?.serving() })
}

fn group_tables(task: &Task, entries: &[&Entry]) -> Vec<GroupTable> {
    let keys: BTreeSet<_> = entries.iter().flat_map(|entry| &entry.gene.derived).filter_map(Derivation::key).collect();
    keys.into_iter().map(|key| Grouping::of(&task.frame, key).table.clone()).collect()
}
