//! Independent parts of one fit, run side by side only when the fit may use threads.

use rayon::prelude::*;

/// `work` on each part, with the results in order. With one thread, or one part, it does not call rayon.
pub fn map_parts<P: Send, T: Send>(
    threads: usize,
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> T + Send + Sync,
) -> Vec<T> {
    let parts = parts.into_iter();
    if threads <= 1 || parts.size_hint().1 == Some(1) {
        return parts.map(work).collect();
    }
    parts.collect::<Vec<_>>().into_par_iter().map(work).collect()
}
