//! What every family provides: settings that can be searched, costed and fitted, and a fitted
//! model that predicts and can be checked after it is read from a file.

use std::sync::Arc;

use ndarray::ArrayView2;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Dimension, Problem, Shape};
use crate::compute::Interrupted;
use crate::features::{Binning, BlockView, FeatureKind, Inputs, RowBlock, Wiring};
use crate::metrics::Probabilities;

/// Counted work, in about the nanoseconds that one server core needs for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// For one fit. A booster's figure is for all of its `rounds`.
    pub fit: f64,
    /// For each row predicted in a batch.
    pub predict_row: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FitError {
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    /// The reason is shown to users and logged, so it never holds a cell value.
    #[error("{0}")]
    Failed(String),
}

/// A fitted model contradicts itself or the features that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its {0} do not fit together")]
pub struct Damaged(pub &'static str);

impl Damaged {
    pub fn unless(sound: bool, what: &'static str) -> Result<(), Self> {
        if sound { Ok(()) } else { Err(Self(what)) }
    }
}

/// A family's hyperparameters. The field names are public: users see them and narrow them.
pub trait Learner: Default + Serialize + DeserializeOwned {
    type Model: Predictor;

    /// What is worth searching on data of this shape, by field name.
    fn space(shape: &Shape) -> Vec<Dimension>;

    /// Resets the fields that the others make irrelevant, so that equal learners are one gene.
    fn canonical(self) -> Self {
        self
    }

    fn cost(&self, shape: &Shape) -> Work;

    /// The model depends on the problem's rows and seed alone, never on its threads.
    fn fit(&self, problem: &Problem) -> Result<Self::Model, FitError>;
}

pub trait Predictor: Clone + Send + Sync + Serialize + DeserializeOwned {
    /// A row scores the same alone and in a batch, compiled or not. Runs on the calling thread.
    fn score(&self, rows: BlockView) -> Probabilities;

    /// `rows` is in standard layout, with a column for each feature of the training frame.
    fn predict(&self, rows: ArrayView2<f32>) -> Probabilities {
        let mut wiring = Wiring::new(rows.ncols());
        let plug = wiring.connect(&Inputs::all(rows.ncols()), &self.binnings());
        self.score(wiring.complete(RowBlock::of(rows), |_, _, _| ()).view(&plug))
    }

    /// The features whose bins it reads.
    fn binnings(&self) -> Vec<(u32, Arc<Binning>)> {
        Vec::new()
    }

    /// Spends time and memory to make later predictions quicker.
    fn compile(&self) {}

    /// About the nanoseconds that a row alone takes once it is compiled, by its structure only.
    fn row_cost(&self) -> f64;

    /// Checks every length and index, so that `predict` cannot panic or loop on these features.
    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged>;

    /// About how much memory it holds.
    fn bytes(&self) -> usize;

    /// For a booster: the mean log loss on the problem's `watch` rows after each round.
    fn curve(&self) -> &[f32] {
        &[]
    }

    /// For a booster: keeps at most the first `rounds` rounds, and drops the curve.
    fn truncate(&mut self, _rounds: usize) {}
}
