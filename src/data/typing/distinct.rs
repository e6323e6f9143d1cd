//! Counts distinct values: exactly while that is cheap, and to a few parts in a thousand beyond.

use foldhash::HashSet;

const EXACT: usize = 100_000;

/// `keys` has at most `most` items.
pub fn count_distinct(keys: impl Iterator<Item = u64> + Clone, most: usize) -> usize {
    let mut seen = HashSet::default();
    let exact = keys.clone().all(|key| !seen.insert(key) || seen.len() <= EXACT);
    if exact { seen.len() } else { linear_count(keys, most).clamp(EXACT + 1, most) }
}

/// Whang, Vander-Zanden and Taylor's estimate: n keys leave a share exp(−n/m) of m bits unset.
fn linear_count(keys: impl Iterator<Item = u64>, most: usize) -> usize {
    let size = most.next_power_of_two().clamp(1 << 20, 1 << 23);
    let mut words = vec![0u64; size / 64];
    for key in keys {
        let bit = xxhash_rust::xxh3::xxh3_64(&key.to_le_bytes()) as usize & (size - 1);
        words[bit / 64] |= 1 << (bit % 64);
    }
    let unset: u32 = words.iter().map(|word| word.count_zeros()).sum();
    (size as f64 * (size as f64 / f64::from(unset.max(1))).ln()).round() as usize
}
