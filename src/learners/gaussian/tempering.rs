//! From the log likelihoods of a misspecified model to calibrated probabilities.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::compute::vector::ln;
use crate::compute::{Interrupted, vectorised};
use crate::features::folds;
use crate::learners::strata::Strata;
use crate::learners::units::{InnerSplit, Units};
use crate::learners::{Calibration, Damaged, Dimension, Problem};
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
        Self::calibrated(strength, likelihoods, &rows.labels(), &rows.weights, rows.classes())
    }

    /// For grouped rows, where leaving out one row would leave its twins in. `score(rest, rows)` gives the
    /// likelihoods of `rows` from a fit on `rest`, which has none of their groups. It scores about `limit` rows.
    pub fn across_groups(
        strength: f32,
        problem: &Problem,
        limit: usize,
        score: impl Fn(&Problem, &[u32]) -> Result<Vec<f32>, Interrupted>,
    ) -> Result<Self, Interrupted> {
        let (split, classes) = (InnerSplit::new(Units::of(problem).count()), problem.classes);
        let dealt = problem.inner_folds(split.folds);
        let (mut by_class, mut labels, mut weights) = (vec![Vec::new(); classes], Vec::new(), Vec::new());
        for fold in 0..split.held as u32 {
            let (held, rest) = folds::take_part(problem.rows, &dealt, fold);
            if held.is_empty() {
                continue;
            }
            let held = Strata::new(&held, problem.labels, problem.weights, classes).thinned(limit / split.held);
            // With no other group to learn from, nothing tells the classes apart.
            let likelihoods = if rest.is_empty() {
                vec![0.0; classes * held.rows.len()]
            } else {
                score(&Problem { rows: &rest, ..*problem }, &held.rows)?
            };
            by_class
                .iter_mut()
                .zip(likelihoods.chunks(held.rows.len()))
                .for_each(|(all, part)| all.extend_from_slice(part));
            labels.extend(held.labels());
            weights.extend(held.weights);
        }
        Ok(Self::calibrated(strength, by_class.concat(), &labels, &weights, classes))
    }

    fn calibrated(strength: f32, likelihoods: Vec<f32>, labels: &[u32], weights: &[f32], classes: usize) -> Self {
        let strength = strength.clamp(*STRENGTHS.start(), *STRENGTHS.end());
        let scores = scores(likelihoods, classes, strength);
        Self { strength, classes, calibration: Calibration::fit(&scores, labels, weights, classes) }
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
