//! The model that `gbdt` and `adaboost` fit: scores that start at a baseline, to which trees add.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ensemble::Ensemble;
use super::tree::Tree;
use crate::features::{Binning, BlockView, FeatureKind};
use crate::learners::{Damaged, FitError, Objective, Predictor, Problem};
use crate::metrics::Probabilities;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Booster {
    objective: Objective,
    baseline: Vec<f32>,
    ensemble: Ensemble,
    curve: Vec<f32>,
}

impl Booster {
    /// A leaf has `width` values: one for each output, or just one when a round has a tree for each.
    pub(super) fn new(problem: &Problem, baseline: Vec<f32>, trees: Vec<Tree>, width: usize, curve: Vec<f32>) -> Self {
        let ensemble = Ensemble::new(problem.frame, trees, baseline.len() / width, width);
        Self { objective: Objective { classes: problem.classes }, baseline, ensemble, curve }
    }

    pub(super) fn check_rate(learning_rate: f32) -> Result<(), FitError> {
        let is_usable = (1e-6..=10.0).contains(&learning_rate);
        if is_usable {
            Ok(())
        } else {
            Err(FitError::Failed("the learning rate is not between 0.000001 and 10".into()))
        }
    }
}

impl Predictor for Booster {
    fn score(&self, rows: BlockView) -> Probabilities {
        let (totals, count, width) = (self.ensemble.totals(rows), rows.rows(), self.ensemble.width());
        let mut scores = Vec::with_capacity(totals.len());
        for (output, baseline) in self.baseline.iter().enumerate() {
            let first = if width == 1 { output * count } else { output };
            scores.extend((0..count).map(|row| baseline + totals[first + row * width]));
        }
        self.objective.link(&scores)
    }

    fn binnings(&self) -> Vec<(u32, Arc<Binning>)> {
        self.ensemble.binnings()
    }

    fn compile(&self) {
        self.ensemble.compile();
    }

    fn row_cost(&self) -> f64 {
        self.ensemble.row_cost()
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        let outputs = self.objective.outputs();
        let is_bounded = self.baseline.iter().all(|score| score.abs() <= 1e6);
        Damaged::unless(self.objective.classes == classes && self.baseline.len() == outputs && is_bounded, "classes")?;
        let (groups, width) = if self.ensemble.width() == 1 { (outputs, 1) } else { (1, outputs) };
        self.ensemble.check(features, groups, width)
    }

    fn bytes(&self) -> usize {
        self.ensemble.bytes()
    }

    fn curve(&self) -> &[f32] {
        &self.curve
    }

    fn truncate(&mut self, rounds: usize) {
        self.ensemble.truncate(rounds);
        self.curve = Vec::new();
    }
}
