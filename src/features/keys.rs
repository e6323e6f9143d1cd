//! Groups of rows that agree in one to three features: what category combinations, counts and
//! target encodings are computed over. A number in a key stands for its exact value.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Frame, RowBlock};
use crate::compute::KeyIndex;

/// The group of a row that matches none seen in training.
pub const NO_GROUP: u32 = u32::MAX;

/// Indices of features, ascending.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub Vec<u32>);

impl Key {
    /// Part of the model format. Each step is one to one, so distinct single values never collide.
    fn fingerprint(&self, value_of: impl Fn(usize) -> f32) -> u64 {
        self.0.iter().fold(0, |hash: u64, &feature| {
            let value = value_of(feature as usize);
            let bits = if value.is_nan() { u32::MAX } else { (value + 0.0).to_bits() };
            (hash.rotate_left(29) ^ u64::from(bits)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        })
    }
}

/// The groups of one key. A group's number is its place among the ascending fingerprints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupTable {
    pub key: Key,
    fingerprints: Vec<u64>,
    #[serde(skip)]
    index: OnceLock<KeyIndex>,
}

impl GroupTable {
    pub fn groups(&self) -> usize {
        self.fingerprints.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.fingerprints.as_slice()) + KeyIndex::bytes(self.groups())
    }

    /// Where the table of `key` is among `tables`, which have one.
    pub fn place(tables: &[Self], key: &Key) -> usize {
        tables.iter().rposition(|table| table.key == *key).expect("a model has the groups of its members' keys")
    }

    /// Writes the group of each row.
    pub fn look_up(&self, rows: &RowBlock, groups: &mut [u32]) {
        let index = self.index.get_or_init(|| KeyIndex::new(&self.fingerprints));
        for (row, group) in groups.iter_mut().enumerate() {
            let fingerprint = self.key.fingerprint(|feature| rows.column(feature as u32)[row]);
            *group = index.find(&self.fingerprints, fingerprint).unwrap_or(NO_GROUP);
        }
    }
}

/// A key's groups in the training frame, and the group of each of its rows.
#[derive(Debug)]
pub struct Grouping {
    pub table: GroupTable,
    pub codes: Vec<u32>,
}

impl Grouping {
    /// Never looks at the target, so every gene and fold shares it.
    pub fn of(frame: &Frame, key: &Key) -> Arc<Self> {
        let name = foldhash::fast::FixedState::default().hash_one(key);
        frame.memo().get(name, 8 * frame.rows(), || Self::new(frame, key))
    }

    fn new(frame: &Frame, key: &Key) -> Self {
        let of_row = |row: u32| (key.fingerprint(|feature| frame.features()[feature].values()[row as usize]), row);
        let mut sorted: Vec<(u64, u32)> = (0..frame.rows() as u32).map(of_row).collect();
        sorted.sort_unstable_by_key(|&(fingerprint, _)| fingerprint);
        let (mut fingerprints, mut codes) = (Vec::new(), vec![0; frame.rows()]);
        for group in sorted.chunk_by(|a, b| a.0 == b.0) {
            group.iter().for_each(|&(_, row)| codes[row as usize] = fingerprints.len() as u32);
            fingerprints.push(group[0].0);
        }
        Self { table: GroupTable { key: key.clone(), fingerprints, index: OnceLock::new() }, codes }
    }
}
