//! A run of rows and all that boosting keeps about them. Shards have a fixed size, so they stay in
//! the cache and sums over them do not depend on the threads.

use std::ops::{AddAssign, Range};

use super::columns::Split;
use super::histogram::{Cell, add};
use super::leaves::Layout;
use super::{ObliviousGbdt, SplitScore, scramble};
use crate::compute::vector::{add_scaled, dot, sum_pairs};
use crate::compute::{Interrupted, vectorised};
use crate::learners::{Objective, Problem};

const SHARD_ROWS: usize = 4096;
/// With the constant, the terms of a linear leaf fill one vector.
pub const MOST_TERMS: usize = 7;
type Line = [f32; 1 + MOST_TERMS];

/// A row of the shard, and the histogram slot that it is counted in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pick(u32);

impl Pick {
    #[inline(always)]
    pub fn row(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    pub fn slot(self) -> usize {
        (self.0 >> 16) as usize
    }
}

/// Sums over the sampled rows, from which the scales of the integer channels follow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub gradient_squares: f32,
    pub weight_squares: f32,
    pub weight: f32,
}

impl AddAssign for Moments {
    fn add_assign(&mut self, other: Self) {
        self.gradient_squares += other.gradient_squares;
        self.weight_squares += other.weight_squares;
        self.weight += other.weight;
    }
}

pub struct Shard<const WORDS: usize> {
    /// Where its rows begin in a column.
    pub start: usize,
    pub cells: Vec<Cell<WORDS>>,
    objective: Objective,
    labels: Vec<u32>,
    weights: Vec<f32>,
    scores: Vec<f32>,
    gradients: Vec<f32>,
    hessians: Vec<f32>,
    is_differentiated: bool,
    /// Channel by channel, what `cells` will hold. The weight is 0 for a row that is not sampled.
    channels: Vec<f32>,
    leaves: Vec<u8>,
    sampled: Vec<u16>,
    picks: Vec<Pick>,
    picked: usize,
}

impl<const WORDS: usize> Shard<WORDS> {
    /// Shards of nearly equal size for `rows`, which begin at `offset` in a column.
    pub fn cover(problem: &Problem, rows: &[u32], offset: usize, baseline: &[f32]) -> Result<Vec<Self>, Interrupted> {
        let size = rows.len().div_ceil(rows.len().div_ceil(SHARD_ROWS).max(1)).max(1);
        let shard = |(rows, start): (&[u32], usize)| Self {
            start,
            cells: Vec::new(),
            objective: Objective { classes: problem.classes },
            labels: problem.labels_of(rows),
            weights: problem.weights_of(rows),
            scores: baseline.iter().flat_map(|&score| std::iter::repeat_n(score, rows.len())).collect(),
            gradients: Vec::new(),
            hessians: Vec::new(),
            is_differentiated: false,
            channels: Vec::new(),
            leaves: vec![0; rows.len()],
            sampled: Vec::new(),
            picks: Vec::new(),
            picked: 0,
        };
        rows.chunks(size).zip((offset..).step_by(size)).map(|part| problem.stop.check().map(|()| shard(part))).collect()
    }

    fn rows(&self) -> usize {
        self.labels.len()
    }

    fn span(&self) -> Range<usize> {
        self.start..self.start + self.rows()
    }

    pub fn picks(&self) -> &[Pick] {
        &self.picks[..self.picked]
    }

    /// The weighted sum of the loss, and the weight.
    pub fn loss(&self) -> (f32, f32) {
        let weight: f32 = sum_pairs(&self.weights, &self.weights, |weight, _| weight);
        (weight * self.objective.loss(&self.scores, &self.labels, &self.weights), weight)
    }

    /// Brings the derivatives up to date with the scores.
    fn differentiate(&mut self) {
        if std::mem::replace(&mut self.is_differentiated, true) {
            return;
        }
        self.gradients.resize(self.scores.len(), 0.0);
        self.hessians.resize(self.scores.len(), 0.0);
        self.objective.derivatives(&self.scores, &self.labels, &self.weights, &mut self.gradients, &mut self.hessians);
    }

    /// Samples rows for a new tree. `directions` has a weight for each output in each gradient channel.
    pub fn sample(&mut self, settings: &ObliviousGbdt, directions: &[f32], salt: u32) -> Moments {
        self.differentiate();
        let rows = self.rows();
        self.channels.clear();
        self.channels.resize(2 * WORDS * rows, 0.0);
        let (weights, gradients) = self.channels.split_at_mut(rows);
        project(&self.gradients, directions, gradients, rows);
        match settings.split_score {
            SplitScore::Gradient => weights.copy_from_slice(&self.weights),
            SplitScore::Newton => {
                let outputs = self.objective.outputs();
                project(&self.hessians, &vec![1.0 / outputs as f32; outputs], weights, rows);
            }
        }
        if settings.row_fraction < 1.0 {
            thin(&mut self.channels, &self.weights, settings.row_fraction, salt.wrapping_add(self.start as u32));
        }
        moments(&self.channels, rows)
    }

    /// Rounds the channels to integers and picks every sampled row for the root. Gives their sum.
    pub fn quantise(&mut self, weight_scale: f32, gradient_scale: f32) -> Cell<WORDS> {
        let rows = self.rows();
        self.cells.resize(rows, [0; WORDS]);
        let total = quantise(&self.channels, weight_scale, gradient_scale, &mut self.cells);
        self.sampled.resize(rows, 0);
        self.picked = 0;
        for (row, &weight) in self.channels[..rows].iter().enumerate() {
            self.sampled[self.picked] = row as u16;
            self.picked += usize::from(weight > 0.0);
        }
        self.sampled.truncate(self.picked);
        self.picks.clear();
        self.picks.extend(self.sampled.iter().map(|&row| Pick(row.into())));
        total
    }

    /// Sets bit `depth` in the leaf of each row on the high side of `split`.
    pub fn descend(&mut self, split: &Split, order: usize, depth: usize) {
        descend(&split.column.codes(order)[self.span()], split.low_codes(), 1 << depth, &mut self.leaves);
    }

    /// Picks the sampled rows whose leaf has a slot other than 0.
    pub fn pick(&mut self, slot_of_leaf: &[u8; 256]) {
        let (picks, leaves, mut picked) = (&mut self.picks[..], &self.leaves[..], 0);
        for &row in &self.sampled {
            let slot = slot_of_leaf[usize::from(leaves[usize::from(row)])];
            picks[picked] = Pick(u32::from(slot) << 16 | u32::from(row));
            picked += usize::from(slot != 0);
        }
        self.picked = picked;
    }

    /// Sums over all rows, output by output and leaf by leaf: the gradient and the hessian. With terms,
    /// a line of gradients and then a line of the Hessian for each coefficient.
    pub fn leaf_sums(&mut self, layout: Layout) -> Vec<f32> {
        self.differentiate();
        let mut lines = vec![[1.0; 1 + MOST_TERMS]; if layout.terms.is_empty() { 0 } else { self.rows() }];
        for (at, term) in (1..).zip(layout.terms) {
            lines.iter_mut().zip(&term[self.span()]).for_each(|(line, &value)| line[at] = value);
        }
        let mut sums = Vec::new();
        for (gradients, hessians) in self.gradients.chunks(self.rows()).zip(self.hessians.chunks(self.rows())) {
            if layout.terms.is_empty() {
                sums.extend(constant_sums(&self.leaves, gradients, hessians, layout.leaves));
            } else {
                sums.extend(linear_sums(&self.leaves, gradients, hessians, &lines, layout).as_flattened());
            }
        }
        sums
    }

    /// Adds each row's leaf to its scores.
    pub fn shift(&mut self, layout: Layout, coefficients: &[f32]) {
        self.is_differentiated = false;
        let (span, mut tables, mut padded) = (self.span(), coefficients.chunks(layout.leaves), [0.0; 256]);
        for term in [None].into_iter().chain(layout.terms.iter().map(Some)) {
            for (scores, table) in self.scores.chunks_mut(self.leaves.len()).zip(&mut tables) {
                padded[..layout.leaves].copy_from_slice(table);
                let rows = scores.iter_mut().zip(self.leaves.iter().map(|&leaf| padded[usize::from(leaf)]));
                match term {
                    None => rows.for_each(|(score, value)| *score += value),
                    Some(term) => {
                        rows.zip(&term[span.clone()]).for_each(|((score, slope), rank)| *score += slope * rank)
                    }
                }
            }
        }
    }

    pub fn return_to_root(&mut self) {
        self.leaves.fill(0);
    }
}

#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    sum_pairs(values, values, |value, _| term(value))
}

#[inline(always)]
fn add_line(total: &mut Line, scale: f32, line: Line) {
    let mut sum = *total;
    add_scaled(&mut sum, scale, &line);
    *total = sum;
}

/// Exact for values within ±2^22, and unlike a cast it has a vector form.
#[inline(always)]
fn round(value: f32) -> i64 {
    const ROUNDER: f32 = 12_582_912.0;
    i64::from((value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32)
}

fn constant_sums(leaves: &[u8], gradients: &[f32], hessians: &[f32], count: usize) -> Vec<f32> {
    // Neighbouring rows add to different copies, so that they need not wait for each other.
    let mut copies = [[[0.0; 2]; 2]; 256];
    for (row, ((&leaf, gradient), hessian)) in leaves.iter().zip(gradients).zip(hessians).enumerate() {
        let sum = &mut copies[usize::from(leaf)][row % 2];
        *sum = [sum[0] + gradient, sum[1] + hessian];
    }
    copies[..count].iter().flat_map(|[even, odd]| [even[0] + odd[0], even[1] + odd[1]]).collect()
}

vectorised! {
    fn linear_sums(leaves: &[u8], gradients: &[f32], hessians: &[f32], lines: &[Line], layout: Layout<'_>) -> Vec<Line> {
        let height = 2 + layout.terms.len();
        let mut sums = vec![Line::default(); layout.leaves * height];
        for (((&leaf, &gradient), &hessian), line) in leaves.iter().zip(gradients).zip(hessians).zip(lines) {
            let sums = &mut sums[usize::from(leaf) * height..][..height];
            add_line(&mut sums[0], gradient, *line);
            for (sum, value) in sums[1..].iter_mut().zip(line) {
                add_line(sum, hessian * value, *line);
            }
        }
        sums
    }

    fn project(outputs: &[f32], directions: &[f32], channels: &mut [f32], rows: usize) {
        for (channel, direction) in channels.chunks_mut(rows).zip(directions.chunks(outputs.len() / rows)) {
            for (output, &share) in outputs.chunks(rows).zip(direction).filter(|(_, share)| **share != 0.0) {
                add_scaled(channel, share, output);
            }
        }
    }

    /// Minimal variance sampling: a row is kept with a chance in step with the size of its gradient,
    /// and divided by that chance so that sums stay unbiased.
    fn thin(channels: &mut [f32], weights: &[f32], fraction: f32, salt: u32) {
        const CALIBRATION_STEPS: usize = 3;
        let rows = weights.len();
        let mut sizes = vec![0.0; rows];
        for channel in channels.chunks(rows).skip(1) {
            for (size, gradient) in sizes.iter_mut().zip(channel) {
                *size += gradient * gradient;
            }
        }
        // The floor keeps well-fitted rows in play, because their weight counts too.
        let floor =  (sum(&sizes, f32::sqrt) / rows as f32).powi(2);
        for (size, weight) in sizes.iter_mut().zip(weights) {
            *size = (*size + floor * weight * weight + 1e-30).sqrt();
        }
        let wanted = fraction * rows as f32;
        let mut scale = wanted / sum(&sizes, |size| size);
        for _ in 0..CALIBRATION_STEPS {
            let certain = sum(&sizes, |size| f32::from(size * scale >= 1.0));
            let others = sum(&sizes, |size| if size * scale >= 1.0 { 0.0 } else { size });
            scale = scale.max((wanted - certain) / others.max(1e-15));
        }
        for (row, size) in sizes.iter_mut().enumerate() {
            let chance = (*size * scale).min(1.0);
            let draw = (scramble(salt.wrapping_add(row as u32)) >> 8) as i32 as f32;
            *size = if draw < chance * (1 << 24) as f32 { chance.recip() } else { 0.0 };
        }
        for channel in channels.chunks_mut(rows) {
            for (value, factor) in channel.iter_mut().zip(&sizes) {
                *value *= factor;
            }
        }
    }

    fn moments(channels: &[f32], rows: usize) -> Moments {
        let (weights, gradients) = channels.split_at(rows);
        Moments {
            gradient_squares: dot(gradients, gradients),
            weight_squares: dot(weights, weights),
            weight: sum(weights, |weight| weight),
        }
    }

    fn quantise<const WORDS: usize>(channels: &[f32], weight_scale: f32, gradient_scale: f32, cells: &mut [Cell<WORDS>]) -> Cell<WORDS> {
        let rows = cells.len();
        for (word, pair) in channels.chunks(2 * rows).enumerate() {
            let (low, high) = pair.split_at(rows);
            // Every sampled row weighs at least one unit, so only an empty leaf weighs nothing.
            let (low_scale, least) = if word == 0 { (weight_scale, 1) } else { (gradient_scale, 0) };
            for ((cell, &low), &high) in cells.iter_mut().zip(low).zip(high) {
                cell[word] = (round(high * gradient_scale) << 32) + round(low * low_scale) + if low > 0.0 { least } else { 0 };
            }
        }
        let mut total = [0; WORDS];
        for cell in cells {
            add(&mut total, cell);
        }
        total
    }

    fn descend(codes: &[u8], low_codes: (u8, u8), bit: u8, leaves: &mut [u8]) {
        for (leaf, &code) in leaves.iter_mut().zip(codes) {
            *leaf |= if code < low_codes.0 || code > low_codes.1 { bit } else { 0 };
        }
    }
}
