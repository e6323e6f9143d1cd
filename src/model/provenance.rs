//! What a model was made from, so that a write-up needs nothing but its file.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::data::Kind;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    /// The release that trained it.
    pub version: String,
    /// Of the file as it was uploaded.
    pub data_sha256: String,
    /// How many rows it learned from.
    pub rows: usize,
    /// How many of them have each class.
    pub class_rows: Vec<usize>,
    /// The columns that it predicts from.
    pub columns: Vec<ColumnFacts>,
    /// The experiment's settings, without its name and the ids of its datasets.
    #[schema(value_type = Object)]
    pub settings: serde_json::Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ColumnFacts {
    pub name: String,
    pub kind: Kind,
    /// In how many of the rows it is empty.
    pub missing: usize,
}
