//! A gene is one learner's recipe. Here genes are drawn, varied, costed and fitted to a budget.

mod budget;
mod derivations;
mod guide;
mod portfolio;
mod slimming;
mod space;

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use budget::{Budget, Pace};
pub use guide::Guide;
pub use portfolio::{plain_logistic, portfolio};
pub use space::GeneSpace;

use crate::features::Derivation;
use crate::learners::{Family, Hyperparameters, Recipe};

/// A hash of the whole recipe, the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GeneId(pub u64);

impl std::fmt::Display for GeneId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subset {
    All,
    /// Ascending.
    Listed(Vec<u32>),
    /// This many of the best by the experiment's `feature_selection`, ranked inside each fold.
    Best(usize),
}

/// A gene that is still being put together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    pub family: Family,
    pub params: Hyperparameters,
    pub subset: Subset,
    pub derived: Vec<Derivation>,
    /// Train on a sample of about this many of a fold's rows.
    pub max_rows: Option<usize>,
}

impl Draft {
    pub fn new(family: Family, params: Hyperparameters) -> Self {
        Self { family, params, subset: Subset::All, derived: Vec::new(), max_rows: None }
    }

    fn number(&self, name: &str) -> Option<f64> {
        self.params.get(name)?.as_f64()
    }

    /// Whether its rounds and its rate trade against each other, one for one.
    fn is_gradient_booster(&self) -> bool {
        matches!(self.family, Family::Gbdt | Family::ObliviousGbdt)
    }

    pub fn recipe(&self) -> Recipe {
        Recipe::new(self.family, &self.params).expect("a family takes every value of its own space")
    }

    /// Drafts that mean the same learner become the same gene.
    pub fn seal(mut self) -> Arc<Gene> {
        let recipe = self.recipe();
        self.params = recipe.params();
        self.derived.sort();
        self.derived.dedup();
        let id = GeneId(xxh3_64(&rmp_serde::to_vec(&self).expect("a gene is plain data")));
        Arc::new(Gene { id, recipe, draft: self })
    }
}

#[derive(Debug, Serialize)]
pub struct Gene {
    pub id: GeneId,
    #[serde(skip)]
    pub recipe: Recipe,
    draft: Draft,
}

impl<'de> Deserialize<'de> for Gene {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            id: GeneId,
            draft: Draft,
        }
        let Stored { id, draft } = Stored::deserialize(deserializer)?;
        Ok(Self { id, recipe: Recipe::new(draft.family, &draft.params).map_err(serde::de::Error::custom)?, draft })
    }
}

impl std::ops::Deref for Gene {
    type Target = Draft;

    fn deref(&self) -> &Draft {
        &self.draft
    }
}

impl PartialEq for Gene {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
