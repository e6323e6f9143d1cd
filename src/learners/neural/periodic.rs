//! Periodic embeddings: a number passes through learned waves, whose mixtures become extra inputs.
//! They let a small net follow sharp, irregular effects of one feature, as trees do.

use std::iter::zip;

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::compute::vector::horner;
use crate::compute::{Generator, vectorised};

/// How many inputs one number's waves are mixed into.
pub const MIXTURES: usize = 3;
/// In training, a batch is a whole number of vectors of this many rows.
pub const VECTOR_ROWS: usize = 8;
/// A wave is its frequency and phase, both in turns, then its weight in each mixture.
pub const WAVE: usize = 2 + MIXTURES;

/// cos 2πr as a polynomial in r², to within 5e-5 for |r| ≤ ½.
const COSINE: [f32; 5] = [45.619_8, -82.390_2, 64.671_4, -19.730_9, 0.999_959];

pub fn random_wave(waves: usize, frequency: f32, random: &mut Generator) -> [f32; WAVE] {
    let frequency = frequency * random.sample::<f32, _>(StandardNormal);
    let [phase, a, b, c] = [(); WAVE - 1].map(|()| random.random_range(-1.0..1.0f32));
    let size = (waves as f32).sqrt().recip();
    [frequency, phase / 2.0, a * size, b * size, c * size]
}

/// The cosine of an angle in turns, and its derivative.
#[inline(always)]
fn cosine(turns: f32) -> (f32, f32) {
    let rest = turns - turns.round_ties_even();
    let [a, b, c, d, _] = COSINE;
    (horner(rest * rest, COSINE), rest * horner(rest * rest, [8.0 * a, 6.0 * b, 4.0 * c, 2.0 * d]))
}

vectorised! {
    /// Writes the mixtures of one number, each with a value for every row.
    pub fn mix(waves: &[f32], values: &[f32], mixtures: &mut [f32]) {
        let (first, rest) = mixtures.split_at_mut(values.len());
        let (second, third) = rest.split_at_mut(values.len());
        let (blocks, rest) = values.as_chunks::<VECTOR_ROWS>();
        let [first, second, third] = [first, second, third].map(|mixture| mixture.as_chunks_mut::<VECTOR_ROWS>());
        for (values, (first, (second, third))) in zip(blocks, zip(first.0, zip(second.0, third.0))) {
            [*first, *second, *third] = mix_rows(waves, *values);
        }
        for (value, (first, (second, third))) in zip(rest, zip(first.1, zip(second.1, third.1))) {
            [[*first], [*second], [*third]] = mix_rows(waves, [*value]);
        }
    }

    /// Writes the gradient of one number's waves, given the `errors` of its mixtures.
    pub fn wave_gradients(waves: &[f32], values: &[f32], errors: &[f32], gradients: &mut [f32]) {
        let values = values.as_chunks::<VECTOR_ROWS>().0;
        let (first, rest) = errors.as_chunks::<VECTOR_ROWS>().0.split_at(values.len());
        let (second, third) = rest.split_at(values.len());
        for (&[frequency, phase, a, b, c], gradient) in zip(waves.as_chunks().0, gradients.as_chunks_mut::<WAVE>().0) {
            let mut sums = [[0.0; VECTOR_ROWS]; WAVE];
            for (values, (first, (second, third))) in zip(values, zip(first, zip(second, third))) {
                for lane in 0..VECTOR_ROWS {
                    let (height, slope) = cosine(values[lane].mul_add(frequency, phase));
                    let pull = slope * first[lane].mul_add(a, second[lane].mul_add(b, third[lane] * c));
                    sums[0][lane] = pull.mul_add(values[lane], sums[0][lane]);
                    sums[1][lane] += pull;
                    sums[2][lane] = height.mul_add(first[lane], sums[2][lane]);
                    sums[3][lane] = height.mul_add(second[lane], sums[3][lane]);
                    sums[4][lane] = height.mul_add(third[lane], sums[4][lane]);
                }
            }
            // Without this the compiler vectorises across the five sums instead of along the rows.
            for (gradient, [a, b, c, d, e, f, g, h]) in zip(gradient, std::hint::black_box(sums)) {
                *gradient = ((a + e) + (c + g)) + ((b + f) + (d + h));
            }
        }
    }
}

#[inline(always)]
fn mix_rows<const N: usize>(waves: &[f32], values: [f32; N]) -> [[f32; N]; MIXTURES] {
    let mut sums = [[0.0; N]; MIXTURES];
    for &[frequency, phase, a, b, c] in waves.as_chunks().0 {
        for lane in 0..N {
            let height = cosine(values[lane].mul_add(frequency, phase)).0;
            sums[0][lane] = height.mul_add(a, sums[0][lane]);
            sums[1][lane] = height.mul_add(b, sums[1][lane]);
            sums[2][lane] = height.mul_add(c, sums[2][lane]);
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixtures_match_plain_cosines() {
        let waves = [[0.7, 0.1, 1.0, 0.0, -0.5], [-2.3, 0.4, 0.0, 1.0, 0.5]];
        let values: Vec<f32> = (0..203).map(|step| step as f32 / 33.0 - 3.0).collect();
        let mut mixtures = vec![9.0; MIXTURES * values.len()];
        mix(waves.as_flattened(), &values, &mut mixtures);
        for (at, found) in mixtures.iter().enumerate() {
            let (value, mixture) = (values[at % values.len()], at / values.len());
            let term =
                |wave: [f32; WAVE]| wave[2 + mixture] * (std::f32::consts::TAU * (wave[0] * value + wave[1])).cos();
            assert!((found - waves.map(term).iter().sum::<f32>()).abs() < 1e-4);
        }
    }
}
