//! Some rows to predict, column by column, and the part of them that one learner reads.

use ndarray::{Array2, ArrayView2};

use super::wiring::Plug;
use crate::compute::{transpose, transposed};

#[derive(Clone, Debug)]
pub struct RowBlock {
    pub(super) rows: usize,
    /// The table's features, then any that a [`Wiring`](super::Wiring) has derived.
    pub(super) cells: Vec<f32>,
    /// The bins that a wiring has found, with [`RowBlock::bin_stride`] bytes for each column.
    pub(super) bins: Vec<u8>,
}

impl RowBlock {
    /// Below this many rows, vector instructions have too little to work on.
    pub const FEW_ROWS: usize = 6;

    /// `cells` has `rows` values for each feature in turn.
    pub fn new(rows: usize, cells: Vec<f32>) -> Self {
        Self { rows, cells, bins: Vec::new() }
    }

    /// `matrix` is in standard layout.
    pub fn of(matrix: ArrayView2<f32>) -> Self {
        Self::new(matrix.nrows(), transposed(matrix))
    }

    /// The rows of `parts`, one part after another. Each has just so many `features`.
    pub fn concatenate(mut parts: Vec<Self>, features: usize) -> Self {
        if parts.len() == 1 {
            return parts.swap_remove(0);
        }
        let rows = parts.iter().map(Self::rows).sum();
        let (mut cells, mut first) = (vec![0.0; rows * features], 0);
        for part in &parts {
            for row in 0..part.rows {
                let values = part.cells[row..].iter().step_by(part.rows);
                cells[first + row..].iter_mut().step_by(rows).zip(values).for_each(|(cell, &value)| *cell = value);
            }
            first += part.rows;
        }
        Self::new(rows, cells)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn column(&self, place: u32) -> &[f32] {
        &self.cells[place as usize * self.rows..][..self.rows]
    }

    /// Bins are padded to whole vectors.
    #[inline(always)]
    pub(super) fn bin_stride(&self) -> usize {
        if self.rows < Self::FEW_ROWS { self.rows } else { self.rows.next_multiple_of(32) }
    }

    pub fn view<'a>(&'a self, plug: &'a Plug) -> BlockView<'a> {
        BlockView { block: self, plug }
    }
}

/// A block as one learner sees it: with its own features, under its own numbers.
#[derive(Clone, Copy, Debug)]
pub struct BlockView<'a> {
    block: &'a RowBlock,
    plug: &'a Plug,
}

impl<'a> BlockView<'a> {
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.block.rows
    }

    #[inline(always)]
    pub fn column(self, feature: usize) -> &'a [f32] {
        self.block.column(self.plug.places[feature])
    }

    /// Fills `out` with a feature's values from row `first` on.
    #[inline(always)]
    pub fn read(self, feature: usize, first: usize, out: &mut [f32]) {
        match out {
            // A call to copy memory costs more than all else that a lone value needs.
            [only] => *only = self.column(feature)[first],
            _ => out.copy_from_slice(&self.column(feature)[first..][..out.len()]),
        }
    }

    /// The bins of each feature that the learner asked to have binned. They may run on past the last row.
    #[inline(always)]
    pub fn bins(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let stride = self.block.bin_stride();
        self.plug.binned.iter().map(move |&place| &self.block.bins[place as usize * stride..][..stride])
    }

    /// Row by row.
    pub fn matrix(self) -> Array2<f32> {
        let (rows, width) = (self.rows(), self.plug.places.len());
        let mut cells = vec![0.0; rows * width];
        transpose(width, rows, |feature| self.column(feature), &mut cells, width);
        Array2::from_shape_vec((rows, width), cells).expect("one cell for each row and feature")
    }
}
