//! Spreads independent pieces of work over no more threads than a fit may use.

use rayon::prelude::*;

/// The results of `work` on each item, in order. With one thread or item it does not call rayon.
pub fn map<T: Send, R: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    if threads <= 1 {
        return items.into_iter().map(work).collect();
    }
    let mut items = items.into_iter().collect::<Vec<T>>().into_iter();
    if items.len() <= 1 {
        return items.map(work).collect();
    }
    let shares: Vec<Vec<T>> = (1..=threads.min(items.len()))
        .rev()
        .map(|shares_left| {
            let size = items.len().div_ceil(shares_left);
            items.by_ref().take(size).collect()
        })
        .collect();
    let results: Vec<Vec<R>> = shares.into_par_iter().map(|share| share.into_iter().map(&work).collect()).collect();
    results.into_iter().flatten().collect()
}

/// [`map`] for work that can fail.
pub fn try_map<T: Send, R: Send, E: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R, E> + Sync + Send,
) -> Result<Vec<R>, E> {
    map(threads, items, work).into_iter().collect()
}

/// How many threads are worth waking for about this many simple steps.
pub fn threads_for(steps: usize, threads: usize) -> usize {
    const STEPS_A_THREAD: usize = 20_000;
    (steps / STEPS_A_THREAD).min(threads).max(1)
}
