//! One byte a value: the form in which every tree learner reads a feature.

use super::FeatureKind;

/// Holds the gaps, and the levels of a category that are too rare for a bin of their own.
pub const GAP_BIN: u8 = 0;
const VALUE_BINS: usize = 255;
/// Quantiles from this many values are as good as those from all.
const SAMPLE: usize = 50_000;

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

    fn numeric(values: &[f32]) -> Self {
        let stride = values.len().div_ceil(SAMPLE).max(1);
        let mut sorted: Vec<f32> = values.iter().step_by(stride).copied().filter(|value| !value.is_nan()).collect();
        sorted.sort_unstable_by(f32::total_cmp);
        let runs: Vec<&[f32]> = sorted.chunk_by(|a, b| a == b).collect();
        let (mut edges, mut unbinned, mut filled) = (Vec::new(), sorted.len(), 0);
        for (index, pair) in runs.windows(2).enumerate() {
            let bins_left = VALUE_BINS - edges.len();
            filled += pair[0].len();
            let full = filled.max(pair[1].len()) * bins_left >= unbinned;
            if bins_left > 1 && (full || runs.len() - index <= bins_left) {
                let (low, high) = (pair[0][0], pair[1][0]);
                edges.push(low.midpoint(high).min(high.next_down()));
                unbinned -= std::mem::take(&mut filled);
            }
        }
        let bin =
            |&value: &f32| if value.is_nan() { GAP_BIN } else { 1 + edges.partition_point(|&edge| edge < value) as u8 };
        Self { codes: values.iter().map(bin).collect(), edges, levels: Vec::new() }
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
