//! One tree as flat arrays: the form in which it is grown, stored and run.
//!
//! Splits stand in an order in which they can be made. When split `k` divides a leaf, the left part
//! keeps that leaf's number and the right part becomes leaf `k + 1`.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use crate::compute::prefetch;
use crate::features::GAP_BIN;
use crate::learners::Damaged;

/// Marks a child as a leaf's number rather than a split's.
pub const LEAF: u32 = 1 << 31;
/// So many leaves keep the start of every set within its 24 bits.
pub const MOST_LEAVES: usize = 1 << 18;
const SET_BYTES: usize = 32;
/// Every tree's `sets` open with these two, which overlap.
const ONLY_GAPS: usize = 0;
const NO_BINS: usize = 1;

/// A bit for each bin, lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BinSet(pub [u8; SET_BYTES]);

impl BinSet {
    #[inline(always)]
    pub fn contains(&self, bin: u8) -> bool {
        self.0[usize::from(bin / 8)] >> (bin % 8) & 1 == 1
    }
}

impl FromIterator<u8> for BinSet {
    fn from_iter<I: IntoIterator<Item = u8>>(bins: I) -> Self {
        let mut set = Self::default();
        for bin in bins {
            set.0[usize::from(bin / 8)] |= 1 << (bin % 8);
        }
        set
    }
}

/// Which bins of a feature go right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule<Set = BinSet> {
    Above(Threshold),
    Among(Set),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    /// At least 1 when `gaps_right`.
    pub limit: u8,
    pub gaps_right: bool,
}

impl Threshold {
    #[inline(always)]
    pub fn sends_right(self, bin: u8) -> bool {
        // Taking 1 away wraps the gap bin round to the top.
        const { assert!(GAP_BIN == 0) };
        let shift = u8::from(self.gaps_right);
        bin.wrapping_sub(shift) > self.limit.wrapping_sub(shift)
    }
}

/// A feature, a rule and the children. The bytes of a set are borrowed, since a copy stalls the loads that follow it.
pub type Split<'a> = (usize, Rule<&'a [u8; SET_BYTES]>, [u32; 2]);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tree {
    /// Each is `[feature, set << 8 | limit, left, right]`. A row goes right when its bin is above
    /// the limit, or in the set that starts at that byte of `sets`.
    splits: Vec<[u32; 4]>,
    #[serde(with = "serde_bytes")]
    sets: Vec<u8>,
    /// The same number of values for each leaf.
    values: Vec<f32>,
}

impl Tree {
    pub fn leaves(&self) -> usize {
        self.splits.len() + 1
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// A split's number, or a leaf's marked with [`LEAF`].
    pub fn root(&self) -> u32 {
        if self.splits.is_empty() { LEAF } else { 0 }
    }

    /// The child of `split` for a row whose bins `bin_of` gives by feature.
    #[inline(always)]
    pub fn child(&self, split: u32, bin_of: impl Fn(usize) -> u8) -> u32 {
        let split = &self.splits[split as usize];
        let bin = bin_of(split[0] as usize);
        let listed = self.sets[(split[1] >> 8) as usize + usize::from(bin / 8)] >> (bin % 8) & 1;
        let child = split[2 + usize::from(listed | u8::from(bin > split[1] as u8))];
        prefetch(&self.splits, select_unpredictable(child < LEAF, child, 0) as usize);
        child
    }

    #[inline(always)]
    pub fn splits(&self) -> impl Iterator<Item = Split<'_>> {
        (0..self.splits.len()).map(|split| self.split_or_stump(split))
    }

    /// A tree of one leaf answers as if a split on feature 0 led to it both ways.
    #[inline(always)]
    pub fn split_or_stump(&self, split: usize) -> Split<'_> {
        let [feature, test, left, right] = self.splits.get(split).copied().unwrap_or([0, 0, LEAF, LEAF]);
        let rule = match (test >> 8) as usize {
            set @ (ONLY_GAPS | NO_BINS) => Rule::Above(Threshold { limit: test as u8, gaps_right: set == ONLY_GAPS }),
            set => Rule::Among(self.sets[set..].first_chunk().unwrap_or(&[0; SET_BYTES])),
        };
        (feature as usize, rule, [left, right])
    }

    pub fn features_mut(&mut self) -> impl Iterator<Item = &mut u32> {
        self.splits.iter_mut().map(|split| &mut split[0])
    }

    pub fn with_values(self, values: Vec<f32>) -> Self {
        Self { values, ..self }
    }

    /// The same tree, starting with up to `count` splits that have the most rows, given the rows of each.
    pub fn busiest_first(self, rows: &[usize], count: usize) -> Self {
        if rows.len() <= count {
            return self;
        }
        // No split has more rows than its parent, so parents stay before their children.
        let limit = *rows.to_vec().select_nth_unstable(rows.len() - count - 1).1;
        let mut next = [0, rows.iter().filter(|&&rows| rows > limit).count() as u32];
        let place = |&rows: &usize| {
            let next = &mut next[usize::from(rows <= limit)];
            std::mem::replace(next, *next + 1)
        };
        let places: Vec<u32> = rows.iter().map(place).collect();
        let moved = |child: u32| match child {
            LEAF => LEAF,
            ..LEAF => places[child as usize],
            _ => LEAF | (places[(child - LEAF - 1) as usize] + 1),
        };
        let (mut splits, mut values, width) =
            (self.splits.clone(), self.values.clone(), self.values.len() / self.leaves());
        for ((&[feature, test, left, right], leaf), &place) in
            self.splits.iter().zip(self.values[width..].chunks(width)).zip(&places)
        {
            splits[place as usize] = [feature, test, moved(left), moved(right)];
            values[(place as usize + 1) * width..][..width].copy_from_slice(leaf);
        }
        Self { splits, values, ..self }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.splits[..]) + self.sets.len() + size_of_val(&self.values[..])
    }

    /// Children come after their parents, so every walk ends, and no split has two parents.
    pub fn check(&self, features: usize, width: usize) -> Result<(), Damaged> {
        let is_sound = |(at, &[feature, test, left, right]): (usize, &[u32; 4])| {
            let is_child = |child: u32| match child.checked_sub(LEAF) {
                Some(leaf) => (leaf as usize) < self.leaves(),
                None => (at + 1..self.splits.len()).contains(&(child as usize)),
            };
            let has_set = (test >> 8) as usize + SET_BYTES <= self.sets.len();
            (feature as usize) < features && has_set && is_child(left) && is_child(right)
        };
        Damaged::unless(self.splits.iter().enumerate().all(is_sound), "tree's splits")?;
        let mut has_parent = vec![false; self.splits.len()];
        let mut children = self.splits.iter().flat_map(|split| &split[2..]).filter(|&&child| child < LEAF);
        let is_tree = children.all(|&child| !std::mem::replace(&mut has_parent[child as usize], true));
        Damaged::unless(is_tree, "tree's branches")?;
        let are_bounded = self.values.iter().all(|value| value.abs() <= 1e6);
        Damaged::unless(are_bounded && Some(self.values.len()) == self.leaves().checked_mul(width), "tree's leaves")
    }
}

/// A tree that is being grown. It starts as leaf 0.
pub struct Sapling {
    splits: Vec<[u32; 4]>,
    sets: Vec<u8>,
    /// For each leaf, where in the flattened `splits` it is named.
    places: Vec<usize>,
}

impl Sapling {
    pub fn new() -> Self {
        let mut sets = vec![0; NO_BINS + SET_BYTES];
        sets[ONLY_GAPS] = 1 << GAP_BIN;
        Self { splits: Vec::new(), sets, places: vec![0] }
    }

    /// Divides `leaf` on a feature that has this many `bins`, and gives the new leaf's number.
    pub fn split(&mut self, leaf: usize, feature: usize, bins: usize, rule: &Rule) -> usize {
        let (set, limit) = match *rule {
            Rule::Above(Threshold { limit, gaps_right }) => (if gaps_right { ONLY_GAPS } else { NO_BINS }, limit),
            Rule::Among(set) => {
                let start = self.sets.len();
                self.sets.extend(set.0);
                self.sets.truncate(start + bins.div_ceil(8));
                (start, u8::MAX)
            }
        };
        let split = self.splits.len();
        if split > 0 {
            self.splits.as_flattened_mut()[self.places[leaf]] = split as u32;
        }
        let test = (set as u32) << 8 | u32::from(limit);
        self.splits.push([feature as u32, test, LEAF | leaf as u32, LEAF | (split + 1) as u32]);
        self.places[leaf] = 4 * split + 2;
        self.places.push(4 * split + 3);
        split + 1
    }

    pub fn into_tree(mut self, mut values: Vec<f32>) -> Tree {
        if self.sets.len() > NO_BINS + SET_BYTES {
            // Sets are stored short and read whole.
            self.sets.extend([0; SET_BYTES]);
        }
        self.splits.shrink_to_fit();
        self.sets.shrink_to_fit();
        values.shrink_to_fit();
        Tree { splits: self.splits, sets: self.sets, values }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_with_a_loop_or_a_stray_index_is_refused() {
        let mut sapling = Sapling::new();
        sapling.split(0, 0, 9, &Rule::Above(Threshold { limit: 3, gaps_right: true }));
        sapling.split(1, 1, 9, &Rule::Among([2, 8].into_iter().collect()));
        let tree = sapling.into_tree(vec![0.0; 3]);
        assert_eq!(tree.check(2, 1), Ok(()));
        assert!(tree.check(2, 2).is_err());
        let mut knotted = tree.clone();
        knotted.splits[0][2] = 1;
        assert!(knotted.check(2, 1).is_err());
        for (field, value) in [(0, 2), (1, 60 << 8), (2, 0), (2, 1), (3, 2), (3, LEAF | 3)] {
            let mut damaged = tree.clone();
            damaged.splits[1][field] = value;
            assert!(damaged.check(2, 1).is_err(), "{value} in field {field}");
        }
    }
}
