//! Samples that are spread evenly over a list, yet cannot fall in step with a pattern that repeats in it.

/// 2³² divided by the golden ratio. Its multiples cover a range evenly and never repeat.
const GOLDEN: u64 = 0x9E37_79B9;

/// Ascending indices below `count`, which is below 2³²: all of them if they are `most` or fewer, and
/// otherwise one from each of `most` equal stretches, each time from another place within it.
pub fn spaced(count: usize, most: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
    let kept = count.min(most.max(1));
    // With 32 bits after the point.
    let stretch = ((count as u64) << 32).div_ceil(kept.max(1) as u64);
    (0..kept).map(move |turn| {
        let turn = turn as u64;
        let (start, end) = ((turn * stretch) >> 32, ((turn + 1) * stretch) >> 32);
        (start + (((end - start) * u64::from((turn * GOLDEN) as u32)) >> 32)) as usize
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_are_distinct_in_range_and_as_many_as_asked() {
        for (count, most) in (0..40).flat_map(|count| (1..40).map(move |most| (count, most))).chain([(1 << 31, 999)]) {
            let indices: Vec<usize> = spaced(count, most).collect();
            assert_eq!(indices.len(), count.min(most));
            assert!(indices.is_sorted_by(|a, b| a < b) && indices.iter().all(|&index| index < count));
        }
    }

    #[test]
    fn every_phase_of_a_period_gets_its_share() {
        for period in [2, 3, 7, 12, 24] {
            let mut counts = vec![0usize; period];
            spaced(2400 * period, 2400).for_each(|index| counts[index % period] += 1);
            assert!(counts.iter().all(|count| count.abs_diff(2400 / period) <= 5), "{counts:?}");
        }
    }
}
