//! The end of a search: the final between champions, and the way from the choice to a model and its front.

use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;

use super::assembly::{Base, Ensemble};
use super::choice::Choice;
use super::estimate::{Blind, Scoring, Tuning};
use super::exam::{Exam, Test};
use super::fitness::Judge;
use super::front::{self, Front, Point, Winner};
use super::genes::Gene;
use super::importance::{self, Allowance};
use super::lab::Lab;
use super::records::{Records, Scored};
use super::thinning::{TOLERATED_VARIANCE, thin};
use super::training::{Entry, Split};
use super::{SearchError, baselines};
use crate::compute::Stop;
use crate::learners::FitError;
use crate::metrics::{Method, Probabilities};
use crate::model::{Combiner, HeldOut, Model};

/// The share of a time limit after which the front gets no more points.
const LATEST_POINT: f64 = 0.97;

/// Where every generation had its own split, the champions meet on a new and doubly repeated one.
/// With no time left for that, the best on the last split stands.
pub fn hold_final(lab: &mut Lab, records: &mut Records, stop: &Stop, generation: u32) {
    if stop.check().is_err() {
        return;
    }
    let finalists: Vec<Scored> = records.hall.iter().take(1).chain(&records.champions).cloned().collect();
    let params = &lab.task.params;
    let repeats = match params.max_predict_us {
        _ if params.folds == 1 || params.time_column.is_some() => 1,
        // Twice the repeats would be twice the price.
        Some(_) => params.repeats,
        None => 2 * params.repeats,
    };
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
        judge.archive.shrink(&mut finalist.genome, judge.room);
        Some(Scored { fitness: judge.fitness(&finalist.genome, &judge.archive.split.truth), ..finalist })
    };
    records.hall.clear();
    records.admit(lab.pool.install(|| finalists.into_par_iter().filter_map(rescore).collect()), &judge);
}

/// What a search has settled on.
pub struct Verdict<'a> {
    pub choice: Choice,
    /// The founders' mean.
    pub blind: Option<Probabilities>,
    /// The learners that greedy selection favours.
    pub portfolio: &'a [Arc<Gene>],
}

/// Makes a model of the choice, evaluates it, and draws its front. Call it from a thread outside the pool.
pub fn conclude(
    lab: &Lab,
    Verdict { choice, blind, portfolio }: Verdict,
    started: Instant,
    stop: &Stop,
) -> Result<(Model, HeldOut, Front), SearchError> {
    let logistic = baselines::train_logistic(lab);
    lab.pool.install(|| {
        let (judge, task, tries) = (lab.judge(), &lab.task, lab.trials.len());
        let (base, exam) = prepare(lab, logistic.as_ref(), blind)?;
        let (expected, (tuning, replayed)) =
            rayon::join(|| exam.expected(&choice.replay), || exam.scoring.tune(&choice.replay.probabilities));
        let scores = Point::scores(&exam.scoring, task.params.metric, &expected);
        let mut model = build_model(&judge, &base, &choice, &tuning)?;
        let predictions = task.locked.as_ref().map_or(expected, |locked| model.predict(&locked.table));
        let (evaluation, held_out) = exam.evaluate(predictions, &replayed);
        model.evaluation = evaluation;

        let (began, limit) = (Instant::now(), task.params.time_limit_s);
        let has_time = || limit.is_none_or(|limit| stop.seconds_since(started) < LATEST_POINT * limit);
        let winner = Winner { model: &model, choice: &choice, scores, portfolio, tries };
        let front = front::draw(&judge, winner, (base, exam), has_time)?;
        tracing::debug!(seconds = began.elapsed().as_secs_f64(), "drew the front");
        model.importance = importance::measure(lab, &choice.shares, &model, Allowance::new(lab, started, stop))?;
        Ok((model, held_out, front))
    })
}

/// What any model of this search is made with, and evaluated against.
fn prepare(lab: &Lab, logistic: Option<&Entry>, blind: Option<Probabilities>) -> Result<(Base, Exam), FitError> {
    let (task, split) = (&lab.task, &lab.archive.split);
    let (base, scoring) = rayon::join(|| Base::new(task), || Scoring::new(task, split));
    let (blind, rivals) = rayon::join(
        || blind.map(|blind| Blind::new(&split.truth, blind, lab.trials.len())),
        || baselines::rivals(lab, logistic, &base, &scoring),
    );
    let method = if task.params.holdout_fraction.is_some() { Method::Holdout } else { Method::TestDataset };
    let test =
        task.locked.as_ref().map(|locked| Test { method, rows: locked.rows.clone(), truth: locked.truth.clone() });
    Ok((base, Exam { scoring, blind, rivals: rivals?, test }))
}

fn build_model(judge: &Judge, base: &Base, choice: &Choice, tuning: &Tuning) -> Result<Model, FitError> {
    let entries: Vec<&Entry> = choice.shares.iter().map(|(gene, _)| judge.archive.entry(gene)).collect();
    let whole = Ensemble::of(judge, &entries, judge.combiner(&choice.shares, &judge.archive.split.truth)?)?;
    let weights: Vec<f32> = (0..entries.len()).map(|at| whole.combiner.weight(at, entries.len())).collect();
    // A network does not say how much it leans on each member.
    let tolerated = if matches!(whole.combiner, Combiner::Network(_)) { 0.0 } else { TOLERATED_VARIANCE };
    Ok(base.model(Ensemble { members: thin(&whole.members, &weights, tolerated, judge.room), ..whole }, tuning))
}
