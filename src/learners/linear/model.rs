//! A fitted linear model: a basis and the weights of its columns.

use serde::{Deserialize, Serialize};

use super::basis::Basis;
use crate::features::{BlockView, FeatureKind};
use crate::learners::{Damaged, FitError, Objective, Predictor};
use crate::metrics::Probabilities;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinearModel {
    pub(super) basis: Basis,
    /// Column by column, each with its outputs padded to `stride`.
    pub(super) weights: Vec<f32>,
    pub(super) objective: Objective,
}

impl LinearModel {
    pub fn new(basis: Basis, weights: Vec<f32>, objective: Objective) -> Result<Self, FitError> {
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(FitError::Failed("the weights diverged".into()));
        }
        Ok(Self { basis, weights, objective })
    }
}

impl Predictor for LinearModel {
    fn score(&self, rows: BlockView) -> Probabilities {
        self.objective.link(&self.basis.scores(rows, &[&self.weights], self.objective.outputs())[0])
    }

    fn row_cost(&self) -> f64 {
        self.basis.row_cost(self.objective.outputs())
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        self.basis.check(features)?;
        Damaged::unless(self.objective.classes == classes, "outputs and classes")?;
        self.basis.check_weights(&self.weights, self.objective.outputs())
    }

    fn bytes(&self) -> usize {
        self.basis.bytes() + size_of_val(&self.weights[..])
    }
}
