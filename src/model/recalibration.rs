//! Corrects an ensemble that is too sure or too timid, where its held-out predictions show that it is.

use serde::{Deserialize, Serialize};

use crate::learners::{Calibration, Damaged};
use crate::metrics::{Probabilities, Truth};

/// Flattening further would erase the order of the rows just where it came out badly, and so flatter the AUC.
const LEAST_SLOPE: f32 = 0.05;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recalibration(Option<Calibration>);

impl Recalibration {
    /// By Akaike's rule: only if each fitted number buys one unit of log likelihood.
    pub fn fit(truth: &Truth, held_out: &Probabilities) -> Self {
        let fitted = Self::always(truth, held_out);
        let gain = truth.gain(&truth.hits(held_out), &truth.hits(&fitted.apply(held_out.clone())));
        if gain > truth.classes as f64 { fitted } else { Self(None) }
    }

    pub fn always(truth: &Truth, held_out: &Probabilities) -> Self {
        let Truth { labels, weights, classes, .. } = truth;
        Self(Some(Calibration::fit_with_least_slope(&scores(held_out), labels, weights, *classes, LEAST_SLOPE)))
    }

    pub fn apply(&self, predicted: Probabilities) -> Probabilities {
        match &self.0 {
            Some(calibration) => calibration.probabilities(scores(&predicted)),
            None => predicted,
        }
    }

    pub(super) fn check(&self, classes: usize) -> Result<(), Damaged> {
        self.0.iter().try_for_each(|calibration| calibration.check(classes))
    }
}

/// The inverse of the objective's link.
pub(super) fn scores(predicted: &Probabilities) -> Vec<f32> {
    let ln = |p: &f32| p.max(1e-9).ln();
    match predicted.classes() {
        2 => predicted.class(1).iter().zip(predicted.class(0)).map(|(second, first)| ln(second) - ln(first)).collect(),
        _ => predicted.values().iter().map(ln).collect(),
    }
}
