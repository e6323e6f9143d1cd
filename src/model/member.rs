//! One learner of an ensemble: the mean of the models that it trained on each fold.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::features::{FeatureKind, GroupTable, Inputs, Key, Plug, RowBlock, Wiring};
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
    pub fn connect(&self, wiring: &mut Wiring) -> Plug {
        wiring.connect(&self.inputs, &self.fitted.binnings())
    }

    /// About how long a row alone takes, by the model's structure only.
    pub fn row_cost(&self) -> Duration {
        let bins = 12.0 * self.fitted.binnings().len() as f64;
        Duration::from_nanos((bins + self.inputs.row_cost().iter().sum::<f64>() + self.fitted.row_cost()) as u64)
    }

    /// What it adds to another fold of its member, with which it shares bins and some derived features.
    pub fn further_row_cost(&self) -> Duration {
        let share = if matches!(self.fitted, Fitted::Logistic(_)) { 0.1 } else { 1.0 };
        Duration::from_nanos((self.inputs.row_cost()[1] + share * self.fitted.row_cost()) as u64)
    }

    /// Of a learner that serves with all of `folds`.
    pub fn joint_row_cost<'a>(folds: impl IntoIterator<Item = &'a Self>) -> Duration {
        let mut folds = folds.into_iter();
        folds.next().map(Self::row_cost).into_iter().chain(folds.map(Self::further_row_cost)).sum()
    }

    /// `block` was completed by the wiring that gave `plug`.
    pub fn predict(&self, block: &RowBlock, plug: &Plug) -> Probabilities {
        self.undo_resampling(self.fitted.score(block.view(plug)))
    }

    pub(super) fn undo_resampling(&self, mut predicted: Probabilities) -> Probabilities {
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
    /// About how long a row alone takes.
    pub fn row_cost(&self) -> Duration {
        FoldModel::joint_row_cost(&*self.folds)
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
