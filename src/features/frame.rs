//! A table reduced to numbers, column by column. Columns are shared between the frames that
//! select them, so a feature subset copies nothing and each column is binned once.

use std::sync::{Arc, OnceLock};

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::{Bins, RowBlock};
use crate::compute::Memo;

/// Values are held to this size, which leaves room to square and sum them in `f64`.
pub const LARGEST_VALUE: f32 = 1e30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeatureKind {
    Numeric,
    /// Values are the whole numbers below `levels`. A level unknown to the model is a gap.
    Categorical {
        levels: u32,
    },
}

/// One column. A gap is NaN; every other value is within ±[`LARGEST_VALUE`].
#[derive(Debug)]
pub struct Feature {
    kind: FeatureKind,
    values: Vec<f32>,
    bins: OnceLock<Bins>,
}

impl Feature {
    pub fn new(kind: FeatureKind, mut values: Vec<f32>) -> Self {
        for value in &mut values {
            *value = value.clamp(-LARGEST_VALUE, LARGEST_VALUE);
        }
        Self { kind, values, bins: OnceLock::new() }
    }

    pub fn kind(&self) -> FeatureKind {
        self.kind
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Copies the value of each of `rows` to `out`.
    pub fn read(&self, rows: &[u32], out: &mut [f32]) {
        for (out, &row) in out.iter_mut().zip(rows) {
            *out = self.values[row as usize];
        }
    }

    pub fn has_gaps(&self, rows: &[u32]) -> bool {
        // Most columns have none at all, which vector instructions find out quickly.
        let has_any = |values: &[f32]| values.iter().fold(false, |found, value| found | value.is_nan());
        self.values.chunks(256).any(has_any) && rows.iter().any(|&row| self.values[row as usize].is_nan())
    }

    /// Made on first use, from all rows. Bins never look at the target, so folds can share them.
    pub fn bins(&self) -> &Bins {
        self.bins.get_or_init(|| Bins::new(self.kind, &self.values))
    }
}

#[derive(Debug)]
pub struct Frame {
    rows: usize,
    features: Vec<Arc<Feature>>,
    memo: Memo,
}

impl Frame {
    pub fn new(rows: usize, features: Vec<Arc<Feature>>) -> Self {
        assert!(features.iter().all(|feature| feature.values.len() == rows));
        Self { rows, features, memo: Memo::default() }
    }

    /// Other features of the same rows, whose memo draws on this frame's budget.
    pub fn with_features(&self, features: Vec<Arc<Feature>>) -> Self {
        Self { memo: self.memo.sibling(), ..Self::new(self.rows, features) }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn features(&self) -> &[Arc<Feature>] {
        &self.features
    }

    pub fn kinds(&self) -> Vec<FeatureKind> {
        self.features.iter().map(|feature| feature.kind).collect()
    }

    /// Holds what fits on this frame share. Nothing in it may depend on the target or the fold.
    pub fn memo(&self) -> &Memo {
        &self.memo
    }

    /// The given rows in the form in which fitted learners predict.
    pub fn block(&self, rows: &[u32]) -> RowBlock {
        let mut cells = Vec::with_capacity(rows.len() * self.features.len());
        for feature in &self.features {
            cells.extend(rows.iter().map(|&row| feature.values[row as usize]));
        }
        RowBlock::new(rows.len(), cells)
    }

    /// The given rows as a row-major matrix.
    pub fn matrix(&self, rows: &[u32]) -> Array2<f32> {
        // Blocks keep the strided writes within the cache.
        const BLOCK_ROWS: usize = 64;
        let width = self.features.len();
        let mut cells = vec![0.0; rows.len() * width];
        for (block, rows) in cells.chunks_mut(BLOCK_ROWS * width.max(1)).zip(rows.chunks(BLOCK_ROWS)) {
            for (column, feature) in self.features.iter().enumerate() {
                for (cell, &row) in block[column..].iter_mut().step_by(width).zip(rows) {
                    *cell = feature.values[row as usize];
                }
            }
        }
        Array2::from_shape_vec((rows.len(), width), cells).expect("one cell for each row and feature")
    }
}
