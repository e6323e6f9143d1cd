//! From features to the columns of a linear model. The dense columns come first, led by a column
//! of ones; levels, gap flags and mostly-zero numbers follow as sparse columns.

use serde::{Deserialize, Serialize};

use super::block::{Block, Entry, stride};
use super::spline::Ramp;
use crate::compute::{Interrupted, spaced, vectorised};
use crate::features::{BlockView, Feature, FeatureKind, LevelSlots, Scaler, Scaling};
use crate::learners::{Damaged, Dimension, Objective, Problem, Shape};

/// Knots and the share of zeros come from at most this many values.
const SAMPLE: usize = 2048;
/// A sparse entry costs about as much as this many dense cells.
const ENTRY_CELLS: usize = 10;
/// Levels share at most this many weights; past that the rarest get none.
const MOST_LEVEL_WEIGHTS: usize = 1 << 21;
const MOST_PIECES: usize = 64;
/// The search does not try splines that would add more cells than this.
const MOST_SPLINE_CELLS: usize = 200_000_000;

/// The settings that both linear families have for their columns.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub scaling: Scaling,
    pub spline_pieces: usize,
    pub spline_scale: f32,
}

/// What a plan makes of data of some shape. The numbers are rough, and for costs.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub rows: f64,
    pub outputs: f64,
    /// Dense columns.
    pub dense: f64,
    /// Levels that have weights.
    pub levels: f64,
    /// Levels that one row looks up.
    pub lookups: f64,
    /// Nanoseconds to encode a row.
    pub encode_row: f64,
}

impl Plan {
    pub const DEFAULT: Self = Self { scaling: Scaling::Standard, spline_pieces: 0, spline_scale: 2.0 };

    /// One piece is no curve, and with no curve its scale means nothing.
    pub fn canonical(self) -> Self {
        if self.spline_pieces > 1 { self } else { Self { scaling: self.scaling, ..Self::DEFAULT } }
    }

    /// The dimensions of a family's space that make a plan.
    pub fn space(shape: &Shape) -> Vec<Dimension> {
        if shape.numeric == 0 {
            return Vec::new();
        }
        let is_affordable = |pieces: &usize| pieces * shape.numeric * shape.rows <= MOST_SPLINE_CELLS;
        vec![
            Dimension::options("scaling", [Scaling::Standard, Scaling::Robust, Scaling::Quantile]),
            Dimension::options("spline_pieces", [0, 0, 3, 6, 12, 24].into_iter().filter(is_affordable)),
            Dimension::real("spline_scale", 0.5, 10.0).log(),
        ]
    }

    pub fn size(&self, shape: &Shape) -> Size {
        let most = most_levels(shape).min(shape.rows);
        let levels: usize = shape.levels.iter().map(|&levels| most.min(levels as usize)).sum();
        let dense = (1 + shape.numeric * (1 + self.spline_pieces.min(MOST_PIECES))) as f64;
        let lookups = shape.levels.len() as f64;
        Size {
            rows: shape.rows as f64,
            outputs: Objective { classes: shape.classes }.outputs() as f64,
            dense,
            levels: levels as f64,
            lookups,
            encode_row: 3.0 * shape.numeric as f64 + 0.5 * dense + 6.0 * lookups,
        }
    }
}

fn most_levels(shape: &Shape) -> usize {
    MOST_LEVEL_WEIGHTS / Objective { classes: shape.classes }.outputs() / shape.levels.len().max(1)
}

/// What becomes of a number that is mostly zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zeros {
    /// It is sparse and so not centred, which an exact optimiser makes up for in the intercept.
    Skipped,
    /// It is dense like any other.
    Centred,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Term {
    /// The scaled value, then its ramps.
    Dense {
        scaler: Scaler,
        ramps: Vec<Ramp>,
        flags_gaps: bool,
    },
    /// The scaled value less that of zero, which the intercept makes up for.
    Sparse {
        scaler: Scaler,
        flags_gaps: bool,
    },
    Category {
        levels: LevelSlots,
    },
}

impl Term {
    fn fit(feature: &Feature, rows: &[u32], plan: Plan, zeros: Zeros, most_levels: usize) -> Self {
        let values = feature.values();
        if let FeatureKind::Categorical { levels } = feature.kind() {
            return Self::Category { levels: LevelSlots::fit(values, levels, rows, 1, most_levels) };
        }
        let scaler = Scaler::fit(plan.scaling, values, rows);
        let flags_gaps = feature.has_gaps(rows);
        let sample = spaced(rows.len(), SAMPLE).map(|at| values[rows[at] as usize]);
        let ramps = match plan.spline_pieces.min(MOST_PIECES) {
            0 | 1 => Vec::new(),
            pieces => Ramp::cover(sample.clone().filter(|value| !value.is_nan()).collect(), pieces, plan.spline_scale),
        };
        if zeros == Zeros::Skipped
            && ramps.is_empty()
            && sample.len() > ENTRY_CELLS * sample.filter(|&value| value != 0.0).count()
        {
            return Self::Sparse { scaler, flags_gaps };
        }
        Self::Dense { scaler, ramps, flags_gaps }
    }

    fn dense_columns(&self) -> usize {
        if let Self::Dense { ramps, .. } = self { 1 + ramps.len() } else { 0 }
    }

    pub(super) fn flags_gaps(&self) -> bool {
        matches!(self, Self::Dense { flags_gaps: true, .. } | Self::Sparse { flags_gaps: true, .. })
    }

    /// A flag for gaps is the last.
    pub(super) fn sparse_columns(&self) -> usize {
        match self {
            Self::Dense { flags_gaps, .. } => usize::from(*flags_gaps),
            Self::Sparse { flags_gaps, .. } => 1 + usize::from(*flags_gaps),
            Self::Category { levels } => levels.count(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Basis {
    /// One for each feature.
    terms: Vec<Term>,
}

impl Basis {
    pub fn fit(problem: &Problem, plan: Plan, zeros: Zeros) -> Result<Self, Interrupted> {
        let most_levels = most_levels(&problem.shape());
        let features = problem.frame.features();
        let term = |index: usize| Ok(Term::fit(&features[index], problem.rows, plan, zeros, most_levels));
        Ok(Self { terms: problem.try_map(features.len(), term)? })
    }

    pub fn dense_columns(&self) -> usize {
        1 + self.terms.iter().map(Term::dense_columns).sum::<usize>()
    }

    pub fn columns(&self) -> usize {
        self.dense_columns() + self.terms.iter().map(Term::sparse_columns).sum::<usize>()
    }

    /// Each with the numbers of its first dense and its first sparse column.
    pub(super) fn terms(&self) -> impl Iterator<Item = (&Term, [usize; 2])> {
        self.terms.iter().scan([1, self.dense_columns()], |next, term| {
            let after = [next[0] + term.dense_columns(), next[1] + term.sparse_columns()];
            Some((term, std::mem::replace(next, after)))
        })
    }

    /// `read(feature, values)` gives the raw values of a feature on the block's `rows` rows, of which there are some.
    pub fn encode(&self, rows: usize, read: &dyn Fn(usize, &mut [f32])) -> Block {
        let (dense, entries) = encode(self, rows, read);
        Block::new(rows, dense, &entries)
    }

    /// The scores of raw rows under each set of weights, output by output.
    pub fn scores(&self, rows: BlockView, weights: &[&[f32]], outputs: usize) -> Vec<Vec<f32>> {
        if rows.rows() == 0 {
            return vec![Vec::new(); weights.len()];
        }
        let block = self.encode(rows.rows(), &|feature, out| rows.read(feature, 0, out));
        weights.iter().map(|weights| block.scores(weights, outputs)).collect()
    }

    /// Nanoseconds to score a row alone.
    pub fn row_cost(&self, outputs: usize) -> f64 {
        200.0 + 20.0 * self.terms.len() as f64 + self.dense_columns() as f64 * (4.0 + 2.0 * outputs as f64)
    }

    pub fn check_weights(&self, weights: &[f32], outputs: usize) -> Result<(), Damaged> {
        let is_finite = weights.iter().all(|weight| weight.is_finite());
        Damaged::unless(is_finite && weights.len() == self.columns() * stride(outputs), "weights and columns")
    }

    pub fn check(&self, features: &[FeatureKind]) -> Result<(), Damaged> {
        let is_sound = |term: &Term| match term {
            Term::Category { levels } => levels.is_sound(),
            _ => term.dense_columns() <= 1 + MOST_PIECES,
        };
        Damaged::unless(self.terms.len() == features.len() && self.terms.iter().all(is_sound), "terms and features")
    }

    pub fn bytes(&self) -> usize {
        let held = |term: &Term| match term {
            Term::Dense { ramps, .. } => size_of_val(&ramps[..]),
            Term::Sparse { .. } => 0,
            Term::Category { levels } => levels.bytes(),
        };
        size_of_val(&self.terms[..]) + self.terms.iter().map(held).sum::<usize>()
    }
}

vectorised! {
    /// The dense cells column by column, and the sparse entries with their rows.
    fn encode(basis: &Basis, rows: usize, read: &dyn Fn(usize, &mut [f32])) -> (Vec<f32>, Vec<(u32, Entry)>) {
        let mut column = basis.dense_columns() as u32;
        let mut dense = Vec::with_capacity(column as usize * rows);
        dense.resize(rows, 1.0);
        let (mut values, mut entries) = (vec![0.0; rows], Vec::new());
        for (feature, term) in basis.terms.iter().enumerate() {
            read(feature, &mut values);
            if term.flags_gaps() {
                let flag = Entry { column: column + term.sparse_columns() as u32 - 1, value: 1.0 };
                push_where(&mut entries, &values, f32::is_nan, |_| flag);
            }
            match term {
                Term::Dense { scaler, ramps, .. } => {
                    let start = dense.len();
                    dense.extend_from_slice(&values);
                    scaler.apply_all(&mut dense[start..]);
                    dense.resize(start + rows * (1 + ramps.len()), 0.0);
                    for (ramp, cells) in ramps.iter().zip(dense[start + rows..].chunks_mut(rows)) {
                        for (cell, &value) in cells.iter_mut().zip(&values) {
                            *cell = ramp.at(value);
                        }
                    }
                }
                Term::Sparse { scaler, .. } => {
                    let zero = scaler.apply(0.0);
                    let entry = |value| Entry { column, value: scaler.apply(value) - zero };
                    push_where(&mut entries, &values, |value| value != 0.0, entry);
                }
                Term::Category { levels } => {
                    // A level with no slot adds nothing to the intercept, which spares a branch.
                    let entry = |slot| Entry { column: if slot > 0 { column + slot - 1 } else { 0 }, value: f32::from(slot > 0) };
                    entries.extend((0..rows as u32).zip(&values).map(|(row, &value)| (row, entry(levels.slot(value)))));
                }
            }
            column += term.sparse_columns() as u32;
        }
        (dense, entries)
    }
}

/// Tests 64 values at a time with vector instructions, then visits only those that passed.
#[inline(always)]
fn push_where(
    entries: &mut Vec<(u32, Entry)>,
    values: &[f32],
    test: impl Fn(f32) -> bool,
    entry: impl Fn(f32) -> Entry,
) {
    for (first, values) in (0..).step_by(64).zip(values.chunks(64)) {
        let mut passed = 0u64;
        for (bit, &value) in values.iter().enumerate() {
            passed |= u64::from(test(value)) << bit;
        }
        while passed != 0 {
            let at = passed.trailing_zeros();
            entries.push((first + at, entry(values[at as usize])));
            passed &= passed - 1;
        }
    }
}
