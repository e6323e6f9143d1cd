//! Models kept in memory between predictions, within a budget of bytes. The least recently used go first.

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::{BoxFuture, FutureExt, Shared};
use tracing::Instrument;

use super::Problem;

type Loading<V> = Shared<BoxFuture<'static, Result<Arc<V>, Problem>>>;

enum State<V> {
    Loading(Loading<V>),
    Loaded { value: Arc<V>, bytes: usize },
}

struct Entry<V> {
    state: State<V>,
    /// Tells it from a later entry of the same key.
    made_at: u64,
    used_at: u64,
}

impl<V> Entry<V> {
    fn bytes(&self) -> Option<usize> {
        if let State::Loaded { bytes, .. } = self.state { Some(bytes) } else { None }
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

impl<K: Copy + Eq + Hash + Send + 'static, V: Send + Sync + 'static> ModelCache<K, V> {
    pub fn new(budget: usize) -> Self {
        Self { budget, entries: Mutex::new(Entries { by_key: HashMap::new(), uses: 0 }) }
    }

    /// The value of `key`. If it is absent, `load` gives it and its size, and all who ask meanwhile share the outcome.
    pub async fn get<F>(self: &Arc<Self>, key: K, load: impl FnOnce() -> F) -> Result<Arc<V>, Problem>
    where
        F: Future<Output = Result<(V, usize), Problem>> + Send + 'static,
    {
        let loading = {
            let Entries { by_key, uses } = &mut *self.entries();
            *uses += 1;
            let now = *uses;
            let begin = || Entry { state: State::Loading(self.begin(key, now, load())), made_at: now, used_at: now };
            let entry = by_key.entry(key).or_insert_with(begin);
            entry.used_at = now;
            match &entry.state {
                State::Loaded { value, .. } => return Ok(value.clone()),
                State::Loading(loading) => loading.clone(),
            }
        };
        loading.await
    }

    pub fn bytes(&self) -> usize {
        self.entries().by_key.values().filter_map(Entry::bytes).sum()
    }

    pub fn keys(&self) -> Vec<K> {
        self.entries().by_key.keys().copied().collect()
    }

    /// Also what a load that is under way will bring.
    pub fn remove(&self, key: K) {
        self.entries().by_key.remove(&key);
    }

    fn entries(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A load has a task of its own: clients that each hang up sooner than it takes would start it again for ever.
    fn begin<F>(self: &Arc<Self>, key: K, made_at: u64, load: F) -> Loading<V>
    where
        F: Future<Output = Result<(V, usize), Problem>> + Send + 'static,
    {
        let cache = self.clone();
        let task = async move {
            let loaded = AssertUnwindSafe(load).catch_unwind().await.unwrap_or_else(|_| Err(Problem::crashed()));
            let loaded = loaded.map(|(value, bytes)| (Arc::new(value), bytes));
            cache.settle(key, made_at, loaded.clone().ok());
            loaded.map(|(value, _)| value)
        };
        tokio::spawn(task.in_current_span()).map(|ended| ended?).boxed().shared()
    }

    /// What is loaded stays even if it alone is over the budget, or each of its predictions would load it again.
    fn settle(&self, newest: K, made_at: u64, loaded: Option<(Arc<V>, usize)>) {
        let entries = &mut self.entries().by_key;
        let Some(entry) = entries.get_mut(&newest).filter(|entry| entry.made_at == made_at) else { return };
        let Some((value, bytes)) = loaded else { return drop(entries.remove(&newest)) };
        entry.state = State::Loaded { value, bytes };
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
    use tokio::sync::oneshot;

    use super::*;

    type Cache = Arc<ModelCache<char, &'static str>>;

    fn cache() -> Cache {
        Arc::new(ModelCache::new(100))
    }

    async fn get(cache: &Cache, key: char, value: &'static str, bytes: usize) -> &'static str {
        *cache.get(key, || async move { Ok((value, bytes)) }).await.unwrap()
    }

    #[tokio::test]
    async fn the_least_recently_used_makes_room() {
        let cache = cache();
        for key in ['a', 'b', 'a', 'c'] {
            get(&cache, key, "kept", 40).await;
        }
        assert_eq!(get(&cache, 'a', "loaded again", 40).await, "kept");
        assert_eq!(get(&cache, 'b', "loaded again", 40).await, "loaded again");
    }

    #[tokio::test]
    async fn a_value_removed_while_it_loads_is_not_kept() {
        let cache = cache();
        let remover = cache.clone();
        let load = || async move {
            remover.remove('a');
            Ok(("deleted", 1))
        };
        cache.get('a', load).await.unwrap();
        assert_eq!(get(&cache, 'a', "loaded again", 1).await, "loaded again");
    }

    #[tokio::test]
    async fn a_load_goes_on_after_its_client_has_hung_up() {
        let (cache, (arrive, file)) = (cache(), oneshot::channel());
        assert!(cache.get('a', || async { Ok((file.await.unwrap(), 1)) }).now_or_never().is_none());
        arrive.send("first").unwrap();
        assert_eq!(get(&cache, 'a', "loaded again", 1).await, "first");
    }

    #[tokio::test]
    async fn a_load_that_fails_or_panics_leaves_nothing_behind() {
        let cache = cache();
        let failed = cache.get('a', || async { Err(Problem::bad_request("absent")) }).await;
        assert_eq!(failed.unwrap_err().to_string(), "absent");
        assert!(cache.get('b', || async { panic!("on purpose") }).await.is_err());
        assert!(cache.keys().is_empty());
    }
}
