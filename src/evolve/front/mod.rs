//! The latency front: a few ensembles that are cheaper than a search's model, each better than all that cost less.
//!
//! The search only picks them and scores them. A [`Kit`] keeps what it takes to make a full model of one later.

mod kit;
mod picking;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use kit::Kit;
pub(super) use picking::{Winner, draw};

use super::history::Seat;

#[derive(Debug)]
pub struct Front {
    /// Cheapest first. The last is the search's own model.
    pub points: Vec<Point>,
    /// For all the others, in their order; None if there are none.
    pub kit: Option<Kit>,
}

/// An ensemble with what it costs and what it is expected to score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Point {
    /// The microseconds that one row takes, by the cost model.
    pub predict_us: f64,
    pub members: Vec<Seat>,
    /// How many fitted models the members serve with in all.
    pub fold_models: usize,
    /// The experiment's metric, `auc` and `log_loss`, estimated as a model's `evaluation` is when it has no test set:
    /// out of fold, with the choice of members replayed. They never come from a test set.
    pub scores: BTreeMap<String, f64>,
}
