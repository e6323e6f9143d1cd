//! AdaBoost for any number of classes (SAMME), on shallow trees that each vote for one class.
//!
//! A row weighs exp(−votes for its class). Boosting ends where p × that weight is equal for all
//! classes, so the probabilities are the softmax of the votes. Votes start at the log class shares.

use serde::{Deserialize, Serialize};

use super::booster::Booster;
use super::cart::{Cart, Growth};
use super::columns::Columns;
use super::routing::add_leaves;
use super::tree::Tree;
use crate::compute::vector::sum_pairs;
use crate::learners::early_stop::EarlyStop;
use crate::learners::{Dimension, FitError, Learner, Objective, Problem, Shape, Work};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adaboost {
    /// The most rounds of boosting.
    pub rounds: usize,
    /// The share of its vote that each tree gets.
    pub learning_rate: f32,
    /// The most splits between the root and a leaf.
    pub max_depth: usize,
    /// The fewest rows of a leaf.
    pub min_leaf_rows: usize,
    /// A node draws the number of features to this power: 0.5 is the square root, and 1 is all.
    pub feature_power: f32,
}

impl Default for Adaboost {
    fn default() -> Self {
        Self { rounds: 200, learning_rate: 0.3, max_depth: 2, min_leaf_rows: 5, feature_power: 0.7 }
    }
}

impl Learner for Adaboost {
    type Model = Booster;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let shallowest = shape.classes.ilog2() as usize;
        vec![
            Dimension::real("learning_rate", 0.05, 0.7).log(),
            Dimension::whole("max_depth", shallowest, shallowest + if shape.rows < 2000 { 2 } else { 5 }),
            Dimension::whole("min_leaf_rows", 1, (shape.rows / 20).clamp(1, 40)).log(),
            Dimension::real("feature_power", 0.4, 0.9),
        ]
    }

    fn cost(&self, shape: &Shape) -> Work {
        let (growth, rounds, rows) = (self.growth(shape), self.rounds as f64, shape.rows as f64);
        let vote = 0.5 + 0.04 * growth.size(rows).0 + 0.3 * shape.classes as f64;
        Work {
            fit: rounds * (growth.cost(rows, shape.classes) + 3.0 * rows),
            predict_row: 3.0 * (shape.features() as f64).min(rounds) + rounds * vote,
        }
    }

    fn fit(&self, problem: &Problem) -> Result<Booster, FitError> {
        Booster::check_rate(self.learning_rate)?;
        let objective = Objective { classes: problem.classes };
        let columns = Columns::new(problem)?;
        let columns = &columns.slices();
        let cart = Cart::new(problem, columns, self.growth(&problem.shape()));
        let baseline = objective.baseline(&cart.priors);
        let mut weights = problem.weights_of(problem.rows);
        weights.iter_mut().zip(&cart.labels).for_each(|(weight, &label)| *weight /= cart.priors[label as usize]);
        let mut watched = Watched::new(problem, &baseline);
        let (mut trees, mut early_stop) = (Vec::new(), EarlyStop::new(self.learning_rate));
        let mut choices = vec![0.0; problem.rows.len() + problem.watch.len()];
        for round in 0..self.rounds {
            let tree = choosing(cart.grow(&weights, &mut problem.seed.at(round as u64).generator())?, problem.classes);
            choices.fill(0.0);
            add_leaves(&tree, columns, 0, &mut choices);
            let (training_choices, watched_choices) = choices.split_at_mut(problem.rows.len());
            let (vote, is_flawless) = self.reweigh(&mut weights, training_choices, &cart.labels, problem.classes);
            trees.push(voting(tree, vote, objective));
            let is_done =
                !problem.watch.is_empty() && early_stop.is_done_after(watched.loss_after(watched_choices, vote));
            if is_done || is_flawless && trees.len() as f32 * self.learning_rate >= 1.0 {
                break;
            }
        }
        Ok(Booster::new(problem, baseline, trees, objective.outputs(), early_stop.into_curve()))
    }
}

impl Adaboost {
    fn growth(&self, shape: &Shape) -> Growth {
        Growth {
            max_depth: self.max_depth,
            min_leaf_rows: self.min_leaf_rows,
            features: Growth::drawn_features(shape.features(), self.feature_power),
            random_thresholds: false,
            smoothing: 0.0,
        }
    }

    /// Gives the vote of a tree that made `choices`, and whether it made no mistake. Its mistakes
    /// then weigh more, and `choices` is left as 1 for each mistake.
    fn reweigh(&self, weights: &mut [f32], choices: &mut [f32], labels: &[u32], classes: usize) -> (f32, bool) {
        choices.iter_mut().zip(labels).for_each(|(choice, &label)| *choice = f32::from(*choice != label as i32 as f32));
        let wrong = sum_pairs(weights, choices, |weight, miss| weight * miss);
        let right = sum_pairs(weights, choices, |weight, miss| weight * (1.0 - miss));
        // Half a row on either side keeps the vote of a flawless tree finite.
        let doubt = 0.5 * (wrong + right) / weights.len() as f32;
        let odds = (right + doubt) / (wrong + doubt) * (classes - 1) as f32;
        let vote = (self.learning_rate * odds.ln()).clamp(0.0, 20.0);
        let scale = (right + wrong * vote.exp()).recip();
        let raise = vote.exp_m1();
        for (weight, miss) in weights.iter_mut().zip(choices) {
            *weight = (*weight * scale * (1.0 + raise * *miss)).max(1e-20);
        }
        (vote, wrong == 0.0)
    }
}

/// Replaces each leaf's class shares by the number of its likeliest class.
fn choosing(tree: Tree, classes: usize) -> Tree {
    let likeliest = |shares: &[f32]| (0..classes).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0) as f32;
    let choices = tree.values().chunks(classes).map(likeliest).collect();
    tree.with_values(choices)
}

/// Replaces each leaf's choice by what it adds to each output.
fn voting(tree: Tree, vote: f32, objective: Objective) -> Tree {
    let votes = |&choice: &f32| (0..objective.outputs()).map(move |output| vote * support(choice, output, objective));
    let values = tree.values().iter().flat_map(votes).collect();
    tree.with_values(values)
}

/// The one output of two classes is the difference of their votes.
fn support(choice: f32, output: usize, objective: Objective) -> f32 {
    if objective.classes == 2 { 2.0 * choice - 1.0 } else { f32::from(choice == output as f32) }
}

struct Watched {
    objective: Objective,
    labels: Vec<u32>,
    weights: Vec<f32>,
    scores: Vec<f32>,
}

impl Watched {
    fn new(problem: &Problem, baseline: &[f32]) -> Self {
        Self {
            objective: Objective { classes: problem.classes },
            labels: problem.labels_of(problem.watch),
            weights: problem.weights_of(problem.watch),
            scores: baseline.iter().flat_map(|&score| std::iter::repeat_n(score, problem.watch.len())).collect(),
        }
    }

    fn loss_after(&mut self, choices: &[f32], vote: f32) -> f32 {
        for (output, scores) in self.scores.chunks_mut(choices.len()).enumerate() {
            scores
                .iter_mut()
                .zip(choices)
                .for_each(|(score, &choice)| *score += vote * support(choice, output, self.objective));
        }
        self.objective.loss(&self.scores, &self.labels, &self.weights)
    }
}
