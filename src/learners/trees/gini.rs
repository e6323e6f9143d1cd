//! Finds the split of a node that lowers Gini impurity most.
//!
//! Deep trees are mostly tiny nodes, so the work follows the rows: only the classes that a node
//! has get a place in its histograms, and only the bins that it fills are read and cleared.

use std::cell::Cell;
use std::hint::select_unpredictable;

use rand::RngExt;

use super::splitting::rank_key;
use super::tree::{Rule, Threshold};
use crate::compute::Generator;
use crate::features::GAP_BIN;

/// Features summed in one pass. Their additions overlap, where one feature's would wait on each other.
pub const GROUP: usize = 4;
const BINS: usize = 256;
/// Up to this many rows, noting the bins that they fill is cheaper than looking at every bin.
const NOTED_ROWS: usize = 128;
/// 2/π, raised because a ranking of levels with a row or two each separates even better.
const CHANCE_GAIN: f64 = 0.9;

/// A fixed-point weight in the high half and a count of rows in the low half.
pub type Mass = u64;

pub fn weight_of(mass: Mass) -> f64 {
    f64::from((mass >> 32) as u32)
}

pub fn rows_of(mass: Mass) -> u32 {
    mass as u32
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub row: u32,
    pub class: u32,
    pub mass: Mass,
}

#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub codes: &'a [u8],
    pub bins: usize,
    pub is_ordered: bool,
}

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
    /// For each class in the node, its place in a cell.
    places: Vec<u32>,
    /// The weight share of the class in each place.
    shares: Vec<f64>,
    total: Mass,
    /// For each feature of a group and each bin, a cell of masses. All zero between searches.
    histograms: Vec<Mass>,
    /// The filled bins of one feature, and their cells.
    bins: [u8; BINS],
    cells: Vec<Mass>,
    running: Vec<Mass>,
    keys: Vec<i32>,
    best_score: i64,
    pub best: Option<(usize, Rule)>,
}

impl Search {
    pub fn new(classes: usize, min_rows: u32, random_thresholds: bool) -> Self {
        Self {
            min_rows,
            random_thresholds,
            places: vec![0; classes],
            shares: Vec::new(),
            total: 0,
            histograms: vec![0; GROUP * BINS * classes],
            bins: [0; BINS],
            cells: vec![0; BINS * classes],
            running: vec![0; classes],
            keys: Vec::new(),
            best_score: -1,
            best: None,
        }
    }

    /// Begins a node that has these masses by class, at least two of them positive.
    pub fn start(&mut self, masses: &[Mass]) {
        (self.total, self.best_score, self.best) = (masses.iter().sum(), -1, None);
        let scale = weight_of(self.total).recip();
        self.shares.clear();
        for (place, &mass) in self.places.iter_mut().zip(masses).filter(|(_, mass)| **mass > 0) {
            *place = self.shares.len() as u32;
            self.shares.push(weight_of(mass) * scale);
        }
    }

    /// Whether the best split so far leaves two pure children.
    pub fn is_perfect(&self) -> bool {
        matches!(self.shares[..], [first, second] if self.best_score >= (first * second * 0.999_999).to_bits() as i64)
    }

    /// Tries one to [`GROUP`] features, and says which of them are constant in the node.
    pub fn try_features(
        &mut self,
        samples: &[Sample],
        columns: &[Column],
        features: &[u32],
        random: &mut Generator,
    ) -> [bool; GROUP] {
        // A constant width unrolls the loops over classes.
        match self.shares.len() {
            2 => self.try_at_width::<2>(samples, columns, features, random),
            3 => self.try_at_width::<3>(samples, columns, features, random),
            4 => self.try_at_width::<4>(samples, columns, features, random),
            _ => self.try_at_width::<0>(samples, columns, features, random),
        }
    }

    #[inline(always)]
    fn width<const WIDTH: usize>(&self) -> usize {
        if WIDTH == 0 { self.shares.len() } else { WIDTH }
    }

    fn try_at_width<const WIDTH: usize>(
        &mut self,
        samples: &[Sample],
        columns: &[Column],
        features: &[u32],
        random: &mut Generator,
    ) -> [bool; GROUP] {
        let mut filled = [[0; BINS / 64]; GROUP];
        match features.len() {
            1 => self.add_up::<WIDTH, 1>(samples, columns, features, &mut filled),
            2 => self.add_up::<WIDTH, 2>(samples, columns, features, &mut filled),
            3 => self.add_up::<WIDTH, 3>(samples, columns, features, &mut filled),
            _ => self.add_up::<WIDTH, GROUP>(samples, columns, features, &mut filled),
        }
        let mut are_constant = [false; GROUP];
        for (lane, &feature) in features.iter().enumerate() {
            let count = self.drain::<WIDTH>(lane, &filled[lane]);
            let feature = feature as usize;
            if count < 2 {
                are_constant[lane] = true;
            } else if columns[feature].is_ordered {
                self.cut_values::<WIDTH>(feature, count, random);
            } else {
                let drawn = if WIDTH == 2 { 0 } else { random.random_range(0..samples.len() as u32) as usize };
                self.cut_levels::<WIDTH>(feature, count, samples[drawn].class, random);
            }
        }
        are_constant
    }

    /// Fills a histogram for each of `N` features, and sets a bit for each bin that gets a row.
    #[inline(never)]
    fn add_up<const WIDTH: usize, const N: usize>(
        &mut self,
        samples: &[Sample],
        columns: &[Column],
        features: &[u32],
        filled: &mut [[u64; BINS / 64]; GROUP],
    ) {
        let width = self.width::<WIDTH>();
        let rows = columns[0].codes.len();
        let codes: [&[u8]; N] = std::array::from_fn(|lane| &columns[features[lane] as usize].codes[..rows]);
        let histograms = Cell::from_mut(&mut self.histograms[..N * BINS * width]).as_slice_of_cells();
        let places = &self.places[..];
        let add = |sample: &Sample| {
            // The bound spares a check of every cell's index.
            let place = (places[sample.class as usize] as usize).min(width - 1);
            let bins = codes.map(|codes| usize::from(codes[sample.row as usize]));
            for lane in 0..N {
                histograms[(lane * BINS + bins[lane]) * width + place].update(|mass| mass + sample.mass);
            }
            bins
        };
        if samples.len() <= NOTED_ROWS {
            for sample in samples {
                for (filled, bin) in filled.iter_mut().zip(add(sample)) {
                    filled[bin / 64] |= 1 << (bin % 64);
                }
            }
            return;
        }
        for sample in samples {
            add(sample);
        }
        for ((filled, histogram), &feature) in filled.iter_mut().zip(histograms.chunks(BINS * width)).zip(features) {
            let cells = &histogram[..columns[feature as usize].bins * width];
            for (word, cells) in filled.iter_mut().zip(cells.chunks(64 * width)) {
                let is_filled = |cell: &[Cell<Mass>]| cell.iter().fold(0, |any, mass| any | mass.get()) != 0;
                *word = cells.chunks_exact(width).rev().fold(0, |word, cell| word << 1 | u64::from(is_filled(cell)));
            }
        }
    }

    /// Moves the filled cells of a histogram to `bins` and `cells`, and counts them.
    #[inline(always)]
    fn drain<const WIDTH: usize>(&mut self, lane: usize, filled: &[u64; BINS / 64]) -> usize {
        let width = self.width::<WIDTH>();
        let histogram = &mut self.histograms[lane * BINS * width..][..BINS * width];
        let cells = &mut self.cells[..BINS * width];
        let mut count = 0;
        for (mut word, first) in filled.iter().copied().zip([0, 64, 128, 192]) {
            while word != 0 {
                let bin = first + word.trailing_zeros() as usize;
                word &= word - 1;
                self.bins[count % BINS] = bin as u8;
                for place in 0..width {
                    cells[count % BINS * width + place] = std::mem::take(&mut histogram[bin * width + place]);
                }
                count += 1;
            }
        }
        count
    }

    /// Tries the thresholds between `count` filled bins, with any gaps on the left and on the right.
    #[inline(always)]
    fn cut_values<const WIDTH: usize>(&mut self, feature: usize, count: usize, random: &mut Generator) {
        let has_gaps = self.bins[0] == GAP_BIN;
        let first_value = usize::from(has_gaps);
        let drawn = (self.random_thresholds && count - first_value > 1)
            .then(|| random.random_range(self.bins[first_value]..self.bins[count - 1]));
        for first in 0..=first_value {
            let cut = match drawn {
                Some(limit) => self.single_cut::<WIDTH>(first..self.bins[..count].partition_point(|&bin| bin <= limit)),
                None => self.best_cut::<WIDTH>(first..count - 1),
            };
            if cut.score > self.best_score {
                let (below, above) = (self.bins[first + cut.cells - 1], self.bins[first + cut.cells]);
                let limit = if below == GAP_BIN { GAP_BIN } else { drawn.unwrap_or(below.midpoint(above - 1)) };
                // Gaps that this node never saw follow the heavier side.
                let gaps_right = if has_gaps { first == 1 } else { cut.is_right_heavier };
                (self.best_score, self.best) =
                    (cut.score, Some((feature, Rule::Above(Threshold { limit, gaps_right }))));
            }
        }
    }

    /// Ranks the levels by their share of `class`, which for two classes finds the best of all groupings.
    fn cut_levels<const WIDTH: usize>(&mut self, feature: usize, count: usize, class: u32, random: &mut Generator) {
        let (width, place) = (self.width::<WIDTH>(), self.places[class as usize] as usize);
        let mut keys = std::mem::take(&mut self.keys);
        keys.clear();
        keys.extend(self.cells.chunks_exact(width).take(count).enumerate().map(|(at, cell)| {
            let share = || weight_of(cell[place]) as f32 / weight_of(cell.iter().sum()) as f32;
            rank_key(if self.random_thresholds { random.random() } else { share() }, at as u8)
        }));
        keys.sort_unstable();
        let cell_of = |key: &i32| usize::from(*key as u8);
        let cut = if self.random_thresholds {
            self.single_cut::<WIDTH>(keys[..random.random_range(1..count as u32) as usize].iter().map(cell_of))
        } else {
            let cut = self.best_cut::<WIDTH>(keys[..count - 1].iter().map(cell_of));
            Cut { score: self.discounted(cut.score, count), ..cut }
        };
        if cut.score > self.best_score {
            // Levels that this node never saw go left, so the lighter group is the one sent right.
            let lighter = if cut.is_right_heavier { &keys[..cut.cells] } else { &keys[cut.cells..] };
            let rule = Rule::Among(lighter.iter().map(|key| self.bins[cell_of(key)]).collect());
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
        let width = self.width::<WIDTH>();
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
            left.iter_mut().zip(&self.cells[cell * width..][..width]).for_each(|(left, mass)| *left += mass);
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
