//! The kernels of split finding. Eight columns share a histogram, bin by bin, so that running sums
//! and scores work on whole vectors. Sums are integers, which makes subtraction exact.

use bytemuck::cast_slice;

use super::flags::{Flags, GROUP_FLAGS};
use super::shard::Shard;
use crate::compute::vectorised;

pub const LANES: usize = 8;
/// Where the low half of the first word lies in memory.
const WEIGHT_CHANNEL: usize = cfg!(target_endian = "big") as usize;
/// A histogram buffer ends with this many spare cells, so that any byte is a safe index into it.
pub const SLACK: usize = 256 * LANES;

/// Sums over rows, two 32-bit channels to a word: the weight, then the gradients. A negative low
/// half borrows one unit from the high half, which is no more than rounding has already cost.
pub type Cell<const WORDS: usize> = [i64; WORDS];

/// Gradients over classes sum to zero, so they and the weight need one channel a class. More than
/// eight classes are projected onto seven directions.
pub fn words_for(classes: usize) -> usize {
    classes.div_ceil(2).next_power_of_two().min(4)
}

#[inline(always)]
pub fn add<const WORDS: usize>(total: &mut Cell<WORDS>, cell: &Cell<WORDS>) {
    for word in 0..WORDS {
        total[word] += cell[word];
    }
}

#[inline(always)]
pub fn minus<const WORDS: usize>(mut total: Cell<WORDS>, cell: &Cell<WORDS>) -> Cell<WORDS> {
    for word in 0..WORDS {
        total[word] -= cell[word];
    }
    total
}

#[inline(always)]
pub fn weight<const WORDS: usize>(cell: &Cell<WORDS>) -> i32 {
    cell[0] as i32
}

/// Σ gradient² / (weight + l2).
pub fn gain<const WORDS: usize>(cell: &Cell<WORDS>, l2: f32) -> f32 {
    squares(cast_slice(cell).iter().copied()) / (weight(cell) as f32 + l2)
}

/// The sum of the squared gradients among a cell's channels.
#[inline(always)]
fn squares(channels: impl Iterator<Item = i32>) -> f32 {
    let mut total = -0.0;
    for (at, channel) in channels.enumerate() {
        if at != WEIGHT_CHANNEL {
            total = (channel as f32).mul_add(channel as f32, total);
        }
    }
    total
}

/// At least `count` cells of `words`, starting on a cache line. They hold anything.
pub fn aligned_cells<const WORDS: usize>(words: &mut Vec<i64>, count: usize) -> &mut [Cell<WORDS>] {
    const LINE_WORDS: usize = 8;
    if words.len() < count * WORDS + LINE_WORDS {
        *words = vec![0; count * WORDS + LINE_WORDS];
    }
    let start = words.as_ptr().align_offset(LINE_WORDS * size_of::<i64>()) % LINE_WORDS;
    words[start..].as_chunks_mut().0
}

vectorised! {
    /// Adds the shard's picked rows to their slots, each of `width` cells.
    pub fn count_columns<const WORDS: usize, const COLUMNS: usize>(
        shard: &Shard<WORDS>,
        columns: [&[u8]; COLUMNS],
        width: usize,
        cells: &mut [Cell<WORDS>],
    ) {
        let rows = &shard.cells[..];
        let mut codes = columns;
        for codes in &mut codes {
            *codes = &codes[shard.start..][..rows.len()];
        }
        for &pick in shard.picks() {
            let (row, slot) = (pick.row(), pick.slot());
            let cell = rows[row];
            let window = &mut cells[slot * width..][..SLACK];
            for lane in 0..COLUMNS {
                add(&mut window[usize::from(codes[lane][row]) * LANES + lane], &cell);
            }
        }
    }

    pub fn count_flags<const WORDS: usize>(shard: &Shard<WORDS>, flags: &Flags, width: usize, cells: &mut [Cell<WORDS>]) {
        for &pick in shard.picks() {
            let cell = shard.cells[pick.row()];
            let window = &mut cells[pick.slot() * width..][..GROUP_FLAGS];
            for &flag in flags.raised(shard.start + pick.row()) {
                add(&mut window[usize::from(flag)], &cell);
            }
        }
    }

    /// Turns the bins of the lanes whose mask is all ones into running sums.
    pub fn accumulate<const WORDS: usize>(cells: &mut [Cell<WORDS>], masks: &[Cell<WORDS>; LANES]) {
        let mut running = [[0; WORDS]; LANES];
        let (running, masks) = (running.as_flattened_mut(), masks.as_flattened());
        for line in cells.as_chunks_mut::<LANES>().0 {
            let line = line.as_flattened_mut();
            for at in 0..LANES * WORDS {
                running[at] = (running[at] & masks[at]) + line[at];
            }
            line.copy_from_slice(running);
        }
    }

    pub fn subtract<const WORDS: usize>(parent: &mut [Cell<WORDS>], child: &[Cell<WORDS>]) {
        for (parent, child) in parent.as_flattened_mut().iter_mut().zip(child.as_flattened()) {
            *parent -= child;
        }
    }

    /// Each line of running sums without the first line, which holds the gaps.
    pub fn without_gaps<const WORDS: usize>(cells: &[Cell<WORDS>], out: &mut [Cell<WORDS>]) {
        let lines = cells.as_chunks::<LANES>().0;
        let gaps = lines[0];
        for (out, line) in out.as_chunks_mut::<LANES>().0.iter_mut().zip(lines) {
            let mut line = *line;
            for (word, gap) in line.as_flattened_mut().iter_mut().zip(gaps.as_flattened()) {
                *word -= gap;
            }
            *out = line;
        }
    }

    /// Adds the gain of splitting a leaf into each of `sides` and the rest of `total`.
    pub fn add_gains<const WORDS: usize>(sides: &[Cell<WORDS>], total: Cell<WORDS>, l2: f32, gains: &mut [f32]) {
        // Read as 32-bit channels, a vector holds twice as many cells.
        let (sides, total): (&[i32], &[i32]) = (cast_slice(sides.as_flattened()), cast_slice(&total));
        for (gain, side) in gains.iter_mut().zip(sides.chunks_exact(2 * WORDS)) {
            let side_weight = side[WEIGHT_CHANNEL] as f32 + l2;
            let rest_weight = (total[WEIGHT_CHANNEL] - side[WEIGHT_CHANNEL]) as f32 + l2;
            let side_squares = squares(side.iter().copied());
            let rest_squares = squares((0..2 * WORDS).map(|channel| total[channel] - side[channel]));
            *gain += side_squares.mul_add(rest_weight, rest_squares * side_weight) / (side_weight * rest_weight);
        }
    }
}
