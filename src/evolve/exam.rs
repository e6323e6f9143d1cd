//! All that an ensemble is evaluated against, apart from the search: the scored rows, the blind mean, the baselines
//! and any locked test set. It is stored with a latency front, so a point of that is evaluated as the winner was.

use serde::{Deserialize, Serialize};

use super::estimate::{Blind, Replay, Scoring};
use crate::metrics::{Evaluation, Method, Predictions, Truth};
use crate::model::HeldOut;

#[derive(Debug, Serialize, Deserialize)]
pub struct Exam {
    pub scoring: Scoring,
    pub blind: Option<Blind>,
    pub rivals: Vec<Rival>,
    pub test: Option<Test>,
}

/// A baseline's predictions: for the test set if there is one, and else for the scored rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rival {
    pub name: String,
    /// Whether it was picked from the search, and so shares in the search's luck.
    pub is_chosen: bool,
    pub predictions: Predictions,
}

/// The answers for the locked rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Test {
    pub method: Method,
    pub rows: Vec<u32>,
    pub truth: Truth,
}

impl Exam {
    /// What stands for an ensemble's predictions of new rows: its replay, discounted, calibrated and labelled.
    pub fn expected(&self, replay: &Replay) -> Predictions {
        let discounted = self.blind.as_ref().map(|blind| blind.discount(&self.scoring, replay));
        self.scoring.tune(discounted.as_ref().unwrap_or(&replay.probabilities)).1
    }

    /// Scores `predictions`: those of the test set if there is one, and else the [`expected`](Self::expected) ones.
    /// There a rival that shares the search's luck is set against the `undiscounted` replay, so that the luck cancels.
    pub fn evaluate(&self, predictions: Predictions, undiscounted: &Predictions) -> (Evaluation, HeldOut) {
        let (method, held_out) = match &self.test {
            Some(Test { method, rows, truth }) => {
                (*method, HeldOut { rows: rows.clone(), truth: truth.clone(), predictions })
            }
            None => (self.scoring.method, self.scoring.held_out(predictions)),
        };
        let comparisons = self.rivals.iter().map(|rival| {
            let ours = if rival.is_chosen && self.test.is_none() { undiscounted } else { &held_out.predictions };
            (rival.name.as_str(), ours, &rival.predictions)
        });
        let (comparisons, seed) = (comparisons.collect::<Vec<_>>(), self.scoring.seed.named("intervals"));
        (Evaluation::new(method, &held_out.truth, &held_out.predictions, &comparisons, seed), held_out)
    }
}
