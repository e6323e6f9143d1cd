//! The training loop: its schedules, the split of a batch among threads, and early stopping.

use std::f32::consts::{PI, TAU};
use std::iter::zip;

use ndarray::Array2;

use super::Mlp;
use super::adam::Adam;
use super::batches::Batches;
use super::inputs::Inputs;
use super::network::Network;
use super::pass::TrainingPass;
use super::periodic::VECTOR_ROWS;
use crate::compute::{Interrupted, map_parts};
use crate::learners::Problem;
use crate::learners::units::Units;

/// Early stopping holds out one of at least this many inner folds, of about `MOST_HELD_UNITS` at most.
const INNER_FOLDS: usize = 8;
const MOST_HELD_UNITS: usize = 5000;
/// It looks at them this often in a whole run, and gives up after `PATIENCE` looks with no gain.
const LOOKS: usize = 24;
const PATIENCE: usize = 10;
/// A part of a batch is worth a thread from this many rows, and this many products of a row and a weight.
const PART_ROWS: usize = 64;
const PART_PRODUCTS: usize = 1 << 20;

/// `settings` are canonical.
pub fn train(settings: &Mlp, problem: &Problem) -> Result<Network, Interrupted> {
    let (rows, held) = split(problem, settings.early_stopping);
    let inputs = Inputs::fit(problem, &rows, settings.scaling, settings.waves > 0)?;
    let mut network = Network::new(settings, inputs, problem);
    let (parts, part_rows) = split_batch(settings.batch.min(rows.len()), network.layers.iter().map(Array2::len).sum());
    let steps = settings.epochs.saturating_mul(rows.len()).div_ceil(parts * part_rows);
    let mut passes: Vec<_> = (0..parts).map(|_| TrainingPass::new(&network, part_rows)).collect();
    let mut batches = Batches::new(problem, &rows, network.inputs.cells());
    let (mut adam, mut best) = (Adam::new(&network), Best { network: None, loss: f32::INFINITY, misses: 0 });
    let dropout_seed = problem.seed.named("dropout");
    for step in 0..steps {
        problem.stop.check()?;
        for pass in &mut passes {
            batches.deal(&network.inputs, pass.pass.cells(), &mut pass.labels, &mut pass.weights)?;
        }
        let progress = (step as f32 + 0.5) / steps as f32;
        let (rate, fade) = (settings.learning_rate * cycle(progress, settings.cycles), fade(progress));
        map_parts(problem.threads, zip(step * parts.., &mut passes), |(turn, pass)| {
            pass.run(&network, settings.dropout * fade, dropout_seed.at(turn as u64));
        });
        adam.step(&mut network, &mut passes, rate, settings.weight_decay * fade);
        let is_look = !held.is_empty() && (steps - 1 - step).is_multiple_of(steps.div_ceil(LOOKS));
        if is_look && best.is_done_after(&network, mean_loss(&network, problem, &held)?) {
            break;
        }
    }
    Ok(best.network.unwrap_or(network))
}

/// The rows to learn from and those to stop on. A handful of units has none to spare.
fn split(problem: &Problem, holds_out: bool) -> (Vec<u32>, Vec<u32>) {
    let units = if holds_out { Units::of(problem).count() } else { 0 };
    if units < 4 * INNER_FOLDS {
        return (problem.rows.to_vec(), Vec::new());
    }
    let folds = problem.inner_folds(INNER_FOLDS.max(units / MOST_HELD_UNITS));
    let part =
        |is_held| zip(problem.rows, &folds).filter(|(_, fold)| (**fold == 0) == is_held).map(|(&row, _)| row).collect();
    (part(false), part(true))
}

/// How many parts a batch has, and the rows of each. Threads play no part in it, so they cannot change the sums.
fn split_batch(rows: usize, weights: usize) -> (usize, usize) {
    let worthwhile = (rows / PART_ROWS).min(rows * weights / PART_PRODUCTS).min((rows / (2 * PART_ROWS)).max(2));
    let parts = 1 << worthwhile.max(1).ilog2();
    (parts, rows.div_ceil(parts).next_multiple_of(VECTOR_ROWS))
}

/// The share of the full learning rate: it rises from 0 and falls back `cycles` times, each twice as long as the last.
fn cycle(progress: f32, cycles: usize) -> f32 {
    let turns = (1.0 + ((1 << cycles) - 1) as f32 * progress).log2();
    0.5 - 0.5 * (TAU * turns).cos()
}

/// The share of the full dropout and weight decay: all for half of the run, then falling to none.
fn fade(progress: f32) -> f32 {
    0.5 + 0.5 * (PI * (2.0 * progress - 1.0).max(0.0)).cos()
}

fn mean_loss(network: &Network, problem: &Problem, rows: &[u32]) -> Result<f32, Interrupted> {
    let (mut total, mut total_weight) = (0.0, 0.0);
    for rows in rows.chunks(256) {
        problem.stop.check()?;
        let scores = network.scores(rows.len(), |feature, out| problem.frame.features()[feature].read(rows, out));
        let weights = problem.weights_of(rows);
        let weight: f32 = weights.iter().sum();
        total += weight * network.objective.loss(&scores, &problem.labels_of(rows), &weights);
        total_weight += weight;
    }
    Ok(total / total_weight)
}

/// The net that did best on the held-out rows so far.
struct Best {
    network: Option<Network>,
    loss: f32,
    misses: usize,
}

impl Best {
    fn is_done_after(&mut self, network: &Network, loss: f32) -> bool {
        self.misses += 1;
        if loss < self.loss {
            *self = Self { network: Some(network.clone()), loss, misses: 0 };
        }
        self.misses >= PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_has_its_valleys_where_each_cycle_ends() {
        for progress in [0.0, 1.0 / 15.0, 3.0 / 15.0, 7.0 / 15.0, 1.0] {
            assert!(cycle(progress, 4) < 1e-6);
        }
        assert!(cycle(2f32.sqrt() - 1.0, 1) > 0.999_999);
        assert_eq!([0.0, 0.5, 1.0].map(fade), [1.0, 1.0, 0.0]);
    }
}
