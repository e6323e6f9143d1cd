//! Encodes each row once for many learners. Every distinct derived feature and every distinct
//! binning becomes one column of a block, and each learner is told where its columns are.

use std::sync::Arc;

use foldhash::HashMap;

use super::derived::Derived;
use super::{Binning, Derivation, Inputs, Key, RowBlock};

/// A match that is further back costs only a repeated column, where comparing with all could take any time.
const MOST_COMPARED: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Wiring {
    features: usize,
    keys: Vec<Key>,
    /// Each with the place of its key, if it has one, among `keys`.
    derived: Vec<(Arc<Derived>, Option<usize>)>,
    /// Each with the place of the column that it bins.
    binnings: Vec<(u32, Arc<Binning>)>,
    key_places: HashMap<Key, usize>,
    derived_alike: HashMap<Derivation, Vec<u32>>,
    binnings_of_column: HashMap<u32, Vec<u32>>,
}

/// Where one learner's columns are in a block.
#[derive(Clone, Debug)]
pub struct Plug {
    pub(super) places: Vec<u32>,
    pub(super) binned: Vec<u32>,
}

impl Plug {
    pub fn places(&self) -> &[u32] {
        &self.places
    }
}

impl Wiring {
    /// For blocks that start with this many of the table's own features.
    pub fn new(features: usize) -> Self {
        Self { features, ..Self::default() }
    }

    /// Adds a learner that reads `inputs`, and wants these of them binned.
    pub fn connect(&mut self, inputs: &Inputs, binnings: &[(u32, Arc<Binning>)]) -> Plug {
        let derived = inputs.derived().iter().map(|derived| self.place_derived(derived));
        let places: Vec<u32> = inputs.selected().iter().copied().chain(derived).collect();
        let binned = binnings.iter().map(|(feature, binning)| self.place_binning(places[*feature as usize], binning));
        Plug { binned: binned.collect(), places }
    }

    fn place_derived(&mut self, derived: &Arc<Derived>) -> u32 {
        let alike = self.derived_alike.entry(derived.derivation.clone()).or_default();
        let known =
            alike.iter().rev().take(MOST_COMPARED).copied().find(|&at| self.derived[at as usize].0.is_same(derived));
        let at = known.unwrap_or_else(|| {
            let place_key = |key: &Key| {
                *self.key_places.entry(key.clone()).or_insert_with(|| {
                    self.keys.push(key.clone());
                    self.keys.len() - 1
                })
            };
            alike.push(self.derived.len() as u32);
            self.derived.push((derived.clone(), derived.derivation.key().map(place_key)));
            self.derived.len() as u32 - 1
        });
        self.features as u32 + at
    }

    fn place_binning(&mut self, column: u32, binning: &Arc<Binning>) -> u32 {
        let alike = self.binnings_of_column.entry(column).or_default();
        alike
            .iter()
            .rev()
            .take(MOST_COMPARED)
            .copied()
            .find(|&at| self.binnings[at as usize].1 == *binning)
            .unwrap_or_else(|| {
                alike.push(self.binnings.len() as u32);
                self.binnings.push((column, binning.clone()));
                self.binnings.len() as u32 - 1
            })
    }

    /// The keys whose groups [`Wiring::complete`] asks for.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Adds the derived features and the bins to `block`. `find(key, block, groups)` writes the
    /// group of each row under the key at that place among [`Wiring::keys`].
    pub fn complete(&self, mut block: RowBlock, find: impl Fn(usize, &RowBlock, &mut [u32])) -> RowBlock {
        let (rows, stride) = (block.rows, block.bin_stride());
        if rows == 0 {
            return block;
        }
        let mut groups = vec![0; self.keys.len() * rows];
        groups.chunks_exact_mut(rows).enumerate().for_each(|(key, groups)| find(key, &block, groups));
        block.cells.resize((self.features + self.derived.len()) * rows, 0.0);
        let (own, made) = block.cells.split_at_mut(self.features * rows);
        for ((derived, key), out) in self.derived.iter().zip(made.chunks_exact_mut(rows)) {
            derived.apply(own, key.map_or(&[], |key| &groups[key * rows..][..rows]), out);
        }
        let mut bins = vec![0; self.binnings.len() * stride];
        for ((column, binning), bins) in self.binnings.iter().zip(bins.chunks_exact_mut(stride)) {
            binning.encode(block.column(*column), &mut bins[..rows]);
        }
        RowBlock { bins, ..block }
    }
}
