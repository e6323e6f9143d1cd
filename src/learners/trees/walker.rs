//! All of a model's trees in one array, for scoring a row alone.
//!
//! Nodes take eight bytes and stand level by level across the trees. A row goes down all trees a
//! level at a time, so its loads overlap and run through memory in order, and no branch depends on it.

use std::collections::VecDeque;

use super::tree::{LEAF, Rule, Tree};

/// How many trees a row is in at once.
const WALKS: usize = 512;
/// A split has room to name this many features.
pub const MOST_FEATURES: usize = 1 << 20;

/// The low half is where the left child is, with the right one next. Then come the limit (8 bits),
/// whether each child is a leaf (2), whether a set follows the children (1) and the input (21).
type Split = u64;
const LIMIT: u32 = 32;
const CHILD_IS_LEAF: u32 = 40;
const HAS_SET: u32 = 42;
const INPUT: u32 = 43;

#[derive(Clone, Debug)]
pub struct Walker {
    /// The roots, then pairs of children. A leaf is whatever it was given to carry.
    nodes: Vec<u64>,
    trees: usize,
    has_sets: bool,
}

impl Walker {
    /// No bin of a feature is above its place in `highest_bins`. `carried(tree, leaf)` is what a walk to that leaf gives.
    pub fn new(trees: &[Tree], highest_bins: &[u8], carried: impl Fn(&Tree, usize) -> u32) -> Self {
        let mut walker = Self { nodes: vec![0; trees.len()], trees: trees.len(), has_sets: false };
        let mut waiting: VecDeque<_> = trees.iter().enumerate().map(|(at, tree)| (tree, 0, at)).collect();
        while let Some((tree, split, place)) = waiting.pop_front() {
            let (feature, rule, children) = tree.split_or_stump(split);
            let first = walker.nodes.len();
            let mut node = first as Split;
            for (side, child) in children.into_iter().enumerate() {
                match child.checked_sub(LEAF) {
                    Some(leaf) => walker.nodes.push(carried(tree, leaf as usize).into()),
                    None => {
                        walker.nodes.push(0);
                        waiting.push_back((tree, child as usize, first + side));
                    }
                }
                node |= u64::from(child >= LEAF) << (CHILD_IS_LEAF + side as u32);
            }
            let (input, limit) = match rule {
                Rule::Above(threshold) => {
                    let shift = u8::from(threshold.gaps_right);
                    (2 * feature + usize::from(shift), threshold.limit.wrapping_sub(shift))
                }
                Rule::Among(set) => {
                    let words = &set.as_chunks().0[..=usize::from(highest_bins[feature] / 64)];
                    walker.nodes.extend(words.iter().copied().map(u64::from_le_bytes));
                    (walker.has_sets, node) = (true, node | 1 << HAS_SET);
                    (2 * feature, u8::MAX)
                }
            };
            walker.nodes[place] = node | u64::from(limit) << LIMIT | (input as u64) << INPUT;
        }
        walker.nodes.shrink_to_fit();
        walker
    }

    /// What a walk reads of a bin: the bin, and the bin less 1, which takes a gap round to the top.
    pub fn inputs(bin: u8) -> [u8; 2] {
        [bin, bin.wrapping_sub(1)]
    }

    /// Gives `visit` what the row's leaves carry, tree by tree, a run of trees at a time after the number of its first.
    pub fn walk(&self, inputs: &[[u8; 2]], mut visit: impl FnMut(usize, &[u32])) {
        for first in (0..self.trees).step_by(WALKS) {
            let (count, inputs) = (WALKS.min(self.trees - first), inputs.as_flattened());
            let mut places = [0; WALKS];
            places[..count].iter_mut().zip(first as u32..).for_each(|(place, root)| *place = root);
            match self.has_sets {
                true => self.descend::<true>(inputs, &mut places, count),
                false => self.descend::<false>(inputs, &mut places, count),
            }
            places[..count].iter_mut().for_each(|place| *place = self.nodes[*place as usize] as u32);
            visit(first, &places[..count]);
        }
    }

    /// Moves the first `count` of `places` down to leaves.
    fn descend<const HAS_SETS: bool>(&self, inputs: &[u8], places: &mut [u32; WALKS], mut count: usize) {
        let nodes = &self.nodes[..];
        let mut unfinished = [0u16; WALKS];
        unfinished[..count].iter_mut().zip(0..).for_each(|(slot, walk)| *slot = walk);
        while count > 0 {
            for at in 0..std::mem::take(&mut count).min(WALKS) {
                let walk = usize::from(unfinished[at]) % WALKS;
                let split = nodes[places[walk] as usize];
                let bin = inputs[(split >> INPUT) as usize];
                let mut side = u32::from(bin > (split >> LIMIT) as u8);
                if HAS_SETS {
                    let has_set = (split >> HAS_SET) as u32 & 1;
                    let word = nodes[(split as u32 + has_set * (2 + u32::from(bin / 64))) as usize];
                    side |= (word >> (bin % 64)) as u32 & has_set;
                }
                places[walk] = split as u32 + side;
                unfinished[count % WALKS] = walk as u16;
                count += (!split >> (CHILD_IS_LEAF + side)) as usize & 1;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.nodes[..])
    }
}
