//! Permutation importance: how much the out-of-fold log loss rises when a row takes a column's value
//! from another row. It is measured in waves, first for as many columns as can be afforded and then
//! more closely for those that may matter most, until its share of the run is spent.

mod allowance;
mod apart;
mod draws;
mod probes;

use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;

pub use allowance::{Allowance, SHARE};
pub use apart::measure_apart;
use draws::Draws;
use probes::{Probe, Prober};

use super::genome::Shares;
use super::lab::Lab;
use crate::features::relevance;
use crate::learners::FitError;
use crate::metrics::{DecisionRule, Estimate, Predictions};
use crate::model::{ColumnImportance, Importance, Model};

/// Fewer changed rows than this give no interval worth stating.
const FIRST_PROBES: usize = 40;
/// A column so sparse that a sample of the rows changes it less often has not been measured.
const FEWEST_CHANGES: usize = 10;
/// The work of passing over a draw, apart from any prediction.
const DRAW_COST: f64 = 10.0;
/// Rows × features that are looked at to choose the columns to measure first.
const SCREENED_CELLS: usize = 1_000_000;

/// What is known of one column so far.
struct Column {
    features: Range<usize>,
    /// The work of one probe; 0 if no member reads the column.
    cost: f64,
    /// How many of the draws it has been through.
    reached: usize,
    /// The draws that changed its value, each with the rise in its row's loss. Any other's rise is 0.
    rises: Vec<(u32, f32)>,
    /// With the count of rows behind it.
    estimate: Option<(Estimate, usize)>,
}

struct Study<'a> {
    prober: Prober<'a>,
    draws: &'a Draws,
    columns: Vec<Column>,
    allowance: Allowance,
}

/// `model` is made of `shares`, in their order. Call it inside the pool.
pub fn measure(lab: &Lab, shares: &Shares, model: &Model, allowance: Allowance) -> Result<Importance, FitError> {
    let began = Instant::now();
    let draws = Draws::new(&lab.archive.split.truth, widening(lab, shares), lab.task.seed("importance"));
    let (prober, spans) = (Prober::new(lab, shares, model, &draws)?, model.encoder.spans());
    let column =
        |(at, features)| Column { features, cost: prober.cost(at), reached: 0, rises: Vec::new(), estimate: None };
    let columns = spans.into_iter().enumerate().map(column).collect();
    let mut study = Study { prober, draws: &draws, columns, allowance };
    let order = study.likeliest_first(lab);
    study.allowance.begin();
    study.survey(&order);
    study.refine();
    tracing::debug!(seconds = began.elapsed().as_secs_f64(), "measured importance");
    Ok(report(&study.columns, &draws, model))
}

/// Folds train on one another's rows, which adds to the variance of a rise in loss as it does to that of a score.
fn widening(lab: &Lab, shares: &Shares) -> f64 {
    lab.task
        .method()
        .widening(&lab.archive.split.truth, &Predictions::new(lab.archive.mix(shares), DecisionRule::Likeliest))
}

impl Study<'_> {
    /// The columns that are read, by how much each says about the target by itself.
    fn likeliest_first(&self, lab: &Lab) -> Vec<usize> {
        let (features, truth) = (lab.task.frame.features(), &lab.task.truth);
        let mut rows = self.prober.rows((SCREENED_CELLS / features.len()).clamp(200, 2000));
        rows.sort_unstable();
        rows.dedup();
        let score = |feature: usize| relevance::anova_f(&features[feature], &truth.labels, truth.classes, &rows);
        let scores: Vec<f64> =
            self.columns.par_iter().map(|column| column.features.clone().map(score).fold(0.0, f64::max)).collect();
        relevance::ranked(&scores).into_iter().map(|at| at as usize).filter(|&at| self.columns[at].cost > 0.0).collect()
    }

    /// A first figure for every column if that can be afforded; else for those that half of the allowance covers.
    fn survey(&mut self, mut waiting: &[usize]) {
        while !waiting.is_empty() {
            let mut wave = self.affordable(waiting, self.allowance.left());
            if wave.len() < waiting.len() {
                // A step at a time, because the clock may yet show that all of them fit.
                let (total, left) = (self.allowance.total(), self.allowance.left());
                let count = self.affordable(waiting, (left - total / 2.0).min(total / 5.0)).len();
                wave.truncate(count.max(usize::from(self.allowance.is_untouched())));
            }
            if wave.is_empty() {
                return;
            }
            self.run(&wave);
            waiting = &waiting[wave.len()..];
        }
    }

    /// Doubles the probes of the measured columns: of all while that fits, then of those with the highest bounds.
    fn refine(&mut self) {
        loop {
            let (left, high) = (self.allowance.left(), |at: usize| Some(self.columns[at].estimate?.0.high));
            let is_open = |at: usize| self.columns[at].reached < self.draws.len() && self.next_cost(at) <= left;
            let mut open: Vec<_> =
                (0..self.columns.len()).filter(|&at| is_open(at)).filter_map(|at| Some((at, high(at)?))).collect();
            open.sort_by(|a, b| b.1.total_cmp(&a.1));
            let mut wave: Vec<usize> = open.into_iter().map(|(at, _)| at).collect();
            if self.affordable(&wave, left).len() < wave.len() {
                wave.truncate(self.affordable(&wave, left / 2.0).len().max(1));
            }
            if wave.is_empty() {
                return;
            }
            self.run(&wave);
        }
    }

    fn next_probes(&self, at: usize) -> usize {
        self.columns[at].rises.len().max(FIRST_PROBES)
    }

    fn next_cost(&self, at: usize) -> f64 {
        self.next_probes(at) as f64 * self.columns[at].cost
    }

    /// The first of `columns`, as many as `room` covers.
    fn affordable(&self, columns: &[usize], mut room: f64) -> Vec<usize> {
        let fits = |&at: &usize| {
            room -= self.next_cost(at);
            room >= 0.0
        };
        columns.iter().copied().take_while(fits).collect()
    }

    /// Takes each column of `wave` through more of the draws. One that is cut short stays as it was.
    fn run(&mut self, wave: &[usize]) {
        let changes = |&at: &usize| {
            let draws = self.columns[at].reached as u32..self.draws.len() as u32;
            let changed = draws.filter(|&draw| self.prober.changes(Probe { column: at, draw }));
            changed.take(self.next_probes(at)).map(|draw| Probe { column: at, draw }).collect()
        };
        let planned: Vec<Vec<Probe>> = wave.par_iter().map(changes).collect();
        let mut rises = self.prober.rises(&planned.concat(), &self.allowance).into_iter();
        let mut advanced = vec![false; self.columns.len()];
        for (&at, probes) in wave.iter().zip(planned) {
            let (is_last, column) = (probes.len() < self.next_probes(at), &mut self.columns[at]);
            self.allowance.spend(probes.len() as f64 * column.cost);
            let found: Vec<_> =
                probes.iter().zip(&mut rises).filter_map(|(probe, rise)| Some((probe.draw, rise?))).collect();
            if found.len() == probes.len() {
                column.reached = found.last().filter(|_| !is_last).map_or(self.draws.len(), |last| last.0 as usize + 1);
                column.rises.extend(found);
                self.allowance.spend(column.reached as f64 * DRAW_COST);
                advanced[at] = true;
            }
        }
        let advanced = self.columns.par_iter_mut().zip(advanced).filter(|(_, is_advanced)| *is_advanced);
        advanced.for_each(|(column, _)| column.estimate = self.draws.mean(column.reached, &column.rises));
    }
}

fn report(columns: &[Column], draws: &Draws, model: &Model) -> Importance {
    let unread = (Estimate { value: 0.0, low: 0.0, high: 0.0 }, draws.population());
    let mut importance = Importance::default();
    for ((name, _), column) in model.schema().columns().zip(columns) {
        let is_telling = |&(_, rows): &(Estimate, usize)| column.rises.len() >= FEWEST_CHANGES || rows == unread.1;
        match column.estimate.filter(is_telling).or((column.cost == 0.0).then_some(unread)) {
            Some((increase, rows)) => {
                importance.columns.push(ColumnImportance { column: name.to_owned(), increase, rows })
            }
            None => importance.unmeasured.push(name.to_owned()),
        }
    }
    importance.columns.sort_by(|a, b| b.increase.value.total_cmp(&a.increase.value));
    importance
}
