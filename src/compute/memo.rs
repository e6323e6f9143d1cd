//! Results that several fits can share, such as a distance matrix, kept within a byte budget.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// Entries are searched one by one, so each counts as at least this part of the budget, which bounds their number.
const MOST_ENTRIES: usize = 1024;

type Slot = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;

#[derive(Debug)]
struct Entry {
    /// The memo that it belongs to, the value's type, and the caller's key.
    key: (u64, TypeId, u64),
    bytes: usize,
    slot: Slot,
}

#[derive(Debug)]
struct Shelf {
    /// Least recently used first.
    entries: VecDeque<Entry>,
    budget: usize,
    memos: u64,
}

impl Shelf {
    fn make_room(&mut self, bytes: usize) {
        let mut total = bytes + self.entries.iter().map(|kept| kept.bytes).sum::<usize>();
        while total > self.budget
            && let Some(oldest) = self.entries.pop_front()
        {
            total -= oldest.bytes;
        }
    }
}

#[derive(Debug)]
pub struct Memo {
    shelf: Arc<Mutex<Shelf>>,
    number: u64,
}

impl Default for Memo {
    fn default() -> Self {
        Self {
            shelf: Arc::new(Mutex::new(Shelf { entries: VecDeque::new(), budget: Self::AMPLE, memos: 0 })),
            number: 0,
        }
    }
}

impl Memo {
    /// The bytes that the fits on one frame can use well.
    pub const AMPLE: usize = 256 << 20;

    /// An empty memo that draws on the same budget as this one.
    pub fn sibling(&self) -> Self {
        let mut shelf = self.shelf();
        shelf.memos += 1;
        Self { shelf: self.shelf.clone(), number: shelf.memos }
    }

    /// For this memo and its siblings together.
    pub fn set_budget(&self, bytes: usize) {
        let mut shelf = self.shelf();
        shelf.budget = bytes;
        shelf.make_room(0);
    }

    /// The value of type `T` kept under `key`, made on first use. It takes about `bytes`.
    ///
    /// Other threads that want the value wait for it, so `make` must not use rayon: a thread
    /// that waits inside rayon takes on other work, and could come back here to wait for itself.
    pub fn get<T: Any + Send + Sync>(&self, key: u64, bytes: usize, make: impl FnOnce() -> T) -> Arc<T> {
        let slot = self.slot((self.number, TypeId::of::<T>(), key), bytes);
        let value = slot.get_or_init(|| Arc::new(make())).clone();
        value.downcast().expect("the key includes the type")
    }

    fn slot(&self, key: (u64, TypeId, u64), bytes: usize) -> Slot {
        let mut shelf = self.shelf();
        let known = shelf.entries.iter().position(|entry| entry.key == key).and_then(|at| shelf.entries.remove(at));
        let bytes = bytes.max(shelf.budget / MOST_ENTRIES);
        let entry = known.unwrap_or_else(|| Entry { key, bytes, slot: Slot::default() });
        shelf.make_room(entry.bytes);
        let slot = entry.slot.clone();
        shelf.entries.push_back(entry);
        slot
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Memo {
    fn drop(&mut self) {
        self.shelf().entries.retain(|entry| entry.key.0 != self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_once_until_the_budget_pushes_it_out() {
        let memo = Memo::default();
        assert_eq!(*memo.get(1, 8, || "first"), "first");
        assert_eq!(*memo.get(1, 8, || "second"), "first");
        memo.get(2, Memo::AMPLE, || "large");
        assert_eq!(*memo.get(1, 8, || "third"), "third");
    }

    #[test]
    fn siblings_share_a_budget_but_no_values() {
        let memo = Memo::default();
        memo.set_budget(100);
        memo.get(1, 40, || "own");
        assert_eq!(*memo.sibling().get(1, 40, || "a sibling's"), "a sibling's");
        memo.sibling().get(1, 60, || "in the place of the last sibling's");
        assert_eq!(*memo.get(1, 40, || "again"), "own");
        memo.sibling().get(1, 61, || "too much");
        assert_eq!(*memo.get(1, 40, || "again"), "again");
    }
}
