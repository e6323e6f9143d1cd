//! The best that a search has seen, and how long ago it last improved.

use super::fitness::Judge;
use super::genome::Genome;
use super::settings::Resplit;

const HALL_SIZE: usize = 10;
/// How many of the latest distinct champions meet in the final, where splits change.
const MOST_CHAMPIONS: usize = 24;
/// Where rows are redrawn, a gain in log loss counts as progress only beyond this many standard errors.
const NOISE: f64 = 1.0;

#[derive(Clone, Debug)]
pub struct Scored {
    pub genome: Genome,
    pub fitness: f64,
    /// When it was first seen.
    pub generation: u32,
}

#[derive(Debug, Default)]
pub struct Records {
    /// Distinct ensembles, best first, all scored on the current split.
    pub hall: Vec<Scored>,
    /// Each generation's best.
    pub champions: Vec<Scored>,
    /// Generations since the last new best.
    pub stale: u32,
    /// The probability of each row's class under the last best that counted as progress.
    pub milestone: Vec<f32>,
}

impl Records {
    /// Takes in a generation's ensembles, best first.
    pub fn update(&mut self, generation: Vec<Scored>, judge: &Judge) {
        let (resplit, truth) = (judge.task.params.resplit, &judge.archive.split.truth);
        if resplit == Resplit::Folds {
            // Scores from different splits do not compare: only the best so far is scored again.
            self.hall.truncate(1);
            self.hall.retain(|best| best.genome.0.iter().all(|gene| judge.archive.has(gene)));
            self.hall.retain(|best| judge.archive.price(&best.genome.0) <= judge.room);
            self.hall.iter_mut().for_each(|best| best.fitness = judge.fitness(&best.genome, truth));
            self.champions.retain(|champion| champion.genome.id() != generation[0].genome.id());
            self.champions.insert(0, generation[0].clone());
            self.champions.truncate(MOST_CHAMPIONS);
        }
        let previous = self.hall.first().map(|best| best.genome.id());
        self.admit(generation, judge);
        let mut improved = previous != Some(self.hall[0].genome.id());
        if improved && resplit == Resplit::Rows && judge.is_plain_log_loss() {
            let hits = truth.hits(&judge.predictions(&self.hall[0].genome));
            improved = self.milestone.is_empty() || standard_errors_gained(&self.milestone, &hits) > NOISE;
            if improved {
                self.milestone = hits;
            }
        }
        self.stale = if improved { 0 } else { self.stale + 1 };
    }

    /// Of two equals, the one that came first stays ahead.
    pub fn admit(&mut self, entrants: Vec<Scored>, judge: &Judge) {
        let mut seen = std::collections::BTreeSet::new();
        self.hall.extend(entrants);
        self.hall.retain(|entrant| seen.insert(entrant.genome.id()));
        self.hall.sort_by(|a, b| judge.merit(b.fitness).total_cmp(&judge.merit(a.fitness)));
        self.hall.truncate(HALL_SIZE);
    }
}

/// The paired t statistic of the rows' log likelihoods.
fn standard_errors_gained(before: &[f32], after: &[f32]) -> f64 {
    let gains = ndarray::Array1::from_iter(
        before.iter().zip(after).map(|(before, after)| f64::from(after.max(1e-9) / before.max(1e-9)).ln()),
    );
    gains.sum() / (gains.std(0.0) * (gains.len() as f64).sqrt()).max(1e-9)
}
