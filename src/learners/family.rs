//! The closed list of families, and a learner's recipe and fitted model whatever its family.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Damaged, Dimension, FitError, Learner, Predictor, Problem, Shape, Work};
use crate::features::{Binning, BlockView, FeatureKind};
use crate::metrics::Probabilities;

pub type Hyperparameters = BTreeMap<String, Value>;

macro_rules! families {
    ($($variant:ident: $settings:ty,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Family { $($variant,)* }

        /// A family with all of its hyperparameters.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "family", content = "params", rename_all = "snake_case")]
        pub enum Recipe { $($variant($settings),)* }

        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Fitted { $($variant(Box<<$settings as Learner>::Model>),)* }

        impl Family {
            pub const ALL: &[Family] = &[$(Family::$variant,)*];

            pub fn space(self, shape: &Shape) -> Vec<Dimension> {
                match self { $(Self::$variant => <$settings>::space(shape),)* }
            }
        }

        impl Recipe {
            /// Hyperparameters that are not given take the family's defaults.
            pub fn new(family: Family, params: &Hyperparameters) -> Result<Self, serde_json::Error> {
                let params = serde_json::to_value(params)?;
                Ok(match family { $(Family::$variant => Self::$variant(<$settings>::deserialize(params)?.canonical()),)* })
            }

            pub fn family(&self) -> Family {
                match *self { $(Self::$variant(_) => Family::$variant,)* }
            }

            pub fn params(&self) -> Hyperparameters {
                // Through text, so that an `f32` keeps its short spelling.
                let text: serde_json::Result<String> = match *self { $(Self::$variant(ref settings) => serde_json::to_string(settings),)* };
                text.and_then(|text| serde_json::from_str(&text)).expect("settings are a struct of plain values")
            }

            pub fn cost(&self, shape: &Shape) -> Work {
                match *self { $(Self::$variant(ref settings) => settings.cost(shape),)* }
            }

            pub fn fit(&self, problem: &Problem) -> Result<Fitted, FitError> {
                match *self { $(Self::$variant(ref settings) => Ok(Fitted::$variant(Box::new(settings.fit(problem)?))),)* }
            }
        }

        impl Predictor for Fitted {
            fn score(&self, rows: BlockView) -> Probabilities {
                match *self { $(Self::$variant(ref model) => model.score(rows),)* }
            }

            fn binnings(&self) -> Vec<(u32, Arc<Binning>)> {
                match *self { $(Self::$variant(ref model) => model.binnings(),)* }
            }

            fn compile(&self) {
                match *self { $(Self::$variant(ref model) => model.compile(),)* }
            }

            fn row_cost(&self) -> f64 {
                match *self { $(Self::$variant(ref model) => model.row_cost(),)* }
            }

            fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
                match *self { $(Self::$variant(ref model) => model.check(features, classes),)* }
            }

            fn bytes(&self) -> usize {
                match *self { $(Self::$variant(ref model) => model.bytes(),)* }
            }

            fn curve(&self) -> &[f32] {
                match *self { $(Self::$variant(ref model) => model.curve(),)* }
            }

            fn truncate(&mut self, rounds: usize) {
                match *self { $(Self::$variant(ref mut model) => model.truncate(rounds),)* }
            }
        }
    };
}

impl Family {
    /// The public name.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

impl Recipe {
    /// For hyperparameters that are written in this program, and so known to be right.
    pub fn from_json(family: Family, params: Value) -> Self {
        serde_json::from_value(params)
            .and_then(|params| Self::new(family, &params))
            .expect("the family has these hyperparameters")
    }
}

families! {
    Gbdt: super::trees::Gbdt,
    RandomForest: super::trees::RandomForest,
    ExtraTrees: super::trees::ExtraTrees,
    DecisionTree: super::trees::DecisionTree,
    Adaboost: super::trees::Adaboost,
    ObliviousGbdt: super::oblivious::ObliviousGbdt,
    Logistic: super::linear::Logistic,
    Perceptron: super::linear::Perceptron,
    Mlp: super::neural::Mlp,
    Svm: super::distance::Svm,
    Knn: super::distance::Knn,
    NaiveBayes: super::gaussian::NaiveBayes,
    Qda: super::gaussian::Qda,
}
