//! Finds the leaves that binned rows reach, without a branch that depends on the data.
//!
//! A small tree is replayed: each split in turn tests every row, 32 to an instruction. Past its
//! first splits a large tree is walked, with many rows in flight so that their loads overlap.

use super::tree::{BinSet, LEAF, Rule, Tree};
use crate::compute::{add_looked_up, vectorised};

/// A replay numbers leaves with bytes.
pub const REPLAYED_LEAVES: usize = 256;
const REPLAYED_ROWS: usize = 1024;
/// How many walks are in flight.
pub const WALKS: usize = 256;

/// Adds the values of each row's leaf to its `totals`, for the rows from `first` on.
pub fn add_leaves(tree: &Tree, columns: &[&[u8]], first: usize, totals: &mut [f32]) {
    let width = tree.values().len() / tree.leaves();
    if tree.leaves() <= REPLAYED_LEAVES {
        for (totals, first) in totals.chunks_mut(REPLAYED_ROWS * width).zip((first..).step_by(REPLAYED_ROWS)) {
            let leaves = &mut [0; REPLAYED_ROWS][..padded(totals.len() / width, columns, first)];
            replay(tree, columns, first, leaves);
            match width {
                1 => add_looked_up(tree.values(), tree.leaves(), leaves, None, totals),
                _ => add_values(tree.values(), width, leaves, totals),
            }
        }
    } else {
        for (totals, first) in totals.chunks_mut(WALKS * width).zip((first..).step_by(WALKS)) {
            let (rows, mut leaves) = (totals.len() / width, [0; WALKS]);
            let reached = replay(tree, columns, first, &mut leaves[..padded(rows, columns, first)]);
            let starts = leaves[..rows].iter().map(|&leaf| reached[usize::from(leaf)]);
            let leaves = walk_from(starts, |_| tree, |row, feature| columns[feature][first + row]);
            add_values(tree.values(), width, &leaves, totals);
        }
    }
}

/// `rows`, or as many more as fill the last vector if the columns have them.
fn padded(rows: usize, columns: &[&[u8]], first: usize) -> usize {
    columns.first().map_or(rows, |column| rows.next_multiple_of(32).min(column.len() - first))
}

/// The leaves at which up to [`WALKS`] walks end. Each has its own tree, and its own bin of a feature.
#[inline(always)]
pub fn walk<'a>(
    walks: usize,
    tree_of: impl Fn(usize) -> &'a Tree,
    bin_of: impl Fn(usize, usize) -> u8,
) -> [u32; WALKS] {
    walk_from((0..walks).map(|walk| tree_of(walk).root()), &tree_of, bin_of)
}

#[inline(always)]
fn walk_from<'a>(
    starts: impl Iterator<Item = u32>,
    tree_of: impl Fn(usize) -> &'a Tree,
    bin_of: impl Fn(usize, usize) -> u8,
) -> [u32; WALKS] {
    let (mut nodes, mut unfinished, mut count) = ([0; WALKS], [0u8; WALKS], 0);
    for (walk, (node, start)) in nodes.iter_mut().zip(starts).enumerate() {
        *node = start;
        unfinished[count % WALKS] = walk as u8;
        count += usize::from(*node < LEAF);
    }
    while count > 0 {
        for at in 0..std::mem::take(&mut count).min(WALKS) {
            let walk = usize::from(unfinished[at]);
            let node = tree_of(walk).child(nodes[walk], |feature| bin_of(walk, feature));
            nodes[walk] = node;
            unfinished[count % WALKS] = walk as u8;
            count += usize::from(node < LEAF);
        }
    }
    nodes.map(|node| node & !LEAF)
}

fn add_values<L: Copy + Into<u32>>(values: &[f32], width: usize, leaves: &[L], totals: &mut [f32]) {
    #[inline(always)]
    fn add<L: Copy + Into<u32>>(values: &[f32], width: usize, leaves: &[L], totals: &mut [f32]) {
        for (totals, &leaf) in totals.chunks_exact_mut(width).zip(leaves) {
            for (total, value) in totals.iter_mut().zip(&values[leaf.into() as usize * width..][..width]) {
                *total += value;
            }
        }
    }
    // A constant width removes the inner loop.
    match width {
        2 => add(values, 2, leaves, totals),
        3 => add(values, 3, leaves, totals),
        4 => add(values, 4, leaves, totals),
        _ => add(values, width, leaves, totals),
    }
}

vectorised! {
    /// Moves rows from leaf 0 through the tree's first splits. Gives the node of the whole tree
    /// that each leaf of that smaller tree stands for.
    fn replay(tree: &Tree, columns: &[&[u8]], first: usize, leaves: &mut [u8]) -> [u32; REPLAYED_LEAVES] {
        let (mut divided, mut reached) = ([0u8; REPLAYED_LEAVES], [LEAF; REPLAYED_LEAVES]);
        for (split, (feature, rule, children)) in tree.splits().take(REPLAYED_LEAVES - 1).enumerate() {
            let (from, to) = (divided[split], split as u8 + 1);
            for (child, leaf) in children.into_iter().zip([from, to]) {
                // The last place takes the writes for children that are not replayed.
                divided[(child as usize).min(REPLAYED_LEAVES - 1)] = leaf;
                reached[usize::from(leaf)] = child;
            }
            let bins = &columns[feature][first..][..leaves.len()];
            match rule {
                Rule::Above(threshold) => move_rows(bins, leaves, from, to, |bin| threshold.sends_right(bin)),
                Rule::Among(set) => move_members(bins, leaves, from, to, set),
            }
        }
        reached
    }
}

/// Moves the rows of leaf `from` that pass the test to leaf `to`, which is the highest so far.
#[inline(always)]
fn move_rows(bins: &[u8], leaves: &mut [u8], from: u8, to: u8, passes: impl Fn(u8) -> bool) {
    for (leaf, &bin) in leaves.iter_mut().zip(bins) {
        *leaf = (*leaf).max(if (*leaf == from) & passes(bin) { to } else { 0 });
    }
}

#[inline(always)]
fn move_members(bins: &[u8], leaves: &mut [u8], from: u8, to: u8, set: &[u8; 32]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && leaves.len() >= 32 {
        // SAFETY: the processor has AVX2.
        return unsafe { move_members_avx2(bins, leaves, from, to, set) };
    }
    move_rows(bins, leaves, from, to, |bin| BinSet(*set).contains(bin));
}

/// Compilers do not turn a table look-up into byte shuffles. Takes at least 32 rows.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn move_members_avx2(bins: &[u8], leaves: &mut [u8], from: u8, to: u8, set: &[u8; 32]) {
    use std::arch::x86_64::*;
    // SAFETY: the load is unaligned, and reads the 32 bytes of the array.
    let load = |bytes: &[u8; 32]| unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) };
    let splat = |byte: u8| _mm256_set1_epi8(byte as i8);
    let set = load(set);
    let (low, high) = (_mm256_permute2x128_si256::<0x00>(set, set), _mm256_permute2x128_si256::<0x11>(set, set));
    let bits = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    let step = |bins: &[u8; 32], leaves: &mut [u8; 32]| {
        let (bins, old) = (load(bins), load(leaves));
        let place = _mm256_and_si256(_mm256_srli_epi16::<3>(bins), splat(15));
        let byte = _mm256_blendv_epi8(_mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), bins);
        let bit = _mm256_shuffle_epi8(bits, _mm256_and_si256(bins, splat(7)));
        let passes = _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit);
        let new = _mm256_blendv_epi8(old, splat(to), _mm256_and_si256(passes, _mm256_cmpeq_epi8(old, splat(from))));
        // SAFETY: the store is unaligned, and writes the 32 bytes of the array.
        unsafe { _mm256_storeu_si256(leaves.as_mut_ptr().cast(), new) };
    };
    for (bins, leaves) in bins.as_chunks().0.iter().zip(leaves.as_chunks_mut().0) {
        step(bins, leaves);
    }
    // The last rows overlap those before them, which is harmless: no row moves twice.
    if let (1.., Some(bins), Some(leaves)) = (bins.len() % 32, bins.last_chunk(), leaves.last_chunk_mut()) {
        step(bins, leaves);
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::super::tree::{Sapling, Threshold};
    use super::super::walker::Walker;
    use super::*;
    use crate::compute::Seed;

    #[test]
    fn replays_and_walks_reach_the_leaves_that_the_rules_describe() {
        let mut random = Seed(1).generator();
        for (leaves, rows) in [(1, 40), (2, 7), (31, 1100), (256, 333), (257, 333), (900, 600)] {
            let columns: Vec<Vec<u8>> = (0..3).map(|_| (0..rows).map(|_| random.random()).collect()).collect();
            let (mut sapling, mut expected, mut sizes) = (Sapling::new(), vec![0; rows], Vec::new());
            for _ in 1..leaves {
                let (leaf, feature) = (expected[random.random_range(0..rows)], random.random_range(0..3));
                let (limit, gaps_right, set) = (random.random_range(1..255), random.random(), BinSet(random.random()));
                let rule = if feature == 0 { Rule::Among(set) } else { Rule::Above(Threshold { limit, gaps_right }) };
                sizes.push(expected.iter().filter(|&&at| at == leaf).count());
                let new = sapling.split(leaf, feature, 256, &rule);
                for (at, &bin) in expected.iter_mut().zip(&columns[feature]).filter(|(at, _)| **at == leaf) {
                    if if feature == 0 { set.contains(bin) } else { bin > limit || (bin == 0 && gaps_right) } {
                        *at = new;
                    }
                }
            }
            let tree = sapling.into_tree((0..leaves).map(|leaf| leaf as f32).collect());
            for tree in [&tree, &tree.clone().busiest_first(&sizes, 100)] {
                tree.check(3, 1).unwrap();
                let mut totals = vec![0.0; rows - 2];
                add_leaves(tree, &[&columns[0], &columns[1], &columns[2]], 2, &mut totals);
                assert!(totals.iter().map(|&total| total as usize).eq(expected[2..].iter().copied()));
            }
            // More trees than are walked at once.
            let flat =
                Walker::new(&vec![tree.clone(); if leaves < 40 { 600 } else { 2 }], &[255; 3], |_, leaf| leaf as u32);
            for (row, &leaf) in expected.iter().enumerate().take(60) {
                let mut next = 0;
                flat.walk(&[0, 1, 2].map(|feature| Walker::inputs(columns[feature][row])), |first, leaves| {
                    assert!(first == next && leaves.iter().all(|&found| found as usize == leaf));
                    next += leaves.len();
                });
                assert!(next >= 2);
            }
            let walked = walk(7, |_| &tree, |row, feature| columns[feature][row]);
            assert!(walked[..7].iter().map(|&leaf| leaf as usize).eq(expected[..7].iter().copied()));
        }
    }
}
