//! How much a model relies on each column, as measured at the end of its search.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::metrics::Estimate;

/// Permutation importance on out-of-fold rows. Each of the model's columns is in one of the two lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Importance {
    /// The largest first.
    pub columns: Vec<ColumnImportance>,
    /// The columns that there was no time for, or that hardly vary in the rows sampled. They may matter all the same.
    pub unmeasured: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ColumnImportance {
    pub column: String,
    /// How much the log loss rises when the column's values are shuffled among the rows.
    pub increase: Estimate,
    /// How many rows that was measured on.
    pub rows: usize,
}
