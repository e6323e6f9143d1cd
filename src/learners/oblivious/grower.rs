//! Chooses a tree's splits, level by level. Each leaf that holds rows has a slot in every histogram.
//! Its lighter child is counted into a new slot; the heavier keeps the old one, less that count.

use super::columns::{Column, Split};
use super::flags::Flags;
use super::histogram::{self, Cell, LANES, SLACK, minus, weight};
use super::scramble;
use super::shard::Shard;
use crate::compute::{Interrupted, Stop, map_parts, vectorised};

/// What the gains of one tree's splits are measured with.
#[derive(Clone, Copy, Debug)]
pub struct Scoring {
    /// In the units of the weight channel.
    pub l2: f32,
    /// The deviation of the noise on the root of a gain, when columns are compared.
    pub column_noise: f32,
    /// The same within a column. Thresholds that vary from tree to tree add up to a smoother model.
    pub threshold_noise: f32,
    pub salt: u32,
}

/// The columns that share a histogram.
pub enum Group<'a> {
    /// At most [`LANES`]. A cell holds the rows on the low side of a split.
    Columns(Vec<&'a Column>),
    /// Flags, and which of them the tree may use. A cell holds the rows that have the rarer value.
    Flags(&'a Flags, Vec<bool>),
}

/// A group's memory, which later trees use again.
#[derive(Default)]
pub struct Buffer {
    words: Vec<i64>,
    gains: Vec<f32>,
}

#[derive(Clone, Copy)]
struct Slot<const WORDS: usize> {
    leaf: u8,
    total: Cell<WORDS>,
    /// Whether one of the new slots, which are in the order of the old, holds this leaf's sibling.
    has_sibling: bool,
}

pub struct Level<const WORDS: usize> {
    slots: Vec<Slot<WORDS>>,
    /// The slots from here on are yet to be counted.
    first_new: usize,
    scoring: Scoring,
}

/// A group's best split, as a place in its gains.
#[derive(Clone, Copy)]
struct Candidate {
    score: f32,
    at: usize,
}

pub struct Block<'a, 'b, const WORDS: usize> {
    group: Group<'a>,
    cells: &'b mut [Cell<WORDS>],
    /// Room for one slot with the gaps sent high, if a column has gaps.
    gapless: &'b mut [Cell<WORDS>],
    /// A gain for each cell of a slot, then for each cell of `gapless`.
    gains: &'b mut [f32],
    order: usize,
    /// Cells in a slot.
    width: usize,
    salt: u32,
}

impl<const WORDS: usize> Level<WORDS> {
    pub fn root(total: Cell<WORDS>, scoring: Scoring) -> Self {
        Self { slots: vec![Slot { leaf: 0, total, has_sibling: false }], first_new: 0, scoring }
    }

    /// Splits every leaf in the best way, and gives that split. There is none when nothing gains.
    pub fn split<'a>(
        &mut self,
        depth: usize,
        blocks: &mut [Block<'a, '_, WORDS>],
        shards: &[Shard<WORDS>],
        threads: usize,
        stop: &Stop,
    ) -> Result<Option<Split<'a>>, Interrupted> {
        self.scoring.salt = scramble(self.scoring.salt.wrapping_add(1));
        // The margin is above rounding errors, so a split that parts no rows never passes.
        let unsplit: f32 = self.slots.iter().map(|slot| histogram::gain(&slot.total, self.scoring.l2)).sum();
        let candidates = map_parts(threads, &mut *blocks, |block| {
            block.count(self, shards, stop)?;
            block.score(self);
            Ok(block.best(self.scoring, unsplit * 1.000_02))
        });
        let candidates = candidates.into_iter().collect::<Result<Vec<_>, _>>()?;
        let offers = blocks.iter().zip(candidates).filter_map(|(block, candidate)| Some((block, candidate?)));
        let Some((block, best)) = offers.max_by(|a, b| a.1.score.total_cmp(&b.1.score)) else { return Ok(None) };
        let mut split = block.split(best.at);
        let high_is_heavier = self.divide(1 << depth, |slot, total| block.low_side(best.at, slot, total));
        // Gaps that training never saw go with the majority.
        split.gaps_high |= high_is_heavier && split.column.lacks_gaps();
        Ok(Some(split))
    }

    /// Gives whether the high sides outweigh the low.
    fn divide(&mut self, bit: u8, low_side: impl Fn(usize, Cell<WORDS>) -> Cell<WORDS>) -> bool {
        self.first_new = self.slots.len();
        let mut balance = 0;
        for at in 0..self.first_new {
            let Slot { leaf, total, .. } = self.slots[at];
            let low = Slot { leaf, total: low_side(at, total), has_sibling: false };
            let high = Slot { leaf: leaf | bit, total: minus(total, &low.total), has_sibling: false };
            let excess = weight(&high.total) - weight(&low.total);
            balance += excess;
            let (heavy, light) = if excess > 0 { (high, low) } else { (low, high) };
            self.slots[at] = heavy;
            if weight(&light.total) > 0 {
                self.slots[at].has_sibling = true;
                self.slots.push(light);
            }
        }
        balance > 0
    }

    /// The slot of each leaf that is yet to be counted, and 0 for the others.
    pub fn new_slots(&self) -> [u8; 256] {
        let mut slot_of_leaf = [0; 256];
        for (at, slot) in self.slots.iter().enumerate().skip(self.first_new) {
            slot_of_leaf[usize::from(slot.leaf)] = at as u8;
        }
        slot_of_leaf
    }
}

impl<'a, 'b, const WORDS: usize> Block<'a, 'b, WORDS> {
    /// `index` tells the blocks of a tree apart.
    pub fn new(group: Group<'a>, buffer: &'b mut Buffer, depth: usize, order: usize, index: usize) -> Self {
        let (width, has_gaps) = match group {
            Group::Columns(ref columns) => (
                LANES * columns.iter().map(|column| column.bins).max().unwrap_or(0),
                columns.iter().any(|column| column.has_gaps()),
            ),
            Group::Flags(flags, _) => (flags.columns.len(), false),
        };
        let spare = if has_gaps { width } else { 0 };
        let cells = histogram::aligned_cells(&mut buffer.words, spare + (width << (depth - 1)) + SLACK);
        let (gapless, cells) = cells.split_at_mut(spare);
        buffer.gains.resize(width + spare, 0.0);
        Self { group, cells, gapless, gains: &mut buffer.gains, order, width, salt: (index * 2 * SLACK) as u32 }
    }

    fn count(&mut self, level: &Level<WORDS>, shards: &[Shard<WORDS>], stop: &Stop) -> Result<(), Interrupted> {
        let (cells, width) = (&mut *self.cells, self.width);
        let end = level.slots.len() * width;

        cells[level.first_new * width..end].fill([0; WORDS]);
        for shard in shards {
            stop.check()?;
            match self.group {
                Group::Columns(ref columns) => {
                    // Spare lanes repeat the last column, and are never scored.
                    let codes = |lane: usize| columns[lane.min(columns.len() - 1)].codes(self.order);
                    match columns.len() {
                        ..=2 => histogram::count_columns::<WORDS, 2>(shard, std::array::from_fn(codes), width, cells),
                        3..=5 => histogram::count_columns::<WORDS, 5>(shard, std::array::from_fn(codes), width, cells),
                        _ => histogram::count_columns::<WORDS, LANES>(shard, std::array::from_fn(codes), width, cells),
                    }
                }
                Group::Flags(flags, _) => histogram::count_flags(shard, flags, width, cells),
            }
        }
        Ok(())
    }

    /// Finishes each pair of siblings and scores it while it is in the cache.
    fn score(&mut self, level: &Level<WORDS>) {
        let Self { cells, gapless, gains, .. } = self;
        gains.fill(0.0);
        let (gaps_low, gaps_high) = gains.split_at_mut(self.width);
        let mut add_gains = |sides: &[Cell<WORDS>], slot: &Slot<WORDS>| {
            histogram::add_gains(sides, slot.total, level.scoring.l2, gaps_low);
            if !gapless.is_empty() {
                histogram::without_gaps(sides, gapless);
                histogram::add_gains(gapless, slot.total, level.scoring.l2, gaps_high);
            }
        };
        let masks = match self.group {
            Group::Columns(ref columns) => Some(std::array::from_fn(|lane| {
                [-i64::from(columns.get(lane).is_some_and(|column| column.is_ordered())); WORDS]
            })),
            Group::Flags(..) => None,
        };
        let (old, new) = cells.split_at_mut(level.first_new * self.width);
        let mut new = new.chunks_mut(self.width).zip(&level.slots[level.first_new..]).map(|(sides, slot)| {
            masks.iter().for_each(|masks| histogram::accumulate(sides, masks));
            (&*sides, slot)
        });
        for (sides, slot) in old.chunks_mut(self.width).zip(&level.slots) {
            if slot.has_sibling
                && let Some((sibling_sides, sibling)) = new.next()
            {
                add_gains(sibling_sides, sibling);
                histogram::subtract(sides, sibling_sides);
            }
            add_gains(sides, slot);
        }
        new.for_each(|(sides, root)| add_gains(sides, root));
    }

    /// Noise picks a split within each column, and fresh noise picks among the columns, so that a
    /// column gains nothing from having many bins.
    fn best(&self, scoring: Scoring, least_gain: f32) -> Option<Candidate> {
        let (gains, salt) = (&*self.gains, scoring.salt.wrapping_add(self.salt));
        let candidate =
            |at: usize| Candidate { score: noisy(gains[at], scoring.column_noise, !salt.wrapping_add(at as u32)), at };
        let better = |a: &Candidate, b: &Candidate| a.score.total_cmp(&b.score);
        match self.group {
            Group::Flags(_, ref allowed) => {
                (0..self.width).filter(|&at| allowed[at] && gains[at] > least_gain).map(candidate).max_by(better)
            }
            Group::Columns(ref columns) => {
                let lines = |lane: usize| {
                    let scored = |column: &&Column| if column.has_gaps() { 2 * self.width } else { self.width };
                    columns.get(lane).map_or(0, scored) as u32
                };
                let places =
                    best_of_lanes(gains, std::array::from_fn(lines), least_gain, scoring.threshold_noise, salt);
                places.into_iter().filter(|&at| at != u32::MAX).map(|at| candidate(at as usize)).max_by(better)
            }
        }
    }

    fn split(&self, at: usize) -> Split<'a> {
        match self.group {
            Group::Columns(ref columns) => {
                let column = columns[at % LANES];
                let bin = (at % self.width / LANES).min(column.bins - 1) as u8;
                Split { column, bin, gaps_high: at >= self.width }
            }
            Group::Flags(flags, _) => Split { column: &flags.columns[at], bin: 1, gaps_high: false },
        }
    }

    fn low_side(&self, at: usize, slot: usize, total: Cell<WORDS>) -> Cell<WORDS> {
        let cells = &self.cells[slot * self.width..];
        match self.group {
            Group::Flags(flags, _) if flags.rare_is_high[at] => minus(total, &cells[at]),
            _ if at >= self.width => minus(cells[at - self.width], &cells[at % LANES]),
            _ => cells[at],
        }
    }
}

/// The root of `gain`, plus noise with this deviation: the difference of two uniform draws.
#[inline(always)]
fn noisy(gain: f32, deviation: f32, key: u32) -> f32 {
    const TO_UNIT_VARIANCE: f32 = 2.449_49 / 65_536.0;
    let bits = scramble(key);
    gain.sqrt() + deviation * TO_UNIT_VARIANCE * ((bits >> 16) as i32 - (bits & 0xffff) as i32) as f32
}

vectorised! {
    /// For each lane, the place of its best noisy gain before `ends`, or `u32::MAX` if none is enough.
    fn best_of_lanes(gains: &[f32], ends: [u32; LANES], least_gain: f32, deviation: f32, salt: u32) -> [u32; LANES] {
        let mut scores = [0.0; 2 * SLACK];
        for (at, (score, &gain)) in scores.iter_mut().zip(gains).enumerate() {
            *score = if gain > least_gain { noisy(gain, deviation, salt.wrapping_add(at as u32)) } else { f32::MIN };
        }
        let (mut best, mut places) = ([f32::MIN; LANES], [u32::MAX; LANES]);
        for (line, scores) in scores[..gains.len()].as_chunks::<LANES>().0.iter().enumerate() {
            for lane in 0..LANES {
                let at = (line * LANES + lane) as u32;
                let wins = (scores[lane] > best[lane]) & (at < ends[lane]);
                best[lane] = if wins { scores[lane] } else { best[lane] };
                places[lane] = if wins { at } else { places[lane] };
            }
        }
        places
    }
}
