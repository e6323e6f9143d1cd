//! What a model remembers of a category or a combination: a few byte codes for each level seen.

use serde::{Deserialize, Serialize};

use crate::features::FeatureKind;

/// The categories of a table. A row's key is their levels read as the digits of one number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digits {
    pub features: Vec<u32>,
    /// The level count of each feature, which is also its digit for a gap.
    pub levels: Vec<u32>,
}

impl Digits {
    /// These categories and one more, unless it is among them or the keys would overflow.
    pub fn with(&self, feature: u32, levels: u32) -> Option<Self> {
        let at = self.features.binary_search(&feature).err()?;
        let mut longer = self.clone();
        longer.features.insert(at, feature);
        longer.levels.insert(at, levels);
        longer.keys_fit().then_some(longer)
    }

    fn keys_fit(&self) -> bool {
        self.levels.iter().try_fold(1u64, |keys, &levels| keys.checked_mul(u64::from(levels) + 1)).is_some()
    }

    #[inline(always)]
    pub fn digit(value: f32, levels: u32) -> u32 {
        if value.is_nan() { levels } else { levels.min(value as u32) }
    }

    /// The key of a row, given its value of each feature.
    #[inline(always)]
    pub fn key(&self, value: impl Fn(usize) -> f32) -> u64 {
        self.features.iter().zip(&self.levels).fold(0, |key, (&feature, &levels)| {
            key * (u64::from(levels) + 1) + u64::from(Self::digit(value(feature as usize), levels))
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub digits: Digits,
    /// Ascending.
    pub keys: Vec<u64>,
    /// Column by column: a code for each key, then one for any other key.
    #[serde(with = "serde_bytes")]
    pub codes: Vec<u8>,
}

impl Table {
    pub fn column(&self, column: u32) -> &[u8] {
        &self.codes[column as usize * (self.keys.len() + 1)..][..=self.keys.len()]
    }

    pub fn columns(&self) -> usize {
        self.codes.len() / (self.keys.len() + 1)
    }

    /// Where each key's codes are. The binary searches advance together, so their cache misses overlap.
    #[inline(always)]
    pub fn find<const ROWS: usize>(&self, keys: [u64; ROWS]) -> [usize; ROWS] {
        let (mut found, mut span) = ([0; ROWS], self.keys.len());
        while span > 1 {
            let half = span / 2;
            for (at, &key) in found.iter_mut().zip(&keys) {
                *at = std::hint::select_unpredictable(self.keys[*at + half] <= key, *at + half, *at);
            }
            span -= half;
        }
        for (at, key) in found.iter_mut().zip(&keys) {
            *at = std::hint::select_unpredictable(self.keys.get(*at) == Some(key), *at, self.keys.len());
        }
        found
    }

    /// Only these columns, in this order.
    pub fn select(&self, columns: &[u32]) -> Self {
        let codes = columns.iter().flat_map(|&column| self.column(column)).copied().collect();
        Self { digits: self.digits.clone(), keys: self.keys.clone(), codes }
    }

    pub fn is_sound(&self, features: &[FeatureKind]) -> bool {
        self.digits.keys_fit() && self.digits.features.iter().all(|&feature| (feature as usize) < features.len())
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.keys[..]) + self.codes.len()
    }
}
