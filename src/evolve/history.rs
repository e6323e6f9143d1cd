//! What a search tells of itself: each generation, each learner that it tried, and its best ensembles.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::genes::{Gene, Subset};
use super::genome::{Genome, Individual};
use super::latency::microseconds;
use super::task::Task;
use super::training::{Archive, Ending, Report};
use crate::features::relevance::ranked;
use crate::learners::{Family, Hyperparameters};

/// A generation lists the frequencies of at most this many features, the commonest.
const MOST_FEATURES: usize = 100;

/// Fitness is in the metric's own units, on all out-of-fold rows. It guides the search and
/// flatters the winner: the model's `evaluation` is the score to quote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Generation {
    /// 0 is the first population.
    pub generation: u32,
    pub best: f64,
    pub mean: f64,
    pub std: f64,
    /// Under `resplit: folds`, the best so far as scored again on this generation's split.
    pub best_ever: f64,
    /// Of this generation's best ensemble, with the likeliest class as the label.
    pub mcc: f64,
    /// Of this generation's best ensemble.
    pub auc: f64,
    /// The mean Jaccard distance between two individuals' sets of learners: 0 when all are alike.
    pub diversity: f64,
    /// Learners trained in this generation, with those that failed or lost their race.
    pub learners_trained: usize,
    /// Distinct learners of this generation that needed no training.
    pub learners_reused: usize,
    /// Each family's share of the population's ensembles.
    pub families: BTreeMap<Family, f32>,
    /// The share of the population's learners that read each feature, for the 100 commonest.
    pub features: BTreeMap<String, f32>,
    /// The members of the best ensemble so far.
    pub champion: Vec<Seat>,
    pub elapsed_s: f64,
}

/// A learner's place in an ensemble.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Seat {
    /// Its id in the list of learners.
    pub id: String,
    pub family: Family,
    pub share: f32,
}

pub(super) fn seats(genome: &Genome) -> Vec<Seat> {
    genome
        .shares()
        .into_iter()
        .map(|(gene, share)| Seat { id: gene.id.to_string(), family: gene.family, share })
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrialStatus {
    Trained,
    /// It lost its race after the first folds.
    Dropped,
    /// Even alone it would exceed `max_predict_us`.
    TooSlow,
    Failed,
}

/// One learner on one split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    /// A hash of the learner's recipe.
    pub id: String,
    pub generation: u32,
    pub family: Family,
    #[schema(value_type = Object)]
    pub params: Hyperparameters,
    /// How many of the table's features it reads.
    pub features: usize,
    pub derived_features: usize,
    /// The size of the sample that it trained on, if it could not afford a whole fold.
    pub max_rows: Option<usize>,
    pub status: TrialStatus,
    /// Alone and out of fold, by the experiment's metric. Null unless it was fully trained.
    pub score: Option<f64>,
    /// Seconds of one core, over all of its folds.
    pub cost_s: f64,
    /// The microseconds that it adds to a prediction, with its fewest fold models. Null unless trained or too slow.
    pub predict_us: Option<f64>,
    pub error: Option<String>,
}

/// An ensemble in the hall of fame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Champion {
    pub fitness: f64,
    /// When it was first seen.
    pub generation: u32,
    pub members: Vec<ChampionMember>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChampionMember {
    /// Its id in the list of learners.
    pub id: String,
    pub family: Family,
    #[schema(value_type = Object)]
    pub params: Hyperparameters,
    /// The part of the ensemble's places that it takes.
    pub share: f32,
}

impl Champion {
    pub(super) fn new(genome: &Genome, fitness: f64, generation: u32) -> Self {
        let member = |(gene, share): (std::sync::Arc<Gene>, f32)| ChampionMember {
            id: gene.id.to_string(),
            family: gene.family,
            params: gene.params.clone(),
            share,
        };
        Self { fitness, generation, members: genome.shares().into_iter().map(member).collect() }
    }
}

impl Trial {
    /// None for a learner that was interrupted, of which nothing is known.
    pub(super) fn new(report: &Report, task: &Task, archive: &Archive, generation: u32) -> Option<Self> {
        let gene = &report.gene;
        let (status, score, error) = match &report.ending {
            Ending::Trained => (TrialStatus::Trained, Some(archive.entry(gene).score), None),
            Ending::Dropped => (TrialStatus::Dropped, None, None),
            Ending::TooSlow => (TrialStatus::TooSlow, None, None),
            Ending::Failed(reason) => (TrialStatus::Failed, None, Some(reason.clone())),
            Ending::Interrupted => return None,
        };
        let features = match &gene.subset {
            Subset::All => task.feature_count(),
            Subset::Listed(features) => features.len(),
            Subset::Best(count) => *count,
        };
        Some(Self {
            id: gene.id.to_string(),
            generation,
            family: gene.family,
            params: gene.params.clone(),
            features,
            derived_features: gene.derived.len(),
            max_rows: gene.max_rows,
            status,
            score,
            cost_s: report.seconds,
            predict_us: report.price.map(microseconds),
            error,
        })
    }
}

pub(super) fn diversity(population: &[Individual]) -> f64 {
    let sets: Vec<BTreeSet<_>> =
        population.iter().map(|individual| individual.genome.0.iter().map(|gene| gene.id).collect()).collect();
    let distance = |a: &BTreeSet<_>, b: &BTreeSet<_>| {
        let shared = a.intersection(b).count();
        1.0 - shared as f64 / (a.len() + b.len() - shared) as f64
    };
    let total: f64 = sets.iter().enumerate().flat_map(|(at, a)| sets[..at].iter().map(move |b| distance(a, b))).sum();
    total / (sets.len() * (sets.len() - 1) / 2).max(1) as f64
}

/// How common each family and each feature is in the population.
pub(super) fn frequencies(
    population: &[Individual],
    task: &Task,
    archive: &Archive,
) -> (BTreeMap<Family, f32>, BTreeMap<String, f32>) {
    let (mut families, mut features) = (BTreeMap::new(), vec![0.0; task.feature_count()]);
    for (gene, share) in Genome::mean_shares(population.iter().map(|individual| &individual.genome)) {
        *families.entry(gene.family).or_default() += share;
        for &(feature, folds) in &archive.entry(&gene).read_by {
            features[feature as usize] += f64::from(share) * f64::from(folds) / archive.split.folds.len() as f64;
        }
    }
    let named = |feature: u32| {
        (
            task.encoder.origins()[feature as usize].name.clone(),
            ((features[feature as usize] * 1e3).round() / 1e3) as f32,
        )
    };
    (families, ranked(&features).into_iter().take(MOST_FEATURES).map(named).collect())
}
