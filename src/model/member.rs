//! One learner of an ensemble: the mean of the models that it trained on each fold.

use std::sync::Arc;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use crate::features::{FeatureKind, GroupCodes, GroupTable, Inputs, Key};
use crate::learners::{Damaged, Family, Fitted, Hyperparameters, Predictor};
use crate::metrics::Probabilities;

/// Rows predicted at a time: few enough to stay in the cache and to stop promptly.
pub const BLOCK_ROWS: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoldModel {
    pub inputs: Inputs,
    pub fitted: Fitted,
    /// How many times commoner resampling made each class. Probabilities are divided by it.
    pub resampled_by: Option<Vec<f32>>,
}

impl FoldModel {
    /// `rows` has the table's own features.
    pub fn predict(&self, rows: ArrayView2<f32>, codes: &GroupCodes) -> Probabilities {
        let mut predicted = self.fitted.predict(self.inputs.apply(rows, codes).view());
        if let Some(factors) = &self.resampled_by {
            for (class, factor) in factors.iter().enumerate() {
                predicted.class_mut(class).iter_mut().for_each(|p| *p /= factor);
            }
            predicted.normalise();
        }
        predicted
    }

    pub fn bytes(&self) -> usize {
        self.inputs.bytes() + self.fitted.bytes()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub family: Family,
    pub params: Hyperparameters,
    pub folds: Arc<[FoldModel]>,
}

impl Member {
    pub fn predict(&self, rows: ArrayView2<f32>, codes: &GroupCodes) -> Probabilities {
        let share = 1.0 / self.folds.len() as f32;
        Probabilities::mix(self.folds.iter().map(|fold| (fold.predict(rows, codes), share)))
    }

    pub fn bytes(&self) -> usize {
        self.folds.iter().map(FoldModel::bytes).sum()
    }

    pub(super) fn check(&self, features: &[FeatureKind], groups: &[GroupTable], classes: usize) -> Result<(), Damaged> {
        Damaged::unless(!self.folds.is_empty(), "members and folds")?;
        let groups_of = |key: &Key| groups.iter().rfind(|table| table.key == *key).map(GroupTable::groups);
        self.folds.iter().try_for_each(|fold| {
            Damaged::unless(
                fold.resampled_by.iter().all(|factors| {
                    factors.len() == classes && factors.iter().all(|&factor| factor.is_normal() && factor > 0.0)
                }),
                "resampling and classes",
            )?;
            let kinds = fold.inputs.kinds(features, groups_of).filter(|kinds| !kinds.is_empty());
            fold.fitted.check(&kinds.ok_or(Damaged("members and features"))?, classes)
        })
    }
}
