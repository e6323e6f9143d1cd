//! An experiment's settings: what each means, the presets that fill them in, and their checks.

mod checks;
mod presets;
mod roles;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::data::{Kind, Profile};
use crate::features::folds::Resample;
use crate::learners::{Family, Narrowing};
use crate::metrics::{Metric, Threshold};
use crate::model::Weighting;

/// Other names under which a setting is read.
const ALIASES: [(&str, &str); 2] = [("g_params", "generations"), ("t_size", "tournament_size")];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{setting}`: {problem}")]
pub struct SettingsError {
    pub setting: String,
    pub problem: String,
}

impl SettingsError {
    pub(super) fn new(setting: impl Into<String>, problem: impl ToString) -> Self {
        Self { setting: setting.into(), problem: problem.to_string() }
    }
}

/// Every setting of an experiment. A request needs only `dataset_id` and `target`; `preset` fills in the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Params {
    /// The `id` of an upload.
    pub dataset_id: String,
    /// The column to predict.
    pub target: String,
    /// A label for lists and pages.
    pub name: Option<String>,
    /// Picks the defaults. `auto` aims at the best model for the time; `classic` and `svm` follow published methods.
    pub preset: Preset,
    /// Decides the splits and every random choice.
    pub seed: u64,
    /// What fitness measures.
    pub metric: Metric,
    /// Seconds from the start to a saved model.
    pub time_limit_s: Option<f64>,
    /// The most microseconds that the model may take to predict one row, by the cost model.
    pub max_predict_us: Option<f64>,
    /// How many generations follow the first population. Also read as `g_params`.
    pub generations: Option<u32>,
    /// Stop after this many generations without a new best.
    pub patience: Option<u32>,
    /// How many ensembles compete in each generation.
    pub population_size: usize,
    pub ensemble_size: EnsembleSize,
    pub chromosome: Encoding,
    /// How many individuals compete to be each parent. Also read as `t_size`.
    pub tournament_size: usize,
    /// How parents are cut and joined: two of them at two points, or several along a diagonal.
    pub crossover: Crossover,
    /// How many parents a `diagonal` crossover has.
    pub parents: Option<usize>,
    /// The chance that a group of parents is crossed.
    pub cxpb: f64,
    /// How an individual changes: by a learner bred from good ones, by a random one, or position by position.
    pub mutation: Mutation,
    /// The chance that an individual mutates; under `fixed_rate`, that each of its positions does.
    pub mutpb: f64,
    /// How many of the fittest pass on unchanged.
    pub elitism: usize,
    /// How members are mixed: equally, by weights from differential evolution, or by a small network.
    pub ensemble_weighting_method: Weighting,
    /// Fitness worsens by this times the mean correlation of the members' errors.
    pub diversity_penalty: f64,
    /// Start from learners that are known to be strong, rather than from random ones.
    pub portfolio: bool,
    /// Rebuild part of each changed ensemble by greedy selection from all trained learners.
    pub greedy: bool,
    /// Drop a new learner after its first folds if it clearly adds nothing.
    pub racing: bool,
    /// Cross-validation folds. With 1, a tenth of the rows is held out once.
    pub folds: usize,
    /// How many times the cross-validation is run, each time on another split.
    pub repeats: usize,
    pub resplit: Resplit,
    /// The families that the search may use.
    pub learners: Vec<Family>,
    /// Narrower ranges, by family and hyperparameter.
    pub search_space: BTreeMap<Family, BTreeMap<String, Narrowing>>,
    /// A learner that would cost more than this for one fit, by its family's cost model, is made cheaper.
    pub max_fit_ms: Option<f64>,
    pub feature_selection: FeatureSelection,
    /// Let learners make features: arithmetic pairs, combinations, encodings and components.
    pub derived_features: bool,
    /// Balance the classes inside each training fold.
    pub resample: Option<Resample>,
    /// Leave out a numeric column that correlates beyond this with an earlier one.
    pub max_correlation: Option<f64>,
    /// Leave out a column with more than this share of gaps.
    pub max_missing: Option<f64>,
    /// Columns to leave out.
    pub ignore_columns: Vec<String>,
    /// Kinds to use in place of those in the dataset's profile, by column.
    pub column_kinds: BTreeMap<String, Kind>,
    /// Rows with the same value here, such as a patient's, stay together in every split. It is not a feature.
    pub group_column: Option<String>,
    /// Dates or numbers: rows are validated only by learners that were trained on earlier ones. It is not a feature.
    pub time_column: Option<String>,
    /// How much each row counts, in training and in every metric. It is not a feature.
    pub weight_column: Option<String>,
    /// Set this share of the rows aside before the search, and evaluate the model on them alone.
    pub holdout_fraction: Option<f64>,
    /// Evaluate the model on this dataset, which the search never sees.
    pub test_dataset_id: Option<String>,
    /// Of two classes, the one that counts as a finding. Null picks the rarer.
    pub positive_class: Option<String>,
    /// Of two classes, where the positive one begins: a number, a metric to maximise, or a required rate such as
    /// `{"sensitivity": 0.9}`. Null with more classes.
    pub threshold: Option<Threshold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    #[default]
    Auto,
    Classic,
    Svm,
}

/// How many learners an individual lists. One that is listed twice counts twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EnsembleSize {
    pub min: usize,
    pub max: usize,
}

/// What crossover and mutation work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// A list of learners.
    Learners,
    /// One learner's hyperparameters as a bit string.
    Bits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Crossover {
    TwoPoint,
    Diagonal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mutation {
    /// One learner gives way to one bred from those that good ensembles rely on.
    Guided,
    /// One learner gives way to a random new one.
    Swap,
    /// Each position changes with probability `mutpb`.
    FixedRate,
}

/// What changes between generations in how fitness is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resplit {
    Never,
    /// Selection looks at a fresh half of the rows. Nothing is trained again.
    Rows,
    /// The folds are drawn again, and every learner is trained again.
    Folds,
}

/// How a learner's features are chosen. Methods that look at the target run inside each fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FeatureSelection {
    /// Every learner gets every feature.
    None,
    Random,
    Anova,
    Importance,
    MarkovBlanket,
}

impl Params {
    /// Fills in the preset's defaults for this dataset, and checks the result against it.
    pub fn resolve(mut request: Map<String, Value>, profile: &Profile) -> Result<Self, SettingsError> {
        for (alias, name) in ALIASES {
            if let Some(value) = request.remove(alias)
                && request.insert(name.to_owned(), value).is_some()
            {
                return Err(SettingsError::new(alias, format!("it is another name for `{name}`; give only one")));
            }
        }
        let target = request.get("target").and_then(Value::as_str);
        let outline = checks::Outline::new(
            profile,
            target.ok_or_else(|| SettingsError::new("target", "name the column to predict"))?,
        )?;
        let preset = request
            .get("preset")
            .map_or(Ok(Preset::Auto), Preset::deserialize)
            .map_err(|error| SettingsError::new("preset", error))?;
        let mut merged = presets::defaults(preset);
        merged.extend(request.clone());
        let mut params: Self = serde_path_to_error::deserialize(Value::Object(merged))
            .map_err(|error| SettingsError::new(error.path().to_string(), error.inner()))?;
        presets::adapt(&mut params, &outline, |setting| request.contains_key(setting));
        roles::adapt(&mut params, profile, !request.contains_key("folds"));
        checks::check(&params, &outline, profile)?;
        roles::check(&params, profile)?;
        Ok(params)
    }
}
