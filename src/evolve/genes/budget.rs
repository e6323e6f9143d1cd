//! What a gene will cost, what it may cost, and how to make it cheaper.
//!
//! Costs are counted work. Only a run with a time limit corrects them by the clock, so a run
//! without one is the same on any machine and any number of threads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::slimming::Tariff;
use super::{Draft, Gene, GeneSpace, Subset};
use crate::compute::Stop;
use crate::evolve::task::Task;
use crate::evolve::training::{Report, Split};
use crate::features::{Derivation, FeatureKind};
use crate::learners::{Family, Shape};

/// No learner is cut below this many training rows.
const FEWEST_ROWS: usize = 200;

/// For each family, decayed sums of what its genes took and of what was expected.
pub type Pace = BTreeMap<Family, (f64, f64)>;

#[derive(Debug)]
pub struct Budget {
    kinds: Vec<FeatureKind>,
    /// Of one fit on every feature.
    pub shape: Shape,
    fits: f64,
    has_one_fold: bool,
    predicted_rows: f64,
    most_per_fit: f64,
    deadline: Option<Instant>,
    clock: Stop,
    threads: f64,
    /// How many threads one gene can keep busy.
    threads_per_gene: f64,
    /// What was left at the start.
    total: f64,
    /// What all learners have taken so far.
    pub spent: f64,
    pub pace: Pace,
    pub tariff: Tariff,
}

impl Budget {
    pub fn new(task: &Task, split: &Split, deadline: Option<Instant>, clock: &Stop, threads: usize) -> Self {
        let kinds = task.frame.kinds();
        let fitted = || split.folds.iter().chain(&split.refit).map(|fold| fold.train.len());
        let budget = Self {
            shape: Shape::new(&kinds, fitted().sum::<usize>() / fitted().count(), task.truth.classes),
            kinds,
            fits: fitted().count() as f64,
            has_one_fold: split.folds.len() == 1,
            predicted_rows: split.folds.iter().map(|fold| fold.held_out.len() as f64).sum(),
            most_per_fit: task.params.max_fit_ms.map_or(f64::INFINITY, |milliseconds| milliseconds * 1e6),
            deadline,
            clock: clock.clone(),
            threads: threads as f64,
            threads_per_gene: (split.folds.len() * split.threads_per_fit(threads)) as f64,
            total: 0.0,
            spent: 0.0,
            pace: BTreeMap::new(),
            tariff: Tariff::new(task, split),
        };
        Self { total: budget.left(), ..budget }
    }

    /// The work that all threads can still do, in nanoseconds. Infinite with no time limit.
    fn left(&self) -> f64 {
        self.deadline.map_or(f64::INFINITY, |deadline| {
            deadline.saturating_duration_since(self.clock.now()).as_nanos() as f64 * self.threads
        })
    }

    /// 1 with no time limit.
    pub fn share_left(&self) -> f64 {
        if self.is_timed() { self.left() / self.total.max(1.0) } else { 1.0 }
    }

    /// Infinite with no time limit.
    pub fn share_of_limit(&self, share: f64) -> f64 {
        share * self.total
    }

    /// The most that a gene may cost if it is to take at most `share` of a time limit, and end in time.
    pub fn allowance(&self, share: f64) -> f64 {
        let in_time = 0.6 * self.left() * (self.threads_per_gene / self.threads).min(0.7);
        // One held-out part is for data so large that a few good learners beat many hurried ones.
        let share = if self.has_one_fold { 2.5 * share } else { share };
        (share * self.total).min(in_time).min(self.most_per_fit * self.fits)
    }

    /// How many genes to train before sizing more: few, but enough to keep every thread busy.
    pub fn wave(&self) -> usize {
        let fewest = if self.has_one_fold { 1 } else { 5 };
        // Only a run against the clock may depend on the threads.
        if self.is_timed() { ((self.threads / self.threads_per_gene) as usize).max(fewest) } else { fewest }
    }

    /// By the cost models alone, for all folds.
    fn modelled(&self, draft: &Draft) -> f64 {
        let shape = self.shape_of(draft);
        let work = draft.recipe().cost(&shape);
        let per_row = |derivation: &Derivation| if derivation.depends_on_fold() { 45.0 * self.fits } else { 40.0 };
        let deriving = draft.derived.iter().map(per_row).sum::<f64>() * self.shape.rows as f64;
        self.fits * (work.fit + 2e4) + deriving + self.predicted_rows * self.per_prediction(draft)
    }

    /// The seconds that all threads take to predict `rows` new rows with each of the `models` of a gene.
    pub fn predicting(&self, draft: &Draft, models: usize, rows: usize) -> f64 {
        self.per_prediction(draft) * (models * rows) as f64 / self.threads / 1e9
    }

    /// By the cost models alone, for one row and one fold's model.
    pub fn per_prediction(&self, draft: &Draft) -> f64 {
        let shape = self.shape_of(draft);
        draft.recipe().cost(&shape).predict_row + 2.0 * (self.kinds.len() + shape.features()) as f64
    }

    /// What a gene is expected to take, given how its family has run so far.
    pub fn expected(&self, draft: &Draft) -> f64 {
        // Boosters mostly stop well before their last round, except on very many rows.
        let usual = if draft.is_gradient_booster() { (0.5 + self.shape.rows as f64 / 4e5).min(1.0) } else { 1.0 };
        self.modelled(draft) * self.pace.get(&draft.family).map_or(usual, |(taken, modelled)| taken / modelled)
    }

    /// The work that a learner took. Its family's later estimates learn from it.
    pub fn charge(&mut self, report: &Report) -> f64 {
        let modelled = self.modelled(&report.gene) * report.fold_share;
        let rounds = report.gene.number("rounds").filter(|_| report.rounds_run > 0.0);
        let counted = modelled * rounds.map_or(1.0, |rounds| report.rounds_run / rounds);
        let taken = if self.is_timed() { report.seconds * 1e9 } else { counted };
        let pace = self.pace.entry(report.gene.family).or_default();
        *pace = (0.7 * pace.0 + taken, 0.7 * pace.1 + modelled);
        self.spent += taken;
        self.learn_price(report);
        taken
    }

    pub fn is_timed(&self) -> bool {
        self.deadline.is_some()
    }

    /// Makes the learner quicker, short of dropping rows, until it is within `allowance`, and sizes it for `part`
    /// of the room. Says whether it is within the allowance and the room.
    pub fn trim(&self, draft: &mut Draft, allowance: f64, part: f64, space: &GeneSpace) -> bool {
        draft.params = draft.recipe().params();
        space.confine(draft);
        // Enough rounds for early stopping to be what ends it. More rows support longer boosting.
        if let Some(rate) = draft.number("learning_rate").filter(|_| draft.is_gradient_booster()) {
            let reach = (2.4 * (self.shape.rows as f64).cbrt()).clamp(16.0, 80.0);
            draft.params.insert("rounds".to_owned(), ((reach / rate) as u64).into());
        }
        let has_room = self.slim(draft, part, space);
        while self.expected(draft) > allowance {
            let before = self.expected(draft);
            hurry(draft);
            space.confine(draft);
            if self.expected(draft) >= before {
                return false;
            }
        }
        has_room
    }

    /// The nearest gene to `draft` that is within `allowance` and `part` of the room, on fewer rows if need be.
    pub fn afford(&self, mut draft: Draft, allowance: f64, part: f64, space: &GeneSpace) -> Arc<Gene> {
        self.trim(&mut draft, allowance, part, space);
        self.sample_while(draft, |draft| self.expected(draft) > allowance || self.keeps_too_many_rows(draft, part))
    }

    /// The same learner, on few enough rows to be within `allowance`.
    pub fn sample_rows(&self, draft: Draft, allowance: f64) -> Arc<Gene> {
        self.sample_while(draft, |draft| self.expected(draft) > allowance)
    }

    fn sample_while(&self, mut draft: Draft, is_too_large: impl Fn(&Draft) -> bool) -> Arc<Gene> {
        let mut rows = self.shape.rows;
        while is_too_large(&draft) && rows > FEWEST_ROWS {
            rows = (rows * 2 / 3).max(FEWEST_ROWS);
            draft.max_rows = Some(rows);
        }
        draft.seal()
    }

    fn shape_of(&self, draft: &Draft) -> Shape {
        let mut kinds = match &draft.subset {
            Subset::All => self.kinds.clone(),
            Subset::Listed(features) => features.iter().map(|&feature| self.kinds[feature as usize]).collect(),
            Subset::Best(count) => (0..*count).map(|at| self.kinds[at * self.kinds.len() / count]).collect(),
        };
        kinds.extend(draft.derived.iter().map(|derivation| match derivation {
            Derivation::Combination { .. } => FeatureKind::Categorical { levels: self.shape.rows.div_ceil(8) as u32 },
            _ => FeatureKind::Numeric,
        }));
        Shape::new(&kinds, draft.max_rows.unwrap_or(self.shape.rows), self.shape.classes)
    }
}

/// Takes a quarter off the work: fewer and larger boosting steps, fewer trees, or fewer epochs.
fn hurry(draft: &mut Draft) {
    const FASTEST_RATE: f64 = 0.25;
    let rate = draft.number("learning_rate").filter(|_| draft.is_gradient_booster());
    for (name, fewest) in [("rounds", 60.0), ("trees", 32.0), ("epochs", 4.0)] {
        let Some(count) = draft.number(name).filter(|&count| count > fewest) else { continue };
        draft.params.insert(name.to_owned(), ((count * 0.75).max(fewest) as u64).into());
        if let Some(rate) = rate.filter(|&rate| rate < FASTEST_RATE) {
            draft
                .params
                .insert("learning_rate".to_owned(), ((rate / 0.75 * 1e3).ceil() / 1e3).min(FASTEST_RATE).into());
        }
    }
}
