//! Divides a node's rows between its children, keeping their order, without branches.

use super::parallel;
use super::tree::Rule;
use crate::compute::map_parts;

/// Puts the items that go left first, and counts them. `spare` is at least as long as `items`.
#[inline(always)]
pub fn partition<T: Copy>(items: &mut [T], spare: &mut [T], rule: &Rule, bin_of: impl Fn(&T) -> u8) -> usize {
    let left = divide(items, spare, rule, bin_of);
    let right = items.len() - left;
    items[left..].copy_from_slice(&spare[..right]);
    left
}

/// [`partition`] for rows of `bins`, on up to `threads` threads.
pub fn partition_rows(rows: &mut [u32], spare: &mut [u32], rule: &Rule, bins: &[u8], threads: usize) -> usize {
    let bin_of = |row: &u32| bins[*row as usize];
    let threads = parallel::threads_for(rows.len(), threads);
    if threads == 1 {
        return partition(rows, spare, rule, bin_of);
    }
    let size = rows.len().div_ceil(threads);
    let pieces = rows.chunks_mut(size).zip(spare.chunks_mut(size));
    let counts = map_parts(threads, pieces, |(rows, spare)| (divide(rows, spare, rule, bin_of), rows.len()));
    let mut filled = 0;
    for (piece, &(left, _)) in counts.iter().enumerate() {
        rows.copy_within(piece * size..piece * size + left, filled);
        filled += left;
    }
    let all_left = filled;
    for (spare, &(left, all)) in spare.chunks(size).zip(&counts) {
        rows[filled..][..all - left].copy_from_slice(&spare[..all - left]);
        filled += all - left;
    }
    all_left
}

/// Packs the items that go left at the start of `items`, and the others at the start of `spare`.
#[inline(always)]
fn divide<T: Copy>(items: &mut [T], spare: &mut [T], rule: &Rule, bin_of: impl Fn(&T) -> u8) -> usize {
    match *rule {
        Rule::Above(threshold) => divide_by(items, spare, |item| threshold.sends_right(bin_of(item))),
        Rule::Among(set) => divide_by(items, spare, |item| set.contains(bin_of(item))),
    }
}

#[inline(never)]
fn divide_by<T: Copy>(items: &mut [T], spare: &mut [T], goes_right: impl Fn(&T) -> bool) -> usize {
    let spare = &mut spare[..items.len()];
    let mut right = 0;
    for at in 0..items.len() {
        let item = items[at];
        items[at - right] = item;
        spare[right] = item;
        right += usize::from(goes_right(&item));
    }
    items.len() - right
}

#[cfg(test)]
mod tests {
    use super::super::tree::Threshold;
    use super::*;

    #[test]
    fn rows_keep_their_order_on_any_threads() {
        let bins: Vec<u8> = (0..70_001u32).map(|row| (row * 7919 % 13) as u8).collect();
        let (left, right): (Vec<u32>, Vec<u32>) = (0..70_001).partition(|&row| (1..=4).contains(&bins[row as usize]));
        let others = (0..13).filter(|bin| !(1..=4).contains(bin)).collect();
        for rule in [Rule::Above(Threshold { limit: 4, gaps_right: true }), Rule::Among(others)] {
            for threads in 1..=3 {
                let mut rows: Vec<u32> = (0..70_001).collect();
                let count = partition_rows(&mut rows, &mut vec![0; 80_000], &rule, &bins, threads);
                assert!(rows[..count] == left && rows[count..] == right);
            }
        }
    }
}
