//! Scaled numbers and one-hot categories with no gaps, for learners that measure distances.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::{FeatureKind, Frame};

/// Centres and spreads come from at most this many values.
const SAMPLE: usize = 4096;
const KNOTS: usize = 33;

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
        knots: Vec<(f32, f32)>,
    },
}

impl Scaler {
    pub fn fit(scaling: Scaling, values: &[f32], rows: &[u32]) -> Self {
        let present =
            |stride| rows.iter().step_by(stride).map(|&row| values[row as usize]).filter(|value| !value.is_nan());
        let inverse = |spread: f64| if spread > 1e-30 { spread.recip() as f32 } else { 0.0 };
        if scaling == Scaling::Standard {
            let origin = f64::from(present(1).next().unwrap_or(0.0));
            let (count, sum, squares) = present(1)
                .map(|value| f64::from(value) - origin)
                .fold((0.0, 0.0, 0.0), |(count, sum, squares), value| {
                    (count + 1.0, sum + value, squares + value * value)
                });
            let count = f64::max(count, 1.0);
            let mean = sum / count;
            return Self::Standard {
                centre: (origin + mean) as f32,
                scale: inverse((squares / count - mean * mean).sqrt()),
            };
        }
        let mut sorted: Vec<f32> = present(rows.len().div_ceil(SAMPLE).max(1)).collect();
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
        // Far enough out to change no real value, and near enough that products stay finite.
        const FARTHEST: f32 = 1e3;
        if value.is_nan() {
            return 0.0;
        }
        match self {
            Self::Standard { centre, scale } => ((value - centre) * scale).clamp(-FARTHEST, FARTHEST),
            Self::Robust { centre, scale } => {
                let scaled = ((value - centre) * scale).clamp(-FARTHEST, FARTHEST);
                scaled / (1.0 + scaled * scaled / 9.0).sqrt()
            }
            Self::Quantile { knots } => {
                let above = knots.partition_point(|knot| knot.0 <= value);
                match (knots[..above].last(), knots.get(above)) {
                    (Some(low), Some(high)) => low.1 + (value - low.0) / (high.0 - low.0) * (high.1 - low.1),
                    (Some(end), None) | (None, Some(end)) => end.1,
                    (None, None) => 0.0,
                }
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
                flags_gaps: rows.iter().any(|&row| feature.values()[row as usize].is_nan()),
            },
            FeatureKind::Categorical { .. } => {
                let mut levels: Vec<u32> = feature.bins().levels.iter().copied().take(max_levels).collect();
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

    pub fn encode(&self, rows: ArrayView2<f32>) -> Array2<f32> {
        let mut dense = Array2::zeros((rows.nrows(), self.width()));
        for (row, mut out) in rows.rows().into_iter().zip(dense.rows_mut()) {
            let mut at = 0;
            for (input, &value) in self.inputs.iter().zip(row) {
                match input {
                    Input::Number { flags_gaps: true, .. } if value.is_nan() => out[at + 1] = 1.0,
                    Input::Number { scaler, .. } => out[at] = scaler.apply(value),
                    Input::OneHot { .. } if value.is_nan() => {}
                    Input::OneHot { levels } => {
                        if let Ok(level) = levels.binary_search(&(value as u32)) {
                            out[at + level] = 1.0;
                        }
                    }
                }
                at += input.width();
            }
        }
        dense
    }
}
