//! Fitted trees with the bins of the features they use: all it takes to score raw rows.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::routing::add_leaves;
use super::tree::Tree;
use super::walker::{MOST_FEATURES, Walker};
use crate::features::{Binning, BlockView, FeatureKind, Frame, RowBlock};
use crate::learners::Damaged;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble {
    /// The columns that the trees use. Their splits name a place in this list.
    features: Vec<u32>,
    binnings: Vec<Arc<Binning>>,
    trees: Vec<Tree>,
    /// Trees take turns to add to this many groups of totals.
    groups: usize,
    /// How many values a leaf has.
    width: usize,
    #[serde(skip)]
    walker: OnceLock<Walker>,
}

impl Ensemble {
    /// The splits of `trees` name features of `frame`.
    pub fn new(frame: &Frame, mut trees: Vec<Tree>, groups: usize, width: usize) -> Self {
        let features = renumber(&mut trees, frame.features().len());
        let binning = |&feature: &u32| Arc::new(Binning::new(frame.features()[feature as usize].bins()));
        Self {
            binnings: features.iter().map(binning).collect(),
            features,
            trees,
            groups,
            width,
            walker: OnceLock::new(),
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn binnings(&self) -> Vec<(u32, Arc<Binning>)> {
        self.features.iter().copied().zip(self.binnings.iter().cloned()).collect()
    }

    pub fn compile(&self) {
        self.walker.get_or_init(|| {
            let highest_bins: Vec<u8> = self.binnings.iter().map(|binning| binning.highest_bin()).collect();
            // A lone value is carried itself, which spares a load.
            let carried = |tree: &Tree, leaf: usize| match self.width {
                1 => tree.values()[leaf].to_bits(),
                _ => leaf as u32,
            };
            Walker::new(&self.trees, &highest_bins, carried)
        });
    }

    /// The sums of the leaves that `rows` reach: by group, then by row, then by a leaf's value.
    pub fn totals(&self, rows: BlockView) -> Vec<f32> {
        let group_size = rows.rows() * self.width;
        let mut totals = vec![0.0; self.groups * group_size];
        if let Some(walker) = self.walker.get().filter(|_| rows.rows() < RowBlock::FEW_ROWS) {
            // A stump reads the first input, which trees of no splits would not have.
            let mut inputs = vec![[0; 2]; self.features.len().max(1)];
            for row in 0..rows.rows() {
                inputs.iter_mut().zip(rows.bins()).for_each(|(input, bins)| *input = Walker::inputs(bins[row]));
                walker.walk(&inputs, |first, leaves| {
                    self.add(first, leaves, &mut totals[row * self.width..], group_size)
                });
            }
            return totals;
        }
        let columns: Vec<&[u8]> = rows.bins().collect();
        for (tree, group) in self.trees.iter().zip((0..self.groups).cycle()) {
            add_leaves(tree, &columns, 0, &mut totals[group * group_size..][..group_size]);
        }
        totals
    }

    /// Adds one row's `leaves` in the trees from `first` on to its totals, whose groups are `stride` apart.
    fn add(&self, first: usize, leaves: &[u32], totals: &mut [f32], stride: usize) {
        if self.width == 1 {
            for (offset, tree) in (first..first + self.groups).enumerate().take(leaves.len()) {
                let total = &mut totals[tree % self.groups * stride];
                *total =
                    leaves[offset..].iter().step_by(self.groups).fold(*total, |sum, &bits| sum + f32::from_bits(bits));
            }
            return;
        }
        for (tree, &leaf) in self.trees[first..].iter().zip(leaves) {
            let values = &tree.values()[leaf as usize * self.width..][..self.width];
            totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
        }
    }

    /// Keeps at most the first `rounds` trees of each group, and only the features that they use.
    pub fn truncate(&mut self, rounds: usize) {
        self.trees.truncate(rounds.saturating_mul(self.groups));
        let kept = renumber(&mut self.trees, self.features.len());
        self.binnings = kept.iter().map(|&at| self.binnings[at as usize].clone()).collect();
        self.features = kept.iter().map(|&at| self.features[at as usize]).collect();
        self.walker.take();
    }

    pub fn check(&self, kinds: &[FeatureKind], groups: usize, width: usize) -> Result<(), Damaged> {
        Damaged::unless((self.groups, self.width) == (groups, width), "trees and classes")?;
        let are_sound = self.features.len() == self.binnings.len()
            && self.features.len() <= MOST_FEATURES
            && self.features.iter().all(|&feature| (feature as usize) < kinds.len())
            && self.binnings.iter().all(|binning| binning.is_sound());
        Damaged::unless(are_sound, "bins and features")?;
        self.trees.iter().try_for_each(|tree| tree.check(self.features.len(), width))
    }

    pub fn bytes(&self) -> usize {
        let stored = self.binnings.iter().map(|binning| binning.bytes()).chain(self.trees.iter().map(Tree::bytes));
        stored.sum::<usize>() + self.walker.get().map_or(0, Walker::bytes)
    }

    /// Nanoseconds for a row alone. A step takes longer as the trees outgrow the caches.
    pub fn row_cost(&self) -> f64 {
        let steps: f64 = self.trees.iter().map(|tree| f64::from(tree.leaves().ilog2() + 1)).sum();
        let size = (self.trees.iter().map(Tree::leaves).sum::<usize>() as f64 / 1e5).min(1.0);
        let values = if self.width == 1 { 0 } else { self.trees.len() * (12 + self.width) };
        80.0 + 4.0 * self.features.len() as f64 + (3.7 + 8.5 * size) * steps + values as f64
    }
}

/// Numbers the features that `trees` use from 0, and gives the old number, below `count`, of each.
fn renumber(trees: &mut [Tree], count: usize) -> Vec<u32> {
    let mut places = vec![None; count];
    trees.iter_mut().flat_map(Tree::features_mut).for_each(|feature| places[*feature as usize] = Some(0));
    let mut features = Vec::new();
    for (feature, place) in (0..).zip(&mut places).filter(|(_, place)| place.is_some()) {
        *place = Some(features.len() as u32);
        features.push(feature);
    }
    for feature in trees.iter_mut().flat_map(Tree::features_mut) {
        *feature = places[*feature as usize].unwrap_or_default();
    }
    features
}
