//! Activation functions. In training, one loop gives the value, its slope and dropout.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::compute::vector::{exp, sigmoid};
use crate::compute::vectorised;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Relu,
    Selu,
    Silu,
}

/// Which units one step drops: a hash of `key` and the unit's place decides.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub share: f32,
    pub key: u32,
}

impl Activation {
    pub fn apply(self, values: &mut [f32]) {
        apply(self, values);
    }

    /// Also writes the derivative of each result to `slopes`.
    pub fn apply_in_training(self, values: &mut [f32], slopes: &mut [f32], dropout: Dropout) {
        apply_in_training(self, values, slopes, dropout);
    }
}

/// Below this the slopes are as good as 0, and their products would soon be denormal.
const LOWEST: f32 = -16.0;

#[inline(always)]
fn relu(x: f32) -> (f32, f32) {
    if x > 0.0 { (x, 1.0) } else { (0.0, 0.0) }
}

#[inline(always)]
fn selu(x: f32) -> (f32, f32) {
    const SCALE: f32 = 1.050_701;
    const DEPTH: f32 = SCALE * 1.673_263_2;
    let curve = DEPTH * exp(x.clamp(LOWEST, 0.0));
    if x > 0.0 { (SCALE * x, SCALE) } else { (curve - DEPTH, curve) }
}

#[inline(always)]
fn silu(x: f32) -> (f32, f32) {
    let x = if x < LOWEST { LOWEST } else { x };
    let gate = sigmoid(x.min(-LOWEST));
    (x * gate, (x * gate).mul_add(1.0 - gate, gate))
}

vectorised! {
    fn apply(activation: Activation, values: &mut [f32]) {
        match activation {
            Activation::Relu => map(values, relu),
            Activation::Selu => map(values, selu),
            Activation::Silu => map(values, silu),
        }
    }

    fn apply_in_training(activation: Activation, values: &mut [f32], slopes: &mut [f32], dropout: Dropout) {
        match activation {
            Activation::Relu => map_and_drop(values, slopes, dropout, relu),
            Activation::Selu => map_and_drop(values, slopes, dropout, selu),
            Activation::Silu => map_and_drop(values, slopes, dropout, silu),
        }
    }
}

#[inline(always)]
fn map(values: &mut [f32], function: impl Fn(f32) -> (f32, f32)) {
    for value in values {
        *value = function(*value).0;
    }
}

#[inline(always)]
fn map_and_drop(values: &mut [f32], slopes: &mut [f32], dropout: Dropout, function: impl Fn(f32) -> (f32, f32)) {
    let (threshold, boost) = ((dropout.share * u32::MAX as f32) as u32, (1.0 - dropout.share).recip());
    let mut counter = dropout.key;
    for (value, slope) in zip(values, slopes) {
        counter = counter.wrapping_add(0x9e37_79b9);
        let hash = (counter ^ (counter >> 15)).wrapping_mul(0x85eb_ca6b);
        let factor = if hash < threshold { 0.0 } else { boost };
        let (result, derivative) = function(*value);
        (*value, *slope) = (factor * result, factor * derivative);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_slopes_match_the_definitions() {
        let definition = |activation, x: f64| match activation {
            Activation::Relu => x.max(0.0),
            Activation::Selu => 1.050_700_987 * if x > 0.0 { x } else { 1.673_263_242 * x.exp_m1() },
            Activation::Silu => x / (1.0 + (-x).exp()),
        };
        let inputs: Vec<f32> = (-300..300).map(|step| step as f32 / 10.0 + 0.05).collect();
        for activation in [Activation::Relu, Activation::Selu, Activation::Silu] {
            let (mut served, mut trained, mut slopes) = (inputs.clone(), inputs.clone(), inputs.clone());
            activation.apply(&mut served);
            activation.apply_in_training(&mut trained, &mut slopes, Dropout { share: 0.0, key: 1 });
            assert_eq!(served, trained);
            for (&x, (value, slope)) in zip(&inputs, zip(served, slopes)) {
                let at = |step: f64| definition(activation, f64::from(x) + step);
                assert!((f64::from(value) - at(0.0)).abs() < 1e-5, "{activation:?} at {x}");
                assert!((f64::from(slope) - (at(1e-4) - at(-1e-4)) / 2e-4).abs() < 1e-4, "{activation:?} at {x}");
            }
        }
    }

    #[test]
    fn dropout_drops_its_share_independently_and_keeps_the_mean() {
        let (mut values, mut slopes) = (vec![1.0; 100_000], vec![0.0; 100_000]);
        Activation::Relu.apply_in_training(&mut values, &mut slopes, Dropout { share: 0.2, key: 7 });
        assert_eq!(values, slopes);
        assert!((values.iter().sum::<f32>() / 1e5 - 1.0).abs() < 0.01);
        for distance in [1, 32, 256] {
            let both = zip(&values, &values[distance..]).filter(|(a, b)| **a == 0.0 && **b == 0.0).count();
            assert!((3700..4300).contains(&both), "{both} at {distance}");
        }
    }
}
