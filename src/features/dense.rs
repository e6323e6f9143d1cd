//! Scaled numbers and one-hot categories with no gaps, for learners that measure distances.

use std::hint::select_unpredictable;

use ndarray::Array2;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{BlockView, FeatureKind, Frame};
use crate::compute::vector::LANES;
use crate::compute::{spaced, vectorised};

/// Quantiles come from at most this many values.
const SAMPLE: usize = 4096;
const KNOTS: usize = 33;
/// Rows are encoded in blocks of this many, a column at a time, so that the writes stay in the cache.
const BLOCK_ROWS: usize = 64;
/// Scaled values are held to this size: far enough out to change no real value, and near enough
/// that products stay finite.
const FARTHEST: f32 = 1e3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    /// Mean 0 and variance 1.
    #[default]
    Standard,
    /// Median 0 and interquartile range 1, softly clipped to ±3.
    Robust,
    /// The value's rank, spread evenly with variance 1.
    Quantile,
}

/// Scales one numeric feature. A gap becomes 0, the centre.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaler {
    Standard {
        centre: f32,
        scale: f32,
    },
    Robust {
        centre: f32,
        scale: f32,
    },
    /// Ascending (value, scaled value) pairs, joined by straight lines.
    Quantile {
        #[serde(deserialize_with = "checked_knots")]
        knots: Vec<(f32, f32)>,
    },
}

fn checked_knots<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(f32, f32)>, D::Error> {
    let knots = Vec::<(f32, f32)>::deserialize(from)?;
    let is_sound = knots.len() <= KNOTS && knots.is_sorted_by_key(|knot| knot.0);
    if is_sound { Ok(knots) } else { Err(de::Error::custom("too many knots, or out of order")) }
}

impl Scaler {
    pub fn fit(scaling: Scaling, values: &[f32], rows: &[u32]) -> Self {
        let read = |&row: &u32| values[row as usize];
        if scaling == Scaling::Standard {
            let (centre, scale) = centre_and_scale(&rows.iter().map(read).collect::<Vec<_>>());
            return Self::Standard { centre, scale };
        }
        let sample = spaced(rows.len(), SAMPLE).map(|at| read(&rows[at]));
        let mut sorted: Vec<f32> = sample.filter(|value| !value.is_nan()).collect();
        sorted.sort_unstable_by(f32::total_cmp);
        let Some(last) = sorted.len().checked_sub(1) else { return Self::Standard { centre: 0.0, scale: 0.0 } };
        let quantile = |share: f32| sorted[(share * last as f32).round() as usize];
        if scaling == Scaling::Robust {
            let middle = quantile(0.75) - quantile(0.25);
            let spread = if middle > 0.0 { middle } else { (sorted[last] - sorted[0]) / 2.0 };
            return Self::Robust { centre: quantile(0.5), scale: inverse(spread.into()) };
        }
        let mut values: Vec<f32> = (0..KNOTS).map(|knot| quantile(knot as f32 / (KNOTS - 1) as f32)).collect();
        values.dedup();
        let scaled_rank = |value: f32| {
            let twice =
                sorted.partition_point(|&other| other < value) + sorted.partition_point(|&other| other <= value);
            (twice as f32 / sorted.len() as f32 - 1.0) * 3f32.sqrt()
        };
        Self::Quantile { knots: values.into_iter().map(|value| (value, scaled_rank(value))).collect() }
    }

    #[inline(always)]
    pub fn apply(&self, value: f32) -> f32 {
        match self {
            Self::Standard { centre, scale } => standardise(value, *centre, *scale),
            Self::Robust { centre, scale } => clip_softly(standardise(value, *centre, *scale)),
            Self::Quantile { knots } => interpolate(knots, knots.partition_point(|knot| knot.0 <= value), value),
        }
    }

    /// `apply` to each value in place, with vector instructions.
    pub fn apply_all(&self, values: &mut [f32]) {
        apply_all(self, values);
    }
}

fn inverse(spread: f64) -> f32 {
    if spread > 1e-30 { spread.recip() as f32 } else { 0.0 }
}

/// A gap gives 0.
#[inline(always)]
pub fn standardise(value: f32, centre: f32, scale: f32) -> f32 {
    let scaled = (value - centre) * scale;
    if scaled.is_nan() { 0.0 } else { scaled.clamp(-FARTHEST, FARTHEST) }
}

#[inline(always)]
pub fn clip_softly(scaled: f32) -> f32 {
    scaled / (1.0 + scaled * scaled / 9.0).sqrt()
}

/// `above` is how many knots are at most `value`.
#[inline(always)]
fn interpolate(knots: &[(f32, f32)], above: usize, value: f32) -> f32 {
    let Some(last) = knots.len().checked_sub(1) else { return 0.0 };
    let (low, high) = (knots[above.saturating_sub(1).min(last)], knots[above.min(last)]);
    let between = low.1 + (value - low.0) / (high.0 - low.0) * (high.1 - low.1);
    select_unpredictable(value.is_nan(), 0.0, select_unpredictable((1..=last).contains(&above), between, low.1))
}

vectorised! {
    /// The mean of the values that are present, and 1 / their standard deviation (0 if they are constant).
    pub fn centre_and_scale(values: &[f32]) -> (f32, f32) {
        // Sums around one of the values lose no precision to a large mean.
        let origin = values.iter().copied().find(|value| !value.is_nan()).unwrap_or(0.0);
        let (blocks, rest) = values.as_chunks::<LANES>();
        let mut last = [f32::NAN; LANES];
        last[..rest.len()].copy_from_slice(rest);
        let (mut counts, mut sums, mut squares) = ([0u32; LANES], [0.0; LANES], [0.0; LANES]);
        for blocks in [blocks, &[last]] {
            for block in blocks {
                for lane in 0..LANES {
                    let offset = block[lane] - origin;
                    counts[lane] += u32::from(!offset.is_nan());
                    let offset = f64::from(if offset.is_nan() { 0.0 } else { offset });
                    sums[lane] += offset;
                    squares[lane] += offset * offset;
                }
            }
        }
        let count = f64::from(counts.iter().sum::<u32>().max(1));
        let mean = sums.iter().sum::<f64>() / count;
        ((f64::from(origin) + mean) as f32, inverse((squares.iter().sum::<f64>() / count - mean * mean).sqrt()))
    }

    fn apply_all(scaler: &Scaler, values: &mut [f32]) {
        scale_in_place(scaler, values);
    }

    /// Encodes the rows of `cells`, whose raw values `read(feature, first row, values)` provides.
    fn encode(inputs: &[Input], width: usize, cells: &mut [f32], read: impl Fn(usize, usize, &mut [f32])) {
        let mut column = [0.0; BLOCK_ROWS];
        for (index, block) in cells.chunks_mut(BLOCK_ROWS * width.max(1)).enumerate() {
            let (values, mut at) = (&mut column[..block.len() / width], 0);
            for (feature, input) in inputs.iter().enumerate() {
                read(feature, index * BLOCK_ROWS, values);
                input.write(values, &mut block[at..], width);
                at += input.width();
            }
        }
    }
}

/// The match stands outside the loops, so that they vectorise.
#[inline(always)]
fn scale_in_place(scaler: &Scaler, values: &mut [f32]) {
    match *scaler {
        Scaler::Standard { centre, scale } => {
            for value in values {
                *value = standardise(*value, centre, scale);
            }
        }
        Scaler::Robust { centre, scale } => {
            for value in values {
                *value = clip_softly(standardise(*value, centre, scale));
            }
        }
        Scaler::Quantile { ref knots } => {
            // Counting the knots below many values at once is quicker than a search for each.
            let (blocks, rest) = values.as_chunks_mut::<LANES>();
            for block in blocks {
                let mut above = [0u32; LANES];
                for knot in knots {
                    for lane in 0..LANES {
                        above[lane] += u32::from(knot.0 <= block[lane]);
                    }
                }
                for (value, above) in block.iter_mut().zip(above) {
                    *value = interpolate(knots, above as usize, *value);
                }
            }
            for value in rest {
                *value = scaler.apply(*value);
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Input {
    /// The scaled value and, where training had gaps, a flag for them.
    Number { scaler: Scaler, flags_gaps: bool },
    /// A flag for each of these levels, which are ascending.
    OneHot { levels: Vec<u32> },
}

impl Input {
    fn width(&self) -> usize {
        match self {
            Self::Number { flags_gaps, .. } => 1 + usize::from(*flags_gaps),
            Self::OneHot { levels } => levels.len(),
        }
    }

    /// Writes this input's columns for the row of each of `values`. Rows start `stride` cells apart.
    #[inline(always)]
    fn write(&self, values: &mut [f32], cells: &mut [f32], stride: usize) {
        match self {
            Self::Number { scaler, flags_gaps } => {
                if *flags_gaps {
                    for (row, value) in values.iter().enumerate() {
                        cells[row * stride + 1] = f32::from(value.is_nan());
                    }
                }
                scale_in_place(scaler, values);
                for (row, &value) in values.iter().enumerate() {
                    cells[row * stride] = value;
                }
            }
            Self::OneHot { levels } => {
                for (row, &value) in values.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
                    let level = value as u32;
                    // Unless levels were left out, each is at its own index.
                    let is_in_place = levels.get(level as usize) == Some(&level);
                    if let Ok(column) = if is_in_place { Ok(level as usize) } else { levels.binary_search(&level) } {
                        cells[row * stride + column] = 1.0;
                    }
                }
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DenseEncoder {
    inputs: Vec<Input>,
}

impl DenseEncoder {
    /// A category gets a column for each of its `max_levels` most frequent levels.
    pub fn fit(frame: &Frame, rows: &[u32], scaling: Scaling, max_levels: usize) -> Self {
        let inputs = frame.features().iter().map(|feature| match feature.kind() {
            FeatureKind::Numeric => Input::Number {
                scaler: Scaler::fit(scaling, feature.values(), rows),
                flags_gaps: feature.has_gaps(rows),
            },
            FeatureKind::Categorical { .. } => {
                let mut levels: Vec<u32> = feature.bins().levels.iter().copied().take(max_levels).collect();
                // A category of gaps alone keeps one column, so that no matrix is without any.
                levels.resize(levels.len().max(1), 0);
                levels.sort_unstable();
                Input::OneHot { levels }
            }
        });
        Self { inputs: inputs.collect() }
    }

    /// How many features it reads.
    pub fn features(&self) -> usize {
        self.inputs.len()
    }

    /// How many columns it writes.
    pub fn width(&self) -> usize {
        self.inputs.iter().map(Input::width).sum()
    }

    pub fn encode(&self, rows: BlockView) -> Array2<f32> {
        self.encode_with(rows.rows(), |feature, first, values| rows.read(feature, first, values))
    }

    pub fn encode_frame(&self, frame: &Frame, rows: &[u32]) -> Array2<f32> {
        self.encode_with(rows.len(), |feature, first, values| frame.features()[feature].read(&rows[first..], values))
    }

    fn encode_with(&self, rows: usize, read: impl Fn(usize, usize, &mut [f32])) -> Array2<f32> {
        let width = self.width();
        let mut dense = Array2::zeros((rows, width));
        encode(&self.inputs, width, dense.as_slice_mut().expect("standard layout"), read);
        dense
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ndarray::array;

    use super::*;
    use crate::features::{Feature, Inputs, RowBlock, Wiring};

    const GAP: f32 = f32::NAN;

    #[test]
    fn numbers_are_scaled_gaps_flagged_and_frequent_levels_get_columns() {
        let number = Feature::new(FeatureKind::Numeric, vec![1e6, GAP, 1e6 + 4.0, 1e6, 1e6 + 4.0]);
        let category = Feature::new(FeatureKind::Categorical { levels: 4 }, vec![3.0, 0.0, 3.0, 1.0, 0.0]);
        let frame = Frame::new(5, vec![Arc::new(number), Arc::new(category)]);
        let encoder = DenseEncoder::fit(&frame, &[0, 1, 2, 3, 4], Scaling::Standard, 2);
        let wanted = array![[-1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 1.0, 0.0], [-1.0, 0.0, 0.0, 0.0]];
        assert_eq!(encoder.encode_frame(&frame, &[0, 1, 3]), wanted);
        let plug = Wiring::new(2).connect(&Inputs::all(2), &[]);
        assert_eq!(encoder.encode(RowBlock::new(1, vec![1e6 + 6.0, GAP]).view(&plug)), array![[2.0, 0.0, 0.0, 0.0]]);
    }

    #[test]
    fn blocks_match_scaling_one_value_at_a_time() {
        let rows: Vec<u32> = (0..203).collect();
        let values: Vec<f32> = rows.iter().map(|&row| if row % 9 == 0 { GAP } else { (row as f32).tan() }).collect();
        let frame = Frame::new(203, vec![Arc::new(Feature::new(FeatureKind::Numeric, values.clone()))]);
        for scaling in [Scaling::Standard, Scaling::Robust, Scaling::Quantile] {
            let (scaler, encoder) =
                (Scaler::fit(scaling, &values, &rows), DenseEncoder::fit(&frame, &rows, scaling, 1));
            let wanted: Vec<f32> = values.iter().map(|&value| scaler.apply(value)).collect();
            let mut in_place = values.clone();
            scaler.apply_all(&mut in_place);
            assert_eq!(in_place, wanted);
            assert_eq!(encoder.encode_frame(&frame, &rows).column(0).to_vec(), wanted);
            let plug = Wiring::new(1).connect(&Inputs::all(1), &[]);
            assert_eq!(encoder.encode(frame.block(&rows).view(&plug)).column(0).to_vec(), wanted);
        }
    }
}
