//! The ways in which a model is evaluated, and what each means for the width of an interval.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::interval::Figure;
use super::{Estimate, Predictions, Truth};

/// Where the scored predictions come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    ReplayedSelection,
    ForwardValidation,
    Holdout,
    TestDataset,
    ExternalDataset,
}

impl Method {
    pub fn describe(self) -> &'static str {
        match self {
            Self::ReplayedSelection => {
                "Each row was predicted by learners that were not trained on it, and by a choice of members, \
                 weights and threshold that was made again without it. Gains within the reach of luck were discounted."
            }
            Self::ForwardValidation => {
                "Each of the later rows was predicted by learners that were trained on earlier rows alone, and by a \
                 choice of members, weights and threshold that was made again without it."
            }
            Self::Holdout => "The finished model predicted rows that were set aside before the search began.",
            Self::TestDataset => "The finished model predicted a test dataset that the search never saw.",
            Self::ExternalDataset => "The saved model predicted another dataset.",
        }
    }

    /// How many times more a score varies than resampling its rows shows.
    ///
    /// In a cross-validation each row both scores and trains, so two rows that agree by chance reward each other
    /// twice. With no signal that doubles the variance, and choosing among learners adds half as much as there was.
    /// Both fade as the gain over guessing the class shares outgrows what luck can give.
    pub fn widening(self, truth: &Truth, predictions: &Predictions) -> f64 {
        const AT_CHANCE: f64 = 1.5;
        const LUCK: f64 = 5.0;
        const GAIN_TO_HALVE: f64 = 10.0;
        if self != Self::ReplayedSelection {
            return 1.0;
        }
        let mut shares = vec![0.0; truth.classes];
        truth
            .labels
            .iter()
            .zip(&truth.weights)
            .for_each(|(&label, &weight)| shares[label as usize] += f64::from(weight));
        let total: f64 = shares.iter().sum();
        let guessed: Vec<f32> = truth.labels.iter().map(|&label| (shares[label as usize] / total) as f32).collect();
        let gain = truth.gain(&guessed, &truth.hits(&predictions.probabilities));
        1.0 + AT_CHANCE / (1.0 + (gain - LUCK).max(0.0) / GAIN_TO_HALVE)
    }

    /// Two good models differ mostly by what each made of chance, so in a cross-validation the variance
    /// of their difference is doubled whatever the signal.
    pub(super) fn difference(self, Figure { value, variance }: Figure) -> Estimate {
        Estimate::symmetric(value, if self == Self::ReplayedSelection { 2.0 * variance } else { variance })
    }
}
