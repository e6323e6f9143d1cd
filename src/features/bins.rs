//! One byte a value: the form in which every tree learner reads a feature.

use std::hint::select_unpredictable;

use super::FeatureKind;
use crate::compute::{spaced, vectorised};

/// Holds the gaps, and the levels of a category that are too rare for a bin of their own.
pub const GAP_BIN: u8 = 0;
const VALUE_BINS: usize = 255;
/// Quantiles from this many values are as good as those from all.
const SAMPLE: usize = 50_000;
/// Up to here, comparing with every edge in vector registers beats a search.
const FEW_EDGES: usize = 40;
const SEARCHES: usize = 8;

#[derive(Debug)]
pub struct Bins {
    /// The bin of each row of the frame.
    pub codes: Vec<u8>,
    /// Numbers only, ascending: a value is in one of the bins 1 to `i + 1` when it is at most `edges[i]`.
    pub edges: Vec<f32>,
    /// Categories only, most frequent first: bin `i + 1` holds `levels[i]`.
    pub levels: Vec<u32>,
}

impl Bins {
    pub(super) fn new(kind: FeatureKind, values: &[f32]) -> Self {
        match kind {
            FeatureKind::Numeric => Self::numeric(values),
            FeatureKind::Categorical { levels } => Self::categorical(values, levels),
        }
    }

    /// How many bins there are, with the one for gaps: 2 to 256.
    pub fn count(&self) -> usize {
        1 + self.levels.len().max(self.edges.len() + 1)
    }

    /// Writes the bin of each number to `codes`, given at most 254 ascending `edges`.
    pub fn encode(edges: &[f32], values: &[f32], codes: &mut [u8]) {
        if values.len() < SEARCHES {
            for (code, &value) in codes.iter_mut().zip(values) {
                *code = code_of(value, edges.partition_point(|&edge| edge < value) as u8);
            }
        } else if edges.len() <= FEW_EDGES {
            count_edges(edges, values, codes);
        } else {
            search_edges(edges, values, codes);
        }
    }

    fn numeric(values: &[f32]) -> Self {
        let edges = quantile_edges(&sampled_runs(values));
        let mut codes = vec![GAP_BIN; values.len()];
        Self::encode(&edges, values, &mut codes);
        Self { codes, edges, levels: Vec::new() }
    }

    fn categorical(values: &[f32], level_count: u32) -> Self {
        let mut counts = vec![0u32; level_count as usize];
        for value in values.iter().filter(|value| !value.is_nan()) {
            counts[*value as usize] += 1;
        }
        let mut levels: Vec<u32> = (0..level_count).filter(|&level| counts[level as usize] > 0).collect();
        levels.sort_by_key(|&level| std::cmp::Reverse(counts[level as usize]));
        levels.truncate(VALUE_BINS);
        let mut bin_of = vec![GAP_BIN; level_count as usize];
        for (&level, bin) in levels.iter().zip(1..=u8::MAX) {
            bin_of[level as usize] = bin;
        }
        let bin = |&value: &f32| if value.is_nan() { GAP_BIN } else { bin_of[value as usize] };
        Self { codes: values.iter().map(bin).collect(), edges: Vec::new(), levels }
    }
}

/// The distinct values of a sample, ascending, each with its count.
fn sampled_runs(values: &[f32]) -> Vec<(f32, usize)> {
    // Its own inverse. Integers sort faster than floats, and these have the floats' order.
    let flip = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let sample = spaced(values.len(), SAMPLE).map(|at| values[at]);
    let mut keys = vec![0; sample.len()];
    // Zeros fill most of a sparse feature, so they are counted instead of sorted.
    let (mut kept, mut zeros) = (0, 0);
    for value in sample {
        keys[kept] = flip(value.to_bits() as i32);
        kept += usize::from(value.abs() > 0.0);
        zeros += usize::from(value == 0.0);
    }
    keys.truncate(kept);
    keys.sort_unstable();
    let mut runs: Vec<_> =
        keys.chunk_by(|a, b| a == b).map(|run| (f32::from_bits(flip(run[0]) as u32), run.len())).collect();
    if zeros > 0 {
        runs.insert(runs.partition_point(|run| run.0 < 0.0), (0.0, zeros));
    }
    runs
}

/// Cuts between runs, so that bins hold about as many values and a long run has a bin to itself.
fn quantile_edges(runs: &[(f32, usize)]) -> Vec<f32> {
    let (mut edges, mut filled) = (Vec::new(), 0);
    let mut unbinned: usize = runs.iter().map(|run| run.1).sum();
    for (index, &[(low, count), (high, next_count)]) in runs.array_windows().enumerate() {
        let bins_left = VALUE_BINS - edges.len();
        filled += count;
        let full = filled.max(next_count) * bins_left >= unbinned;
        if bins_left > 1 && (full || runs.len() - index <= bins_left) {
            edges.push(low.midpoint(high).min(high.next_down()));
            unbinned -= std::mem::take(&mut filled);
        }
    }
    edges
}

#[inline(always)]
fn code_of(value: f32, edges_below: u8) -> u8 {
    if value.is_nan() { GAP_BIN } else { edges_below.wrapping_add(1) }
}

vectorised! {
    fn count_edges(edges: &[f32], values: &[f32], codes: &mut [u8]) {
        const BLOCK: usize = 256;
        for (values, codes) in values.chunks(BLOCK).zip(codes.chunks_mut(BLOCK)) {
            let mut below = [0u32; BLOCK];
            for &edge in edges {
                for (below, &value) in below.iter_mut().zip(values) {
                    *below += u32::from(edge < value);
                }
            }
            for ((code, &value), &below) in codes.iter_mut().zip(values).zip(&below) {
                *code = code_of(value, below as u8);
            }
        }
    }
}

/// Branch-free binary searches, several at a time so that their loads overlap.
fn search_edges(edges: &[f32], values: &[f32], codes: &mut [u8]) {
    let mut padded = [f32::INFINITY; VALUE_BINS];
    padded[..edges.len()].copy_from_slice(edges);
    let (blocks, rest) = values.as_chunks::<SEARCHES>();
    for (values, codes) in blocks.iter().zip(codes.as_chunks_mut::<SEARCHES>().0) {
        let mut below = [0; SEARCHES];
        for step in [128, 64, 32, 16, 8, 4, 2, 1] {
            for (below, &value) in below.iter_mut().zip(values) {
                *below = select_unpredictable(padded[*below + step - 1] < value, *below + step, *below);
            }
        }
        *codes = std::array::from_fn(|lane| code_of(values[lane], below[lane] as u8));
    }
    Bins::encode(edges, rest, &mut codes[values.len() - rest.len()..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_encoding_counts_the_edges_below_a_value() {
        let value = |at: usize| if at % 11 == 3 { f32::NAN } else { (at * 37 % 601) as f32 / 2.0 - 20.0 };
        for (edge_count, rows) in [(0, 50), (3, 5), (FEW_EDGES, 700), (FEW_EDGES + 1, 701), (254, 703)] {
            let edges: Vec<f32> = (0..edge_count).map(|edge| edge as f32 - 3.0).collect();
            let values: Vec<f32> = (0..rows).map(value).collect();
            let mut codes = vec![9; rows];
            Bins::encode(&edges, &values, &mut codes);
            for (&code, value) in codes.iter().zip(values) {
                let below = edges.iter().filter(|&&edge| edge < value).count();
                assert_eq!(usize::from(code), if value.is_nan() { 0 } else { below + 1 });
            }
        }
    }

    #[test]
    fn a_few_distinct_values_get_a_bin_each_in_order() {
        let bins = Bins::numeric(&[2.0, -0.0, f32::NAN, -7.0, 0.0, -1.0, 2.0]);
        assert_eq!(bins.edges, [-4.0, -0.5, 1.0]);
        assert_eq!(bins.codes, [4, 3, 0, 1, 3, 2, 4]);
    }

    #[test]
    fn a_value_in_every_second_row_of_a_long_column_gets_a_bin() {
        assert_eq!(Bins::numeric(&(0..2 * SAMPLE).map(|row| (row % 2) as f32).collect::<Vec<_>>()).edges, [0.5]);
    }

    #[test]
    fn many_distinct_values_fill_the_bins_evenly() {
        let bins = Bins::numeric(&(0..2550).map(|value| value as f32 - 999.0).collect::<Vec<_>>());
        assert_eq!(bins.count(), 256);
        assert!(bins.codes.chunk_by(|a, b| a == b).all(|bin| bin.len() == 10));
    }
}
