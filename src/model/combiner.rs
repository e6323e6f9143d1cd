//! Turns the members' probabilities into the ensemble's: by a mean, by weights that maximise
//! AUC, or by a small neural network. A combiner learns from out-of-fold predictions only.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::differential;
use crate::compute::{Seed, Stop};
use crate::features::{Feature, FeatureKind, Frame, folds};
use crate::learners::{Damaged, Family, FitError, Fitted, Objective, Predictor, Problem, Recipe};
use crate::metrics::{Metric, Probabilities, Truth};

/// A combiner has few numbers to learn, and is fitted for every individual of a search.
const MOST_ROWS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Weighting {
    /// The mean, in which a repeated learner counts as often as it is listed.
    Unweighted,
    /// Weights that maximise AUC, found by differential evolution.
    De,
    /// A neural network over the members' log odds.
    Ann,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combiner {
    /// One for each member, summing to 1.
    Weights(Vec<f32>),
    Network(Fitted),
}

impl Combiner {
    /// `shares` are the members' parts of the plain mean. Rows of weight 0 are not seen.
    pub fn fit(
        weighting: Weighting,
        members: &[&Probabilities],
        shares: &[f32],
        truth: &Truth,
        seed: Seed,
        stop: &Stop,
    ) -> Result<Self, FitError> {
        if weighting == Weighting::Unweighted || (weighting == Weighting::De && members.len() == 1) {
            return Ok(Self::Weights(shares.to_vec()));
        }
        stop.check()?;
        let seen: Vec<u32> = (0..truth.rows() as u32).filter(|&row| truth.weights[row as usize] > 0.0).collect();
        if seen.is_empty() {
            return Ok(Self::Weights(shares.to_vec()));
        }
        let rows = folds::subsample(&truth.labels, &seen, truth.classes, MOST_ROWS, seed);
        let members: Vec<Probabilities> = members.iter().map(|member| member.select(&rows)).collect();
        let truth = truth.select(&rows);
        if weighting == Weighting::Ann {
            return fit_network(&members.iter().collect::<Vec<_>>(), &truth, seed, stop).map(Self::Network);
        }
        let auc = |weights: &[f32]| {
            Metric::Auc.score(&truth, &Probabilities::mix(members.iter().zip(weights.iter().copied())))
        };
        Ok(Self::Weights(differential::maximise(shares, auc, seed)))
    }

    pub fn combine(&self, members: &[&Probabilities]) -> Probabilities {
        match self {
            Self::Weights(weights) => Probabilities::mix(members.iter().copied().zip(weights.iter().copied())),
            Self::Network(network) => {
                let frame = network_inputs(members);
                network.predict(frame.matrix(&(0..frame.rows() as u32).collect::<Vec<_>>()).view())
            }
        }
    }

    /// About how long a row alone takes. A weighted mean is counted with the encoder and the members.
    pub fn row_cost(&self) -> Duration {
        match self {
            Self::Weights(_) => Duration::ZERO,
            Self::Network(network) => Duration::from_nanos(3 * network.row_cost() as u64),
        }
    }

    /// A network has no weight for a member, so each is given an equal part.
    pub(crate) fn weight(&self, member: usize, members: usize) -> f32 {
        match self {
            Self::Weights(weights) => weights[member],
            Self::Network(_) => 1.0 / members as f32,
        }
    }

    pub(super) fn check(&self, members: usize, classes: usize) -> Result<(), Damaged> {
        match self {
            Self::Weights(weights) => {
                let is_mean =
                    weights.iter().all(|&weight| weight >= 0.0) && (weights.iter().sum::<f32>() - 1.0).abs() < 1e-3;
                Damaged::unless(weights.len() == members && is_mean, "weights and members")
            }
            Self::Network(network) => {
                network.check(&vec![FeatureKind::Numeric; members * Objective { classes }.outputs()], classes)
            }
        }
    }
}

fn network_inputs(members: &[&Probabilities]) -> Frame {
    let rows = members[0].rows();
    let features = members.iter().flat_map(|member| {
        let feature = |scores: &[f32]| Arc::new(Feature::new(FeatureKind::Numeric, scores.to_vec()));
        super::recalibration::scores(member).chunks(rows).map(feature).collect::<Vec<_>>()
    });
    Frame::new(rows, features.collect())
}

fn fit_network(members: &[&Probabilities], truth: &Truth, seed: Seed, stop: &Stop) -> Result<Fitted, FitError> {
    const STEPS: usize = 160;
    const BATCH: usize = 32;
    let epochs = (STEPS * BATCH).div_ceil(truth.rows().max(BATCH));
    let net = serde_json::json!({
        "layers": 1, "width": 16, "waves": 0, "scaling": "standard", "epochs": epochs, "batch": BATCH,
        "learning_rate": 0.2, "dropout": 0, "weight_decay": 0.02,
    });
    let recipe = Recipe::from_json(Family::Mlp, net);
    recipe.fit(&Problem {
        frame: &network_inputs(members),
        labels: &truth.labels,
        weights: &truth.weights,
        groups: truth.groups.as_deref(),
        classes: truth.classes,
        rows: &(0..truth.rows() as u32).collect::<Vec<_>>(),
        watch: &[],
        seed,
        stop,
        threads: 1,
    })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    /// Members whose probabilities are independent and uniform.
    fn members(count: usize) -> Vec<Probabilities> {
        let mut random = Seed(1).generator();
        let mut shares =
            || (0..1000).map(|_| random.random_range(0.02..0.98)).flat_map(|p: f32| [1.0 - p, p]).collect::<Vec<_>>();
        (0..count).map(|_| Probabilities::from_rows(&shares(), 2)).collect()
    }

    fn fit(weighting: Weighting, members: &[Probabilities], label: impl Fn(usize) -> bool) -> (Combiner, f64) {
        let members: Vec<_> = members.iter().collect();
        let labels: Vec<u32> = (0..1000).map(|row| label(row).into()).collect();
        let half = |first: bool| {
            Truth::new(labels.clone(), (0..1000).map(|row| f32::from((row < 600) == first)).collect(), 2, 1)
        };
        let shares = vec![1.0 / members.len() as f32; members.len()];
        let combiner = Combiner::fit(weighting, &members, &shares, &half(true), Seed(2), &Stop::default()).unwrap();
        let auc = Metric::Auc.score(&half(false), &combiner.combine(&members));
        (combiner, auc)
    }

    #[test]
    fn differential_evolution_recovers_known_weights() {
        let (members, known) = (members(4), [0.6, 0.3, 0.1, 0.0]);
        let mixed = Probabilities::mix(members.iter().zip(known));
        let (combiner, _) = fit(Weighting::De, &members, |row| mixed.get(row, 1) > 0.5);
        for (member, known) in known.into_iter().enumerate() {
            assert!((combiner.weight(member, 4) - known).abs() < 0.04, "{combiner:?}");
        }
    }

    #[test]
    fn the_network_solves_an_exclusive_or_that_no_weighting_can() {
        let members = members(2);
        let label = |row| (members[0].get(row, 1) > 0.5) != (members[1].get(row, 1) > 0.5);
        assert!(fit(Weighting::De, &members, label).1 < 0.6);
        assert!(fit(Weighting::Ann, &members, label).1 > 0.95);
    }
}
