//! Which positions of an individual mutate. What they become is up to the chromosome.

use rand::RngExt;

use crate::compute::Generator;

/// With probability `rate`, one of the positions.
pub fn one_position(length: usize, rate: f64, random: &mut Generator) -> Vec<usize> {
    if length > 0 && random.random_bool(rate) { vec![random.random_range(0..length)] } else { Vec::new() }
}

/// Each position with probability `rate`.
pub fn fixed_rate(length: usize, rate: f64, random: &mut Generator) -> Vec<usize> {
    (0..length).filter(|_| random.random_bool(rate)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Seed;

    fn share_by_position(pick: fn(usize, f64, &mut Generator) -> Vec<usize>, rate: f64) -> [f64; 4] {
        let (mut random, mut shares) = (Seed(1).generator(), [0.0; 4]);
        (0..20_000).flat_map(|_| pick(4, rate, &mut random)).for_each(|at| shares[at] += 1.0 / 20_000.0);
        shares
    }

    #[test]
    fn observed_rates_match_the_setting_at_every_position() {
        for rate in [0.0, 0.05, 0.2, 1.0] {
            assert!(share_by_position(one_position, rate).iter().all(|share| (share - rate / 4.0).abs() < 0.01));
            assert!(share_by_position(fixed_rate, rate).iter().all(|share| (share - rate).abs() < 0.01));
        }
    }
}
