//! What a model will do on new rows, from out-of-fold predictions. docs/evaluation.md has the reasoning
//! and the measurements.

use std::sync::Arc;

use super::choice::trust;
use super::fitness::Judge;
use super::genes::Gene;
use super::genome::Genome;
use super::training::Archive;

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

/// Takes out of `replayed` what the replay cannot see: that learners were bred on these rows, and that a row's label
/// trains the learners that predict the other half. The `blind` mean has no such luck, and it stands in for the choice
/// as far as the two differ by no more than luck can: about 2 ln N in log likelihood for the best of N `tries`.
pub fn discount(truth: &Truth, replayed: &Probabilities, blind: &Probabilities, tries: usize) -> Probabilities {
    let (before, after) = rayon::join(|| calibrated(truth, blind), || calibrated(truth, replayed));
    let gain = truth.gain(&truth.hits(&before), &truth.hits(&after));
    let trust = trust(gain, 2.0 * (tries as f64).ln() * doubt(truth, before));
    Probabilities::mix([(replayed, trust), (blind, 1.0 - trust)])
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
#[derive(Clone, Debug)]
pub struct Tuned {
    pub calibration: Recalibration,
    pub cutoff: Option<Cutoff>,
    /// Calibrated, and labelled by thresholds that were not tuned on their own rows.
    pub predictions: Predictions,
}

impl Tuned {
    pub fn new(judge: &Judge, held_out: &Probabilities) -> Self {
        let (task, split) = (judge.task, &judge.archive.split);
        // A refit has seen what the fold models got wrong, such as a drift or a new class, and must not be corrected for it.
        let calibration =
            if split.refit.is_some() { Recalibration::default() } else { Recalibration::fit(&split.truth, held_out) };
        let probabilities = calibration.apply(held_out.clone());
        let Some(threshold) = task.params.threshold.filter(|_| split.truth.classes == 2) else {
            return Self {
                calibration,
                cutoff: None,
                predictions: Predictions::new(probabilities, DecisionRule::Likeliest),
            };
        };
        // A number is not tuned, and a required rate already allows for new rows.
        let parts = if matches!(threshold, Threshold::Best(_)) { THRESHOLD_PARTS } else { 1 };
        let dealt = split.deal(parts as usize, task.seed("threshold"));
        let without = |part| split.truth.masked(|row| parts == 1 || dealt[row] != part);
        let samples: Vec<Truth> = (0..=parts).map(without).collect();
        let cutoff = |&threshold: &f32| Cutoff { positive: split.truth.positive, threshold };
        let mut cutoffs: Vec<Cutoff> = threshold.choose(&samples, &probabilities).iter().map(cutoff).collect();
        let labels: Vec<_> = cutoffs.iter().map(|&cutoff| Cutoff::rule(Some(cutoff)).decide(&probabilities)).collect();
        let labels = dealt.iter().enumerate().map(|(row, &part)| labels[part as usize][row]).collect();
        // No row is in the last part, so that threshold saw them all.
        Self { calibration, cutoff: cutoffs.pop(), predictions: Predictions { probabilities, labels } }
    }
}

/// The scored rows as users know them: by their places in the file, and with the file's weights.
pub fn held_out(judge: &Judge, predictions: Predictions) -> HeldOut {
    let (task, split) = (judge.task, &judge.archive.split);
    let (rows, weights) = split.scored.iter().map(|&row| (task.rows[row as usize], task.weights[row as usize])).unzip();
    HeldOut { rows, truth: Truth { weights, ..split.truth.clone() }, predictions }
}
