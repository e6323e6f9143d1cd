//! The folds on which every learner of a generation is trained and scored.

use std::sync::OnceLock;

use crate::compute::Seed;
use crate::evolve::task::Task;
use crate::features::{INNER_PARTS, folds};
use crate::learners::FitError;
use crate::metrics::Truth;

/// With one fold, one part in this many is held out.
const HOLDOUT_PARTS: usize = 10;
/// Against the clock, a table of this many rows gains more from other learners than from its held-out tenth.
const ROWS_NOT_TO_REFIT: usize = 20_000;

#[derive(Debug)]
pub struct Fold {
    pub seed: Seed,
    pub train: Vec<u32>,
    pub held_out: Vec<u32>,
    /// The place of each held-out row among the split's scored rows.
    pub places: Vec<u32>,
    /// The features by the experiment's `feature_selection`, best first. Made on first use.
    pub ranking: OnceLock<Result<Vec<u32>, FitError>>,
    inner_parts: OnceLock<Vec<u32>>,
}

impl Fold {
    fn new(seed: Seed, (held_out, train): (Vec<u32>, Vec<u32>), places: Vec<u32>) -> Self {
        Self { seed, train, held_out, places, ranking: OnceLock::new(), inner_parts: OnceLock::new() }
    }

    /// The inner part of each training row.
    pub fn inner_parts(&self, truth: &Truth) -> &[u32] {
        let seed = self.seed.named("inner parts");
        self.inner_parts
            .get_or_init(|| folds::deal(&truth.labels, truth.groups.as_deref(), &self.train, INNER_PARTS, seed))
    }
}

#[derive(Debug)]
pub struct Split {
    pub number: u32,
    /// All folds of the first repeat, then those of the next.
    pub folds: Vec<Fold>,
    pub repeats: usize,
    /// All rows, where some are in no fold's training rows. The fit on them is the one that serves.
    pub refit: Option<Fold>,
    /// The rows that some fold holds out, ascending.
    pub scored: Vec<u32>,
    /// For the scored rows.
    pub truth: Truth,
    combiner_halves: OnceLock<[Truth; 2]>,
}

impl Split {
    /// `number` tells the splits of one experiment apart.
    pub fn new(task: &Task, number: u32, repeats: usize) -> Self {
        let (rows, seed): (Vec<u32>, _) =
            ((0..task.truth.rows() as u32).collect(), task.seed("split").at(number.into()));
        let seeded = |seed: Seed| sides(task, &rows, seed).into_iter().zip((0..).map(move |part| seed.at(part)));
        let all: Vec<_> = (0..repeats as u64).flat_map(|repeat| seeded(seed.at(repeat))).collect();
        let mut scored: Vec<u32> = all.iter().flat_map(|((held_out, _), _)| held_out).copied().collect();
        scored.sort();
        scored.dedup();
        let mut places = vec![0; rows.len()];
        scored.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        let fold = |(sides, seed): ((Vec<u32>, _), _)| {
            let places = sides.0.iter().map(|&row| places[row as usize]).collect();
            Fold::new(seed, sides, places)
        };
        let is_hurried = task.params.time_limit_s.is_some() && rows.len() >= ROWS_NOT_TO_REFIT;
        let refits = task.times.is_some() || (task.params.folds == 1 && !is_hurried);
        Self {
            number,
            folds: all.into_iter().map(fold).collect(),
            repeats,
            refit: refits.then(|| Fold::new(seed.named("refit"), (Vec::new(), rows), Vec::new())),
            truth: task.truth.select(&scored),
            scored,
            combiner_halves: OnceLock::new(),
        }
    }

    /// How many models of each learner predict new rows.
    pub fn serving_models(&self) -> usize {
        if self.refit.is_some() { 1 } else { self.folds.len() }
    }

    /// How many of those it needs to be as good as its out-of-fold predictions.
    pub fn fewest_models(&self) -> usize {
        if self.refit.is_some() { 1 } else { self.repeats }
    }

    /// Folds keep threads busy by themselves. A lone held-out part means a large table, whose fits
    /// are too few and too long for that, and large enough to share among several threads.
    pub fn threads_per_fit(&self, threads: usize) -> usize {
        if self.folds.len() == 1 { threads.min(8) } else { 1 }
    }

    /// The halves on which every ensemble's combiner is fitted, each to predict the other.
    pub fn combiner_halves(&self, task: &Task) -> &[Truth; 2] {
        self.combiner_halves.get_or_init(|| self.halves(task.seed("combiner halves")))
    }

    /// Two stratified halves of the scored rows: the same answers, with the other half's weights at 0.
    pub fn halves(&self, seed: Seed) -> [Truth; 2] {
        let dealt = self.deal(2, seed);
        [0, 1].map(|half| self.truth.masked(|row| dealt[row] == half))
    }

    /// The part of each scored row.
    pub fn deal(&self, parts: usize, seed: Seed) -> Vec<u32> {
        let places: Vec<u32> = (0..self.truth.rows() as u32).collect();
        folds::deal(&self.truth.labels, self.truth.groups.as_deref(), &places, parts, seed)
    }
}

/// In a split by time, the share of the rows that comes before the first fold and is only ever trained on.
pub fn past_share(folds: usize) -> f64 {
    if folds == 1 { 1.0 - 1.0 / HOLDOUT_PARTS as f64 } else { 0.5 }
}

/// The held-out and the training rows of each fold of one repeat. Few rows, groups or times give fewer folds.
fn sides(task: &Task, rows: &[u32], seed: Seed) -> Vec<(Vec<u32>, Vec<u32>)> {
    let (count, groups) = (task.params.folds, task.truth.groups.as_deref());
    if let Some(times) = &task.times {
        return folds::forward(times, groups, past_share(count), count);
    }
    let dealt = folds::deal(&task.truth.labels, groups, rows, if count == 1 { HOLDOUT_PARTS } else { count }, seed);
    let parts = if count == 1 { vec![fairest_part(&task.truth, &dealt)] } else { (0..count as u32).collect() };
    parts.into_iter().map(|part| folds::take_part(rows, &dealt, part)).filter(|sides| !sides.0.is_empty()).collect()
}

/// Rare classes and large groups make the parts unequal. This one has the most classes, and then the most even size.
fn fairest_part(truth: &Truth, dealt: &[u32]) -> u32 {
    let mut counts = vec![vec![0; truth.classes]; HOLDOUT_PARTS];
    dealt.iter().zip(&truth.labels).for_each(|(&part, &label)| counts[part as usize][label as usize] += 1);
    let unfairness = |&part: &usize| {
        let absent = counts[part].iter().filter(|&&rows| rows == 0).count();
        (absent, counts[part].iter().sum::<usize>().abs_diff(truth.rows() / HOLDOUT_PARTS))
    };
    (0..HOLDOUT_PARTS).min_by_key(unfairness).unwrap_or(0) as u32
}
