//! One classification tree: a forest of one, grown on every row.

use serde::{Deserialize, Serialize};

use super::forest::{ForestModel, RandomForest};
use crate::learners::{Dimension, FitError, Learner, Problem, Shape, Work};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DecisionTree {
    /// The most splits between the root and a leaf.
    pub max_depth: usize,
    /// The fewest rows of a leaf.
    pub min_leaf_rows: usize,
    /// A node draws the number of features to this power: 0.5 is the square root, and 1 is all.
    pub feature_power: f32,
    /// A node's class shares count those of its parent as this many rows.
    pub smoothing: f32,
}

impl Default for DecisionTree {
    fn default() -> Self {
        Self { max_depth: 10, min_leaf_rows: 10, feature_power: 1.0, smoothing: 30.0 }
    }
}

impl DecisionTree {
    fn as_forest(&self) -> RandomForest {
        let Self { max_depth, min_leaf_rows, feature_power, smoothing } = *self;
        RandomForest {
            trees: 1,
            max_depth,
            min_leaf_rows,
            feature_power,
            row_share: 1.0,
            bootstrap: false,
            smoothing,
            calibrate: false,
            ..RandomForest::default()
        }
    }
}

impl Learner for DecisionTree {
    type Model = ForestModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let typical_rows = shape.rows.isqrt();
        vec![
            Dimension::whole("max_depth", 3, 20).log(),
            Dimension::whole("min_leaf_rows", (typical_rows / 8).max(1), typical_rows).log(),
            Dimension::real("feature_power", 0.7, 1.0),
            Dimension::real("smoothing", 3.0, 100.0).log(),
        ]
    }

    fn cost(&self, shape: &Shape) -> Work {
        self.as_forest().cost(shape)
    }

    fn fit(&self, problem: &Problem) -> Result<ForestModel, FitError> {
        self.as_forest().fit(problem)
    }
}
