//! Stored points, laid out for their dot products with many queries. Dense queries go through the
//! matrix product and sparse ones skip their zeros; both add in the same order and give the same bits.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};
use serde::{Deserialize, Serialize};

use crate::compute::matrix::multiply;
use crate::compute::vector::dot;
use crate::compute::vectorised;

/// Points to a tile: their sums fill eight AVX2 registers.
pub const TILE: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct References {
    /// A row for each coordinate and a column for each point. Only the last may be narrower than [`TILE`].
    tiles: Vec<Array2<f32>>,
    /// The squared length of each point.
    squares: Vec<f32>,
}

impl References {
    pub fn new(points: ArrayView2<f32>) -> Self {
        let mut references = Self::default();
        references.extend(points);
        references
    }

    /// Only while the count of points is a multiple of [`TILE`].
    pub fn extend(&mut self, points: ArrayView2<f32>) {
        debug_assert!(self.len().is_multiple_of(TILE));
        let cells = points.to_slice().expect("standard layout");
        self.tiles.extend(cells.chunks(TILE * points.ncols()).map(|cells| transposed(cells, points.ncols())));
        self.squares.extend(squares(cells, points.ncols()));
    }

    pub fn len(&self) -> usize {
        self.squares.len()
    }

    pub fn squares(&self) -> &[f32] {
        &self.squares
    }

    /// Whether `dots` is safe for queries of this width.
    pub fn fits(&self, width: usize) -> bool {
        let is_sound =
            |(tile, points): (&Array2<f32>, &[f32])| tile.dim() == (width, points.len()) && tile.is_standard_layout();
        self.tiles.len() == self.len().div_ceil(TILE) && self.tiles.iter().zip(self.squares.chunks(TILE)).all(is_sound)
    }

    pub fn bytes(&self) -> usize {
        size_of::<f32>() * (self.len() + self.tiles.iter().map(Array2::len).sum::<usize>())
    }

    /// Writes a row of `stride` cells for each query, which opens with its dot products with the
    /// points in `span`. The span starts and ends with a tile.
    pub fn dots(&self, queries: &Queries, span: Range<usize>, out: &mut [f32], stride: usize) {
        let tiles = &self.tiles[span.start / TILE..span.end.div_ceil(TILE)];
        let sparse_tiles = if queries.entries.is_some() { span.len() / TILE } else { 0 };
        if let Some(entries) = &queries.entries {
            sparse_dots(&tiles[..sparse_tiles], entries, out, stride);
        }
        let mut out = ArrayViewMut2::from_shape((queries.points.nrows(), stride), out).expect("a row for each query");
        for (index, tile) in tiles.iter().enumerate().skip(sparse_tiles) {
            multiply(queries.points, tile.view(), out.slice_mut(s![.., index * TILE..index * TILE + tile.ncols()]));
        }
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

fn transposed(cells: &[f32], width: usize) -> Array2<f32> {
    let mut tile = Vec::with_capacity(cells.len());
    for column in 0..width {
        tile.extend(cells.chunks_exact(width).map(|point| point[column]));
    }
    Array2::from_shape_vec((width, cells.len() / width), tile).expect("as many cells as before")
}

vectorised! {
    fn squares(cells: &[f32], width: usize) -> Vec<f32> {
        let mut squares = Vec::with_capacity(cells.len() / width);
        for point in cells.chunks_exact(width) {
            squares.push(dot(point, point));
        }
        squares
    }

    fn sparse_dots(tiles: &[Array2<f32>], entries: &Entries, out: &mut [f32], stride: usize) {
        for (index, tile) in tiles.iter().enumerate() {
            let (lines, _) = tile.as_slice().expect("standard layout").as_chunks::<TILE>();
            let mut start = 0;
            for (query, &end) in entries.ends.iter().enumerate() {
                let mut sums = [0.0; TILE];
                for &(column, value) in &entries.columns_and_values[start..end] {
                    let line = &lines[column as usize];
                    for point in 0..TILE {
                        sums[point] = value.mul_add(line[point], sums[point]);
                    }
                }
                out[query * stride + index * TILE..][..TILE].copy_from_slice(&sums);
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
        assert!(references.fits(21) && !references.fits(20));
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
