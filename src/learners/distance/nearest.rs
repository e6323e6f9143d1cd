//! Finds the nearest stored points by brute force: distances a strip at a time, and a vectorised
//! scan for the few that beat the best so far.

use ndarray::ArrayView2;

use super::references::{Queries, References, TILE};
use crate::compute::vectorised;

/// Distances are computed and scanned for this many stored points at a time, within the cache.
const STRIP: usize = 4 * TILE;
/// One comparison's results fill a `u32`.
const GROUP: usize = 32;

/// A squared distance's bits above a point's index: they sort by distance, and then by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour(u64);

impl Neighbour {
    #[inline(always)]
    pub fn squared_distance(self) -> f32 {
        f32::from_bits((self.0 >> 32) as u32)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The `wanted` nearest references to each point, in no order, among those for which
/// `may_pair(point, reference)`. `wanted` is at least 1.
pub fn nearest(
    references: &References,
    points: ArrayView2<f32>,
    wanted: usize,
    may_pair: impl Fn(usize, usize) -> bool,
) -> Vec<Vec<Neighbour>> {
    let queries = Queries::new(points);
    let empty = |_| Candidates { wanted, found: Vec::with_capacity(3 * wanted + GROUP), bar: f32::INFINITY };
    let mut candidates: Vec<Candidates> = (0..points.nrows()).map(empty).collect();
    let mut dots = vec![0.0; points.nrows() * STRIP];
    for start in (0..references.len()).step_by(STRIP) {
        let span = start..references.len().min(start + STRIP);
        let mut squares = [f32::INFINITY; STRIP];
        squares[..span.len()].copy_from_slice(&references.squares()[span.clone()]);
        references.dots(&queries, span, &mut dots, STRIP);
        scan(&dots, &queries.squares, &squares, start, &may_pair, &mut candidates);
    }
    candidates.iter_mut().for_each(Candidates::prune);
    candidates.into_iter().map(|candidates| candidates.found).collect()
}

/// The nearest points so far, and some that have since been overtaken.
#[derive(Debug)]
struct Candidates {
    wanted: usize,
    found: Vec<Neighbour>,
    /// The squared distance that a point must beat.
    bar: f32,
}

impl Candidates {
    fn prune(&mut self) {
        if self.found.len() > self.wanted {
            self.bar = self.found.select_nth_unstable(self.wanted - 1).1.squared_distance();
            self.found.truncate(self.wanted);
        }
    }
}

vectorised! {
    /// Offers each query the points of one strip, the first of which has index `first`.
    fn scan(dots: &[f32], query_squares: &[f32], squares: &[f32; STRIP], first: usize, may_pair: impl Fn(usize, usize) -> bool, candidates: &mut [Candidates]) {
        // Hidden from the compiler, which would otherwise work out some of the lanes one by one.
        let bits: [u32; GROUP] = std::hint::black_box(std::array::from_fn(|lane| 1 << lane));
        for (query, ((dots, query_square), candidates)) in dots.as_chunks::<STRIP>().0.iter().zip(query_squares).zip(candidates).enumerate() {
            for (index, (dots, squares)) in dots.as_chunks::<GROUP>().0.iter().zip(squares.as_chunks::<GROUP>().0).enumerate() {
                let (mut hits, bar) = (0, candidates.bar);
                for lane in 0..GROUP {
                    let distance = dots[lane].mul_add(-2.0, squares[lane] + query_square).abs();
                    hits |= bits[lane] & u32::from(distance < bar).wrapping_neg();
                }
                if hits == 0 {
                    continue;
                }
                while hits != 0 {
                    let lane = hits.trailing_zeros() as usize;
                    let distance = dots[lane].mul_add(-2.0, squares[lane] + query_square).abs();
                    let reference = first + index * GROUP + lane;
                    if may_pair(query, reference) {
                        candidates.found.push(Neighbour(u64::from(distance.to_bits()) << 32 | reference as u64));
                    }
                    hits &= hits - 1;
                }
                if candidates.found.len() >= 3 * candidates.wanted {
                    candidates.prune();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn the_nearest_are_those_of_a_plain_sort_with_ties_to_the_earlier() {
        let points = Array2::from_shape_fn((700, 3), |(row, column)| ((row * row + 5 * row * column) % 11) as f32);
        let references = References::new(points.view());
        for wanted in [1, 40, 700] {
            for (query, mut found) in
                points.rows().into_iter().zip(nearest(&references, points.view(), wanted, |_, _| true)).take(12)
            {
                let mut plain: Vec<(u32, usize)> =
                    (0..700).map(|row| ((&points.row(row) - &query).pow2().sum() as u32, row)).collect();
                plain.sort_unstable();
                found.sort_unstable();
                assert_eq!(
                    found.iter().map(|near| (near.squared_distance() as u32, near.index())).collect::<Vec<_>>(),
                    plain[..wanted]
                );
            }
        }
    }
}
