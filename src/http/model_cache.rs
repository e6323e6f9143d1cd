//! Models kept in memory between predictions, within a budget of bytes. The least recently used go first.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::OnceCell;

type Slot<V> = Arc<OnceCell<(Arc<V>, usize)>>;

struct Entry<V> {
    slot: Slot<V>,
    used_at: u64,
}

impl<V> Entry<V> {
    /// `None` while it loads.
    fn bytes(&self) -> Option<usize> {
        self.slot.get().map(|(_, bytes)| *bytes)
    }
}

struct Entries<K, V> {
    by_key: HashMap<K, Entry<V>>,
    uses: u64,
}

pub struct ModelCache<K, V> {
    budget: usize,
    entries: Mutex<Entries<K, V>>,
}

impl<K: Copy + Eq + Hash, V> ModelCache<K, V> {
    pub fn new(budget: usize) -> Self {
        Self { budget, entries: Mutex::new(Entries { by_key: HashMap::new(), uses: 0 }) }
    }

    /// The value of `key`. If it is absent, one caller's `load` gives it and its size while the others wait.
    pub async fn get<E>(&self, key: K, load: impl Future<Output = Result<(V, usize), E>>) -> Result<Arc<V>, E> {
        // The slot is entered before the load starts, so a `remove` during the load also removes what it brings.
        let slot = self.slot(key);
        match slot.get_or_try_init(|| async { load.await.map(|(value, bytes)| (Arc::new(value), bytes)) }).await {
            Ok((value, _)) => {
                self.trim(key);
                Ok(value.clone())
            }
            Err(error) => {
                self.remove(key);
                Err(error)
            }
        }
    }

    /// The value of `key`, if it needs no loading.
    pub fn loaded(&self, key: K) -> Option<Arc<V>> {
        self.slot(key).get().map(|(value, _)| value.clone())
    }

    pub fn bytes(&self) -> usize {
        self.entries().by_key.values().filter_map(Entry::bytes).sum()
    }

    pub fn keys(&self) -> Vec<K> {
        self.entries().by_key.keys().copied().collect()
    }

    pub fn remove(&self, key: K) {
        self.entries().by_key.remove(&key);
    }

    fn entries(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn slot(&self, key: K) -> Slot<V> {
        let Entries { by_key, uses } = &mut *self.entries();
        *uses += 1;
        let entry = by_key.entry(key).or_insert_with(|| Entry { slot: Slot::default(), used_at: 0 });
        entry.used_at = *uses;
        entry.slot.clone()
    }

    /// `newest` stays even if it alone is over the budget, or each of its predictions would load it again.
    fn trim(&self, newest: K) {
        let entries = &mut self.entries().by_key;
        let mut loaded: Vec<_> =
            entries.iter().filter_map(|(key, entry)| Some((entry.used_at, *key, entry.bytes()?))).collect();
        loaded.sort_unstable_by_key(|(used_at, ..)| *used_at);
        let mut total: usize = loaded.iter().map(|(.., bytes)| bytes).sum();
        for (_, key, bytes) in loaded {
            if total > self.budget && key != newest {
                entries.remove(&key);
                total -= bytes;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Cache = ModelCache<char, &'static str>;

    async fn get(cache: &Cache, key: char, value: &'static str, bytes: usize) -> &'static str {
        *cache.get(key, async { Ok::<_, ()>((value, bytes)) }).await.unwrap()
    }

    #[tokio::test]
    async fn the_least_recently_used_makes_room() {
        let cache = Cache::new(100);
        for key in ['a', 'b', 'a', 'c'] {
            get(&cache, key, "kept", 40).await;
        }
        assert_eq!(get(&cache, 'a', "loaded again", 40).await, "kept");
        assert_eq!(get(&cache, 'b', "loaded again", 40).await, "loaded again");
    }

    #[tokio::test]
    async fn a_value_removed_while_it_loads_is_not_kept() {
        let cache = Cache::new(100);
        let load = async {
            cache.remove('a');
            Ok::<_, ()>(("deleted", 1))
        };
        cache.get('a', load).await.unwrap();
        assert_eq!(get(&cache, 'a', "loaded again", 1).await, "loaded again");
    }

    #[tokio::test]
    async fn a_failed_load_leaves_nothing_behind() {
        let cache = Cache::new(100);
        assert_eq!(cache.get('a', async { Err("absent") }).await, Err("absent"));
        assert!(cache.entries().by_key.is_empty());
    }
}
