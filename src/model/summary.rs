//! What users are told about a model.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Importance, Member, Model, Provenance};
use crate::learners::{Family, Hyperparameters};
use crate::metrics::Evaluation;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub target: String,
    pub classes: Vec<String>,
    /// Null with more than two classes.
    pub positive_class: Option<String>,
    /// The label is `positive_class` where its probability is at least this.
    /// Null with more than two classes, where the label is the likeliest class.
    pub threshold: Option<f32>,
    /// The columns that a prediction needs.
    pub features: Vec<String>,
    pub members: Vec<MemberSummary>,
    /// The microseconds that one row takes, by the cost model that `max_predict_us` goes by.
    pub predict_us: f64,
    pub evaluation: Evaluation,
    pub provenance: Provenance,
    pub importance: Importance,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberSummary {
    pub family: Family,
    #[schema(value_type = Object)]
    pub params: Hyperparameters,
    /// The columns that it reads in any fold.
    pub features: Vec<String>,
    /// The features that it makes from them.
    pub derived_features: Vec<String>,
    /// Its part of the mean. Under `ann`, which has no weights, the parts are equal.
    pub weight: f32,
    /// How many fitted models it is the mean of.
    pub fold_models: usize,
}

impl Model {
    pub fn summary(&self) -> Summary {
        Summary {
            target: self.target.clone(),
            classes: self.classes.clone(),
            positive_class: self.cutoff.map(|cutoff| self.classes[cutoff.positive].clone()),
            threshold: self.cutoff.map(|cutoff| cutoff.threshold),
            features: self.columns_of(0..self.encoder.origins().len() as u32),
            members: self.members.iter().enumerate().map(|(at, member)| self.describe(at, member)).collect(),
            predict_us: self.row_cost().as_nanos() as f64 / 1e3,
            evaluation: self.evaluation.clone(),
            provenance: self.provenance.clone(),
            importance: self.importance.clone(),
            notes: self.notes.clone(),
        }
    }

    fn describe(&self, at: usize, member: &Member) -> MemberSummary {
        let derivations = || member.folds[0].inputs.derivations();
        let read: BTreeSet<u32> = member.folds.iter().flat_map(|fold| fold.inputs.sources()).collect();
        let name = |feature: u32| self.encoder.origins()[feature as usize].name.clone();
        let class_name = |class: u32| self.classes.get(class as usize).cloned().unwrap_or_default();
        MemberSummary {
            family: member.family,
            params: member.params.clone(),
            features: self.columns_of(read),
            derived_features: derivations().map(|derivation| derivation.describe(name, class_name)).collect(),
            weight: self.combiner.weight(at, self.members.len()),
            fold_models: member.folds.len(),
        }
    }

    /// `features` are ascending, and those of one column stand together.
    fn columns_of(&self, features: impl IntoIterator<Item = u32>) -> Vec<String> {
        let mut columns: Vec<_> =
            features.into_iter().map(|feature| self.encoder.origins()[feature as usize].column.clone()).collect();
        columns.dedup();
        columns
    }
}
