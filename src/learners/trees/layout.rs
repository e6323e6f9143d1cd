//! How a feature's shared bins become the cells of a histogram, for one fit.
//!
//! The most common cell, the pivot, is never summed: a split is described by its side without
//! the pivot. That is what lets sparse features skip most of their rows.

use super::columns::count_other;
use crate::features::{Feature, FeatureKind, GAP_BIN};

/// Cuts between fewer rows than this are not worth telling apart.
const FEWEST_ROWS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Cells are ranges of values, ascending, after a cell for gaps if there are any.
    Ordered { has_gaps: bool },
    /// Cells are levels, split one against the rest.
    FewLevels,
    /// Cells are levels, split into two groups.
    ManyLevels,
}

#[derive(Debug)]
pub struct Layout {
    pub feature: usize,
    pub kind: Kind,
    /// How many shared bins the feature has.
    pub bins: usize,
    /// The highest shared bin of each cell.
    pub last_bins: Vec<u8>,
    pub cell_of_bin: [u8; 256],
    pub pivot: usize,
    /// How many training rows are outside the pivot.
    pub uncommon_rows: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Resolution {
    pub max_bins: usize,
    pub one_hot_levels: usize,
}

impl Layout {
    /// `codes` are the bins of the training rows. A feature that cannot be split has no layout.
    pub fn new(index: usize, feature: &Feature, codes: &[u8], resolution: Resolution) -> Option<Self> {
        let bins = feature.bins().count();
        let counts = &count_bins(codes, bins)[..bins];
        let (kind, last_bins) = if feature.kind() == FeatureKind::Numeric {
            (Kind::Ordered { has_gaps: counts[0] > 0 }, merge_bins(counts, resolution.max_bins))
        } else {
            let present: Vec<u8> =
                (0..=u8::MAX).zip(counts).filter(|&(_, &count)| count > 0).map(|(bin, _)| bin).collect();
            (if present.len() <= resolution.one_hot_levels { Kind::FewLevels } else { Kind::ManyLevels }, present)
        };
        if last_bins.len() < 2 {
            return None;
        }
        let (mut cell_of_bin, mut sizes, mut cell) = ([0; 256], vec![0; last_bins.len()], 0);
        for (bin, count) in counts.iter().enumerate() {
            cell += usize::from(bin > usize::from(last_bins[cell]) && cell + 1 < sizes.len());
            cell_of_bin[bin] = cell as u8;
            sizes[cell] += count;
        }
        let first = usize::from(kind == Kind::Ordered { has_gaps: true });
        let pivot = (first..sizes.len()).max_by_key(|&cell| sizes[cell])?;
        Some(Self {
            feature: index,
            kind,
            bins,
            last_bins,
            cell_of_bin,
            pivot,
            uncommon_rows: codes.len() - sizes[pivot],
        })
    }

    pub fn cells(&self) -> usize {
        self.last_bins.len()
    }

    pub fn has_gap_cell(&self) -> bool {
        self.kind == Kind::Ordered { has_gaps: true }
    }
}

fn count_bins(codes: &[u8], bins: usize) -> [usize; 256] {
    let mut counts = [0; 256];
    if bins <= 8 {
        // Vector comparisons, where a table would wait on the same counter row after row.
        for (bin, count) in (0..).zip(&mut counts[..bins]) {
            *count = codes.len() - count_other(codes, bin);
        }
    } else {
        codes.iter().for_each(|&code| counts[usize::from(code)] += 1);
    }
    counts
}

/// The last bin of each cell, for at most `max_cells` cells of values that hold about as many rows.
fn merge_bins(counts: &[usize], max_cells: usize) -> Vec<u8> {
    let mut last_bins = if counts[0] > 0 { vec![GAP_BIN] } else { Vec::new() };
    let present: Vec<usize> = (1..counts.len()).filter(|&bin| counts[bin] > 0).collect();
    let (mut unmerged, mut filled, mut cells_left) = (counts[1..].iter().sum::<usize>(), 0, max_cells);
    for (index, &[bin, next]) in present.array_windows().enumerate() {
        filled += counts[bin];
        let is_full = filled.max(counts[next]) * cells_left >= unmerged || present.len() - index <= cells_left;
        if cells_left > 1 && is_full && filled >= FEWEST_ROWS {
            last_bins.push(((bin + next - 1) / 2) as u8);
            unmerged -= std::mem::take(&mut filled);
            cells_left -= 1;
        }
    }
    last_bins.extend(present.last().map(|_| (counts.len() - 1) as u8));
    last_bins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_cells_keep_gaps_and_a_common_value_apart() {
        let value = |row: usize| [f32::NAN, 0.0, 0.0, row as f32][row % 4];
        let feature = Feature::new(FeatureKind::Numeric, (0..400).map(value).collect());
        let codes = &feature.bins().codes;
        let layout = Layout::new(0, &feature, codes, Resolution { max_bins: 5, one_hot_levels: 4 }).unwrap();
        let size = |cell| codes.iter().filter(|&&code| layout.cell_of_bin[usize::from(code)] == cell).count();
        assert_eq!([0, 1, 2, 3, 4, 5].map(size), [100, 200, 25, 25, 25, 25]);
        assert_eq!((layout.pivot, layout.uncommon_rows), (1, 200));
    }
}
