//! Some rows in the columns of a basis, and their products with weights. Weights are stored column
//! by column, each with [`stride`] values; scores output by output, as `Objective` has them.

use std::iter::zip;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use crate::compute::matrix::{multiply, multiply_add};
use crate::compute::vector::dot;
use crate::compute::{transpose, vectorised};

/// How many weights a column has: its outputs, padded to whole vectors.
pub fn stride(outputs: usize) -> usize {
    match outputs {
        1 => 1,
        2..=4 => 4,
        _ => outputs.next_multiple_of(8),
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub column: u32,
    pub value: f32,
}

#[derive(Clone, Debug)]
pub struct Block {
    rows: usize,
    /// Column by column.
    dense: Vec<f32>,
    /// Row by row: those of row `i` run from `starts[i]` to `starts[i + 1]`.
    entries: Vec<Entry>,
    starts: Vec<u32>,
}

impl Block {
    pub fn new(rows: usize, dense: Vec<f32>, unsorted: &[(u32, Entry)]) -> Self {
        // A counting sort, shifted by one so that each row's cursor ends up as the next row's start.
        let mut starts = vec![0u32; rows + 2];
        for &(row, _) in unsorted {
            starts[row as usize + 2] += 1;
        }
        for row in 2..starts.len() {
            starts[row] += starts[row - 1];
        }
        let mut entries = vec![Entry::default(); unsorted.len()];
        for &(row, entry) in unsorted {
            let cursor = &mut starts[row as usize + 1];
            entries[*cursor as usize] = entry;
            *cursor += 1;
        }
        Self { rows, dense, entries, starts }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.dense[..]) + size_of_val(&self.entries[..]) + size_of_val(&self.starts[..])
    }

    fn dense_columns(&self) -> usize {
        self.dense.len() / self.rows
    }

    fn dense(&self) -> ArrayView2<'_, f32> {
        ArrayView2::from_shape((self.dense_columns(), self.rows), &self.dense).expect("whole columns")
    }

    /// Writes the dense cells row by row, `width` apart.
    pub fn dense_rows(&self, out: &mut [f32], width: usize) {
        transpose(self.dense_columns(), self.rows, |column| &self.dense[column * self.rows..], out, width);
    }

    #[inline(always)]
    pub fn entries(&self, row: usize) -> &[Entry] {
        &self.entries[self.starts[row] as usize..self.starts[row + 1] as usize]
    }

    pub fn scores(&self, weights: &[f32], outputs: usize) -> Vec<f32> {
        let shape = (outputs, self.dense_columns()).strides((1, stride(outputs)));
        let dense_weights = ArrayView2::from_shape(shape, weights).expect("weights for each column");
        let mut scores = vec![0.0; outputs * self.rows];
        let view = ArrayViewMut2::from_shape((outputs, self.rows), &mut scores).expect("a score an output and row");
        multiply(dense_weights, self.dense(), view);
        if !self.entries.is_empty() {
            add_sparse_scores(self, weights, stride(outputs), &mut scores);
        }
        scores
    }

    /// Adds each column's product with `errors`, which are laid out like scores, to `gradient`.
    pub fn add_gradient(&self, errors: &[f32], gradient: &mut [f32]) {
        add_gradient(self, errors, gradient);
    }

    /// Adds Σ weight × value² over the rows to each column's total.
    pub fn add_masses(&self, weights: &[f32], masses: &mut [f32]) {
        let mut squared = self.clone();
        squared.dense.iter_mut().for_each(|value| *value *= *value);
        squared.entries.iter_mut().for_each(|entry| entry.value *= entry.value);
        squared.add_gradient(weights, masses);
    }

    #[inline(always)]
    fn gather<const N: usize>(&self, weights: &[f32], stride: usize, scores: &mut [f32]) {
        let (weights, groups) = (weights.as_chunks::<N>().0, if N < 8 { 1 } else { stride / N });
        for row in 0..self.rows {
            for group in 0..groups {
                let sums = weighted_sum(self.entries(row), |column| weights[column * groups + group]);
                for (output, sum) in zip(group * N.., sums) {
                    if let Some(score) = scores.get_mut(output * self.rows + row) {
                        *score += sum;
                    }
                }
            }
        }
    }

    /// `errors` are row by row.
    #[inline(always)]
    fn scatter<const N: usize>(&self, errors: &[f32], stride: usize, gradient: &mut [f32]) {
        let (gradient, groups) = (gradient.as_chunks_mut::<N>().0, if N < 8 { 1 } else { stride / N });
        for (row, errors) in errors.as_chunks::<N>().0.chunks_exact(groups).enumerate() {
            for (group, &errors) in errors.iter().enumerate() {
                for entry in self.entries(row) {
                    add_lanes(&mut gradient[entry.column as usize * groups + group], entry.value, errors);
                }
            }
        }
    }
}

/// Σ value × weights(column), in two chains so that one need not wait for the other.
#[inline(always)]
pub fn weighted_sum<const N: usize>(entries: &[Entry], weights: impl Fn(usize) -> [f32; N]) -> [f32; N] {
    let (pairs, rest) = entries.as_chunks::<2>();
    let (mut even, mut odd) = ([0.0; N], [0.0; N]);
    for [first, second] in pairs {
        add_lanes(&mut even, first.value, weights(first.column as usize));
        add_lanes(&mut odd, second.value, weights(second.column as usize));
    }
    if let [last] = rest {
        add_lanes(&mut even, last.value, weights(last.column as usize));
    }
    add_lanes(&mut even, 1.0, odd);
    even
}

#[inline(always)]
fn add_lanes<const N: usize>(total: &mut [f32; N], scale: f32, values: [f32; N]) {
    for lane in 0..N {
        total[lane] = scale.mul_add(values[lane], total[lane]);
    }
}

vectorised! {
    fn add_sparse_scores(block: &Block, weights: &[f32], stride: usize, scores: &mut [f32]) {
        match stride {
            1 => block.gather::<1>(weights, stride, scores),
            4 => block.gather::<4>(weights, stride, scores),
            _ => block.gather::<8>(weights, stride, scores),
        }
    }

    fn add_gradient(block: &Block, errors: &[f32], gradient: &mut [f32]) {
        let (rows, outputs) = (block.rows, errors.len() / block.rows);
        let stride = stride(outputs);
        if stride <= 4 {
            for (column, totals) in zip(block.dense.chunks_exact(rows), gradient.chunks_exact_mut(stride)) {
                for (errors, total) in zip(errors.chunks_exact(rows), totals) {
                    *total += dot(column, errors);
                }
            }
            if block.entries.is_empty() {
                return;
            }
        }
        if stride == 1 {
            return block.scatter::<1>(errors, stride, gradient);
        }
        let mut by_row = vec![0.0; rows * stride];
        transpose(outputs, rows, |output| &errors[output * rows..], &mut by_row, stride);
        if stride == 4 {
            return block.scatter::<4>(&by_row, stride, gradient);
        }
        block.scatter::<8>(&by_row, stride, gradient);
        let by_row = ArrayView2::from_shape((rows, stride), &by_row).expect("errors for each row");
        let totals = ArrayViewMut2::from_shape((block.dense_columns(), stride), gradient);
        multiply_add(block.dense(), by_row, totals.expect("a gradient for each column"));
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;

    #[test]
    fn products_match_those_of_the_same_matrix_written_out() {
        let (rows, dense_columns, columns) = (37, 3, 12);
        let cell = |(column, row)| if column < 3 || (column * row) % 3 == 1 { (column + row % 5) as f32 } else { 0.0 };
        let matrix = Array2::from_shape_fn((columns, rows), cell);
        let sparse = matrix.indexed_iter().skip(dense_columns * rows).filter(|(_, value)| **value != 0.0);
        let entries: Vec<_> =
            sparse.map(|((column, row), &value)| (row as u32, Entry { column: column as u32, value })).collect();
        let block = Block::new(rows, matrix.iter().take(dense_columns * rows).copied().collect(), &entries);
        for outputs in [1, 3, 4, 5, 19] {
            let small = |(a, b): (usize, usize)| ((a * 3 + b) % 7) as f32 - 3.0;
            let weights = Array2::from_shape_fn((columns, stride(outputs)), small);
            let scores = weights.slice(s![.., ..outputs]).t().dot(&matrix);
            assert!(block.scores(weights.as_slice().unwrap(), outputs).iter().eq(&scores));
            let errors = Array2::from_shape_fn((outputs, rows), small);
            let mut gradient = Array2::zeros(weights.dim());
            block.add_gradient(errors.as_slice().unwrap(), gradient.as_slice_mut().unwrap());
            assert_eq!(gradient.slice(s![.., ..outputs]), matrix.dot(&errors.t()));
        }
    }
}
