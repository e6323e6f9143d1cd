//! Where genes become trained learners: the archive, the budget, and the record of every trial.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fitness::{CombinedCache, Judge};
use super::genes::{Budget, Draft, Gene, GeneSpace};
use super::history::{Trial, TrialStatus};
use super::task::Task;
use super::training::{self, Archive, Ending, Race, Split};
use super::{SearchError, latency};
use crate::compute::{Stop, TrainingPool};
use crate::learners::Hyperparameters;

/// What a learner may cost, in nanoseconds, when time is already up and there is no model.
const LAST_RESORT: f64 = 2e7;

pub struct Lab {
    pub task: Task,
    pub pool: TrainingPool,
    pub space: GeneSpace,
    pub budget: Budget,
    pub archive: Archive,
    cache: CombinedCache,
    /// For work that a model cannot do without.
    pub patient: Stop,
    pub trials: Vec<Trial>,
}

/// What came of a batch of genes.
#[derive(Debug, Default)]
pub struct Tally {
    /// Each new learner with the work that it took.
    pub newcomers: Vec<(Arc<Gene>, f64)>,
    pub reused: usize,
    pub was_interrupted: bool,
}

impl Lab {
    pub fn new(task: Task, pool: TrainingPool, deadline: Option<Instant>, stop: &Stop) -> Self {
        let split = Split::new(&task, 0, task.params.repeats);
        let budget = Budget::new(&task, &split, deadline, stop, pool.threads());
        let space = GeneSpace::new(&task, &budget.shape, stop);
        Self {
            task,
            pool,
            space,
            budget,
            archive: Archive::new(split),
            cache: CombinedCache::default(),
            patient: stop.until_abandoned(),
            trials: Vec::new(),
        }
    }

    pub fn judge(&self) -> Judge<'_> {
        Judge {
            task: &self.task,
            archive: &self.archive,
            cache: &self.cache,
            room: self.task.room,
            stop: &self.patient,
        }
    }

    /// Trains those of `genes` that are new to the current split.
    pub fn train(
        &mut self,
        genes: impl IntoIterator<Item = Arc<Gene>>,
        race: Option<&Race>,
        stop: &Stop,
        generation: u32,
    ) -> Tally {
        let mut seen = BTreeSet::new();
        let mut genes: Vec<Arc<Gene>> =
            genes.into_iter().filter(|gene| seen.insert(gene.id) && !self.archive.has_tried(gene)).collect();
        // The longest first keeps every thread busy to the end; against the clock, the order given is the order of need.
        if !self.budget.is_timed() {
            genes.sort_by_cached_key(|gene| std::cmp::Reverse(self.budget.expected(gene) as u64));
        }
        let mut tally = Tally { reused: seen.len() - genes.len(), ..Tally::default() };
        for report in training::train(&genes, &self.task, &mut self.archive, race, &self.pool, stop, generation) {
            self.trials.extend(Trial::new(&report, &self.task, &self.archive, generation));
            match report.ending {
                Ending::Interrupted => tally.was_interrupted = true,
                Ending::Failed(_) => tally.newcomers.push((report.gene.clone(), self.budget.expected(&report.gene))),
                Ending::Trained | Ending::Dropped | Ending::TooSlow => {
                    tally.newcomers.push((report.gene.clone(), self.budget.charge(&report)))
                }
            }
        }
        tally
    }

    /// Moves to another split and trains `genes` on it. Nothing is carried over. If it is
    /// interrupted, or nothing can be trained, the old split stays.
    pub fn resplit(
        &mut self,
        split: Split,
        genes: impl IntoIterator<Item = Arc<Gene>>,
        stop: &Stop,
        generation: u32,
    ) -> Tally {
        let fresh = self.archive.successor(split);
        let old = std::mem::replace(&mut self.archive, fresh);
        let tally = self.train(genes, None, stop, generation);
        if tally.was_interrupted || self.archive.entries().next().is_none() {
            self.archive = old;
        } else {
            self.cache = CombinedCache::default();
        }
        tally
    }

    /// Makes sure that there is a trained learner, however little time the search was given.
    /// Under `max_predict_us` it tries the smallest learner of each family, from the cheapest to serve.
    pub fn ensure_a_learner(&mut self) -> Result<Arc<Gene>, SearchError> {
        let mut families = self.space.families();
        loop {
            if let Some(best) = self.archive.best_first().next() {
                return Ok(best.clone());
            }
            let plain = |family| Draft::new(family, Hyperparameters::new());
            let cost = |draft: &Draft| match self.task.params.max_predict_us {
                Some(_) => self.budget.likely_price(draft),
                None => self.budget.expected(draft),
            };
            families.sort_by_cached_key(|&family| std::cmp::Reverse(cost(&plain(family)) as u64));
            let family = families.pop().ok_or_else(|| self.why_no_learner())?;
            let gene = self.budget.afford(plain(family), LAST_RESORT, 0.0, &self.space);
            self.train([gene], None, &self.patient.clone(), 0);
        }
    }

    fn why_no_learner(&self) -> SearchError {
        let too_slow = self.trials.iter().filter(|trial| trial.status == TrialStatus::TooSlow);
        if let Some(least) = too_slow.filter_map(|trial| trial.predict_us).min_by(f64::total_cmp) {
            return latency::out_of_reach(Duration::from_secs_f64(least / 1e6), self.task.fixed_cost).into();
        }
        let reason = |trial: &Trial| Some(format!("{}: {}", trial.family.name(), trial.error.as_ref()?));
        SearchError::NoLearner(self.trials.iter().rev().find_map(reason).unwrap_or_default())
    }
}
