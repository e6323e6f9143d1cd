//! The kernels, as functions of a dot product and two squared lengths. Each is scaled so that a
//! typical row has a similarity of about 1 with itself, which gives `c` one meaning for all.

use serde::{Deserialize, Serialize};

use super::Svm;
use crate::compute::vector::{exp, sigmoid};
use crate::compute::vectorised;
use crate::features::PointEncoder;

/// With γ = `gamma` / total variance and s = the mean of |x|²:
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelKind {
    /// γ x·y
    Linear,
    /// exp(−γ |x − y|²)
    Rbf,
    /// ((1 + γ x·y) / (1 + γ s))^degree
    Polynomial,
    /// 1 + tanh(γ x·y − 1). The constant changes no decision, and brings the matrix nearer to positive.
    Sigmoid,
    /// mix × RBF + (1 − mix) × polynomial
    Mixed,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Kernel {
    pub kind: KernelKind,
    /// γ itself, not a multiple.
    pub gamma: f32,
    /// 1 / (1 + γ s).
    base_scale: f32,
    degree: u32,
    mix: f32,
}

impl Kernel {
    pub fn new(settings: &Svm, encoder: &PointEncoder) -> Self {
        let gamma = settings.gamma / encoder.variance();
        Self {
            kind: settings.kernel,
            gamma,
            base_scale: (1.0 + gamma * encoder.mean_square()).recip(),
            degree: settings.degree.clamp(1, 8),
            mix: settings.mix.clamp(0.0, 1.0),
        }
    }

    /// Turns one point's dot products with others into similarities, in place.
    pub fn apply(self, square: f32, other_squares: &[f32], dots: &mut [f32]) {
        apply(self, other_squares, dots, |other| square + other);
    }

    /// Each point's similarity with itself.
    pub fn diagonal(self, squares: &[f32]) -> Vec<f32> {
        let mut diagonal = squares.to_vec();
        apply(self, squares, &mut diagonal, |square| 2.0 * square);
        diagonal
    }

    #[inline(always)]
    fn rbf(self, dot: f32, both_squares: f32) -> f32 {
        // Sums of products of still smaller values would be subnormal, which is slow.
        const LOWEST: f32 = -30.0;
        let power = -self.gamma * dot.mul_add(-2.0, both_squares).abs();
        exp(if power > LOWEST { power } else { LOWEST })
    }

    #[inline(always)]
    fn polynomial(self, dot: f32) -> f32 {
        // The limit keeps the powers of a far outlier finite.
        let base = (dot.mul_add(self.gamma, 1.0) * self.base_scale).clamp(-100.0, 100.0);
        let (square, factor) = (base * base, |bit: u32, power: f32| if self.degree & bit == 0 { 1.0 } else { power });
        let fourth = square * square;
        factor(1, base) * factor(2, square) * factor(4, fourth) * factor(8, fourth * fourth)
    }
}

#[inline(always)]
fn each(squares: &[f32], dots: &mut [f32], similarity: impl Fn(f32, f32) -> f32) {
    for (dot, &square) in dots.iter_mut().zip(squares) {
        *dot = similarity(*dot, square);
    }
}

vectorised! {
    fn apply(kernel: Kernel, squares: &[f32], dots: &mut [f32], both: impl Fn(f32) -> f32) {
        let Kernel { gamma, mix, .. } = kernel;
        match kernel.kind {
            KernelKind::Linear => each(squares, dots, #[inline(always)] |dot, _| gamma * dot),
            KernelKind::Rbf => each(squares, dots, #[inline(always)] |dot, square| kernel.rbf(dot, both(square))),
            KernelKind::Polynomial => each(squares, dots, #[inline(always)] |dot, _| kernel.polynomial(dot)),
            KernelKind::Sigmoid => each(squares, dots, #[inline(always)] |dot, _| 2.0 * sigmoid(2.0 * (gamma * dot - 1.0))),
            KernelKind::Mixed => each(squares, dots, #[inline(always)] |dot, square| {
                mix * kernel.rbf(dot, both(square)) + (1.0 - mix) * kernel.polynomial(dot)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_matches_its_formula() {
        let (x, others): (f32, Vec<f32>) = (0.7, (-20..20).map(|step| step as f32 / 7.0).collect());
        let squares: Vec<f32> = others.iter().map(|y| y * y).collect();
        for degree in 1..=8 {
            let rbf = |y: f32| (-0.4 * (x - y).powi(2)).exp();
            let polynomial = |y: f32| ((1.0 + 0.4 * x * y) * 0.6).powi(degree as i32);
            let formulas: [(KernelKind, &dyn Fn(f32) -> f32); 5] = [
                (KernelKind::Linear, &|y| 0.4 * x * y),
                (KernelKind::Rbf, &rbf),
                (KernelKind::Polynomial, &polynomial),
                (KernelKind::Sigmoid, &|y| 1.0 + (0.4 * x * y - 1.0).tanh()),
                (KernelKind::Mixed, &|y| 0.3 * rbf(y) + 0.7 * polynomial(y)),
            ];
            for (kind, formula) in formulas {
                let kernel = Kernel { kind, gamma: 0.4, base_scale: 0.6, degree, mix: 0.3 };
                let mut found: Vec<f32> = others.iter().map(|y| x * y).collect();
                kernel.apply(x * x, &squares, &mut found);
                assert!(found.iter().zip(&others).all(|(found, &y)| (found - formula(y)).abs() < 1e-5), "{kernel:?}");
                assert!((kernel.diagonal(&[x * x])[0] - formula(x)).abs() < 1e-5, "{kernel:?}");
            }
        }
    }
}
