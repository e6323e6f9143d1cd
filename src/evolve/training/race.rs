//! Racing: gives up on a learner after its first folds when it clearly adds nothing to the
//! population's ensembles. A learner that is given up is never used.

use super::Split;
use crate::metrics::Probabilities;

/// The share at which a newcomer is tried in the standing mix.
const TRIAL_SHARE: f64 = 0.15;
/// Rounds of the race: the share of the folds that is done, and the standard errors of doubt allowed.
const ROUNDS: [(f64, f64); 2] = [(0.2, 0.75), (0.4, 0.5)];

pub struct Race {
    /// The probability that the population's mean ensemble gives to each scored row's class.
    pub standing: Vec<f32>,
}

impl Race {
    /// After how many folds the next verdict is due, once `done` are.
    pub fn next_verdict(folds: usize, done: usize) -> usize {
        ROUNDS.iter().map(|round| Self::due(round.0, folds)).find(|&due| due > done).unwrap_or(folds)
    }

    fn due(share: f64, folds: usize) -> usize {
        (share * folds as f64).ceil() as usize
    }

    /// Whether a learner with these predictions for the split's first folds runs on.
    pub fn continues(&self, split: &Split, predictions: &[&Probabilities]) -> bool {
        let (mut weight, mut sum, mut squares) = (0.0, 0.0, 0.0);
        for (fold, predicted) in split.folds.iter().zip(predictions) {
            for (row, place) in fold.places.iter().map(|&place| place as usize).enumerate() {
                let hit = f64::from(predicted.get(row, split.truth.labels[place] as usize));
                let gain = (TRIAL_SHARE * (hit / f64::from(self.standing[place]).max(1e-9) - 1.0)).ln_1p();
                let row_weight = f64::from(split.truth.weights[place]);
                (weight, sum, squares) =
                    (weight + row_weight, sum + row_weight * gain, squares + row_weight * gain * gain);
            }
        }
        let doubt = ROUNDS
            .iter()
            .find(|round| Self::due(round.0, split.folds.len()) >= predictions.len())
            .map_or(0.0, |round| round.1);
        sum + doubt * (squares - sum * sum / weight).max(0.0).sqrt() >= 0.0
    }
}
