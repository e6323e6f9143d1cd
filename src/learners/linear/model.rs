//! A fitted linear model: a basis and the weights of its columns.

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::basis::Basis;
use super::block::stride;
use crate::compute::transposed;
use crate::features::FeatureKind;
use crate::learners::{Damaged, FitError, Objective, Predictor};
use crate::metrics::Probabilities;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinearModel {
    basis: Basis,
    /// Column by column, each with its outputs padded to `stride`.
    pub(super) weights: Vec<f32>,
    objective: Objective,
}

impl LinearModel {
    pub fn new(basis: Basis, weights: Vec<f32>, objective: Objective) -> Result<Self, FitError> {
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(FitError::Failed("the weights diverged".into()));
        }
        Ok(Self { basis, weights, objective })
    }

    /// Output by output.
    pub fn scores(&self, rows: ArrayView2<f32>) -> Vec<f32> {
        let (count, columns) = (rows.nrows(), transposed(rows));
        if count == 0 {
            return Vec::new();
        }
        let block = self.basis.encode(count, &|feature, out| out.copy_from_slice(&columns[feature * count..][..count]));
        block.scores(&self.weights, self.objective.outputs())
    }
}

impl Predictor for LinearModel {
    fn predict(&self, rows: ArrayView2<f32>) -> Probabilities {
        self.objective.link(&self.scores(rows))
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        self.basis.check(features)?;
        Damaged::unless(self.objective.classes == classes, "outputs and classes")?;
        let count = self.basis.columns() * stride(self.objective.outputs());
        Damaged::unless(
            self.weights.len() == count && self.weights.iter().all(|w| w.is_finite()),
            "weights and columns",
        )
    }

    fn bytes(&self) -> usize {
        self.basis.bytes() + size_of_val(&self.weights[..])
    }
}
