//! Finds a node's best split in its histogram, and turns it into a rule.
//!
//! A side with sums (G, H) is worth max(|G| − l1, 0)² / (H + l2). All figures are in fixed-point units.

use rand::RngExt;

use super::layout::Kind;
use super::matrix::{Selection, Slot};
use super::sums::Sums;
use super::tree::{BinSet, Rule, Threshold};
use crate::compute::{Generator, vectorised};

/// A scan keeps a cell's place in the low bits of its gain, so that one maximum finds both.
const SCANNED_CELLS: usize = 1024;
/// The most levels on the smaller side of a split into groups.
const MOST_GROUPED: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    pub l1: f32,
    pub l2: f32,
}

impl Penalty {
    #[inline(always)]
    fn shrunk(self, gradient: i32) -> f32 {
        let excess = (gradient as f32).abs() - self.l1;
        if excess > 0.0 { excess } else { 0.0 }
    }

    #[inline(always)]
    fn curvature(self, hessian: i32) -> f32 {
        hessian as f32 + self.l2
    }

    /// The Newton step of a leaf.
    pub fn step(self, sums: Sums) -> f32 {
        -self.shrunk(sums.gradient()).copysign(sums.gradient() as f32) / self.curvature(sums.hessian())
    }
}

/// What holds for every node of a tree.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub penalty: Penalty,
    /// For the children of a split into groups of levels.
    pub group_penalty: Penalty,
    pub min_hessian: f32,
    pub min_rows: usize,
    /// The mean hessian of all training rows.
    pub row_hessian: f32,
    pub min_group_rows: usize,
    /// Added to a level's hessian when levels are ranked.
    pub smoothing: f32,
    /// A level with fewer rows is not ranked.
    pub min_level_rows: f32,
    pub random_thresholds: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub gain: f32,
    pub feature: usize,
    pub bins: usize,
    pub rule: Rule,
    pub right: Sums,
    pub penalty: Penalty,
}

/// Scores the splits of one node.
#[derive(Clone, Copy)]
struct Judge {
    total: Sums,
    penalty: Penalty,
    min_hessian: i32,
    /// The worth of the node unsplit, and a little more so that rounding is never a gain.
    unsplit: f32,
}

impl Judge {
    /// Not positive for a split that is not allowed.
    #[inline(always)]
    fn gain(&self, side: Sums) -> f32 {
        self.gain_of(side.gradient(), side.hessian())
    }

    #[inline(always)]
    fn gain_of(&self, gradient: i32, hessian: i32) -> f32 {
        let other_gradient = self.total.gradient().wrapping_sub(gradient);
        let other_hessian = self.total.hessian().wrapping_sub(hessian);
        let (a, b) = (self.penalty.shrunk(gradient), self.penalty.shrunk(other_gradient));
        let (a_curvature, b_curvature) = (self.penalty.curvature(hessian), self.penalty.curvature(other_hessian));
        let worth = (a * a * b_curvature + b * b * a_curvature) / (a_curvature * b_curvature);
        // A side that is too light sets the sign bit. With a condition here, the scan does not vectorise.
        let spare = hessian.min(other_hessian).wrapping_sub(self.min_hessian);
        f32::from_bits((worth - self.unsplit).to_bits() | (spare & i32::MIN) as u32)
    }
}

/// A split whose one side is a cell, with or without its feature's gaps.
#[derive(Clone, Copy, Default)]
struct Cut {
    gain: f32,
    cell: usize,
    with_gaps: bool,
}

/// One node, as the search sees it.
pub struct Node<'a> {
    pub selection: &'a Selection<'a>,
    pub limits: &'a Limits,
    pub histogram: &'a [Sums],
    pub total: Sums,
    pub rows: usize,
}

impl Node<'_> {
    pub fn best_split(&self, random: &mut Generator) -> Option<Split> {
        let Limits { penalty, min_rows, min_group_rows, random_thresholds, .. } = *self.limits;
        let slots = &self.selection.slots;
        let (cut_slots, grouped) = slots.split_at(slots.partition_point(|slot| slot.layout.kind != Kind::ManyLevels));
        let judge = self.judge(penalty, min_rows);
        let cut = if random_thresholds {
            self.random_cut(cut_slots, &judge, random)
        } else {
            self.best_cut(cut_slots, &judge)
        };
        let mut best = (cut.gain > 0.0).then(|| self.split_of(cut));
        if self.rows >= 2 * min_group_rows {
            let judge = self.judge(self.limits.group_penalty, min_rows.max(min_group_rows));
            for slot in grouped {
                let to_beat = best.map_or(0.0, |best| best.gain);
                best = self.best_grouping(slot, &judge, to_beat, random).or(best);
            }
        }
        best
    }

    /// Histograms hold no counts: a side's rows are reckoned from its share of the hessian.
    /// Rows that are already well predicted count for less, so that trees do not chase them.
    fn hessian_of(&self, rows: f32) -> f32 {
        (rows - 0.5) * (self.total.hessian() as f32 / self.rows as f32).max(self.limits.row_hessian)
    }

    fn judge(&self, penalty: Penalty, min_rows: usize) -> Judge {
        let min_hessian = self.hessian_of(min_rows as f32).max(self.limits.min_hessian).max(1.0) as i32;
        let unsplit = self.limits.penalty.step(self.total).abs() * self.limits.penalty.shrunk(self.total.gradient());
        Judge { total: self.total, penalty, min_hessian, unsplit: unsplit * 1.000_001 }
    }

    fn best_cut(&self, slots: &[Slot], judge: &Judge) -> Cut {
        let end = slots.last().map_or(0, |slot| slot.range().end);
        let (gain, cell) = scan(&self.histogram[..end], Sums::ZERO, judge);
        let mut best = Cut { gain, cell, with_gaps: false };
        let first = slots.partition_point(|slot| slot.layout.kind < Kind::Ordered { has_gaps: true });
        for slot in slots[first..].iter().take_while(|slot| slot.layout.has_gap_cell()) {
            let cells = &self.histogram[slot.range()];
            if cells[0] != Sums::ZERO {
                let (gain, cell) = scan(&cells[1..], cells[0], judge);
                if gain > best.gain {
                    best = Cut { gain, cell: slot.offset + 1 + cell, with_gaps: true };
                }
            }
        }
        best
    }

    /// The best of one random cut for each feature.
    fn random_cut(&self, slots: &[Slot], judge: &Judge, random: &mut Generator) -> Cut {
        let mut best = Cut::default();
        for slot in slots {
            let layout = slot.layout;
            let choices = layout.cells() - usize::from(layout.kind != Kind::FewLevels);
            let drawn = if choices > 1 { random.random_range(0..choices as u32) as usize } else { 0 };
            let cell = slot.offset + drawn + usize::from(layout.kind != Kind::FewLevels && drawn >= layout.pivot);
            let mut consider = |side: Sums, with_gaps: bool| {
                let gain = judge.gain(side);
                if gain > best.gain {
                    best = Cut { gain, cell, with_gaps };
                }
            };
            consider(self.histogram[cell], false);
            if layout.has_gap_cell() && drawn > 0 {
                consider(self.histogram[cell] + self.histogram[slot.offset], true);
            }
        }
        best
    }

    fn split_of(&self, cut: Cut) -> Split {
        let slots = &self.selection.slots;
        let slot = &slots[slots.partition_point(|slot| slot.offset <= cut.cell) - 1];
        let (layout, cells, cell) = (slot.layout, &self.histogram[slot.range()], cut.cell - slot.offset);
        let gaps = if layout.has_gap_cell() { cells[0] } else { Sums::ZERO };
        let side = if cut.with_gaps { cells[cell] + gaps } else { cells[cell] };
        let (rule, right) = if layout.kind == Kind::FewLevels {
            (Rule::Among(BinSet::from_iter([layout.last_bins[cell]])), side)
        } else if side == gaps && (cut.with_gaps || cell == 0) || cell == layout.pivot {
            (Rule::Above(Threshold { limit: 0, gaps_right: false }), self.total - side)
        } else {
            let is_right = cell > layout.pivot;
            let right = if is_right { side } else { self.total - side };
            // Gaps that this node never saw follow the heavier side.
            let is_heavier = right.hessian() > self.total.hessian() / 2;
            let gaps_right = if gaps == Sums::ZERO { is_heavier } else { cut.with_gaps == is_right };
            let span =
                if is_right { layout.pivot + 1..cells.len() } else { usize::from(layout.has_gap_cell())..layout.pivot };
            let middle = span.start + middle_of_ties(&cells[span.clone()], cell - span.start);
            (Rule::Above(Threshold { limit: layout.last_bins[middle - usize::from(is_right)], gaps_right }), right)
        };
        Split { gain: cut.gain, feature: layout.feature, bins: layout.bins, rule, right, penalty: self.limits.penalty }
    }

    /// Ranks the levels by their smoothed step, and tries the groups at either end of the ranking.
    fn best_grouping(&self, slot: &Slot, judge: &Judge, to_beat: f32, random: &mut Generator) -> Option<Split> {
        let (layout, cells) = (slot.layout, &self.histogram[slot.range()]);
        let mut keys = [0; 256];
        let ranked = self.rank_levels(cells, &mut keys);
        let longest = MOST_GROUPED.min(ranked.len().div_ceil(2));
        let drawn = (self.limits.random_thresholds && longest > 0).then(|| random.random_range(0..longest));
        let level =
            |from_top: bool, at: usize| usize::from(ranked[if from_top { ranked.len() - 1 - at } else { at }] as u8);
        let (mut best_gain, mut best) = (to_beat, None);
        for from_top in [false, true] {
            let (mut side, mut last_tried) = (Sums::ZERO, 0);
            for at in 0..longest {
                side += cells[level(from_top, at)];
                // Trying only groups that differ by a whole minimum group leaves less room to fit noise.
                if drawn.map_or(side.hessian() - last_tried >= judge.min_hessian, |drawn| drawn == at) {
                    last_tried = side.hessian();
                    let gain = judge.gain(side);
                    if gain > best_gain {
                        (best_gain, best) = (gain, Some((from_top, at, side)));
                    }
                }
            }
        }
        let (from_top, last, right) = best?;
        let rule = Rule::Among((0..=last).map(|at| layout.last_bins[level(from_top, at)]).collect());
        Some(Split { gain: best_gain, feature: layout.feature, bins: layout.bins, rule, right, penalty: judge.penalty })
    }

    /// Sorted keys, each with its cell in the low byte.
    fn rank_levels<'k>(&self, cells: &[Sums], keys: &'k mut [i32; 256]) -> &'k [i32] {
        let least = self.hessian_of(self.limits.min_level_rows).max(1.0) as i32;
        let mut count = 0;
        for (cell, sums) in (0..).zip(cells) {
            keys[count % 256] = cell;
            count += usize::from(sums.hessian() >= least);
        }
        let keys = &mut keys[..count];
        for key in keys.iter_mut() {
            let sums = cells[*key as usize];
            *key = rank_key(sums.gradient() as f32 / (sums.hessian() as f32 + self.limits.smoothing), *key as u8);
        }
        keys.sort_unstable();
        keys
    }
}

/// An integer that sorts as `value` does, with `tag` in its low byte.
#[inline(always)]
pub fn rank_key(value: f32, tag: u8) -> i32 {
    let bits = value.to_bits() as i32;
    (bits ^ ((bits >> 31) & i32::MAX)) & !0xff | i32::from(tag)
}

/// Cuts with no row between them are one split; the middle one leaves the widest margin.
fn middle_of_ties(cells: &[Sums], at: usize) -> usize {
    let is_tied = |cell: &&Sums| **cell == cells[at];
    let (before, after) = (cells[..at].iter().rev().take_while(is_tied), cells[at + 1..].iter().take_while(is_tied));
    (2 * at + after.count() - before.count()) / 2
}

vectorised! {
    /// The highest gain of a side made of one cell and `extra`, to four digits, and that cell.
    fn scan(cells: &[Sums], extra: Sums, judge: &Judge) -> (f32, usize) {
        const PLACE: i32 = SCANNED_CELLS as i32 - 1;
        let (mut best, mut best_cell) = (0, 0);
        for (block, cells) in cells.chunks(SCANNED_CELLS).enumerate() {
            let mut highest = 0;
            for (place, [gradient, hessian]) in Sums::halves(cells).enumerate() {
                let gain = judge.gain_of(gradient.wrapping_add(extra.gradient()), hessian.wrapping_add(extra.hessian()));
                // Positive floats have the order of their bits.
                highest = highest.max(gain.to_bits() as i32 & !PLACE | place as i32);
            }
            if highest & !PLACE > best {
                (best, best_cell) = (highest & !PLACE, block * SCANNED_CELLS + (highest & PLACE) as usize);
            }
        }
        (f32::from_bits(best as u32), best_cell)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Seed;

    #[test]
    fn the_scan_finds_the_best_gain_of_the_plain_formula() {
        let mut random = Seed(1).generator();
        let judge = Judge {
            total: Sums::new(-500, 9000),
            penalty: Penalty { l1: 30.0, l2: 70.0 },
            min_hessian: 400,
            unsplit: 24.0,
        };
        let worth = |g: i32, h: i32| (f64::from(g).abs() - 30.0).max(0.0).powi(2) / (f64::from(h) + 70.0);
        for length in [5, 31, 64, 1024, 2500] {
            let cells: Vec<Sums> =
                (0..length).map(|_| Sums::new(random.random_range(-900..900), random.random_range(0..8900))).collect();
            let plain = |cell: &Sums| match (cell.gradient() + 7, cell.hessian() + 100) {
                (g, h @ 400..=8600) => worth(g, h) + worth(-500 - g, 9000 - h) - 24.0,
                _ => 0.0,
            };
            let best = cells.iter().map(plain).fold(0.0, f64::max);
            let (gain, cell) = scan(&cells, Sums::new(7, 100), &judge);
            assert!((f64::from(gain) / best - 1.0).abs() < 3e-4 && plain(&cells[cell]) / best > 0.9997);
        }
    }
}
