//! Picks the points of a front from the learners that a search has left, with no training and few passes over the rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;

use super::kit::{Kit, Pick};
use super::{Front, Point};
use crate::evolve::assembly::Base;
use crate::evolve::choice::Choice;
use crate::evolve::estimate::Scoring;
use crate::evolve::exam::Exam;
use crate::evolve::fitness::Judge;
use crate::evolve::genes::Gene;
use crate::evolve::history::Seat;
use crate::evolve::latency::microseconds;
use crate::evolve::training::Entry;
use crate::learners::FitError;
use crate::metrics::{Measure, Metric, Predictions, Probabilities, Scorecard};
use crate::model::{Combiner, Model};

/// How many rooms are tried, in equal ratios from the cheapest useful learner's price towards the winner's.
const ROOMS: u32 = 4;
/// A point is chosen from this many of the best learners that fit, of which few are of one family.
const POOL: usize = 10;
const OF_ONE_FAMILY: usize = 2;
/// The learners of a kit take no more than this part of what the winner's take, unless they are small anyway.
const PART_OF_WINNER: usize = 4;
const SMALL_BYTES: usize = 1 << 20;

/// A search's model, with how it came about.
pub struct Winner<'a> {
    pub model: &'a Model,
    pub choice: &'a Choice,
    /// By [`Exam::expected`].
    pub scores: BTreeMap<String, f64>,
    /// The learners that were fixed before any label was seen, if the choice favours them.
    pub portfolio: &'a [Arc<Gene>],
    pub tries: usize,
}

struct Candidate {
    pick: Pick,
    price: Duration,
    scores: BTreeMap<String, f64>,
}

impl Point {
    pub(in crate::evolve) fn scores(
        scoring: &Scoring,
        metric: Metric,
        expected: &Predictions,
    ) -> BTreeMap<String, f64> {
        let measures = [metric, Metric::Auc, Metric::LogLoss].map(Measure::Metric);
        let values = Scorecard::of(&scoring.truth, expected).measures(&measures, &scoring.truth.weights);
        let named = |(measure, value): (Measure, Option<f64>)| Some((measure.name().to_owned(), value?));
        measures.into_iter().zip(values).filter_map(named).filter(|(_, value)| value.is_finite()).collect()
    }

    fn of(model: &Model, choice: &Choice, scores: BTreeMap<String, f64>) -> Self {
        let seat = |(at, (gene, _)): (usize, &(Arc<Gene>, f32))| Seat {
            id: gene.id.to_string(),
            family: gene.family,
            share: model.combiner.weight(at, model.members.len()),
        };
        Self {
            predict_us: microseconds(model.row_cost()),
            members: choice.shares.iter().enumerate().map(seat).collect(),
            fold_models: model.members.iter().map(|member| member.folds.len()).sum(),
            scores,
        }
    }
}

/// Call it inside the pool. Once `has_time` says no, it makes do with the points that it has.
pub fn draw(
    judge: &Judge,
    winner: Winner,
    (base, exam): (Base, Exam),
    has_time: impl Fn() -> bool + Sync,
) -> Result<Front, FitError> {
    let metric = judge.task.params.metric;
    let sketch = |room: Duration| {
        let choice = has_time().then(|| sketch(&Judge { room, ..*judge }, &winner))?;
        let scores = has_time().then(|| Point::scores(&exam.scoring, metric, &exam.expected(&choice.replay)))?;
        let combiner = Combiner::Weights(choice.shares.iter().map(|share| share.1).collect());
        Some(Candidate { price: choice.price(judge), pick: Pick { choice, combiner }, scores })
    };
    let mut candidates: Vec<_> = rooms(judge, winner.choice.price(judge)).into_par_iter().filter_map(sketch).collect();
    // Held-out predictions cannot tell the winner from the same members with their fewest folds.
    candidates.push(Candidate {
        pick: Pick { choice: winner.choice.clone(), combiner: winner.model.combiner.clone() },
        price: winner.choice.price(judge),
        scores: winner.scores.clone(),
    });
    let own = Point::of(winner.model, winner.choice, winner.scores);
    let (mut kit, mut points) = (Kit::new(judge, base, exam), Vec::new());
    for Candidate { pick, scores, .. } in undominated(candidates, judge, winner.model) {
        if !has_time() {
            break;
        }
        let describe = |model: &Model| Point::of(model, &pick.choice, scores);
        points.extend(kit.add_if_cheaper(judge, &pick, winner.model.row_cost())?.as_ref().map(describe));
    }
    let kit = (!points.is_empty()).then_some(kit);
    points.push(own);
    Ok(Front { points, kit })
}

/// Training shed models again would break a time limit. Without one, memory must not change the result.
fn is_at_hand(judge: &Judge, entry: &Entry) -> bool {
    judge.task.params.time_limit_s.is_none() || entry.held_model_bytes() > 0
}

/// A learner is useful if it gains half as much over guessing the class shares as the best does.
fn rooms(judge: &Judge, dearest: Duration) -> Vec<Duration> {
    let (truth, at_hand) =
        (&judge.archive.split.truth, || judge.archive.entries().filter(|entry| is_at_hand(judge, entry)));
    let mut shares = vec![0.0; truth.classes];
    truth.labels.iter().zip(&truth.weights).for_each(|(&label, weight)| shares[label as usize] += weight);
    let guessing = Metric::LogLoss.score(truth, &Probabilities::from_rows(&shares.repeat(truth.rows()), truth.classes));
    let best = at_hand().map(|entry| entry.log_loss).fold(f64::INFINITY, f64::min);
    let useful = at_hand().filter(|entry| entry.log_loss <= best.max((best + guessing) / 2.0));
    let Some(least) = useful.map(|entry| entry.price).min().filter(|&least| least < dearest) else { return Vec::new() };
    let ratio = dearest.div_duration_f64(least.max(Duration::from_nanos(1)));
    (0..ROOMS).map(|step| least.mul_f64(ratio.powf(f64::from(step) / f64::from(ROOMS))).max(least)).collect()
}

fn sketch(judge: &Judge, winner: &Winner) -> Choice {
    let pool = |is_taken: &dyn Fn(&Arc<Gene>) -> bool| -> Vec<Arc<Gene>> {
        let mut seen = BTreeMap::new();
        let fits = |gene: &&Arc<Gene>| {
            let entry = judge.archive.entry(gene);
            entry.price <= judge.room && is_at_hand(judge, entry) && is_taken(gene)
        };
        let is_varied =
            |gene: &&Arc<Gene>| *seen.entry(gene.family).and_modify(|seen| *seen += 1).or_insert(1) <= OF_ONE_FAMILY;
        judge.archive.best_first().filter(fits).filter(is_varied).take(POOL).cloned().collect()
    };
    Choice::sketched(judge, [&pool(&|gene| winner.portfolio.contains(gene)), &pool(&|_| true)], winner.tries)
}

/// Cheapest first: those that score better than all cheaper ones, as far as a kit has space for their learners.
fn undominated(mut candidates: Vec<Candidate>, judge: &Judge, winner: &Model) -> Vec<Candidate> {
    let (metric, split) = (judge.task.params.metric, &judge.archive.split);
    // With a refit the winner has one model of a learner's two, and a kit needs both.
    let bytes = |gene: &Gene| match split.refit {
        Some(_) => 2 * judge.archive.entry(gene).model_bytes() / (split.folds.len() + 1),
        None => split.repeats * judge.archive.entry(gene).model_bytes() / split.folds.len(),
    };
    let (mut space, mut best) = ((winner.bytes() / PART_OF_WINNER).max(SMALL_BYTES), f64::NEG_INFINITY);
    let mut stored = BTreeSet::new();
    candidates.sort_by_key(|candidate| candidate.price);
    candidates.retain(|Candidate { pick, scores, .. }| {
        let genes = || pick.choice.shares.iter().map(|(gene, _)| gene);
        let needed: usize = genes().filter(|gene| !stored.contains(&gene.id)).map(|gene| bytes(gene)).sum();
        let merit = scores.get(metric.name()).map_or(f64::NEG_INFINITY, |&score| metric.oriented(score));
        let is_kept = merit > best && needed <= space;
        if is_kept {
            (best, space) = (merit, space - needed);
            stored.extend(genes().map(|gene| gene.id));
        }
        is_kept
    });
    // Of two at one price, the later scores better.
    candidates.reverse();
    candidates.dedup_by_key(|candidate| candidate.price);
    candidates.reverse();
    candidates
}
