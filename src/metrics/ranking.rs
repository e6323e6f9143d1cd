//! Metrics of order: one class against the rest. Rows are sorted once, then scored under any weights.

use super::confusion::ratio;

/// A row's probability in the high half, whether it has the class in bit 31, and its index below.
type Entry = u64;
const HAS_CLASS: Entry = 1 << 31;

/// Rows from the highest probability to the lowest.
#[derive(Debug)]
pub struct Ranking(Vec<Entry>);

impl Ranking {
    pub fn new(probabilities: &[f32], labels: &[u32], class: usize) -> Self {
        // The bits of non-negative floats sort as the floats do.
        let entry = |(row, (p, &label)): (u64, (&f32, &u32))| {
            u64::from(!p.to_bits()) << 32 | u64::from(label as usize == class) << 31 | row
        };
        let mut entries: Vec<Entry> = (0..).zip(probabilities.iter().zip(labels)).map(entry).collect();
        entries.sort_unstable();
        Self(entries)
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.0.iter().map(|entry| (entry & (HAS_CLASS - 1)) as usize)
    }

    /// Each run of equal probability: that probability, and its weight with and without the class.
    pub fn ties<'a>(&'a self, weights: &'a [f32]) -> impl Iterator<Item = (f32, f64, f64)> + 'a {
        self.0.chunk_by(|a, b| a >> 32 == b >> 32).map(|run| {
            let (mut with, mut all) = (0.0, 0.0);
            for entry in run {
                let weight = f64::from(weights[(entry & (HAS_CLASS - 1)) as usize]);
                with += weight * f64::from(entry & HAS_CLASS != 0);
                all += weight;
            }
            (f32::from_bits(!(run[0] >> 32) as u32), with, all - with)
        })
    }

    /// None where the rows lack the class, or all have it.
    pub fn auc(&self, weights: &[f32]) -> Option<f64> {
        let (mut positives, mut negatives, mut ordered_pairs) = (0.0, 0.0, 0.0);
        for (_, with, without) in self.ties(weights) {
            ordered_pairs += without * (positives + with / 2.0);
            positives += with;
            negatives += without;
        }
        ratio(ordered_pairs, positives * negatives)
    }

    pub fn average_precision(&self, weights: &[f32]) -> Option<f64> {
        let (mut positives, mut seen, mut area) = (0.0, 0.0, 0.0);
        for (_, with, without) in self.ties(weights) {
            positives += with;
            seen += with + without;
            area += ratio(with * positives, seen).unwrap_or(0.0);
        }
        ratio(area, positives)
    }
}
