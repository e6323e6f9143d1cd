//! Refuses settings that are out of range, contradict each other or do not fit the dataset,
//! before the experiment is queued.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::presets::bits_obstacle;
use super::{Crossover, Encoding, Params, SettingsError};
use crate::data::{ColumnProfile, Kind, Limits, Profile, fold, quoted_list};
use crate::evolve::task;
use crate::learners::{Objective, Shape};
use crate::metrics::Threshold;
use crate::model::Weighting;

pub type Checked = Result<(), SettingsError>;

/// The size of the problem, as far as the profile tells it.
pub struct Outline {
    pub shape: Shape,
}

impl Outline {
    pub fn new(profile: &Profile, target: &str) -> Result<Self, SettingsError> {
        let target = profile.column(target).map_err(|error| SettingsError::new("target", error))?;
        let classes_only = Limits { max_classes: usize::MAX, ..Limits::default() };
        profile.check_target(&target.name, &classes_only).map_err(|error| SettingsError::new("target", error))?;
        let others =
            || profile.columns.iter().filter(|column| column.name != target.name && column.kind != Kind::Identifier);
        let levels: Vec<u32> =
            others().filter(|column| column.kind == Kind::Categorical).map(|column| column.distinct as u32).collect();
        let numeric = (others().count() - levels.len()).max(usize::from(levels.is_empty()));
        Ok(Self { shape: Shape { rows: profile.rows - target.missing, classes: target.distinct, numeric, levels } })
    }

    /// Grows as the cost of a typical fit does: each row costs about as much as 20 of its cells.
    pub fn size(&self) -> f64 {
        let Shape { rows, classes, .. } = self.shape;
        rows as f64 * (self.shape.features() + 20) as f64 * Objective { classes }.outputs() as f64
    }
}

pub fn check(params: &Params, outline: &Outline, profile: &Profile) -> Checked {
    check_ranges(params, outline)?;
    check_combinations(params)?;
    check_search_space(params, &outline.shape)?;
    check_columns(params, profile)?;
    check_classes(params, outline, profile)
}

pub fn require(holds: bool, setting: &str, problem: impl Display) -> Checked {
    if holds { Ok(()) } else { Err(SettingsError::new(setting, problem)) }
}

fn within<T: PartialOrd + Display>(setting: &str, value: impl Into<Option<T>>, range: RangeInclusive<T>) -> Checked {
    let holds = value.into().is_none_or(|value| range.contains(&value));
    require(holds, setting, format_args!("it must be from {} to {}", range.start(), range.end()))
}

fn check_ranges(params: &Params, outline: &Outline) -> Checked {
    require(
        params.name.as_ref().is_none_or(|name| name.chars().count() <= 200),
        "name",
        "it can have at most 200 characters",
    )?;
    within("time_limit_s", params.time_limit_s, 0.01..=604_800.0)?;
    within("max_predict_us", params.max_predict_us, 0.001..=1e9)?;
    within("generations", params.generations, 0..=100_000)?;
    within("patience", params.patience, 1..=100_000)?;
    within("population_size", params.population_size, 2..=1024)?;
    within("ensemble_size.max", params.ensemble_size.max, 1..=256)?;
    within("ensemble_size.min", params.ensemble_size.min, 1..=params.ensemble_size.max)?;
    within("tournament_size", params.tournament_size, 1..=1024)?;
    within("parents", params.parents, 2..=params.population_size)?;
    within("cxpb", params.cxpb, 0.0..=1.0)?;
    within("mutpb", params.mutpb, 0.0..=1.0)?;
    within("elitism", params.elitism, 0..=params.population_size - 1)?;
    within("diversity_penalty", params.diversity_penalty, 0.0..=1.0)?;
    within("folds", params.folds, 1..=outline.shape.rows.min(50))?;
    // Each fold keeps a list of its rows.
    within("repeats", params.repeats, 1..=(200_000_000 / (outline.shape.rows * params.folds)).clamp(1, 20))?;
    within("max_fit_ms", params.max_fit_ms, 0.1..=1e9)?;
    within("max_correlation", params.max_correlation, 0.0..=1.0)?;
    within("holdout_fraction", params.holdout_fraction, 0.01..=0.9)?;
    within("max_missing", params.max_missing, 0.0..=1.0)?;
    require(!params.learners.is_empty(), "learners", "name at least one family")
}

fn check_combinations(params: &Params) -> Checked {
    let ends = params.time_limit_s.is_some() || params.generations.is_some() || params.patience.is_some();
    require(ends, "time_limit_s", "with no `generations` and no `patience` either, the search would never end")?;
    let is_diagonal = params.crossover == Crossover::Diagonal;
    require(
        params.parents.is_some() == is_diagonal,
        "parents",
        "it is a number for a `diagonal` crossover, and null for `two_point`",
    )?;
    require(
        params.repeats == 1 || params.folds > 1,
        "repeats",
        "it repeats a cross-validation, which needs 2 or more `folds`",
    )?;
    require(
        params.holdout_fraction.is_none() || params.test_dataset_id.is_none(),
        "holdout_fraction",
        "with a `test_dataset_id` there is a test set already; give only one",
    )?;
    require(
        params.test_dataset_id.as_ref() != Some(&params.dataset_id),
        "test_dataset_id",
        "it is the dataset that the model learns from",
    )?;
    if params.ensemble_size.max == 1 {
        let problem = "it works between members, so `ensemble_size.max` must be 2 or more";
        require(params.ensemble_weighting_method == Weighting::Unweighted, "ensemble_weighting_method", problem)?;
        require(params.diversity_penalty == 0.0, "diversity_penalty", problem)?;
    }
    match bits_obstacle(params).filter(|_| params.chromosome == Encoding::Bits) {
        Some(need) => Err(SettingsError::new(
            "chromosome",
            format!("`bits` encodes one learner's hyperparameters, so it needs {need}"),
        )),
        None => Ok(()),
    }
}

fn check_search_space(params: &Params, shape: &Shape) -> Checked {
    for (family, narrowings) in &params.search_space {
        let (setting, space) = (format!("search_space.{}", family.name()), family.space(shape));
        require(params.learners.contains(family), &setting, "this family is not among `learners`")?;
        for (name, narrowing) in narrowings {
            let setting = format!("{setting}.{name}");
            let Some(dimension) = space.iter().find(|dimension| dimension.name == name) else {
                let names: Vec<_> = space.iter().map(|dimension| dimension.name).collect();
                return Err(SettingsError::new(
                    setting,
                    format!("on this dataset the family searches only {}", names.join(", ")),
                ));
            };
            require(
                dimension.covers(narrowing),
                &setting,
                format_args!("on this dataset it takes {}", dimension.range),
            )?;
        }
    }
    Ok(())
}

fn check_columns(params: &Params, profile: &Profile) -> Checked {
    let ignored = params.ignore_columns.iter().map(|column| ("ignore_columns", column));
    for (setting, column) in ignored.chain(params.column_kinds.keys().map(|column| ("column_kinds", column))) {
        profile.column(column).map_err(|error| SettingsError::new(setting, error))?;
    }
    require(!params.ignore_columns.contains(&params.target), "ignore_columns", "it lists the target")?;
    require(features(params, profile).next().is_some(), "target", task::NO_FEATURES)
}

/// The columns that can be learned from.
fn features<'a>(params: &'a Params, profile: &'a Profile) -> impl Iterator<Item = &'a ColumnProfile> {
    let is_usable = move |column: &&ColumnProfile| {
        let kind = params.column_kinds.get(&column.name).copied().unwrap_or(column.kind);
        let varies = column.distinct + usize::from(column.missing > 0) > 1;
        let is_filled = params.max_missing.is_none_or(|most| column.missing as f64 <= most * profile.rows as f64);
        column.name != params.target
            && !params.ignore_columns.contains(&column.name)
            && params.roles().all(|role| *role.1 != column.name)
            && kind != Kind::Identifier
            && varies
            && is_filled
    };
    profile.columns.iter().filter(is_usable)
}

impl Params {
    /// Whether the dataset of `test_dataset_id` has the columns to test a model of `training` on.
    pub fn check_test_set(&self, training: &Profile, test: &Profile) -> Checked {
        let present: HashSet<_> = test.columns.iter().map(|column| fold(&column.name)).collect();
        let answers = [&self.target].into_iter().chain(&self.weight_column).chain(&self.group_column);
        let needed = answers.chain(features(self, training).map(|column| &column.name));
        let absent: Vec<_> = needed.filter(|name| !present.contains(&fold(name))).collect();
        require(absent.is_empty(), "test_dataset_id", format_args!("it lacks the columns {}", quoted_list(&absent)))
    }
}

fn check_classes(params: &Params, outline: &Outline, profile: &Profile) -> Checked {
    let problem = "it applies to a target with two classes, and this one has more";
    require(outline.shape.classes == 2 || params.positive_class.is_none(), "positive_class", problem)?;
    require(outline.shape.classes == 2 || params.threshold.is_none(), "threshold", problem)?;
    if let (Some(name), Ok(target)) = (&params.positive_class, profile.column(&params.target)) {
        let levels = target.top_levels.iter().map(|level| level.level.clone());
        let mut classes: Vec<String> =
            levels.chain([&target.min, &target.max].into_iter().flatten().map(ToString::to_string)).collect();
        classes.truncate(2);
        if classes.len() == 2 {
            task::positive_class(name, &classes)?;
        }
    }
    match params.threshold {
        Some(Threshold::Fixed(threshold)) => within("threshold", threshold, 0.0..=1.0),
        Some(Threshold::Required(requirement)) => within("threshold", requirement.rate(), 0.01..=1.0),
        Some(Threshold::Best(metric)) => require(
            metric.scores_labels(),
            "threshold",
            format_args!("`{}` is the same at every threshold", metric.name()),
        ),
        None => Ok(()),
    }
}
