//! Decides how many threads a piece of work gets, and shares out work that can fail.

use crate::compute::map_parts;

/// [`map_parts`] for work that can fail.
pub fn try_map<T: Send, R: Send, E: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R, E> + Sync + Send,
) -> Result<Vec<R>, E> {
    map_parts(threads, items, work).into_iter().collect()
}

/// How many threads are worth waking for about this many simple steps.
pub fn threads_for(steps: usize, threads: usize) -> usize {
    const STEPS_A_THREAD: usize = 20_000;
    (steps / STEPS_A_THREAD).min(threads).max(1)
}
