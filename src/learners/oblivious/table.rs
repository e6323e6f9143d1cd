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

    /// The key of each row of a block.
    #[inline(always)]
    fn keys<const ROWS: usize>(&self, cells: &[f32], width: usize) -> [u64; ROWS] {
        let mut keys = [0; ROWS];
        for (&feature, &levels) in self.features.iter().zip(&self.levels) {
            for (key, row) in keys.iter_mut().zip(cells.chunks(width)) {
                *key = *key * (u64::from(levels) + 1) + u64::from(Self::digit(row[feature as usize], levels));
            }
        }
        keys
    }
}

/// A column of a table, and the thresholds that splits compare it with.
pub struct ColumnUse {
    pub column: u32,
    pub thresholds: Vec<f32>,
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

    /// Where the codes of each row of a block are. The binary searches advance together, so their cache misses overlap.
    #[inline(always)]
    pub fn find<const ROWS: usize>(&self, cells: &[f32], width: usize) -> [usize; ROWS] {
        let keys = self.digits.keys::<ROWS>(cells, width);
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

    /// Only these columns, in this order, and only the keys that some split tells from an unknown key.
    pub fn select(&self, uses: &[ColumnUse]) -> Self {
        let unknown = self.keys.len();
        let mut is_telling = vec![false; unknown];
        for ColumnUse { column, thresholds } in uses {
            let codes = self.column(*column);
            let is_parted = |code: usize| {
                thresholds.iter().any(|&limit| (code as f32 > limit) != (f32::from(codes[unknown]) > limit))
            };
            let parted: [bool; 256] = std::array::from_fn(is_parted);
            is_telling.iter_mut().zip(codes).for_each(|(telling, &code)| *telling |= parted[usize::from(code)]);
        }
        let kept: Vec<usize> = (0..unknown).filter(|&at| is_telling[at]).collect();
        let columns = uses.iter().map(|used| self.column(used.column));
        Self {
            digits: self.digits.clone(),
            keys: kept.iter().map(|&at| self.keys[at]).collect(),
            codes: columns.flat_map(|codes| kept.iter().chain([&unknown]).map(|&at| codes[at])).collect(),
        }
    }

    pub fn is_sound(&self, features: &[FeatureKind]) -> bool {
        self.digits.keys_fit() && self.digits.features.iter().all(|&feature| (feature as usize) < features.len())
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.keys[..]) + self.codes.len()
    }
}
