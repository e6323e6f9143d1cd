//! The predictions that an evaluation scored, row by row.

use serde::{Deserialize, Serialize};

use crate::metrics::{Predictions, Truth};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldOut {
    /// Each row's place among the data rows of its file, from 1.
    pub rows: Vec<u32>,
    pub truth: Truth,
    pub predictions: Predictions,
}
