//! The distinct texts of a column, so that each is stored and interpreted once.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    joined: String,
    ends: Vec<usize>,
    slots: HashTable<Slot>,
}

/// With the hash at hand, the table grows without reading any text.
#[derive(Clone, Debug)]
struct Slot {
    code: u32,
    hash: u32,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.joined.len()
    }

    pub fn get(&self, code: u32) -> &str {
        &self.joined[span(&self.ends, code)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len() as u32).map(|code| self.get(code))
    }

    #[inline]
    pub fn find(&self, bytes: &[u8]) -> Option<u32> {
        let hash = HASHER.hash_one(bytes) as u32;
        let same = |slot: &Slot| slot.hash == hash && self.joined.as_bytes()[span(&self.ends, slot.code)] == *bytes;
        self.slots.find(widen(hash), same).map(|slot| slot.code)
    }

    /// The code of `text`, which is added if new.
    pub fn intern(&mut self, text: &str) -> u32 {
        let hash = HASHER.hash_one(text.as_bytes()) as u32;
        let same = |slot: &Slot| slot.hash == hash && self.joined[span(&self.ends, slot.code)] == *text;
        match self.slots.entry(widen(hash), same, |slot| widen(slot.hash)) {
            Entry::Occupied(entry) => entry.get().code,
            Entry::Vacant(entry) => {
                let code = self.ends.len() as u32;
                self.joined.push_str(text);
                self.ends.push(self.joined.len());
                entry.insert(Slot { code, hash });
                code
            }
        }
    }

    pub fn clear(&mut self) {
        self.joined.clear();
        self.ends.clear();
        self.slots.clear();
    }
}

#[inline]
fn span(ends: &[usize], code: u32) -> std::ops::Range<usize> {
    let index = code as usize;
    index.checked_sub(1).map_or(0, |previous| ends[previous])..ends[index]
}

/// The table takes its position from the low bits and its tag from the high ones.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
