//! Finds a key's place in a list of distinct keys with about two loads, where a search takes a dozen.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Clone, Debug)]
pub struct KeyIndex {
    places: HashTable<u32>,
    hasher: RandomState,
}

impl KeyIndex {
    /// A repeated key keeps its first place.
    pub fn new(keys: &[u64]) -> Self {
        let (mut places, hasher) = (HashTable::with_capacity(keys.len()), RandomState::default());
        let key_at = |&place: &u32| keys[place as usize];
        for (place, &key) in (0..).zip(keys) {
            let rehash = |place: &u32| hasher.hash_one(key_at(place));
            places.entry(hasher.hash_one(key), |place| key_at(place) == key, rehash).or_insert(place);
        }
        Self { places, hasher }
    }

    /// `keys` are those that it was made from.
    #[inline(always)]
    pub fn find(&self, keys: &[u64], key: u64) -> Option<u32> {
        self.places.find(self.hasher.hash_one(key), |&place| keys[place as usize] == key).copied()
    }

    /// About how much memory the index of so many keys holds.
    pub fn bytes(keys: usize) -> usize {
        8 * keys
    }
}
