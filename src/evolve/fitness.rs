//! An ensemble's fitness, from its members' out-of-fold predictions alone.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::genome::{Genome, GenomeId, Shares};
use super::task::Task;
use super::training::Archive;
use crate::compute::Stop;
use crate::learners::FitError;
use crate::metrics::{Metric, Probabilities, Truth};
use crate::model::{Combiner, Weighting};

pub const CACHE_BYTES: usize = 128 << 20;

/// The predictions of ensembles whose combiner had to be fitted, for one split.
#[derive(Debug, Default)]
pub struct CombinedCache(Mutex<HashMap<GenomeId, Arc<Probabilities>>>);

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub task: &'a Task,
    pub archive: &'a Archive,
    pub cache: &'a CombinedCache,
    /// What the prices of an ensemble's members may add up to.
    pub room: Duration,
    /// Ends only work whose result nobody wants.
    pub stop: &'a Stop,
}

impl Judge<'_> {
    /// In the metric's own units, on the rows that `truth` gives weight to.
    pub fn fitness(&self, genome: &Genome, truth: &Truth) -> f64 {
        self.penalised(genome, &self.predictions(genome), truth)
    }

    /// The same, for any predictions of the ensemble's.
    pub fn penalised(&self, genome: &Genome, predictions: &Probabilities, truth: &Truth) -> f64 {
        let params = &self.task.params;
        let penalty =
            if params.diversity_penalty > 0.0 { params.diversity_penalty * self.likeness(genome) } else { 0.0 };
        params.metric.score(truth, predictions) - params.metric.oriented(penalty)
    }

    /// More is better.
    pub fn merit(&self, fitness: f64) -> f64 {
        self.task.params.metric.oriented(fitness)
    }

    /// Whether the plain mean's log loss is all that fitness depends on.
    pub fn is_plain_log_loss(&self) -> bool {
        self.task.params.metric == Metric::LogLoss && self.task.params.diversity_penalty == 0.0
    }

    /// Each row is predicted by a combiner that did not see it.
    pub fn predictions(&self, genome: &Genome) -> Arc<Probabilities> {
        let shares = genome.shares();
        if self.task.params.ensemble_weighting_method == Weighting::Unweighted {
            return Arc::new(self.archive.mix(&shares));
        }
        let cache = || self.cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().get(&genome.id()) {
            return known.clone();
        }
        // An ensemble whose combiner cannot be fitted knows nothing, and selection removes it.
        let truth = &self.archive.split.truth;
        let clueless = |_| Probabilities::from_rows(&vec![1.0; truth.rows() * truth.classes], truth.classes);
        let predictions = Arc::new(self.cross_fit(&shares).unwrap_or_else(clueless));
        let mut cache = cache();
        if cache.len() * size_of_val(predictions.values()) > CACHE_BYTES {
            cache.clear();
        }
        cache.insert(genome.id(), predictions.clone());
        predictions
    }

    fn cross_fit(&self, shares: &Shares) -> Result<Probabilities, FitError> {
        let [first, second] = self.archive.split.combiner_halves(self.task);
        let mut predictions = self.combiner(shares, first)?.combine(&self.members(shares));
        predictions.replace_rows(&first.weights, &self.combiner(shares, second)?.combine(&self.members(shares)));
        Ok(predictions)
    }

    /// Fitted on the rows that `truth` gives weight to.
    pub fn combiner(&self, shares: &Shares, truth: &Truth) -> Result<Combiner, FitError> {
        let plain: Vec<f32> = shares.iter().map(|share| share.1).collect();
        Combiner::fit(
            self.task.params.ensemble_weighting_method,
            &self.members(shares),
            &plain,
            truth,
            self.task.seed("combiner"),
            self.stop,
        )
    }

    fn members(&self, shares: &Shares) -> Vec<&Probabilities> {
        shares.iter().map(|(gene, _)| &self.archive.entry(gene).predictions).collect()
    }

    /// The mean correlation between the errors of two members: 1 for a lone or repeated learner.
    fn likeness(&self, genome: &Genome) -> f64 {
        let members = genome.0.len() as f32;
        if members < 2.0 {
            return 1.0;
        }
        // For unit vectors, |Σu|² is their count plus the sum of all their correlations.
        let mut total = ndarray::Array1::<f32>::zeros(self.archive.split.truth.rows());
        for gene in &genome.0 {
            let hits = ndarray::aview1(&self.archive.entry(gene).hits);
            let centred = &hits - hits.mean().unwrap_or(0.0);
            total.scaled_add(centred.dot(&centred).sqrt().max(1e-12).recip(), &centred);
        }
        f64::from((total.dot(&total) - members) / (members * (members - 1.0))).clamp(0.0, 1.0)
    }
}
