//! Tournament selection and elitism. More merit is better.

use rand::RngExt;

use crate::compute::Generator;

/// The best of `size` individuals, drawn with replacement.
pub fn tournament(merits: &[f64], size: usize, random: &mut Generator) -> usize {
    let entrants = (0..size).map(|_| random.random_range(0..merits.len()));
    entrants.max_by(|&a, &b| merits[a].total_cmp(&merits[b])).expect("a tournament has an entrant")
}

/// Individuals from the best to the worst; the earlier of two equals comes first.
pub fn ranking(merits: &[f64]) -> Vec<usize> {
    crate::features::relevance::ranked(merits).into_iter().map(|at| at as usize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Seed;

    #[test]
    fn each_rank_wins_as_often_as_theory_says() {
        let (merits, mut random, mut wins) = ([2.0, 0.0, 3.0, 1.0], Seed(1).generator(), [0.0; 4]);
        (0..20_000).for_each(|_| wins[tournament(&merits, 3, &mut random)] += 1.0 / 20_000.0);
        for (rank, wins) in merits.into_iter().zip(wins) {
            let expected = ((rank + 1.0) / 4.0f64).powi(3) - (rank / 4.0f64).powi(3);
            assert!((wins - expected).abs() < 0.012, "{wins} for rank {rank}");
        }
    }
}
