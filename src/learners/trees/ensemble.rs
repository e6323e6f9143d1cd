//! Fitted trees with the bins of the features they use: all it takes to score raw rows.

use ndarray::{ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::routing::{FEW_ROWS, WALKS, add_leaves, walk};
use super::tree::Tree;
use crate::features::{Bins, FeatureKind, Frame, GAP_BIN};
use crate::learners::Damaged;

/// Rows binned at a time, so that the bins stay in the cache for all trees.
const BLOCK_ROWS: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Binning {
    Edges(Vec<f32>),
    /// The bin of each level. Levels past the end are gaps.
    Levels(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Binning {
    fn new(bins: &Bins) -> Self {
        let Some(&highest) = bins.levels.iter().max() else { return Self::Edges(bins.edges.clone()) };
        let mut table = vec![GAP_BIN; highest as usize + 1];
        for (&level, bin) in bins.levels.iter().zip(1..=u8::MAX) {
            table[level as usize] = bin;
        }
        Self::Levels(table)
    }

    fn encode(&self, values: &[f32], codes: &mut [u8]) {
        match self {
            Self::Edges(edges) => Bins::encode(edges, values, codes),
            Self::Levels(table) => {
                for (code, &value) in codes.iter_mut().zip(values) {
                    let level = if value.is_nan() { u32::MAX } else { value as u32 };
                    *code = table.get(level as usize).copied().unwrap_or(GAP_BIN);
                }
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble {
    /// The columns that the trees use. Their splits name a place in this list.
    features: Vec<u32>,
    binnings: Vec<Binning>,
    trees: Vec<Tree>,
    /// Trees take turns to add to this many groups of totals.
    groups: usize,
    /// How many values a leaf has.
    width: usize,
}

impl Ensemble {
    /// The splits of `trees` name features of `frame`.
    pub fn new(frame: &Frame, mut trees: Vec<Tree>, groups: usize, width: usize) -> Self {
        let mut places = vec![None; frame.features().len()];
        trees.iter_mut().flat_map(Tree::features_mut).for_each(|feature| places[*feature as usize] = Some(0));
        let mut features = Vec::new();
        for (feature, place) in (0..).zip(&mut places).filter(|(_, place)| place.is_some()) {
            *place = Some(features.len() as u32);
            features.push(feature);
        }
        for feature in trees.iter_mut().flat_map(Tree::features_mut) {
            *feature = places[*feature as usize].unwrap_or_default();
        }
        let binnings =
            features.iter().map(|&feature| Binning::new(frame.features()[feature as usize].bins())).collect();
        Self { features, binnings, trees, groups, width }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The sums of the leaves that `rows` reach: by group, then by row, then by a leaf's value.
    pub fn totals(&self, rows: ArrayView2<f32>) -> Vec<f32> {
        let group_size = rows.nrows() * self.width;
        let mut totals = vec![0.0; self.groups * group_size];
        for (block, first) in rows.axis_chunks_iter(Axis(0), BLOCK_ROWS).zip((0..).step_by(BLOCK_ROWS)) {
            let codes = self.encode(block);
            let count = block.nrows();
            let start = |tree: usize| tree % self.groups * group_size + first * self.width;
            if count < FEW_ROWS {
                for row in 0..count {
                    self.for_each_leaf(
                        |feature| codes[feature * count + row],
                        |tree, values| {
                            let totals = &mut totals[start(tree) + row * self.width..];
                            totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
                        },
                    );
                }
                continue;
            }
            let columns: Vec<&[u8]> = codes.chunks(count).collect();
            for (index, tree) in self.trees.iter().enumerate() {
                add_leaves(tree, &columns, 0, &mut totals[start(index)..][..count * self.width]);
            }
        }
        totals
    }

    /// The bins of `rows`, feature by feature.
    fn encode(&self, rows: ArrayView2<f32>) -> Vec<u8> {
        let mut codes = vec![GAP_BIN; self.features.len() * rows.nrows()];
        let mut values = vec![0.0; rows.nrows()];
        for ((&feature, binning), codes) in self.features.iter().zip(&self.binnings).zip(codes.chunks_mut(rows.nrows()))
        {
            let column = rows.column(feature as usize);
            values.iter_mut().enumerate().for_each(|(row, value)| *value = column[row]);
            binning.encode(&values, codes);
        }
        codes
    }

    /// Visits one row's leaf in each tree, in order, having walked many trees at once.
    fn for_each_leaf(&self, bin_of: impl Fn(usize) -> u8, mut visit: impl FnMut(usize, &[f32])) {
        for (trees, first) in self.trees.chunks(WALKS).zip((0..).step_by(WALKS)) {
            let leaves = walk(trees.len(), |at| &trees[at], |_, feature| bin_of(feature));
            for (index, (tree, &leaf)) in (first..).zip(trees.iter().zip(&leaves)) {
                visit(index, &tree.values()[leaf as usize * self.width..][..self.width]);
            }
        }
    }

    /// Keeps at most the first `rounds` trees of each group.
    pub fn truncate(&mut self, rounds: usize) {
        self.trees.truncate(rounds.saturating_mul(self.groups));
    }

    pub fn check(&self, kinds: &[FeatureKind], groups: usize, width: usize) -> Result<(), Damaged> {
        Damaged::unless((self.groups, self.width) == (groups, width), "trees and classes")?;
        let is_sound = |(&feature, binning): (&u32, &Binning)| {
            (feature as usize) < kinds.len() && !matches!(binning, Binning::Edges(edges) if edges.len() > 254)
        };
        let are_paired = self.features.len() == self.binnings.len();
        Damaged::unless(are_paired && self.features.iter().zip(&self.binnings).all(is_sound), "bins and features")?;
        self.trees.iter().try_for_each(|tree| tree.check(self.features.len(), width))
    }

    pub fn bytes(&self) -> usize {
        let binning_bytes = |binning: &Binning| match binning {
            Binning::Edges(edges) => size_of::<Binning>() + size_of_val(&edges[..]),
            Binning::Levels(table) => size_of::<Binning>() + table.len(),
        };
        self.binnings.iter().map(binning_bytes).chain(self.trees.iter().map(Tree::bytes)).sum()
    }
}
