//! Branch-free building blocks that the compiler turns into vector instructions once they are
//! inlined into a `vectorised!` function. Sums run in a fixed order.

/// Independent partial sums: enough to fill two AVX2 registers or one AVX-512 register.
pub const LANES: usize = 16;

/// e^x to a relative error of 3e-7, with x held to ±87 so that the result is finite and positive.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5 × 2^23 rounds to an integer and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let x = x.clamp(-87.0, 87.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let twos = shifted - ROUNDER;
    let rest = twos.mul_add(-LN_2_LOW, twos.mul_add(-LN_2_HIGH, x));
    let series = horner(rest, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    series * f32::from_bits((shifted.to_bits() << 23).wrapping_add(1f32.to_bits()))
}

/// The natural logarithm of a positive, normal number, to an error of about 1e-7.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    // x = m × 2^twos with m in [√½, √2), and ln m = 2 atanh((m − 1) / (m + 1)).
    let twos = (x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let m = f32::from_bits(x.to_bits().wrapping_sub((twos as u32) << 23));
    let s = (m - 1.0) / (m + 1.0);
    let series = s * horner(s * s, [2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    (twos as f32).mul_add(std::f32::consts::LN_2, series)
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// A polynomial in `x`, highest power first.
#[inline(always)]
pub fn horner<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut value = coefficients[0];
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, coefficient);
    }
    value
}

/// Σ term(a[i], b[i]).
#[inline(always)]
pub fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    debug_assert_eq!(a.len(), b.len());
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let mut total = 0.0;
    for lane in lanes {
        total += lane;
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total += term(a, b);
    }
    total
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| a * b)
}

/// `total += scale × values`.
#[inline(always)]
pub fn add_scaled(total: &mut [f32], scale: f32, values: &[f32]) {
    for (total, &value) in total.iter_mut().zip(values) {
        *total = scale.mul_add(value, *total);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for step in -8600..8600 {
            let x = step as f32 / 100.0;
            let exact = f64::from(x).exp();
            assert!((f64::from(exp(x)) / exact - 1.0).abs() < 3e-7, "exp({x})");
            let y = exact as f32;
            assert!((ln(y) - y.ln()).abs() <= 2e-7 * x.abs().max(1.0), "ln({y})");
        }
    }

    #[test]
    fn dot_matches_a_plain_sum_at_every_length() {
        for length in 0..70 {
            let a: Vec<f32> = (0..length).map(|i| i as f32 - 9.0).collect();
            let b: Vec<f32> = (0..length).map(|i| (i % 7) as f32).collect();
            assert_eq!(dot(&a, &b), a.iter().zip(&b).map(|(a, b)| a * b).sum::<f32>());
        }
    }
}
