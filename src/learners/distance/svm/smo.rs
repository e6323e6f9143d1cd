//! Sequential minimal optimisation of the dual problem of two classes, with the second-order choice
//! of pairs of Fan, Chen and Lin (2005). Each step makes two vectorised passes over the rows.
//!
//! With labels y = ±1, it maximises y·a − ½ aᵀK a for Σa = 0 and each y·a between 0 and the row's C.

use std::ops::Range;

use super::gram::Gram;
use crate::compute::vector::add_scaled;
use crate::compute::{Interrupted, Stop, vectorised};

/// How far the optimality conditions may be missed, in units of the margin.
pub const TOLERANCE: f32 = 0.03;
/// A hard problem ends after this many steps a row, short of its optimum and so smoother than asked.
const STEPS_A_ROW: usize = 10;
/// Decisions for calibration come from leaving out each of this many parts, and repairing to this tolerance.
/// With a rare class all decisions lie close together, and a looser one would blur them.
pub const PARTS: usize = 4;
const REPAIR_TOLERANCE: f32 = 0.1;
/// Stands in for a curvature that is not positive: equal rows, or the sigmoid kernel.
const LEAST_CURVATURE: f32 = 1e-6;
/// A row's index replaces these low bits of its score, so that one integer maximum finds the best row.
const INDEX_MASK: i32 = (1 << 13) - 1;
/// Added to the score of a row that cannot move in the direction sought.
const BARRED: f32 = f32::NEG_INFINITY;

/// The rows of two classes. The first has label −1, and its rows come first in all that is indexed by pair.
#[derive(Debug)]
pub struct Pair<'a> {
    pub gram: &'a Gram,
    pub spans: [Range<usize>; 2],
}

impl Pair<'_> {
    pub fn len(&self) -> usize {
        self.spans[0].len() + self.spans[1].len()
    }

    pub fn label(&self, at: usize) -> f32 {
        if at < self.spans[0].len() { -1.0 } else { 1.0 }
    }

    /// The row of the kernel matrix for an index within the pair.
    pub fn row(&self, at: usize) -> usize {
        at.checked_sub(self.spans[0].len()).map_or(self.spans[0].start + at, |past| self.spans[1].start + past)
    }

    /// The pair's part of a list with a value for each row of the kernel matrix.
    pub fn select<T: Clone>(&self, values: &[T]) -> Vec<T> {
        [&values[self.spans[0].clone()], &values[self.spans[1].clone()]].concat()
    }

    /// Each class's place within the pair and within the kernel matrix.
    #[inline(always)]
    fn parts(&self) -> [(Range<usize>, Range<usize>); 2] {
        let cut = self.spans[0].len();
        [(0..cut, self.spans[0].clone()), (cut..self.len(), self.spans[1].clone())]
    }
}

/// The decision value of a row is Σ coefficient × kernel + bias.
#[derive(Clone, Debug)]
pub struct Solver<'a> {
    pair: &'a Pair<'a>,
    /// The C of each row.
    costs: Vec<f32>,
    pub coefficients: Vec<f32>,
    /// y − K a. At the optimum, no row that can rise has a larger one than a row that can fall.
    residuals: Vec<f32>,
    rise_bars: Vec<f32>,
    fall_bars: Vec<f32>,
    /// How many steps the solution took.
    steps: usize,
}

impl<'a> Solver<'a> {
    /// `costs` holds the C of each row of the pair.
    pub fn solve(pair: &'a Pair, costs: Vec<f32>, stop: &Stop) -> Result<Self, Interrupted> {
        assert!(pair.len() <= INDEX_MASK as usize + 1);
        let zeros = vec![0.0; pair.len()];
        let residuals = (0..pair.len()).map(|at| pair.label(at)).collect();
        let mut solver = Self {
            pair,
            costs,
            residuals,
            rise_bars: zeros.clone(),
            fall_bars: zeros.clone(),
            coefficients: zeros,
            steps: 0,
        };
        (0..pair.len()).for_each(|at| solver.set(at, 0.0));
        solver.steps = solver.optimise(TOLERANCE, STEPS_A_ROW * pair.len().max(100), stop)?;
        Ok(solver)
    }

    /// For each row, about what a machine that never saw it would decide. Each of the rows' `parts` is
    /// taken out of the solution in turn, and the rest is only roughly repaired, on kernel rows that
    /// are known already. All repairs together take about the steps of one fit at most.
    pub fn unseen_decisions(&self, parts: &[u32], stop: &Stop) -> Result<Vec<f32>, Interrupted> {
        let mut decisions = vec![0.0; self.pair.len()];
        for part in 0..PARTS {
            let held_out = (0..self.pair.len()).filter(|&at| parts[at] as usize == part);
            let mut rest = self.clone();
            rest.remove(held_out.clone());
            rest.optimise(REPAIR_TOLERANCE, self.steps / PARTS + 16, stop)?;
            let bias = rest.bias();
            held_out.for_each(|at| decisions[at] = self.pair.label(at) - rest.residuals[at] + bias);
        }
        Ok(decisions)
    }

    fn remove(&mut self, rows: impl Iterator<Item = usize>) {
        let mut excess = 0.0;
        for at in rows {
            excess -= self.coefficients[at];
            self.costs[at] = 0.0;
            self.shrink(at, self.coefficients[at]);
        }
        // The class that now outweighs the other gives up as much, so that Σa = 0 holds again.
        for at in 0..self.pair.len() {
            if self.coefficients[at] * excess > 0.0 {
                let amount = self.coefficients[at].abs().min(excess.abs()).copysign(excess);
                self.shrink(at, amount);
                excess -= amount;
            }
        }
    }

    fn shrink(&mut self, at: usize, amount: f32) {
        self.set(at, self.coefficients[at] - amount);
        if amount != 0.0 {
            add_row(self, amount, self.pair.gram.row(self.pair.row(at)));
        }
    }

    /// Gives the number of steps that it took.
    fn optimise(&mut self, tolerance: f32, most_steps: usize, stop: &Stop) -> Result<usize, Interrupted> {
        let (pair, gram) = (self.pair, self.pair.gram);
        let height = |at: &usize| self.residuals[*at] + self.rise_bars[*at];
        let highest = (0..pair.len()).max_by(|a, b| height(a).total_cmp(&height(b)));
        let Some(mut rising) = highest.filter(|&at| self.rise_bars[at] != BARRED) else { return Ok(0) };
        let mut work = 0;
        for step in 0..most_steps {
            // A new row of the kernel matrix can cost a thousand times as much as a step.
            let effort = |at: usize| if gram.has_row(pair.row(at)) { 1 } else { 128 };
            work += effort(rising);
            let Some(falling) = partner(self, rising, gram.row(pair.row(rising)), tolerance) else { return Ok(step) };
            work += effort(falling);
            rising = self.step(rising, falling);
            if work >= 512 {
                stop.check()?;
                work = 0;
            }
        }
        Ok(most_steps)
    }

    fn bounds(&self, at: usize) -> (f32, f32) {
        if self.pair.label(at) < 0.0 { (-self.costs[at], 0.0) } else { (0.0, self.costs[at]) }
    }

    fn set(&mut self, at: usize, coefficient: f32) {
        let (low, high) = self.bounds(at);
        self.coefficients[at] = coefficient.max(low).min(high);
        self.rise_bars[at] = if coefficient < high { 0.0 } else { BARRED };
        self.fall_bars[at] = if coefficient > low { 0.0 } else { BARRED };
    }

    /// Moves weight from one row to another as far as it pays, and gives the row to raise next.
    fn step(&mut self, rising: usize, falling: usize) -> usize {
        let (gram, i, j) = (self.pair.gram, self.pair.row(rising), self.pair.row(falling));
        let (rising_row, falling_row) = (gram.row(i), gram.row(j));
        let curvature = (gram.diagonal[i] + gram.diagonal[j] - 2.0 * rising_row[j]).max(LEAST_CURVATURE);
        let (high, low) = (self.bounds(rising).1, self.bounds(falling).0);
        let (headroom, legroom) = (high - self.coefficients[rising], self.coefficients[falling] - low);
        let length = ((self.residuals[rising] - self.residuals[falling]) / curvature).min(headroom).min(legroom);
        self.set(rising, if length == headroom { high } else { self.coefficients[rising] + length });
        self.set(falling, if length == legroom { low } else { self.coefficients[falling] - length });
        update(self, length, rising_row, falling_row, falling)
    }

    /// The mean residual of the rows on the margin or, with none, the middle of the range that the others leave.
    pub fn bias(&self) -> f32 {
        let (mut lowest, mut highest, mut total, mut free) = (f32::NEG_INFINITY, f32::INFINITY, 0.0, 0);
        for ((residual, rise_bar), fall_bar) in self.residuals.iter().zip(&self.rise_bars).zip(&self.fall_bars) {
            (lowest, highest) = (lowest.max(residual + rise_bar), highest.min(residual - fall_bar));
            if rise_bar + fall_bar == 0.0 {
                (total, free) = (total + residual, free + 1);
            }
        }
        match free {
            0 if (lowest + highest).is_finite() => lowest.midpoint(highest),
            _ => total / free.max(1) as f32,
        }
    }
}

/// Scores that are not negative keep their order as integers, and negative ones stay below them.
#[inline(always)]
fn key(score: f32, index: i32) -> i32 {
    score.to_bits() as i32 & !INDEX_MASK | index
}

/// `f32::max` without its care for NaN: one instruction.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

vectorised! {
    fn add_row(solver: &mut Solver, scale: f32, row: &[f32]) {
        for (within, span) in solver.pair.parts() {
            add_scaled(&mut solver.residuals[within], scale, &row[span]);
        }
    }

    /// The row whose fall gains most beside the rise of `rising`, or none at the optimum.
    fn partner(solver: &Solver, rising: usize, rising_row: &[f32], tolerance: f32) -> Option<usize> {
        let diagonal = &solver.pair.gram.diagonal;
        let (top, own) = (solver.residuals[rising], diagonal[solver.pair.row(rising)]);
        let (mut best, mut widest) = (0, 0);
        for (within, span) in solver.pair.parts() {
            let states = solver.residuals[within.clone()].iter().zip(&solver.fall_bars[within.clone()]);
            let kernels = rising_row[span.clone()].iter().zip(&diagonal[span]);
            for (at, ((residual, bar), (shared, other))) in states.zip(kernels).enumerate() {
                let gap = larger(top - residual + bar, 0.0);
                let curvature = larger(shared.mul_add(-2.0, own + other), LEAST_CURVATURE);
                widest = widest.max(gap.to_bits() as i32);
                best = best.max(key(gap * gap / curvature, (within.start + at) as i32));
            }
        }
        (f32::from_bits(widest as u32) > tolerance).then_some((best & INDEX_MASK) as usize)
    }

    /// Applies a step to the residuals, and finds the largest among the rows that can rise.
    fn update(solver: &mut Solver, length: f32, rising_row: &[f32], falling_row: &[f32], fallen: usize) -> usize {
        // The row that fell can rise, so the best score relative to it is not negative.
        let row = solver.pair.row(fallen);
        let level = length.mul_add(falling_row[row] - rising_row[row], solver.residuals[fallen]);
        let mut best = key(0.0, fallen as i32);
        for (within, span) in solver.pair.parts() {
            let states = solver.residuals[within.clone()].iter_mut().zip(&solver.rise_bars[within.clone()]);
            let kernels = rising_row[span.clone()].iter().zip(&falling_row[span]);
            for (at, ((residual, bar), (risen, fallen))) in states.zip(kernels).enumerate() {
                *residual = length.mul_add(fallen - risen, *residual);
                best = best.max(key(*residual - level + bar, (within.start + at) as i32));
            }
        }
        (best & INDEX_MASK) as usize
    }
}
