//! From the log likelihoods of a misspecified model to calibrated probabilities.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::compute::vector::ln;
use crate::compute::vectorised;
use crate::learners::strata::Strata;
use crate::learners::{Calibration, Damaged, Dimension};
use crate::metrics::Probabilities;

const STRENGTHS: RangeInclusive<f32> = 1e-3..=1e3;

/// A class that trails the likeliest by d in log likelihood scores −ln(1 + strength × d) / strength,
/// which reins in the huge gaps that Gaussian tails give. The scores are then calibrated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tempering {
    strength: f32,
    classes: usize,
    calibration: Calibration,
}

impl Tempering {
    pub fn dimension() -> Dimension {
        Dimension::real("tempering", 0.02, 2.0).log()
    }

    /// `likelihoods` are logarithms, class by class, with one for each of `rows`.
    pub fn fit(strength: f32, likelihoods: Vec<f32>, rows: &Strata) -> Self {
        let (strength, classes) = (strength.clamp(*STRENGTHS.start(), *STRENGTHS.end()), rows.classes());
        let scores = scores(likelihoods, classes, strength);
        Self { strength, classes, calibration: Calibration::fit(&scores, &rows.labels(), &rows.weights, classes) }
    }

    pub fn probabilities(&self, likelihoods: Vec<f32>) -> Probabilities {
        self.calibration.probabilities(scores(likelihoods, self.classes, self.strength))
    }

    pub fn check(&self, classes: usize) -> Result<(), Damaged> {
        Damaged::unless(self.classes == classes, "likelihoods and classes")?;
        Damaged::unless(STRENGTHS.contains(&self.strength), "likelihoods and their tempering")?;
        self.calibration.check(classes)
    }
}

vectorised! {
    fn scores(mut likelihoods: Vec<f32>, classes: usize, strength: f32) -> Vec<f32> {
        let rows = likelihoods.len() / classes;
        let mut highest = vec![f32::MIN; rows];
        for class in likelihoods.chunks_exact(rows.max(1)) {
            for (highest, &likelihood) in highest.iter_mut().zip(class) {
                *highest = highest.max(likelihood);
            }
        }
        for class in likelihoods.chunks_exact_mut(rows.max(1)) {
            for (likelihood, highest) in class.iter_mut().zip(&highest) {
                *likelihood = -ln(1.0 + strength * (highest - *likelihood)) / strength;
            }
        }
        if classes > 2 {
            return likelihoods;
        }
        likelihoods[rows..].iter().zip(&likelihoods).map(|(second, first)| second - first).collect()
    }
}
