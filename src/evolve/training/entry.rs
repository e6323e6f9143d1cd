//! A learner that is fully trained on one split. The search steers by its predictions. Its models are needed only
//! if it wins, and training gives the same ones again, so they can be shed to save memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Split, batch};
use crate::evolve::fitness::Judge;
use crate::evolve::genes::Gene;
use crate::learners::FitError;
use crate::metrics::{Metric, Probabilities};
use crate::model::FoldModel;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Models {
    pub folds: Arc<[FoldModel]>,
    /// The fit on all rows, where the split has one.
    pub refit: Option<Arc<[FoldModel]>>,
}

impl Models {
    /// Those whose mean predicts new rows.
    pub fn serving(self) -> Arc<[FoldModel]> {
        self.refit.unwrap_or(self.folds)
    }

    fn bytes(&self) -> usize {
        self.folds.iter().chain(self.refit.as_deref().into_iter().flatten()).map(FoldModel::bytes).sum()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub gene: Arc<Gene>,
    /// For the split's scored rows, averaged over its repeats.
    pub predictions: Probabilities,
    /// The probability of each row's own class.
    pub hits: Vec<f32>,
    /// Alone, by the experiment's metric.
    pub score: f64,
    pub log_loss: f64,
    /// Each feature that it reads, and in how many folds.
    pub read_by: Vec<(u32, u32)>,
    /// What training took, summed over the threads.
    pub seconds: f64,
    /// What it adds to the prediction of one row, with the fewest models that it can serve with.
    pub price: Duration,
    /// For a booster, the rounds that its folds were cut to.
    pub rounds: Option<usize>,
    model_bytes: usize,
    models: Mutex<Option<Models>>,
}

impl Entry {
    pub fn new(gene: Arc<Gene>, models: Models, by_fold: &[Probabilities], split: &Split, metric: Metric) -> Self {
        let truth = &split.truth;
        let mut predictions = Probabilities::zeros(truth.rows(), truth.classes);
        for (fold, predicted) in split.folds.iter().zip(by_fold) {
            for class in 0..truth.classes {
                let total = predictions.class_mut(class);
                fold.places
                    .iter()
                    .zip(predicted.class(class))
                    .for_each(|(&place, p)| total[place as usize] += p / split.repeats as f32);
            }
        }
        let mut read_by = BTreeMap::new();
        for &feature in models.folds.iter().flat_map(|fold| fold.inputs.selected()) {
            *read_by.entry(feature).or_default() += 1;
        }
        Self {
            gene,
            hits: truth.hits(&predictions),
            score: metric.score(truth, &predictions),
            log_loss: Metric::LogLoss.score(truth, &predictions),
            predictions,
            read_by: read_by.into_iter().collect(),
            seconds: 0.0,
            price: FoldModel::joint_row_cost(&models.clone().serving()[..split.fewest_models()]),
            rounds: None,
            model_bytes: models.bytes(),
            models: Mutex::new(Some(models)),
        }
    }

    /// If they were shed they are trained again, on the current rayon pool.
    pub fn models(&self, judge: &Judge) -> Result<Models, FitError> {
        if let Some(models) = self.held().clone() {
            return Ok(models);
        }
        let models = batch::train_again(&self.gene, judge.task, &judge.archive.split, judge.stop)?.models(judge)?;
        Ok(self.held().insert(models).clone())
    }

    /// With its models, whether or not they are shed.
    pub(super) fn whole_bytes(&self) -> usize {
        self.prediction_bytes() + self.model_bytes
    }

    /// Of all its models, whether or not they are shed.
    pub fn model_bytes(&self) -> usize {
        self.model_bytes
    }

    pub fn held_bytes(&self) -> usize {
        self.prediction_bytes() + self.held_model_bytes()
    }

    pub fn held_model_bytes(&self) -> usize {
        if self.held().is_some() { self.model_bytes } else { 0 }
    }

    /// Sheds the models unless they fit in `room`, and takes from it if they do.
    pub(super) fn fit_into(&self, room: &mut usize) {
        match room.checked_sub(self.held_model_bytes()) {
            Some(left) => *room = left,
            None => *self.held() = None,
        }
    }

    fn held(&self) -> MutexGuard<'_, Option<Models>> {
        self.models.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn prediction_bytes(&self) -> usize {
        size_of_val(self.predictions.values()) + size_of_val(self.hits.as_slice())
    }
}
