//! Predicts rows in which one column has been changed, each by the fold models that held it out.
//! A member that does not read the column keeps its prediction from the archive.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::allowance::Allowance;
use super::draws::Draws;
use crate::compute::Interrupted;
use crate::evolve::genome::Shares;
use crate::evolve::lab::Lab;
use crate::evolve::training::{Entry, Split};
use crate::features::{Frame, GroupTable, RowBlock, Wiring};
use crate::learners::FitError;
use crate::metrics::{Probabilities, Truth};
use crate::model::{FoldModel, Model};

/// Keeps one sure and wrong prediction from outweighing all others.
const LEAST_PROBABILITY: f32 = 1e-6;

/// One column of one draw's row, set to its donor's value.
#[derive(Clone, Copy)]
pub struct Probe {
    pub column: usize,
    pub draw: u32,
}

struct Reader<'a> {
    entry: &'a Entry,
    folds: Arc<[FoldModel]>,
    /// For each column, whether any of its folds reads it.
    reads: Vec<bool>,
    /// The work of predicting one row.
    cost: f64,
}

pub struct Prober<'a> {
    frame: &'a Frame,
    split: &'a Split,
    model: &'a Model,
    draws: &'a Draws,
    spans: Vec<Range<usize>>,
    members: Vec<Reader<'a>>,
    /// For each scored row and then each repeat, the fold that holds it out.
    folds: Vec<u32>,
}

impl<'a> Prober<'a> {
    pub fn new(lab: &'a Lab, shares: &Shares, model: &'a Model, draws: &'a Draws) -> Result<Self, FitError> {
        let (frame, split, spans) = (&*lab.task.frame, &lab.archive.split, model.encoder.spans());
        let reader = |entry: &'a Entry| {
            let folds = entry.models(&lab.judge())?.folds;
            let mut is_read = vec![false; frame.features().len()];
            folds.iter().flat_map(|fold| fold.inputs.sources()).for_each(|at| is_read[at as usize] = true);
            let reads = spans.iter().map(|span| is_read[span.clone()].contains(&true)).collect();
            Ok(Reader { entry, folds, reads, cost: lab.budget.per_prediction(&entry.gene) })
        };
        let members =
            shares.iter().map(|(gene, _)| reader(lab.archive.entry(gene))).collect::<Result<_, FitError>>()?;
        let (mut folds, mut repeat_of) = (vec![0; split.scored.len() * split.repeats], vec![0; split.scored.len()]);
        for (number, fold) in split.folds.iter().enumerate() {
            for place in fold.places.iter().map(|&place| place as usize) {
                folds[place * split.repeats + repeat_of[place]] = number as u32;
                repeat_of[place] += 1;
            }
        }
        Ok(Self { frame, split, model, draws, spans, members, folds })
    }

    /// The work of one probe of a column.
    pub fn cost(&self, column: usize) -> f64 {
        let readers = self.members.iter().filter(|member| member.reads[column]);
        readers.map(|member| member.cost * self.split.repeats as f64).sum()
    }

    /// The rows of the frame that the first `count` draws stand for.
    pub fn rows(&self, count: usize) -> Vec<u32> {
        (0..count.min(self.draws.len()) as u32)
            .map(|draw| self.split.scored[self.draws.get(draw).place as usize])
            .collect()
    }

    /// Whether the donor's value differs from the row's own. In a sparse column it seldom does, which saves the prediction.
    pub fn changes(&self, probe: Probe) -> bool {
        let draw = self.draws.get(probe.draw);
        let differs = |feature| self.value(draw.place, feature).to_bits() != self.value(draw.donor, feature).to_bits();
        self.spans[probe.column].clone().any(differs)
    }

    fn value(&self, place: u32, feature: usize) -> f32 {
        self.frame.features()[feature].values()[self.split.scored[place as usize] as usize]
    }

    /// How much each probe raises its row's log loss; None for those that the allowance cut short.
    pub fn rises(&self, probes: &[Probe], allowance: &Allowance) -> Vec<Option<f32>> {
        // Enough for each fold to predict a block of useful size, and few enough to share among threads.
        let folds = self.split.folds.len() / self.split.repeats;
        let size = probes.len().div_ceil(8).clamp(16 * folds, 128 * folds);
        let rises_of = |probes: &[Probe]| match self.rises_of(probes, allowance) {
            Ok(rises) => rises.into_iter().map(Some).collect(),
            Err(Interrupted) => vec![None; probes.len()],
        };
        probes.par_chunks(size).with_max_len(1).map(rises_of).collect::<Vec<Vec<_>>>().concat()
    }

    fn rises_of(&self, probes: &[Probe], allowance: &Allowance) -> Result<Vec<f32>, Interrupted> {
        allowance.check()?;
        let places: Vec<u32> = probes.iter().map(|probe| self.draws.get(probe.draw).place).collect();
        let mut predicted: Vec<_> =
            self.members.iter().map(|member| member.entry.predictions.select(&places)).collect();
        let before = self.losses(&predicted, &places);
        for (member, predicted) in self.members.iter().zip(&mut predicted) {
            let cells = predicted.values_mut().iter_mut().zip(probes.iter().cycle());
            cells.filter(|(_, probe)| member.reads[probe.column]).for_each(|(p, _)| *p = 0.0);
        }
        let mut by_fold = vec![Vec::new(); self.split.folds.len()];
        for (at, &place) in places.iter().enumerate() {
            let folds = &self.folds[place as usize * self.split.repeats..][..self.split.repeats];
            folds.iter().for_each(|&fold| by_fold[fold as usize].push((at, probes[at])));
        }
        for (fold, probes) in by_fold.iter().enumerate().filter(|(_, probes)| !probes.is_empty()) {
            self.add_fold(fold, probes, &mut predicted, allowance)?;
        }
        Ok(self.losses(&predicted, &places).into_iter().zip(before).map(|(after, before)| after - before).collect())
    }

    /// Adds a fold's part to each member's predictions. Each of `probes` comes with its place among those.
    fn add_fold(
        &self,
        fold: usize,
        probes: &[(usize, Probe)],
        predicted: &mut [Probabilities],
        allowance: &Allowance,
    ) -> Result<(), Interrupted> {
        let all = self.matrix(probes);
        for (member, total) in self.members.iter().zip(predicted) {
            allowance.check()?;
            let read: Vec<usize> = (0..probes.len()).filter(|&row| member.reads[probes[row].1.column]).collect();
            if read.is_empty() {
                continue;
            }
            let some = (read.len() < probes.len()).then(|| all.select(Axis(0), &read));
            let (matrix, model) = (some.as_ref().unwrap_or(&all).as_standard_layout(), &member.folds[fold]);
            let (mut wiring, tables) = (Wiring::new(matrix.ncols()), &self.model.groups);
            let plug = model.connect(&mut wiring);
            let block = wiring.complete(RowBlock::of(matrix.view()), |key, block, groups| {
                tables[GroupTable::place(tables, &wiring.keys()[key])].look_up(block, groups);
            });
            let part = model.predict(&block, &plug);
            for class in 0..part.classes() {
                for (&row, p) in read.iter().zip(part.class(class)) {
                    total.class_mut(class)[probes[row].0] += p / self.split.repeats as f32;
                }
            }
        }
        Ok(())
    }

    fn matrix(&self, probes: &[(usize, Probe)]) -> Array2<f32> {
        let draws = || probes.iter().map(|(_, probe)| (self.draws.get(probe.draw), probe.column));
        let mut matrix =
            self.frame.matrix(&draws().map(|(draw, _)| self.split.scored[draw.place as usize]).collect::<Vec<_>>());
        for (mut row, (draw, column)) in matrix.rows_mut().into_iter().zip(draws()) {
            self.spans[column].clone().for_each(|feature| row[feature] = self.value(draw.donor, feature));
        }
        matrix
    }

    fn losses(&self, members: &[Probabilities], places: &[u32]) -> Vec<f32> {
        losses(&self.model.combine(members), &self.split.truth, places)
    }
}

/// The log loss of each prediction, which is for the row of `truth` at its place.
pub fn losses(predicted: &Probabilities, truth: &Truth, places: &[u32]) -> Vec<f32> {
    let hit = |(row, &place): (usize, &u32)| predicted.get(row, truth.labels[place as usize] as usize);
    places.iter().enumerate().map(hit).map(|hit| -hit.max(LEAST_PROBABILITY).ln()).collect()
}
