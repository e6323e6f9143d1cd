//! Stored points, laid out for their dot products with many queries. Dense queries go through the
//! matrix product and sparse ones skip their zeros; both add in the same order and give the same bits.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};
use serde::{Deserialize, Serialize};

use crate::compute::matrix::multiply;
use crate::compute::vector::dot;
use crate::compute::{transpose, vectorised};

/// Points to a tile: their sums fill eight AVX2 registers.
pub const TILE: usize = 64;

/// Stored as a plain matrix with a row for each point.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Array2<f32>", into = "Array2<f32>")]
pub struct References {
    width: usize,
    /// From `start`, tiles with a line of [`TILE`] values for each coordinate. Zeros fill the last tile.
    cells: Vec<f32>,
    /// Chosen so that no vector load straddles two cache lines.
    start: usize,
    /// The squared length of each point.
    squares: Vec<f32>,
}

impl References {
    pub fn new(points: ArrayView2<f32>) -> Self {
        let mut references = Self::with_room(points.nrows(), points.ncols());
        references.extend(points);
        references
    }

    /// No points yet, and room for `count`.
    pub fn with_room(count: usize, width: usize) -> Self {
        const CACHE_LINE: usize = 64;
        let cells = vec![0.0; count.next_multiple_of(TILE) * width + CACHE_LINE / size_of::<f32>()];
        let start = cells.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<f32>();
        Self { width, cells, start, squares: Vec::with_capacity(count) }
    }

    /// Only while the count of points is a multiple of [`TILE`].
    pub fn extend(&mut self, points: ArrayView2<f32>) {
        debug_assert!(self.len().is_multiple_of(TILE));
        let (cells, width) = (points.to_slice().expect("standard layout"), self.width);
        let tiles = self.cells[self.start + self.squares.len() * width..].chunks_mut(TILE * width);
        for (tile, points) in tiles.zip(cells.chunks(TILE * width)) {
            transpose(points.len() / width, width, |point| &points[point * width..], tile, TILE);
        }
        self.squares.extend(squares(cells, width));
    }

    pub fn len(&self) -> usize {
        self.squares.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn squares(&self) -> &[f32] {
        &self.squares
    }

    /// Nanoseconds for the dot products of a lone query.
    pub fn row_cost(&self) -> f64 {
        0.1 * (self.len() * self.width) as f64
    }

    pub fn bytes(&self) -> usize {
        size_of::<f32>() * (self.len() + self.cells.len())
    }

    /// Writes a row of `stride` cells for each query, which opens with its dot products with the
    /// points in `span`. The span starts with a tile.
    pub fn dots(&self, queries: &Queries, span: Range<usize>, out: &mut [f32], stride: usize) {
        let cells = &self.cells[self.start..][span.start * self.width..span.end.next_multiple_of(TILE) * self.width];
        if let Some(entries) = &queries.entries {
            return sparse_dots(cells, self.width, span.len(), entries, out, stride);
        }
        let mut out = ArrayViewMut2::from_shape((queries.points.nrows(), stride), out).expect("a row for each query");
        for (first, tile) in (0..).step_by(TILE).zip(cells.chunks_exact(TILE * self.width)) {
            let (tile, count) =
                (ArrayView2::from_shape((self.width, TILE), tile).expect("a whole tile"), TILE.min(span.len() - first));
            multiply(queries.points, tile.slice(s![.., ..count]), out.slice_mut(s![.., first..first + count]));
        }
    }
}

impl From<Array2<f32>> for References {
    fn from(points: Array2<f32>) -> Self {
        // The shape of an empty matrix may name any size, so nothing is allocated by it.
        if points.is_empty() {
            Self { width: points.ncols(), ..Self::with_room(0, 0) }
        } else {
            Self::new(points.view())
        }
    }
}

impl From<References> for Array2<f32> {
    fn from(references: References) -> Self {
        let (cells, width) = (&references.cells[references.start..], references.width);
        Self::from_shape_fn((references.len(), width), |(point, column)| {
            cells[(point / TILE * width + column) * TILE + point % TILE]
        })
    }
}

/// Points to compare with references.
#[derive(Debug)]
pub struct Queries<'a> {
    points: ArrayView2<'a, f32>,
    /// The squared length of each point.
    pub squares: Vec<f32>,
    /// Present when skipping zeros is the faster way.
    entries: Option<Entries>,
}

/// The coordinates that are not 0, point after point.
#[derive(Debug)]
struct Entries {
    columns_and_values: Vec<(u32, f32)>,
    ends: Vec<usize>,
}

impl<'a> Queries<'a> {
    pub fn new(points: ArrayView2<'a, f32>) -> Self {
        let (cells, width) = (points.to_slice().expect("standard layout"), points.ncols());
        let filled = cells.iter().filter(|&&value| value != 0.0).count();
        let is_sparse = 2 * filled < cells.len() || points.nrows() < 4;
        Self { points, squares: squares(cells, width), entries: is_sparse.then(|| Entries::new(cells, width, filled)) }
    }
}

impl Entries {
    fn new(cells: &[f32], width: usize, filled: usize) -> Self {
        // Every cell is written and only those that count move the end, which spares a branch.
        let (mut columns_and_values, mut end) = (vec![(0, 0.0); filled + 1], 0);
        let ends = cells.chunks_exact(width).map(|point| {
            for (column, &value) in point.iter().enumerate() {
                columns_and_values[end] = (column as u32, value);
                end += usize::from(value != 0.0);
            }
            end
        });
        Self { ends: ends.collect(), columns_and_values }
    }
}

vectorised! {
    fn squares(cells: &[f32], width: usize) -> Vec<f32> {
        let mut squares = Vec::with_capacity(cells.len() / width);
        for point in cells.chunks_exact(width) {
            squares.push(dot(point, point));
        }
        squares
    }

    fn sparse_dots(tiles: &[f32], width: usize, count: usize, entries: &Entries, out: &mut [f32], stride: usize) {
        for (index, lines) in tiles.as_chunks::<TILE>().0.chunks_exact(width).enumerate() {
            let mut start = 0;
            for (query, &end) in entries.ends.iter().enumerate() {
                let mut sums = [0.0; TILE];
                for &(column, value) in &entries.columns_and_values[start..end] {
                    let line = &lines[column as usize];
                    for point in 0..TILE {
                        sums[point] = value.mul_add(line[point], sums[point]);
                    }
                }
                let out = &mut out[query * stride..][index * TILE..count];
                match out.first_chunk_mut() {
                    Some(whole) => *whole = sums,
                    // From a copy, so that the sums themselves can stay in registers.
                    None => out.copy_from_slice(&{ sums }[..out.len()]),
                }
                start = end;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_queries_give_the_bits_of_a_plain_sum() {
        let points = Array2::from_shape_fn((150, 21), |(row, column)| ((row * 31 + column * column) as f32).sin());
        let references = References::new(points.view());
        assert_eq!(Array2::from(references.clone()), points);
        for (every, span) in [(1, 0..150), (5, 0..150), (5, 64..128)] {
            let value =
                |(row, column)| if (row + column) % every == 0 { (row as f32 - column as f32).cos() } else { 0.0 };
            let queries = Array2::from_shape_fn((9, 21), value);
            let mut found = vec![0.0; 9 * 151];
            references.dots(&Queries::new(queries.view()), span.clone(), &mut found, 151);
            for (query, found) in queries.rows().into_iter().zip(found.chunks(151)) {
                let plain = |point| query.iter().zip(points.row(point)).fold(0.0, |sum, (a, b)| a.mul_add(*b, sum));
                assert_eq!(found[..span.len()], span.clone().map(plain).collect::<Vec<f32>>());
            }
        }
    }
}
