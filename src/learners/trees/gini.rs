//! Finds the split of a node that lowers Gini impurity most, from the tallies of some features.

use std::hint::select_unpredictable;

use rand::RngExt;

use super::splitting::rank_key;
use super::tally::{Column, GROUP, Mass, Members, Tally, rows_of, weight_of};
use super::tree::{Rule, Threshold};
use crate::compute::Generator;
use crate::features::GAP_BIN;

/// The most features tried in one call.
pub const BATCH: usize = 32;
/// 2/π, raised because a ranking of levels with a row or two each separates even better.
const CHANCE_GAIN: f64 = 0.9;

#[derive(Clone, Copy)]
struct Cut {
    /// Has the order of the gain, and is negative for no cut.
    score: i64,
    /// How many cells go left.
    cells: usize,
    is_right_heavier: bool,
}

pub struct Search {
    min_rows: u32,
    random_thresholds: bool,
    tally: Tally,
    /// The weight share of the class in each place of a cell.
    shares: Vec<f64>,
    total: Mass,
    running: Vec<Mass>,
    /// The filled cells of a category in the order that they move left, each in a low byte.
    keys: Vec<i32>,
    best_score: i64,
    pub best: Option<(usize, Rule)>,
}

impl Search {
    pub fn new(classes: usize, min_rows: u32, random_thresholds: bool) -> Self {
        Self {
            min_rows,
            random_thresholds,
            tally: Tally::new(classes),
            shares: Vec::new(),
            total: 0,
            running: vec![0; classes],
            keys: Vec::new(),
            best_score: -1,
            best: None,
        }
    }

    /// Begins a node that has these masses by class, at least two of them positive.
    pub fn start(&mut self, masses: &[Mass]) {
        (self.total, self.best_score, self.best) = (masses.iter().sum(), -1, None);
        self.tally.start(masses);
        let scale = weight_of(self.total).recip();
        self.shares.clear();
        self.shares.extend(self.tally.totals.iter().map(|&mass| weight_of(mass) * scale));
    }

    /// Whether the best split so far leaves two pure children.
    pub fn is_perfect(&self) -> bool {
        matches!(self.shares[..], [first, second] if self.best_score >= (first * second * 0.999_999).to_bits() as i64)
    }

    /// Tries up to [`BATCH`] features, and gives a bit for each that is constant in the node.
    pub fn try_features(
        &mut self,
        members: Members,
        columns: &[Column],
        features: &[u32],
        random: &mut Generator,
    ) -> u32 {
        match self.shares.len() {
            2 => self.try_at_width::<2>(members, columns, features, random),
            3 => self.try_at_width::<3>(members, columns, features, random),
            _ => self.try_at_width::<0>(members, columns, features, random),
        }
    }

    fn try_at_width<const WIDTH: usize>(
        &mut self,
        members: Members,
        columns: &[Column],
        features: &[u32],
        random: &mut Generator,
    ) -> u32 {
        let (mut constants, mut waiting, mut group) = (0, 0, [(0, 0); GROUP]);
        let mut group_columns = [&columns[0]; GROUP];
        for (at, feature) in features.iter().map(|&feature| feature as usize).enumerate() {
            let column = &columns[feature];
            if let Some(list) = column.list_for(members.samples.len()) {
                self.tally.add_list::<WIDTH>(members, column, list);
                constants |= u32::from(!self.try_lane::<WIDTH>(0, feature, column, members, random)) << at;
            } else {
                (group[waiting], group_columns[waiting]) = ((at, feature), column);
                waiting += 1;
            }
            if waiting == GROUP || waiting > 0 && at + 1 == features.len() {
                self.tally.add_columns::<WIDTH>(members.samples, &group_columns[..waiting]);
                for (lane, &(at, feature)) in group[..std::mem::take(&mut waiting)].iter().enumerate() {
                    constants |=
                        u32::from(!self.try_lane::<WIDTH>(lane, feature, group_columns[lane], members, random)) << at;
                }
            }
        }
        constants
    }

    /// Tries the feature whose tally is in `lane`, and says whether it varies in the node.
    #[inline(always)]
    fn try_lane<const WIDTH: usize>(
        &mut self,
        lane: usize,
        feature: usize,
        column: &Column,
        members: Members,
        random: &mut Generator,
    ) -> bool {
        let count = self.tally.drain::<WIDTH>(lane);
        if count < 2 {
            return false;
        }
        let mut draw = || members.samples[random.random_range(0..members.samples.len() as u32) as usize];
        if column.is_ordered {
            // A random row's value is a random quantile, which keeps trees on skewed features shallow.
            let drawn = (self.random_thresholds && count > 2).then(|| column.codes[draw().row as usize]);
            self.cut_values::<WIDTH>(feature, count, drawn);
        } else {
            let class = if WIDTH == 2 { members.samples[0].class } else { draw().class };
            self.cut_levels::<WIDTH>(feature, count, class, random);
        }
        true
    }

    /// Tries the thresholds between `count` filled bins, or only the one after the `drawn` bin,
    /// with any gaps on the left and on the right.
    #[inline(always)]
    fn cut_values<const WIDTH: usize>(&mut self, feature: usize, count: usize, drawn: Option<u8>) {
        let has_gaps = self.tally.bins[0] == GAP_BIN;
        let first_value = usize::from(has_gaps);
        let drawn = drawn.map(|bin| bin.min(self.tally.bins[count - 1] - 1).max(self.tally.bins[first_value]));
        for first in 0..=first_value {
            let cut = match drawn {
                Some(limit) => {
                    self.single_cut::<WIDTH>(first..self.tally.bins[..count].partition_point(|&bin| bin <= limit))
                }
                None => self.best_cut::<WIDTH>(first..count - 1),
            };
            if cut.score > self.best_score {
                let (below, above) = (self.tally.bins[first + cut.cells - 1], self.tally.bins[first + cut.cells]);
                let limit = if below == GAP_BIN { GAP_BIN } else { below.midpoint(above - 1) };
                // Gaps that this node never saw follow the heavier side.
                let gaps_right = if has_gaps { first == 1 } else { cut.is_right_heavier };
                (self.best_score, self.best) =
                    (cut.score, Some((feature, Rule::Above(Threshold { limit, gaps_right }))));
            }
        }
    }

    /// Ranks the levels by their share of `class`, which for two classes finds the best of all
    /// groupings. With random thresholds, tosses a coin for each level instead.
    fn cut_levels<const WIDTH: usize>(&mut self, feature: usize, count: usize, class: u32, random: &mut Generator) {
        let (width, place) = (self.tally.width::<WIDTH>(), self.tally.places[class as usize] as usize);
        let mut keys = std::mem::take(&mut self.keys);
        keys.clear();
        let cell_of = |key: &i32| usize::from(*key as u8);
        let cut = if self.random_thresholds || count == 2 {
            keys.extend(0..count as i32);
            let heads = toss(&mut keys, random);
            self.single_cut::<WIDTH>(keys[..heads].iter().map(cell_of))
        } else {
            let share = |cell: &[Mass]| weight_of(cell[place]) as f32 / weight_of(cell.iter().sum()) as f32;
            let cells = self.tally.cells[..count * width].chunks_exact(width).enumerate();
            keys.extend(cells.map(|(at, cell)| rank_key(share(cell), at as u8)));
            keys.sort_unstable();
            let cut = self.best_cut::<WIDTH>(keys[..count - 1].iter().map(cell_of));
            Cut { score: self.discounted(cut.score, count), ..cut }
        };
        if cut.score > self.best_score {
            // Levels that this node never saw go left, so the lighter group is the one sent right.
            let lighter = if cut.is_right_heavier { &keys[..cut.cells] } else { &keys[cut.cells..] };
            let rule = Rule::Among(lighter.iter().map(|key| self.tally.bins[cell_of(key)]).collect());
            (self.best_score, self.best) = (cut.score, Some((feature, rule)));
        }
        self.keys = keys;
    }

    /// Ranking many levels finds a gain even in noise: about 2/π of the impurity of one row for
    /// each level. Without a discount, an identifier would beat every real feature.
    fn discounted(&self, score: i64, levels: usize) -> i64 {
        if score < 0 {
            return score;
        }
        let terms = if self.shares.len() == 2 { 2 } else { self.shares.len() - 1 };
        let impurity = self.shares.iter().map(|share| share * (1.0 - share)).sum::<f64>() / terms as f64;
        let by_chance = CHANCE_GAIN * (levels - 2) as f64 * impurity / f64::from(rows_of(self.total));
        let gain = f64::from_bits(score as u64);
        (gain - by_chance).max(gain / 32.0).to_bits() as i64 & !0x1ff
    }

    #[inline(always)]
    fn best_cut<const WIDTH: usize>(&mut self, cells: impl Iterator<Item = usize>) -> Cut {
        self.sweep::<WIDTH>(cells, true)
    }

    #[inline(always)]
    fn single_cut<const WIDTH: usize>(&mut self, cells: impl Iterator<Item = usize>) -> Cut {
        self.sweep::<WIDTH>(cells, false)
    }

    /// Moves `cells` to the left side in turn, and scores the cut after each one or only after the last.
    #[inline(always)]
    fn sweep<const WIDTH: usize>(&mut self, cells: impl Iterator<Item = usize>, scores_each: bool) -> Cut {
        let width = self.tally.width::<WIDTH>();
        let mut in_registers = [0; WIDTH];
        let left = if WIDTH == 0 { &mut self.running[..width] } else { &mut in_registers[..] };
        left.fill(0);
        let (shares, total, min_rows) = (&self.shares[..width], self.total, self.min_rows);
        // The low bits carry the heavier side and the cut, so that one maximum finds all three.
        let key = |left: &[Mass], moved: i64| {
            let mass: Mass = left.iter().sum();
            let key =
                gain(left, shares, mass, total).to_bits() as i64 & !0x1ff | i64::from(total - mass > mass) << 8 | moved;
            select_unpredictable(rows_of(mass).min(rows_of(total - mass)) >= min_rows, key, -1)
        };
        let (mut best, mut moved) = (-1, 0);
        for cell in cells {
            left.iter_mut().zip(&self.tally.cells[cell * width..][..width]).for_each(|(left, mass)| *left += mass);
            moved += 1;
            if scores_each {
                best = best.max(key(left, moved));
            }
        }
        if !scores_each {
            best = key(left, moved);
        }
        Cut { score: best & !0x1ff, cells: (best & 0xff) as usize, is_right_heavier: best & 0x100 != 0 }
    }
}

/// The fall in Gini impurity is Σ (left weight of a class − its expected weight)² / (left × right weight).
/// With two classes both terms are equal, and one is enough to rank splits.
#[inline(always)]
fn gain(left: &[Mass], shares: &[f64], mass: Mass, total: Mass) -> f64 {
    let terms = if left.len() == 2 { 1 } else { left.len() };
    let surplus = |(&left, share): (&Mass, &f64)| (weight_of(left) - weight_of(mass) * share).powi(2);
    left[..terms].iter().zip(shares).map(surplus).sum::<f64>() / (weight_of(mass) * weight_of(total - mass))
}

/// Moves a random part of two or more `keys` to the front, neither none nor all, and counts it.
fn toss(keys: &mut [i32], random: &mut Generator) -> usize {
    let (mut heads, mut coins) = (0, 0u64);
    for at in 0..keys.len() {
        coins = if at % 64 == 0 { random.random() } else { coins >> 1 };
        keys.swap(heads, at);
        heads += (coins & 1) as usize;
    }
    if heads % keys.len() == 0 {
        keys.swap(0, random.random_range(0..keys.len() as u32) as usize);
        return 1;
    }
    heads
}
