//! From a value and its variance to a 95% interval that stays within what the value can be.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const Z: f64 = 1.959_964;

#[derive(Clone, Copy)]
pub(super) struct Figure {
    pub value: f64,
    pub variance: f64,
}

/// A figure and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// What a variance that was measured on few observations must be multiplied by for `Z` to hold: Bessel's
/// correction, and Student's quantile by its series in the degrees of freedom.
pub(super) fn small_sample_factor(observations: f64) -> f64 {
    let freedom = (observations - 1.0).max(1.0);
    let student = 1.0 + 1.2104 / freedom + 1.4401 / freedom.powi(2) + 1.3040 / freedom.powi(3);
    (freedom + 1.0) / freedom * student * student
}

impl Estimate {
    pub fn symmetric(value: f64, variance: f64) -> Self {
        let margin = Z * variance.sqrt();
        Self { value, low: value - margin, high: value + margin }
    }

    /// For a loss: symmetric in its logarithm.
    pub(super) fn positive(value: f64, variance: f64) -> Self {
        let factor = if value > 0.0 { (Z * variance.sqrt() / value).min(5.0).exp() } else { 1.0 };
        Self { value, low: value / factor, high: value * factor }
    }

    /// Wilson's interval for a share of `count` observations.
    pub(super) fn share_of(value: f64, count: f64) -> Self {
        let pull = Z * Z / count.max(1.0);
        let (centre, margin) = (value + pull / 2.0, (pull * (value * (1.0 - value) + pull / 4.0)).sqrt());
        let bound = |side: f64| ((centre + side * margin) / (1.0 + pull)).clamp(0.0, 1.0);
        Self { value, low: bound(-1.0).min(value), high: bound(1.0).max(value) }
    }

    /// Wilson's interval with the count that would give this variance. A perfect score does not
    /// vary between resamples, and is then taken as a share of `count`.
    pub(super) fn share(value: f64, variance: f64, count: impl Fn() -> f64) -> Self {
        let spread = value * (1.0 - value);
        Self::share_of(value, if variance > 1e-18 && spread > 1e-12 { spread / variance } else { count() })
    }

    /// The same for a value from −1 to 1.
    pub(super) fn correlation(value: f64, variance: f64, count: impl Fn() -> f64) -> Self {
        let Self { low, high, .. } = Self::share(((value + 1.0) / 2.0).clamp(0.0, 1.0), variance / 4.0, count);
        Self { value, low: (2.0 * low - 1.0).min(value), high: (2.0 * high - 1.0).max(value) }
    }
}
