//! What a model remembers of a category or a combination: a few byte codes for each level seen.

use std::hint::select_unpredictable;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::compute::KeyIndex;
use crate::features::{BlockView, FeatureKind};

const SEARCHES: usize = 32;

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

    /// Writes the key of each row from `first` on.
    #[inline(always)]
    fn keys(&self, rows: BlockView, first: usize, keys: &mut [u64]) {
        keys.fill(0);
        for (&feature, &levels) in self.features.iter().zip(&self.levels) {
            for (key, &value) in keys.iter_mut().zip(&rows.column(feature as usize)[first..]) {
                *key = *key * (u64::from(levels) + 1) + u64::from(Self::digit(value, levels));
            }
        }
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
    #[serde(skip)]
    index: OnceLock<KeyIndex>,
}

impl Table {
    pub fn new(digits: Digits, keys: Vec<u64>, codes: Vec<u8>) -> Self {
        Self { digits, keys, codes, index: OnceLock::new() }
    }

    pub fn compile(&self) {
        self.index.get_or_init(|| KeyIndex::new(&self.keys));
    }

    pub fn column(&self, column: u32) -> &[u8] {
        &self.codes[column as usize * (self.keys.len() + 1)..][..=self.keys.len()]
    }

    pub fn columns(&self) -> usize {
        self.codes.len() / (self.keys.len() + 1)
    }

    /// Writes where the codes of each row from `first` on are.
    #[inline(always)]
    pub fn find(&self, rows: BlockView, first: usize, found: &mut [u64]) {
        self.digits.keys(rows, first, found);
        let unknown = self.keys.len() as u64;
        match self.index.get() {
            Some(index) => {
                found.iter_mut().for_each(|key| *key = index.find(&self.keys, *key).map_or(unknown, u64::from))
            }
            None => found.chunks_mut(SEARCHES).for_each(|keys| self.search(keys)),
        }
    }

    /// Replaces keys with their places. The binary searches advance together, so their cache misses overlap.
    #[inline(always)]
    fn search(&self, keys: &mut [u64]) {
        let (mut found, mut span) = ([0; SEARCHES], self.keys.len());
        while span > 1 {
            let half = span / 2;
            for (at, &key) in found.iter_mut().zip(&*keys) {
                *at = select_unpredictable(self.keys[*at + half] <= key, *at + half, *at);
            }
            span -= half;
        }
        for (key, at) in keys.iter_mut().zip(found) {
            *key = select_unpredictable(self.keys.get(at) == Some(key), at, self.keys.len()) as u64;
        }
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
        let codes = columns.flat_map(|codes| kept.iter().chain([&unknown]).map(|&at| codes[at]));
        Self::new(self.digits.clone(), kept.iter().map(|&at| self.keys[at]).collect(), codes.collect())
    }

    pub fn is_sound(&self, features: &[FeatureKind]) -> bool {
        self.digits.keys_fit() && self.digits.features.iter().all(|&feature| (feature as usize) < features.len())
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.keys[..])
            + self.codes.len()
            + self.index.get().map_or(0, |_| KeyIndex::bytes(self.keys.len()))
    }
}
