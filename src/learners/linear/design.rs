//! The training rows as blocks. As many as fit a budget are kept encoded, and the rest are
//! encoded again on each visit, so that a large table is never held twice.

use std::borrow::Cow;
use std::ops::Range;

use super::basis::Basis;
use super::block::Block;
use crate::compute::{Interrupted, prefetch};
use crate::learners::Problem;

pub const KEPT_BYTES: usize = 48 << 20;
/// A block of about this many cells stays in the cache between its two products.
const BLOCK_CELLS: usize = 1 << 16;
/// How many values a cache line holds.
const LINE_VALUES: usize = 16;

pub struct Design<'a> {
    pub problem: &'a Problem<'a>,
    pub basis: &'a Basis,
    pub labels: Vec<u32>,
    pub weights: Vec<f32>,
    rows: &'a [u32],
    block_rows: usize,
    kept: Vec<Block>,
}

impl<'a> Design<'a> {
    /// `rows` are the problem's rows, in any order.
    pub fn new(problem: &'a Problem, basis: &'a Basis, rows: &'a [u32]) -> Result<Self, Interrupted> {
        let block_rows = (BLOCK_CELLS / basis.dense_columns()).clamp(128, 1024).next_multiple_of(64);
        let (labels, weights) = (problem.labels_of(rows), problem.weights_of(rows));
        let mut design = Self { problem, basis, labels, weights, rows, block_rows, kept: Vec::new() };
        let first = design.encode(0);
        let others = design.blocks().min(KEPT_BYTES / first.bytes()).saturating_sub(1);
        design.kept = problem.try_map(others, |index| Ok(design.encode(index + 1)))?;
        design.kept.insert(0, first);
        Ok(design)
    }

    pub fn blocks(&self) -> usize {
        self.rows.len().div_ceil(self.block_rows)
    }

    /// About how much memory all the blocks would take, which is a measure of the work of one pass.
    pub fn bytes(&self) -> usize {
        self.kept[0].bytes() * self.blocks()
    }

    /// Where a block's rows are among `labels` and `weights`.
    pub fn span(&self, index: usize) -> Range<usize> {
        index * self.block_rows..self.rows.len().min((index + 1) * self.block_rows)
    }

    /// Checks for a stop, so every pass over the blocks does.
    pub fn block(&self, index: usize) -> Result<Cow<'_, Block>, Interrupted> {
        self.problem.stop.check()?;
        Ok(self.kept.get(index).map_or_else(|| Cow::Owned(self.encode(index)), Cow::Borrowed))
    }

    fn encode(&self, index: usize) -> Block {
        let rows = &self.rows[self.span(index)];
        let features = self.problem.frame.features();
        self.basis.encode(rows.len(), &|feature, out| {
            // Shuffled rows lie in short runs, which the processor cannot foresee.
            if let Some(next) = features.get(feature + 1) {
                rows.iter().step_by(LINE_VALUES).for_each(|&row| prefetch(next.values(), row as usize));
            }
            features[feature].read(rows, out);
        })
    }
}
