//! Results that several fits can share, such as a distance matrix, kept within a byte budget.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

const BUDGET_BYTES: usize = 256 << 20;
/// Entries are searched one by one, so each counts as at least this, which bounds their number.
const SMALLEST_BYTES: usize = BUDGET_BYTES / 1024;

type Slot = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;

#[derive(Debug)]
struct Entry {
    key: (TypeId, u64),
    bytes: usize,
    slot: Slot,
}

/// Entries, least recently used first.
#[derive(Debug, Default)]
pub struct Memo(Mutex<VecDeque<Entry>>);

impl Memo {
    /// The value of type `T` kept under `key`, made on first use. It takes about `bytes`.
    ///
    /// Other threads that want the value wait for it, so `make` must not use rayon: a thread
    /// that waits inside rayon takes on other work, and could come back here to wait for itself.
    pub fn get<T: Any + Send + Sync>(&self, key: u64, bytes: usize, make: impl FnOnce() -> T) -> Arc<T> {
        let slot = self.slot((TypeId::of::<T>(), key), bytes.max(SMALLEST_BYTES));
        let value = slot.get_or_init(|| Arc::new(make())).clone();
        value.downcast().expect("the key includes the type")
    }

    fn slot(&self, key: (TypeId, u64), bytes: usize) -> Slot {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = entries.iter().position(|entry| entry.key == key).and_then(|at| entries.remove(at));
        let entry = known.unwrap_or_else(|| Entry { key, bytes, slot: Slot::default() });
        while !entries.is_empty() && entry.bytes + entries.iter().map(|kept| kept.bytes).sum::<usize>() > BUDGET_BYTES {
            entries.pop_front();
        }
        let slot = entry.slot.clone();
        entries.push_back(entry);
        slot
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
        memo.get(2, BUDGET_BYTES, || "large");
        assert_eq!(*memo.get(1, 8, || "third"), "third");
    }
}
