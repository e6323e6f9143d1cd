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
            Self::CrowdedCrosses => sources.crowded_crosses(family, if family == Logistic { 48 } else { 20 }, random),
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

/// Logistic regression on every feature, with a ridge that grows with their number: the model to beat.
pub fn plain_logistic(shape: &Shape) -> Draft {
    let penalty = (shape.features() as f64 / 8.0).clamp(1.0, 100.0);
    let params = [("penalty", json!(penalty)), ("scaling", json!("robust"))];
    Draft::new(Logistic, params.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

#[rustfmt::skip]
fn entries(shape: &Shape) -> Vec<(Family, f64, Extras, Value)> {
    let leaves = (shape.rows.isqrt() / 3).clamp(6, 96);
    let leaf_rows = (shape.rows.isqrt() / 5).clamp(4, 40);
    let features = (3.0 / (shape.features() as f64).sqrt()).clamp(0.1, 0.6);
    let depth = (shape.rows.ilog2() as usize / 2).clamp(4, 8);
    let epochs = (60.0 / (shape.rows as f64).powf(0.28)).clamp(2.0, 12.0) as usize;
    let layers = if shape.rows < 1500 { 1 } else { 2 };
    let batch = (shape.rows.isqrt() * 2 / 3).next_power_of_two().clamp(32, 512);
    let decay = (3.0 / (shape.rows as f64).sqrt()).min(0.1);
    let waves = if shape.features() > 256 { 0 } else { 8 };
    vec![
        (Logistic, 0.5, Extras::None, json!(plain_logistic(shape).params)),
        (Gbdt, 1.8, Extras::Encodings, json!({"learning_rate": 0.05, "leaves": leaves, "min_leaf_rows": leaf_rows, "feature_share": features, "row_share": 0.8})),
        (ObliviousGbdt, 2.0, Extras::None, json!({"learning_rate": 0.06, "depth": depth, "feature_fraction": (2.0 * features).min(1.0)})),
        (Mlp, 1.0, Extras::Encodings, json!({"layers": layers, "width": 32, "activation": "relu", "scaling": "quantile", "epochs": epochs, "batch": batch, "weight_decay": 1.5 * decay, "waves": waves})),
        (Logistic, 1.2, Extras::CrowdedCrosses, json!({"penalty": 4, "tolerance": 0.001})),
        (Gbdt, 1.5, Extras::CrowdedCrosses, json!({"learning_rate": 0.04, "leaves": leaves, "min_leaf_rows": leaf_rows, "feature_share": 0.25, "row_share": 0.8, "max_bins": 64, "category_smoothing": 50, "min_group_rows": 100})),
        (Svm, 0.5, Extras::None, json!({"scaling": "quantile", "gamma": 1.5})),
        (ObliviousGbdt, 1.5, Extras::None, json!({"learning_rate": 0.07, "depth": depth - 2, "linear_leaves": true, "feature_fraction": (2.0 * features).min(1.0), "one_hot_levels": 10})),
        (Logistic, 0.6, Extras::None, json!({"penalty": 3, "l1_ratio": 0.5, "scaling": "robust", "spline_pieces": 6, "spline_scale": 3})),
        (Knn, 0.4, Extras::None, json!({"scaling": "quantile", "distance_power": 3})),
        (Qda, 0.3, Extras::None, json!({"pooling": 0.3})),
        (ExtraTrees, 0.6, Extras::Encodings, json!({"trees": 120, "min_leaf_rows": 1 + shape.rows / 4000})),
        (Gbdt, 1.2, Extras::Arithmetic, json!({"learning_rate": 0.06, "leaves": leaves, "min_leaf_rows": leaf_rows, "feature_share": 0.3, "random_thresholds": true})),
        (Mlp, 1.0, Extras::Encodings, json!({"layers": layers, "activation": "silu", "scaling": "standard", "epochs": 5 * epochs, "batch": batch, "weight_decay": decay / 3.0, "waves": 0})),
        (Gbdt, 1.2, Extras::Codes, json!({"learning_rate": 0.05, "leaves": leaves / 2, "min_leaf_rows": leaf_rows, "feature_share": features / 1.5, "row_share": 0.8})),
        (Mlp, 0.7, Extras::None, json!({"layers": layers, "width": 32, "activation": "silu", "epochs": epochs, "batch": batch, "weight_decay": 2.0 * decay, "waves": waves, "cycles": 3})),
        (Gbdt, 1.0, Extras::None, json!({"learning_rate": 0.07, "leaves": 5, "min_leaf_rows": leaf_rows, "feature_share": features, "row_share": 0.7, "l2": 3})),
        (RandomForest, 0.6, Extras::Encodings, json!({"trees": 120, "min_leaf_rows": 2 + shape.rows / 4000})),
        (Gbdt, 1.2, Extras::Encodings, json!({"learning_rate": 0.05, "leaves": 2 * leaves, "min_leaf_rows": 3, "feature_share": features, "random_thresholds": true, "l1": 0.3})),
        (Svm, 0.5, Extras::None, json!({"c": 30, "gamma": 0.3})),
        (Svm, 0.5, Extras::None, json!({"c": 3, "gamma": (40.0 / (shape.features() as f64).powf(1.2)).clamp(0.7, 8.0), "scaling": "robust"})),
        (Gbdt, 0.7, Extras::None, json!({"learning_rate": 0.12, "max_depth": 1, "feature_share": features, "row_share": 0.6})),
    ]
}
