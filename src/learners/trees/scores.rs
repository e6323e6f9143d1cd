//! A booster's running scores and their derivatives, in blocks of rows that fit in the cache.
//! Sums run block by block, so they do not depend on the threads.

use super::parallel;
use super::routing::add_leaves;
use super::sums::{Sums, Units};
use super::tree::Tree;
use crate::compute::vector::sum_pairs;
use crate::compute::{Interrupted, map_parts};
use crate::learners::{Objective, Problem};

const BLOCK_ROWS: usize = 2048;

struct Block {
    /// Where its rows start in the columns.
    first: usize,
    labels: Vec<u32>,
    weights: Vec<f32>,
    /// These three go output by output.
    scores: Vec<f32>,
    gradients: Vec<f32>,
    hessians: Vec<f32>,
    /// Σ|gradient| and Σ hessian for each output.
    magnitudes: Vec<[f32; 2]>,
}

impl Block {
    fn new(problem: &Problem, rows: &[u32], first: usize, baseline: &[f32]) -> Self {
        let scores = baseline.iter().flat_map(|&score| std::iter::repeat_n(score, rows.len())).collect();
        let (gradients, hessians, magnitudes) = Default::default();
        Self {
            first,
            labels: problem.labels_of(rows),
            weights: problem.weights_of(rows),
            scores,
            gradients,
            hessians,
            magnitudes,
        }
    }

    fn add(&mut self, trees: &[Tree], columns: &[&[u8]]) {
        for (tree, scores) in trees.iter().zip(self.scores.chunks_mut(self.labels.len())) {
            add_leaves(tree, columns, self.first, scores);
        }
    }

    fn differentiate(&mut self, objective: Objective) {
        self.gradients.resize(self.scores.len(), 0.0);
        self.hessians.resize(self.scores.len(), 0.0);
        objective.derivatives(&self.scores, &self.labels, &self.weights, &mut self.gradients, &mut self.hessians);
        if objective.classes > 2 {
            // Friedman's factor: the scores of K classes have only K − 1 degrees of freedom.
            let factor = objective.classes as f32 / (objective.classes - 1) as f32;
            self.hessians.iter_mut().for_each(|hessian| *hessian *= factor);
        }
        let magnitude = |values: &[f32]| sum_pairs(values, values, |value, _| value.abs());
        let outputs = self.gradients.chunks(self.labels.len()).zip(self.hessians.chunks(self.labels.len()));
        self.magnitudes.clear();
        self.magnitudes.extend(outputs.map(|(gradients, hessians)| [magnitude(gradients), magnitude(hessians)]));
    }
}

pub struct Scores<'a> {
    problem: &'a Problem<'a>,
    columns: &'a [&'a [u8]],
    training: Vec<Block>,
    watched: Vec<Block>,
}

impl<'a> Scores<'a> {
    pub fn new(problem: &'a Problem<'a>, columns: &'a [&'a [u8]], baseline: &[f32]) -> Result<Self, Interrupted> {
        let blocks = |rows: &[u32], first: usize| -> Result<Vec<Block>, Interrupted> {
            let blocks = rows.chunks(BLOCK_ROWS).zip((first..).step_by(BLOCK_ROWS));
            blocks
                .map(|(rows, first)| problem.stop.check().map(|()| Block::new(problem, rows, first, baseline)))
                .collect()
        };
        Ok(Self {
            problem,
            columns,
            training: blocks(problem.rows, 0)?,
            watched: blocks(problem.watch, problem.rows.len())?,
        })
    }

    /// Adds a round's trees, one for each output or none, to the training rows, and takes the derivatives.
    pub fn advance(&mut self, trees: &[Tree]) -> Result<(), Interrupted> {
        let (problem, columns) = (self.problem, self.columns);
        let threads = parallel::threads_for(4 * problem.rows.len() * problem.classes, problem.threads);
        parallel::try_map(threads, &mut self.training, |block| {
            problem.stop.check()?;
            block.add(trees, columns);
            block.differentiate(Objective { classes: problem.classes });
            Ok(())
        })?;
        Ok(())
    }

    /// Adds a round's trees to the watched rows, and gives their mean loss.
    pub fn watch(&mut self, trees: &[Tree]) -> Result<f32, Interrupted> {
        let (problem, columns) = (self.problem, self.columns);
        let threads = parallel::threads_for(4 * problem.watch.len() * problem.classes, problem.threads);
        let parts = parallel::try_map(threads, &mut self.watched, |block| {
            problem.stop.check()?;
            block.add(trees, columns);
            let weight = sum_pairs(&block.weights, &block.weights, |weight, _| weight);
            Ok([
                weight * Objective { classes: problem.classes }.loss(&block.scores, &block.labels, &block.weights),
                weight,
            ])
        })?;
        let [loss, weight] = add_up(parts.into_iter());
        Ok(loss / weight)
    }

    /// Writes the derivatives of one output for every training row.
    pub fn pack(&self, output: usize, packed: &mut [Sums], threads: usize) -> Units {
        let [gradients, hessians] = add_up(self.training.iter().map(|block| block.magnitudes[output]));
        let units = Units::new(gradients, hessians);
        let threads = parallel::threads_for(packed.len() / 2, threads);
        map_parts(threads, self.training.iter().zip(packed.chunks_mut(BLOCK_ROWS)), |(block, packed)| {
            let first = output * packed.len();
            units.pack(&block.gradients[first..], &block.hessians[first..], packed);
        });
        units
    }
}

fn add_up(pairs: impl Iterator<Item = [f32; 2]>) -> [f32; 2] {
    pairs.fold([0.0; 2], |[a, b], pair| [a + f64::from(pair[0]), b + f64::from(pair[1])]).map(|sum| sum as f32)
}
