//! The two settings that `svm`, `knn` and `qda` have in common, `scaling` and `components`:
//! their search space, their cost, and the encoder that they give.

use std::sync::Arc;

use super::{Dimension, FitError, Problem, Shape};
use crate::features::{Components, FeatureKind, PointEncoder, PointSettings, Scaling};

pub fn encoder(problem: &Problem, settings: PointSettings) -> Result<Arc<PointEncoder>, FitError> {
    problem.stop.check()?;
    // The shared fit cannot be interrupted, so the levels that it needs are counted before it.
    for category in problem.frame.features().iter().filter(|feature| feature.kind() != FeatureKind::Numeric) {
        category.bins();
        problem.stop.check()?;
    }
    let encoder = PointEncoder::shared(problem.frame, settings).map_err(FitError::Failed)?;
    problem.stop.check()?;
    Ok(encoder)
}

/// Few component counts are offered, so that genes share their encoders.
pub fn space(shape: &Shape) -> [Dimension; 2] {
    let counts: Vec<usize> =
        [4, 8, 16, 32, Components::MOST].into_iter().filter(|&count| count < dense_width(shape)).collect();
    let counts = &counts[counts.len().saturating_sub(3)..];
    [
        Dimension::options("scaling", [Scaling::Standard, Scaling::Robust, Scaling::Quantile]),
        Dimension::options("components", std::iter::repeat_n(&0, 1 + 2 * counts.len()).chain(counts)),
    ]
}

pub fn dense_width(shape: &Shape) -> usize {
    shape.dense_width(PointSettings::max_levels(shape.levels.len()))
}

/// What points are like under some settings, as far as a shape tells.
#[derive(Clone, Copy, Debug)]
pub struct Outline {
    pub width: f64,
    /// How many coordinates of a point are not 0.
    pub filled: f64,
    /// Nanoseconds to encode a row.
    pub encode_row: f64,
    /// A fold's part of the nanoseconds that fitting the encoder takes.
    pub fit: f64,
}

impl Outline {
    pub fn new(shape: &Shape, settings: PointSettings) -> Self {
        let (dense, features) = (dense_width(shape) as f64, shape.features() as f64);
        let per_number = if settings.scaling == Scaling::Quantile { 7.0 } else { 2.5 };
        let encode_row = per_number * shape.numeric as f64 + 3.0 * shape.levels.len() as f64 + 0.5 * dense;
        let sampled = shape.rows.min(Components::sample_rows(dense as usize)) as f64;
        if settings.components == 0 {
            // Tables of hundreds of features are mostly sparse.
            let filled = features.min(200.0 + features / 5.0);
            return Self { width: dense, filled, encode_row, fit: sampled * encode_row };
        }
        let width = dense.min(settings.components.min(Components::MOST) as f64);
        let fit = sampled * (encode_row + (width + 8.0).powi(2) + dense * width / 16.0);
        Self { width, filled: width, encode_row: encode_row + dense * width / 30.0, fit }
    }
}
