//! The three presets: their fixed values, and those that follow from the data or from other settings.

use serde_json::{Map, Value, json};

use super::checks::Outline;
use super::{Crossover, Encoding, FeatureSelection, Mutation, Params, Preset};
use crate::learners::{Family, Narrowing};
use crate::metrics::{Metric, Threshold};

pub fn defaults(preset: Preset) -> Map<String, Value> {
    let shared = json!({
        "preset": preset, "seed": 0, "chromosome": "learners", "crossover": "two_point",
        "ensemble_weighting_method": "unweighted", "diversity_penalty": 0, "repeats": 1, "folds": 5,
        "portfolio": false, "greedy": false, "racing": false, "derived_features": false,
        "learners": Family::ALL, "search_space": {}, "feature_selection": "random",
        "ignore_columns": [], "column_kinds": {},
    });
    let own = match preset {
        Preset::Auto => json!({
            "metric": "log_loss", "time_limit_s": 60, "patience": 30, "population_size": 16,
            "ensemble_size": {"min": 1, "max": 16}, "tournament_size": 2, "cxpb": 0.5,
            "mutation": "guided", "mutpb": 0.5, "elitism": 1, "resplit": "rows",
            "portfolio": true, "greedy": true, "racing": true, "derived_features": true,
        }),
        Preset::Classic => json!({
            "metric": "mcc", "generations": 128, "patience": 5, "population_size": 32,
            "ensemble_size": {"min": 2, "max": 8}, "tournament_size": 3, "cxpb": 0.5,
            "mutation": "swap", "mutpb": 0.2, "elitism": 0, "resplit": "never",
        }),
        Preset::Svm => json!({
            "metric": "accuracy", "generations": 20, "population_size": 10,
            "ensemble_size": {"min": 1, "max": 1}, "tournament_size": 2, "crossover": "diagonal", "cxpb": 0.95,
            "mutation": "fixed_rate", "mutpb": 0.05, "elitism": 1, "folds": 10, "resplit": "folds",
            "learners": ["svm"], "feature_selection": "none",
        }),
    };
    [shared, own].into_iter().filter_map(|part| part.as_object().cloned()).flatten().collect()
}

/// Sets what the request left open and a fixed value would get wrong.
pub fn adapt(params: &mut Params, outline: &Outline, is_given: impl Fn(&str) -> bool) {
    macro_rules! unless_given {
        ($setting:ident = $value:expr) => {
            if !is_given(stringify!($setting)) {
                params.$setting = $value;
            }
        };
    }
    params.learners.sort_unstable();
    params.learners.dedup();
    unless_given!(elitism = params.elitism.min(params.population_size.saturating_sub(1)));
    unless_given!(parents = (params.crossover == Crossover::Diagonal).then_some(params.population_size.min(4)));
    let threshold_metric = if params.metric.scores_labels() { params.metric } else { Metric::Mcc };
    params.threshold = params.threshold.or((outline.shape.classes == 2).then_some(Threshold::Best(threshold_metric)));
    match params.preset {
        Preset::Auto => {
            unless_given!(folds = auto_folds(outline, params.time_limit_s, params.repeats));
            // A member serves with a model from each repeat at the least, which a limit on latency can ill afford.
            let can_repeat = params.folds > 1 && params.time_column.is_none() && params.max_predict_us.is_none();
            unless_given!(repeats = if can_repeat { auto_repeats(outline, params.time_limit_s) } else { 1 });
            unless_given!(max_fit_ms = params.time_limit_s.is_none().then(|| (40.0 + 4e-4 * outline.size()).round()));
        }
        Preset::Classic => unless_given!(max_fit_ms = Some((4.0 + 2.2e-5 * outline.size()).round())),
        Preset::Svm => {
            unless_given!(
                chromosome = if bits_obstacle(params).is_none() { Encoding::Bits } else { Encoding::Learners }
            );
            if params.learners.contains(&Family::Svm) {
                let space = params.search_space.entry(Family::Svm).or_default();
                for (name, value) in svm_fixed() {
                    space.entry(name.to_owned()).or_insert(Narrowing::OneOf(vec![value]));
                }
            }
        }
    }
    unless_given!(folds = params.folds.min(outline.shape.rows));
}

/// The `svm` preset searches C, the RBF width, the degree and the mix; these it holds still.
fn svm_fixed() -> [(&'static str, Value); 3] {
    [("kernel", json!("mixed")), ("scaling", json!("standard")), ("components", json!(0))]
}

/// Why these settings cannot work on a bit string, if they cannot.
pub fn bits_obstacle(params: &Params) -> Option<&'static str> {
    let obstacles = [
        (params.learners.len() != 1, "one family in `learners`"),
        (params.ensemble_size.max != 1, "an `ensemble_size` of 1"),
        (params.mutation == Mutation::Guided, "a `mutation` other than `guided`"),
        (params.feature_selection != FeatureSelection::None, "a `feature_selection` of `none`"),
        (
            params.portfolio || params.greedy || params.derived_features,
            "`portfolio`, `greedy` and `derived_features` off",
        ),
    ];
    obstacles.into_iter().find_map(|(applies, need)| applies.then_some(need))
}

/// More folds where rows are scarce or time is ample; one held-out part where five fits of a booster would use the time up.
fn auto_folds(outline: &Outline, time_limit_s: Option<f64>, repeats: usize) -> usize {
    let size_per_second = outline.size() / time_limit_s.unwrap_or(10.0);
    match outline.shape.rows {
        ..2000 => 8,
        20_000.. if size_per_second > 8e5 && repeats == 1 => 1,
        _ if size_per_second < 2e4 => 8,
        _ => 5,
    }
}

/// On few rows the split itself is a source of noise, which spare time can average away.
fn auto_repeats(outline: &Outline, time_limit_s: Option<f64>) -> usize {
    let is_ample = time_limit_s.is_some_and(|seconds| seconds * 2e3 > outline.size());
    if outline.shape.rows < 2000 && is_ample { 2 } else { 1 }
}
