//! What a model will do on new rows, from out-of-fold predictions. docs/evaluation.md has the reasoning
//! and the measurements.

use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::choice::{luck, trust};
use super::genes::Gene;
use super::genome::Genome;
use super::task::Task;
use super::training::{Archive, Split};
use crate::compute::Seed;
use crate::metrics::{DecisionRule, Method, Predictions, Probabilities, Threshold, Truth};
use crate::model::{Cutoff, HeldOut, Recalibration};

/// A threshold that is tuned on the labels is tuned again without each of this many parts of the rows.
const THRESHOLD_PARTS: u32 = 5;

/// The mean prediction of the `founders`, if they are trained on this split. They were drawn before any label was seen,
/// but a booster's round count was then chosen on these rows, so boosters count for less the nearer the rest
/// are to guessing.
pub fn blind_mean(archive: &Archive, founders: &[Arc<Gene>]) -> Option<Probabilities> {
    let mean = |is_taken: fn(&Gene) -> bool| {
        let taken = Genome(founders.iter().filter(|gene| archive.has(gene) && is_taken(gene)).cloned().collect());
        (!taken.0.is_empty()).then(|| archive.mix(&taken.shares()))
    };
    let all = mean(|_| true)?;
    let Some(unboosted) = mean(|gene| !gene.params.contains_key("rounds")) else { return Some(all) };
    let share = doubt(&archive.split.truth, calibrated(&archive.split.truth, &unboosted)).recip() as f32;
    Some(Probabilities::mix([(all, share), (unboosted, 1.0 - share)]))
}

/// For each scored row, the prediction of the choices that were made again without it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    pub probabilities: Probabilities,
    /// Whether the choice had to keep within a room that a larger ensemble would not fit.
    pub is_capped: bool,
}

/// The blind mean, with what every discount needs of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Blind {
    probabilities: Probabilities,
    /// The probability of each row's class once they are calibrated.
    hits: Vec<f32>,
    /// What a search can gain on them by chance, in log likelihood.
    luck: f64,
}

impl Blind {
    pub fn new(truth: &Truth, probabilities: Probabilities, tries: usize) -> Self {
        let calibrated = calibrated(truth, &probabilities);
        Self { hits: truth.hits(&calibrated), luck: luck(tries) * doubt(truth, calibrated), probabilities }
    }

    /// Takes out of a replay what it cannot see: that learners were bred on these rows, and that a row's label trains
    /// the learners that predict the other half. The blind mean has no such luck, and it stands in for the choice as far
    /// as the two differ by no more than luck can.
    ///
    /// It is an ensemble of many, though, and must not lend its strength to a choice that had no room for many. So there
    /// it stands in only if it is the worse, and for whole rows, since a mean of two beats both.
    pub fn discount(&self, Scoring { truth, seed, .. }: &Scoring, replay: &Replay) -> Probabilities {
        let gain = truth.gain(&self.hits, &truth.hits(&calibrated(truth, &replay.probabilities)));
        let trust = trust(gain, self.luck);
        if !replay.is_capped {
            return Probabilities::mix([(&replay.probabilities, trust), (&self.probabilities, 1.0 - trust)]);
        }
        let (mut discounted, mut random) = (replay.probabilities.clone(), seed.named("discount").generator());
        if gain > 0.0 {
            let is_blind: Vec<f32> = (0..truth.rows()).map(|_| f32::from(random.random::<f32>() >= trust)).collect();
            discounted.replace_rows(&is_blind, &self.probabilities);
        }
        discounted
    }
}

/// How many times further luck reaches than with a clear signal. Where blind learners find none, scores vary more,
/// and breeding has nothing to do but add one lucky feature to the next.
fn doubt(truth: &Truth, calibrated: Probabilities) -> f64 {
    Method::ReplayedSelection.widening(truth, &Predictions::new(calibrated, DecisionRule::Likeliest)).powi(2)
}

fn calibrated(truth: &Truth, predicted: &Probabilities) -> Probabilities {
    Recalibration::always(truth, predicted).apply(predicted.clone())
}

/// The last steps of a model, which are fitted to held-out predictions.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub calibration: Recalibration,
    pub cutoff: Option<Cutoff>,
}

/// The rows that a search scored, and how its models are tuned on them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Scoring {
    pub truth: Truth,
    /// The rows as users know them: by their places in the file, and with the file's weights.
    pub rows: Vec<u32>,
    weights: Vec<f32>,
    pub method: Method,
    /// The experiment's.
    pub seed: Seed,
    is_refitted: bool,
    threshold: Option<Threshold>,
    /// The part of each row, where the threshold is tuned on the labels.
    parts: Option<Vec<u32>>,
}

impl Scoring {
    pub fn new(task: &Task, split: &Split) -> Self {
        let (rows, weights) =
            split.scored.iter().map(|&row| (task.rows[row as usize], task.weights[row as usize])).unzip();
        let threshold = task.params.threshold.filter(|_| split.truth.classes == 2);
        // A number is not tuned, and a required rate already allows for new rows.
        let is_tuned = matches!(threshold, Some(Threshold::Best(_)));
        Self {
            truth: split.truth.clone(),
            rows,
            weights,
            method: task.method(),
            seed: Seed(task.params.seed),
            is_refitted: split.refit.is_some(),
            threshold,
            parts: is_tuned.then(|| split.deal(THRESHOLD_PARTS as usize, task.seed("threshold"))),
        }
    }

    /// With `held_out` calibrated, and labelled by thresholds that were not tuned on their own rows.
    pub fn tune(&self, held_out: &Probabilities) -> (Tuning, Predictions) {
        // A refit has seen what the fold models got wrong, such as a drift or a new class, and must not be corrected for it.
        let calibration =
            if self.is_refitted { Recalibration::default() } else { Recalibration::fit(&self.truth, held_out) };
        let probabilities = calibration.apply(held_out.clone());
        let without = |parts: &Vec<u32>| {
            (0..=THRESHOLD_PARTS).map(|part| self.truth.masked(|row| parts[row] != part)).collect::<Vec<_>>()
        };
        let samples = self.parts.as_ref().map_or_else(|| vec![self.truth.clone()], without);
        let thresholds = self.threshold.map(|threshold| threshold.choose(&samples, &probabilities)).unwrap_or_default();
        let cutoff = |&threshold: &f32| Cutoff { positive: self.truth.positive, threshold };
        // No row is in the last part, so that threshold saw them all.
        let tuning = Tuning { calibration, cutoff: thresholds.last().map(cutoff) };
        let Some(parts) = &self.parts else {
            let predictions = Predictions::new(probabilities, Cutoff::rule(tuning.cutoff));
            return (tuning, predictions);
        };
        let labels: Vec<_> =
            thresholds.iter().map(|at| Cutoff::rule(Some(cutoff(at))).decide(&probabilities)).collect();
        let labels = parts.iter().enumerate().map(|(row, &part)| labels[part as usize][row]).collect();
        (tuning, Predictions { probabilities, labels })
    }

    pub fn held_out(&self, predictions: Predictions) -> HeldOut {
        let truth = Truth { weights: self.weights.clone(), ..self.truth.clone() };
        HeldOut { rows: self.rows.clone(), truth, predictions }
    }
}
