//! Learners that are strong on most tables, in the order in which a short budget should try them:
//! one that is ready at once, then the strongest of each kind, then variations.

use serde_json::{Value, json};

use super::derivations::Sources;
use super::{Draft, GeneSpace};
use crate::compute::Generator;
use crate::features::Derivation;
use crate::learners::Family::{self, ExtraTrees, Gbdt, Knn, Logistic, Mlp, ObliviousGbdt, Qda, RandomForest, Svm};
use crate::learners::Shape;

/// The derived features of a portfolio learner. One that needs some is skipped where there are none.
#[derive(Clone, Copy)]
enum Extras {
    None,
    /// Encodings of categories with many levels, if there are any.
    Encodings,
    /// Those, and of numbers that may be codes.
    Codes,
    /// Encodings of combinations of categories with many levels.
    CrowdedCrosses,
    /// The same, where few categories have many levels.
    Crosses,
    /// Arithmetic pairs and principal components.
    Arithmetic,
}

impl Extras {
    fn derive(self, family: Family, sources: Option<&Sources>, random: &mut Generator) -> Option<Vec<Derivation>> {
        let Some(sources) = sources else { return matches!(self, Self::None | Self::Encodings).then(Vec::new) };
        let encodings = sources.singles(family, false);
        let own = match self {
            Self::None => return Some(Vec::new()),
            Self::Encodings => return Some(encodings),
            Self::Codes => {
                sources.singles(family, true).into_iter().filter(|single| !encodings.contains(single)).collect()
            }
            Self::CrowdedCrosses | Self::Crosses
                if sources.is_mostly_crowded() != matches!(self, Self::CrowdedCrosses) =>
            {
                Vec::new()
            }
            Self::CrowdedCrosses | Self::Crosses => {
                sources.crosses(family, if family == Logistic { 48 } else { 20 }, random)
            }
            Self::Arithmetic => [sources.pairs(32, random), sources.components(8)].concat(),
        };
        (!own.is_empty()).then(|| [encodings, own].concat())
    }
}

/// Each learner with its claim on the budget, where 1 is the usual.
pub fn portfolio(space: &GeneSpace, shape: &Shape, random: &mut Generator) -> Vec<(Draft, f64)> {
    let families = space.families();
    let listed = entries(shape);
    let unlisted = families.iter().filter(|&&family| listed.iter().all(|entry| entry.0 != family));
    let unlisted: Vec<_> = unlisted.map(|&family| (family, 0.3, Extras::None, json!({}))).collect();
    let draft = |(family, weight, extras, params): (Family, f64, Extras, Value)| {
        let params = serde_json::from_value(params).expect("hyperparameters are an object");
        let derived = extras.derive(family, space.sources.as_ref(), random)?;
        Some((Draft { subset: space.default_subset(), derived, ..Draft::new(family, params) }, weight))
    };
    listed.into_iter().chain(unlisted).filter(|entry| families.contains(&entry.0)).filter_map(draft).collect()
}

#[rustfmt::skip]
fn entries(shape: &Shape) -> Vec<(Family, f64, Extras, Value)> {
    let leaves = (shape.rows.isqrt() / 3).clamp(6, 96);
    let leaf_rows = (shape.rows.isqrt() / 5).clamp(4, 40);
    let features = (3.0 / (shape.features() as f64).sqrt()).clamp(0.1, 0.6);
    let depth = (shape.rows.ilog2() as usize / 2).clamp(4, 8);
    let penalty = (shape.features() as f64 / 8.0).clamp(1.0, 100.0);
    vec![
        (Logistic, 0.5, Extras::None, json!({"penalty": penalty, "scaling": "robust"})),
        (Gbdt, 1.8, Extras::Encodings, json!({"learning_rate": 0.04, "leaves": leaves, "min_leaf_rows": leaf_rows, "feature_share": features, "row_share": 0.8})),
        (Logistic, 1.5, Extras::CrowdedCrosses, json!({"penalty": 2})),
        (Gbdt, 2.0, Extras::CrowdedCrosses, json!({"learning_rate": 0.04, "leaves": leaves, "min_leaf_rows": leaf_rows, "feature_share": 0.25, "row_share": 0.8, "max_bins": 64, "category_smoothing": 50, "min_group_rows": 100})),
        (Mlp, 1.5, Extras::Encodings, json!({})),
        (ObliviousGbdt, 1.5, Extras::None, json!({"learning_rate": 0.06, "depth": depth, "feature_fraction": (2.0 * features).min(1.0)})),
        (ExtraTrees, 0.7, Extras::Encodings, json!({"trees": 150, "min_leaf_rows": 1 + shape.rows / 4000})),
        (Svm, 0.7, Extras::None, json!({"scaling": "robust"})),
        (Logistic, 0.7, Extras::None, json!({"penalty": 2.0 * penalty, "l1_ratio": 0.3, "scaling": "quantile", "spline_pieces": 6})),
        (Gbdt, 1.2, Extras::None, json!({"learning_rate": 0.07, "leaves": 5, "min_leaf_rows": leaf_rows, "feature_share": features, "row_share": 0.7, "l2": 3})),
        (Qda, 0.3, Extras::None, json!({"pooling": 0.3})),
        (Gbdt, 1.2, Extras::Codes, json!({"learning_rate": 0.04, "leaves": leaves / 2, "min_leaf_rows": leaf_rows, "feature_share": features / 1.5, "row_share": 0.8})),
        (RandomForest, 0.7, Extras::Encodings, json!({"trees": 150, "min_leaf_rows": 2 + shape.rows / 4000})),
        (Gbdt, 1.2, Extras::Encodings, json!({"learning_rate": 0.05, "leaves": 2 * leaves, "min_leaf_rows": 3, "feature_share": features, "random_thresholds": true, "l1": 0.3})),
        (Knn, 0.5, Extras::None, json!({"scaling": "quantile", "distance_power": 3})),
        (Gbdt, 1.2, Extras::Arithmetic, json!({"learning_rate": 0.05, "leaves": leaves, "min_leaf_rows": leaf_rows, "feature_share": 0.3, "random_thresholds": true})),
        (Svm, 0.7, Extras::None, json!({"c": 30, "gamma": 0.3})),
        (Svm, 0.7, Extras::None, json!({"c": 3, "gamma": (30.0 / shape.features() as f64).clamp(1.5, 8.0), "scaling": "quantile"})),
        (Logistic, 0.7, Extras::Crosses, json!({"penalty": 20.0 * penalty.sqrt(), "scaling": "quantile", "spline_pieces": 4})),
        (Gbdt, 1.0, Extras::None, json!({"learning_rate": 0.12, "max_depth": 1, "feature_share": features, "row_share": 0.6})),
        (ExtraTrees, 0.7, Extras::Arithmetic, json!({"trees": 150})),
    ]
}
