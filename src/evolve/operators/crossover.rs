//! Two-point and diagonal crossover. Cuts fall within the shortest parent, so the children have
//! the parents' lengths and, between them, exactly the parents' genes.

use rand::RngExt;
use rand::seq::index::sample;

use crate::compute::Generator;

/// Crosses each successive group of `parents` individuals with probability `rate`.
pub fn cross_groups<T>(
    population: &mut [T],
    parents: usize,
    rate: f64,
    random: &mut Generator,
    cross: impl Fn(&mut [T], &mut Generator),
) {
    for group in population.chunks_mut(parents) {
        if group.len() > 1 && random.random_bool(rate) {
            cross(group, random);
        }
    }
}

/// Two parents exchange the segment between two distinct points.
pub fn two_point<T>(pair: &mut [Vec<T>], random: &mut Generator) {
    let [first, second] = pair else { return };
    let shortest = first.len().min(second.len());
    if shortest > 0 {
        let points = sample(random, shortest + 1, 2);
        let segment = points.index(0).min(points.index(1))..points.index(0).max(points.index(1));
        first[segment.clone()].swap_with_slice(&mut second[segment]);
    }
}

/// N parents share N − 1 cuts, which may coincide. Child i takes segment j from parent (i + j) mod N.
pub fn diagonal<T>(group: &mut [Vec<T>], random: &mut Generator) {
    let shortest = group.iter().map(Vec::len).min().unwrap_or(0);
    let mut cuts: Vec<usize> = (1..group.len()).map(|_| random.random_range(0..=shortest)).collect();
    cuts.sort_unstable();
    diagonal_at(group, &cuts);
}

/// At each cut, every individual takes over the tail of the next.
fn diagonal_at<T>(group: &mut [Vec<T>], cuts: &[usize]) {
    for &cut in cuts {
        let mut tails: Vec<Vec<T>> = group.iter_mut().map(|individual| individual.split_off(cut)).collect();
        tails.rotate_left(1);
        group.iter_mut().zip(tails).for_each(|(individual, tail)| individual.extend(tail));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::compute::Seed;

    /// Each gene is (position, parent).
    fn parents(lengths: &[usize]) -> Vec<Vec<(usize, usize)>> {
        lengths.iter().enumerate().map(|(parent, &length)| (0..length).map(|at| (at, parent)).collect()).collect()
    }

    fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
        std::collections::BinaryHeap::from_iter(items).into_sorted_vec()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn genes_positions_and_lengths_are_conserved(lengths in prop::collection::vec(1..9usize, 2..6), seed: u64) {
            let mut children = parents(&lengths);
            let mut random = Seed(seed).generator();
            diagonal(&mut children, &mut random);
            two_point(&mut children[..2], &mut random);
            prop_assert_eq!(sorted(children.iter().map(Vec::len)), sorted(lengths.iter().copied()));
            prop_assert!(children.iter().all(|child| child.iter().enumerate().all(|(at, gene)| gene.0 == at)));
            prop_assert_eq!(sorted(children.into_iter().flatten()), sorted(parents(&lengths).into_iter().flatten()));
        }

        #[test]
        fn two_point_exchanges_one_unbroken_segment(lengths in [1..9usize, 1..9usize], seed: u64) {
            let mut children = parents(&lengths);
            two_point(&mut children, &mut Seed(seed).generator());
            prop_assert_eq!(children[0].chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1 == 1).count(), 1);
        }
    }

    #[test]
    fn child_i_takes_segment_j_from_parent_i_plus_j() {
        let mut children = parents(&[5, 5, 6, 5]);
        diagonal_at(&mut children, &[1, 3, 3]);
        let sources: Vec<Vec<usize>> = children.iter().map(|child| child.iter().map(|gene| gene.1).collect()).collect();
        assert_eq!(sources, [vec![0, 1, 1, 3, 3], vec![1, 2, 2, 0, 0], vec![2, 3, 3, 1, 1], vec![3, 0, 0, 2, 2, 2]]);
    }

    #[test]
    fn groups_are_crossed_at_the_given_rate() {
        for rate in [0.0, 0.5, 0.95] {
            let mut population = parents(&[4; 8000]);
            cross_groups(&mut population, 2, rate, &mut Seed(1).generator(), two_point);
            let changed = population.iter().zip(parents(&[4; 8000])).filter(|(child, parent)| *child != parent).count();
            assert!((changed as f64 / 8000.0 - rate).abs() < 0.02);
        }
    }
}
