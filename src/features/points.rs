//! Rows as points in space, for the learners that measure distances and covariances: a dense
//! encoding and, optionally, its principal components. All fits on a frame share one encoder.

use std::sync::Arc;

use ndarray::{Array2, ArrayView1, Axis, aview1, s};
use serde::{Deserialize, Serialize};
use smartcore::error::Failed;

use super::{BlockView, Components, DenseEncoder, FeatureKind, Frame, Scaling};
use crate::compute::spaced;

/// Scales come from about this many cells at most, because a shared fit cannot be interrupted.
const MOST_CELLS: usize = 1 << 22;
/// Fewer when they are sorted for quantiles.
const MOST_SORTED_CELLS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointSettings {
    pub scaling: Scaling,
    /// How many principal components to keep. With 0, the encoded columns themselves.
    pub components: usize,
}

impl PointSettings {
    /// The most levels of one category that get a column, among this many categories.
    pub fn max_levels(categories: usize) -> usize {
        (4096 / categories.max(1)).clamp(2, 32)
    }

    /// Tells apart what is kept in a frame's memo for different settings.
    pub fn key(self) -> u64 {
        (self.components.min(Components::MOST) as u64) << 8 | self.scaling as u64
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PointEncoder {
    dense: DenseEncoder,
    components: Option<Components>,
    /// Subtracted from each point. It is the value that most rows have, in the columns that have
    /// one: distances stay the same, and the points of sparse data are mostly zeros again.
    origin: Vec<f32>,
    variance: f32,
    mean_square: f32,
}

impl PointEncoder {
    /// Fitted on evenly spaced rows of the whole frame. It never sees the target, so folds share it.
    pub fn shared(frame: &Frame, settings: PointSettings) -> Result<Arc<Self>, String> {
        let bytes = frame.features().len() * 512;
        let fit = || Self::fit(frame, settings).map(Arc::new).map_err(|error| error.to_string());
        Result::clone(&frame.memo().get(settings.key(), bytes, fit))
    }

    fn fit(frame: &Frame, settings: PointSettings) -> Result<Self, Failed> {
        let spaced = |most: usize| spaced(frame.rows(), most).map(|row| row as u32).collect::<Vec<_>>();
        let categories = frame.features().iter().filter(|feature| feature.kind() != FeatureKind::Numeric).count();
        let rows = spaced(
            if settings.scaling == Scaling::Standard { MOST_CELLS } else { MOST_SORTED_CELLS } / frame.features().len(),
        );
        let dense = DenseEncoder::fit(frame, &rows, settings.scaling, PointSettings::max_levels(categories));
        let mut sample = dense.encode_frame(frame, &spaced(Components::sample_rows(dense.width())));
        let components =
            (settings.components > 0).then(|| Components::fit(sample.view(), settings.components)).transpose()?;
        if let Some(components) = &components {
            sample = components.project(sample.view());
        }
        let few = sample.slice(s![..;sample.nrows().div_ceil(32), ..]);
        let origin: Vec<f32> = few.columns().into_iter().map(|column| majority(column).unwrap_or(0.0)).collect();
        sample -= &aview1(&origin);
        let rows = sample.nrows() as f32;
        let mean = sample.sum_axis(Axis(0)) / rows;
        let mean_square = sample.rows().into_iter().map(|row| row.dot(&row)).sum::<f32>() / rows;
        let variance = (mean_square - mean.dot(&mean)).max(1e-3);
        Ok(Self { dense, components, origin, variance, mean_square })
    }

    /// How many coordinates a point has.
    pub fn width(&self) -> usize {
        self.origin.len()
    }

    /// The sum of the coordinates' variances. Always positive.
    pub fn variance(&self) -> f32 {
        self.variance
    }

    /// The mean squared length of a point.
    pub fn mean_square(&self) -> f32 {
        self.mean_square
    }

    /// Whether `encode` is safe on rows of this many features.
    pub fn fits(&self, features: usize) -> bool {
        let width = self.dense.width();
        let is_sound = match &self.components {
            Some(components) => components.fits(width) && components.count() == self.width(),
            None => width > 0 && width == self.width(),
        };
        is_sound && self.dense.features() == features
    }

    pub fn bytes(&self) -> usize {
        48 * self.dense.features()
            + size_of_val(&self.origin[..])
            + self.components.as_ref().map_or(0, Components::bytes)
    }

    /// Nanoseconds to encode a row alone.
    pub fn row_cost(&self) -> f64 {
        let projection = self.components.as_ref().map_or(0, |_| self.dense.width() * (8 + self.width() / 8));
        100.0 + 12.0 * self.dense.features() as f64 + (self.dense.width() + projection) as f64
    }

    pub fn encode(&self, rows: BlockView) -> Array2<f32> {
        self.place(self.dense.encode(rows))
    }

    pub fn encode_frame(&self, frame: &Frame, rows: &[u32]) -> Array2<f32> {
        if self.components.is_none() {
            return self.place(self.dense.encode_frame(frame, rows));
        }
        // In blocks, so that wide data is never held whole.
        let mut points = Array2::zeros((rows.len(), self.width()));
        for (rows, mut block) in rows.chunks(256).zip(points.axis_chunks_iter_mut(Axis(0), 256)) {
            block.assign(&self.place(self.dense.encode_frame(frame, rows)));
        }
        points
    }

    fn place(&self, dense: Array2<f32>) -> Array2<f32> {
        let mut points = match &self.components {
            Some(components) => components.project(dense.view()),
            None => dense,
        };
        for point in points.as_slice_mut().expect("standard layout").chunks_exact_mut(self.width()) {
            point.iter_mut().zip(&self.origin).for_each(|(value, origin)| *value -= origin);
        }
        points
    }
}

/// The value that more than half of `values` have, by Boyer and Moore's vote.
fn majority(values: ArrayView1<f32>) -> Option<f32> {
    let vote = |(leader, lead): (f32, usize), &value: &f32| match lead {
        0 => (value, 1),
        _ if value == leader => (leader, lead + 1),
        _ => (leader, lead - 1),
    };
    let (leader, _) = values.iter().fold((0.0, 0), vote);
    (2 * values.iter().filter(|&&value| value == leader).count() > values.len()).then_some(leader)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::Feature;

    #[test]
    fn a_sparse_column_stays_sparse_and_keeps_unit_variance() {
        let values = (0..100).map(|row| f32::from(row % 10 == 3)).collect();
        let frame = Frame::new(100, vec![Arc::new(Feature::new(FeatureKind::Numeric, values))]);
        let encoder =
            PointEncoder::shared(&frame, PointSettings { scaling: Scaling::Standard, components: 0 }).unwrap();
        let points = encoder.encode_frame(&frame, &[0, 3]);
        assert_eq!(points[(0, 0)], 0.0);
        assert!((points[(1, 0)] - 1.0 / 0.3).abs() < 1e-5 && (encoder.variance() - 1.0).abs() < 1e-5);
    }
}
