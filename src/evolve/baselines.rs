//! The simpler models that a winner is compared with: logistic regression, and the best single learner.

use super::assembly::{Base, Ensemble};
use super::choice::Choice;
use super::estimate::Scoring;
use super::exam::Rival;
use super::genes::{Subset, plain_logistic};
use super::lab::Lab;
use super::training::{self, Entry};
use crate::learners::FitError;
use crate::metrics::Probabilities;
use crate::model::Combiner;

/// The share of a time limit that is kept for a logistic regression that the search does not train itself.
pub const LOGISTIC_SHARE: f64 = 0.04;

struct Baseline<'a> {
    name: &'static str,
    is_chosen: bool,
    entry: &'a Entry,
    held_out: &'a Probabilities,
}

/// `logistic` is from [`train_logistic`]. One that could not be fitted is left out.
pub fn rivals(lab: &Lab, logistic: Option<&Entry>, base: &Base, scoring: &Scoring) -> Result<Vec<Rival>, FitError> {
    let judge = lab.judge();
    let rival = |Baseline { name, is_chosen, entry, held_out }: Baseline| {
        let (tuning, mut predictions) = scoring.tune(held_out);
        if let Some(locked) = &lab.task.locked {
            let alone = Ensemble::of(&judge, &[entry], Combiner::Weights(vec![1.0]))?;
            predictions = base.model(alone, &tuning).predict(&locked.table);
        }
        Ok(Rival { name: name.to_owned(), is_chosen, predictions })
    };
    let logistic = || {
        let entry = logistic.or_else(|| archived_logistic(lab))?;
        Some(rival(Baseline { name: "logistic_regression", is_chosen: false, entry, held_out: &entry.predictions }))
    };
    let single = || {
        let Choice { shares, replay } = Choice::single(&judge);
        let entry = lab.archive.entry(&shares[0].0);
        rival(Baseline { name: "best_single_learner", is_chosen: true, entry, held_out: &replay.probabilities })
    };
    let (logistic, single) = rayon::join(logistic, single);
    logistic.into_iter().chain([single]).collect()
}

/// None where the archive has one already. It never joins the archive: the settings may rule its family out.
pub fn train_logistic(lab: &Lab) -> Option<Entry> {
    if archived_logistic(lab).is_some() {
        return None;
    }
    let gene =
        lab.budget.sample_rows(plain_logistic(&lab.budget.shape), lab.budget.share_of_limit(LOGISTIC_SHARE / 2.0));
    training::train_apart(&gene, &lab.task, &lab.archive.split, &lab.pool, &lab.patient)
}

fn archived_logistic(lab: &Lab) -> Option<&Entry> {
    let plain = plain_logistic(&lab.budget.shape).seal();
    lab.archive.entries().find(|Entry { gene, .. }| {
        (gene.family, &gene.params, &gene.subset) == (plain.family, &plain.params, &Subset::All)
            && gene.derived.is_empty()
    })
}
