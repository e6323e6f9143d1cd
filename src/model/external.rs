//! A saved model's evaluation on another labelled file, as a whole and by subgroup.

use rayon::prelude::*;
use serde::Serialize;
use utoipa::ToSchema;

use super::Model;
use crate::compute::Seed;
use crate::data::{self, DataError, Limits, ReadOptions, Roles, Source};
use crate::metrics::{Evaluation, Method, Metric, Predictions, Truth};

/// These compare the rows of one class with those of another.
const NEED_TWO_CLASSES: [Metric; 5] =
    [Metric::Auc, Metric::AveragePrecision, Metric::Mcc, Metric::BalancedAccuracy, Metric::F1];

#[derive(Debug, Serialize, ToSchema)]
pub struct ExternalEvaluation {
    #[serde(flatten)]
    pub evaluation: Evaluation,
    /// The model's, in the order of `class_rows` and `confusion`.
    pub classes: Vec<String>,
    /// One for each value of `by`.
    pub subgroups: Vec<Subgroup>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Subgroup {
    /// Null for the rows with a gap.
    pub value: Option<String>,
    #[serde(flatten)]
    pub evaluation: Evaluation,
}

impl Model {
    /// The model keeps its calibration and threshold. It uses the current rayon pool.
    pub fn evaluate(
        &self,
        source: Source,
        options: &ReadOptions,
        limits: &Limits,
        roles: &Roles,
    ) -> Result<ExternalEvaluation, DataError> {
        let read = data::read_answers(source, options, limits, self.schema(), &self.target, &self.classes, roles)?;
        let (predictions, positive) = (self.predict(&read.table), self.cutoff.map_or(0, |cutoff| cutoff.positive));
        let truth = Truth::new(read.labels, read.weights, self.classes.len(), positive).grouped(read.groups);
        let subgroup = |(value, rows): (Option<String>, Vec<u32>)| Subgroup {
            value,
            evaluation: evaluation(&truth.select(&rows), &predictions.select(&rows)),
        };
        let mut notes = read.notes;
        if read.sha256 == self.provenance.data_sha256 {
            notes.push("The model learned from this very file, so these scores flatter it.".to_owned());
        }
        Ok(ExternalEvaluation {
            evaluation: evaluation(&truth, &predictions),
            classes: self.classes.clone(),
            subgroups: read.subgroups.into_par_iter().map(subgroup).collect(),
            notes,
        })
    }

    /// The column that a setting such as `group_column` named in training.
    pub fn trained_with(&self, setting: &str) -> Option<&str> {
        self.provenance.settings.get(setting)?.as_str()
    }
}

fn evaluation(truth: &Truth, predictions: &Predictions) -> Evaluation {
    let mut evaluation = Evaluation::new(Method::ExternalDataset, truth, predictions, &[], Seed(0));
    if evaluation.class_rows.iter().filter(|&&rows| rows > 0).count() < 2 {
        evaluation.metrics.retain(|name, _| NEED_TWO_CLASSES.iter().all(|metric| metric.name() != name));
    }
    evaluation
}
