//! How a fitted tree learner turns a feature's values into the bins that it was trained on.

use serde::{Deserialize, Serialize};

use super::{Bins, GAP_BIN};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binning {
    Edges(Vec<f32>),
    /// The bin of each level. Levels past the end are gaps.
    Levels(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Binning {
    pub fn new(bins: &Bins) -> Self {
        let Some(&highest) = bins.levels.iter().max() else { return Self::Edges(bins.edges.clone()) };
        let mut table = vec![GAP_BIN; highest as usize + 1];
        for (&level, bin) in bins.levels.iter().zip(1..=u8::MAX) {
            table[level as usize] = bin;
        }
        Self::Levels(table)
    }

    pub fn encode(&self, values: &[f32], codes: &mut [u8]) {
        match self {
            Self::Edges(edges) => Bins::encode(edges, values, codes),
            Self::Levels(table) => {
                for (code, &value) in codes.iter_mut().zip(values) {
                    let level = if value.is_nan() { u32::MAX } else { value as u32 };
                    *code = table.get(level as usize).copied().unwrap_or(GAP_BIN);
                }
            }
        }
    }

    pub fn highest_bin(&self) -> u8 {
        match self {
            Self::Edges(edges) => edges.len() as u8 + 1,
            Self::Levels(table) => table.iter().copied().max().unwrap_or(GAP_BIN),
        }
    }

    pub fn is_sound(&self) -> bool {
        !matches!(self, Self::Edges(edges) if edges.len() > 254)
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Edges(edges) => size_of_val(&edges[..]),
                Self::Levels(table) => table.len(),
            }
    }
}
