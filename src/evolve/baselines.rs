//! The simpler models that a winner is compared with: logistic regression, and the best single learner.

use super::choice::Choice;
use super::estimate::Tuned;
use super::genes::{Subset, plain_logistic};
use super::lab::Lab;
use super::training::{self, Entry};

/// The share of a time limit that is kept for a logistic regression that the search does not train itself.
pub const LOGISTIC_SHARE: f64 = 0.04;

pub struct Baseline<'a> {
    pub name: &'static str,
    /// Whether it was picked from the search, and so shares in the search's luck.
    pub is_chosen: bool,
    pub entry: &'a Entry,
    pub tuned: Tuned,
}

impl<'a> Baseline<'a> {
    /// `logistic` is from [`train_logistic`]. One that could not be fitted is left out.
    pub fn all(lab: &'a Lab, logistic: Option<&'a Entry>) -> Vec<Self> {
        let judge = lab.judge();
        let logistic = || {
            let entry = logistic.or_else(|| archived_logistic(lab))?;
            Some(Self {
                name: "logistic_regression",
                is_chosen: false,
                entry,
                tuned: Tuned::new(&judge, &entry.predictions),
            })
        };
        let single = || {
            let choice = Choice::single(&judge);
            let (entry, tuned) = (lab.archive.entry(&choice.shares[0].0), Tuned::new(&judge, &choice.replayed));
            Self { name: "best_single_learner", is_chosen: true, entry, tuned }
        };
        let (logistic, single) = rayon::join(logistic, single);
        logistic.into_iter().chain([single]).collect()
    }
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
