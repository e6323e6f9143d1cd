//! Finds features that repeat an earlier one. It never looks at the target.

use ndarray::{Array1, Array2, Axis, s};

use super::Feature;
use crate::compute::{Interrupted, Stop, spaced};

/// Correlations from this many rows are good to about 0.015.
const SAMPLE: usize = 5000;
const BLOCK: usize = 256;

/// Evenly spaced rows of some numeric features, each with mean 0 and variance 1. A gap is 0.
pub(super) struct Standardised {
    /// One row for each feature.
    pub values: Array2<f32>,
    /// Each feature's mean, and the inverse of its standard deviation (0 for a constant).
    pub moments: Vec<(f32, f32)>,
}

impl Standardised {
    pub fn sample(features: &[&Feature], most_rows: usize) -> Self {
        let rows = features.first().map_or(1, |feature| feature.values().len());
        let sampled = spaced(rows, most_rows);
        let (mut values, mut moments) = (Array2::zeros((features.len(), sampled.len())), Vec::new());
        for (feature, mut out) in features.iter().zip(values.outer_iter_mut()) {
            let sample = || sampled.clone().map(|row| &feature.values()[row]);
            let present = Array1::from_iter(sample().filter(|value| !value.is_nan()).map(|&value| f64::from(value)));
            let finite = |value: f32| if value.is_finite() { value } else { 0.0 };
            let (mean, scale) =
                present.mean().map_or((0.0, 0.0), |mean| (mean as f32, finite(present.std(0.0).recip() as f32)));
            out.iter_mut().zip(sample()).for_each(|(out, value)| *out = finite((value - mean) * scale));
            moments.push((mean, scale));
        }
        Self { values, moments }
    }
}

/// Pairs (later, earlier) where `later` correlates beyond ±`limit` with an `earlier` that is kept.
pub fn redundant(features: &[&Feature], limit: f32, stop: &Stop) -> Result<Vec<(usize, usize)>, Interrupted> {
    let values = Standardised::sample(features, SAMPLE).values;
    let units = &values / (values.ncols() as f32).sqrt();
    let (mut kept, mut pairs) = (Vec::new(), Vec::new());
    for (block, start) in units.axis_chunks_iter(Axis(0), BLOCK).zip((0..).step_by(BLOCK)) {
        stop.check()?;
        let correlations = block.dot(&units.slice(s![..start + block.nrows(), ..]).t());
        for (with, later) in correlations.outer_iter().zip(start..) {
            match kept.iter().find(|&&earlier: &&usize| with[earlier].abs().min(1.0) > limit) {
                Some(&earlier) => pairs.push((later, earlier)),
                None => kept.push(later),
            }
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::super::FeatureKind;
    use super::*;

    #[test]
    fn a_mirrored_feature_is_redundant_and_a_constant_is_not() {
        let feature =
            |value: fn(f32) -> f32| Feature::new(FeatureKind::Numeric, (0..50).map(|row| value(row as f32)).collect());
        let features = [feature(|x| x), feature(f32::sin), feature(|_| 1.0), feature(|x| 3.0 - 2.0 * x)];
        assert_eq!(redundant(&features.iter().collect::<Vec<_>>(), 0.95, &Stop::default()).unwrap(), [(3, 0)]);
    }
}
