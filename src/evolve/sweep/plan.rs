//! From a grid of settings to the experiments that try it, each checked before any is queued.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::compute::Seed;
use crate::data::Profile;
use crate::evolve::{Params, SettingsError};
use crate::metrics::Metric;

pub const MAX_POINTS: usize = 1000;

/// Scores would not compare if these differed.
const FIXED_SETTINGS: [&str; 2] = ["dataset_id", "target"];

/// These decide which rows fall in which fold.
const SPLIT_SETTINGS: [&str; 3] = ["seed", "folds", "repeats"];

/// These decide which rows are scored, how much each counts, and what counts as a finding.
const ROW_SETTINGS: [&str; 6] =
    ["positive_class", "group_column", "time_column", "weight_column", "holdout_fraction", "test_dataset_id"];

type Settings = Map<String, Value>;

/// The values to try for each setting.
pub type Grid = BTreeMap<String, Vec<Value>>;

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error("`grid` is empty; give at least one setting and its values, as in {{\"cxpb\": [0.3, 0.7]}}")]
    EmptyGrid,
    #[error("`grid.{0}` has no values")]
    NoValues(String),
    #[error("`grid.{setting}` lists {value} twice")]
    RepeatedValue { setting: String, value: String },
    #[error("`{0}` cannot vary within a sweep, because the scores would not compare; put it in `base`")]
    Fixed(String),
    #[error("`grid` has more than {MAX_POINTS} points; shrink it, or set `samples` to try a random part of it")]
    TooManyPoints,
    #[error("`grid` has too many points even to sample; shrink it")]
    Uncountable,
    #[error("`samples` must be from 1 to {MAX_POINTS}")]
    Samples,
    #[error("at the point {point} of the grid: {source}")]
    Point { point: Value, source: SettingsError },
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SweepRequest {
    pub name: Option<String>,
    /// The settings that all the experiments share, with `dataset_id` and `target`.
    #[schema(value_type = Object)]
    pub base: Settings,
    /// The values to try for each setting. They override `base`.
    #[schema(value_type = BTreeMap<String, Vec<Value>>)]
    pub grid: Grid,
    /// Try only this many points of the grid, drawn at random by the seed.
    #[schema(minimum = 1, maximum = 1000)]
    pub samples: Option<usize>,
    /// What to rank by. By default the experiments' own metric, or `log_loss` if theirs differ.
    pub metric: Option<Metric>,
}

/// A request with its choices made.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Design {
    pub name: Option<String>,
    /// The shared settings, with the seed and the folds that were chosen.
    #[schema(value_type = Object)]
    pub base: Settings,
    #[schema(value_type = BTreeMap<String, Vec<Value>>)]
    pub grid: Grid,
    pub samples: Option<usize>,
    /// What the experiments are ranked by.
    pub metric: Metric,
    pub notes: Vec<String>,
}

impl Design {
    /// Whether the experiments' scores measure the same thing.
    pub fn is_like_for_like(&self) -> bool {
        !ROW_SETTINGS.iter().any(|setting| self.grid.contains_key(*setting))
    }
}

#[derive(Debug)]
pub struct Point {
    /// One value for each setting of the grid.
    pub settings: Settings,
    pub params: Params,
}

#[derive(Debug)]
pub struct Plan {
    pub design: Design,
    pub points: Vec<Point>,
}

impl SweepRequest {
    pub fn plan(self, profile: &Profile) -> Result<Plan, SweepError> {
        let Self { name, mut base, grid, samples, metric } = self;
        let size = checked_size(&grid)?;
        // Presets differ in their folds, so what the first point gets by default is fixed for all.
        let first = resolve(&base, point_at(&grid, 0), profile)?.params;
        for (setting, value) in
            SPLIT_SETTINGS.into_iter().zip([Value::from(first.seed), first.folds.into(), first.repeats.into()])
        {
            if !grid.contains_key(setting) {
                base.insert(setting.into(), value);
            }
        }
        let points = choose(size, samples, Seed(first.seed).named("sweep"))?
            .into_iter()
            .map(|index| resolve(&base, point_at(&grid, index), profile))
            .collect::<Result<Vec<_>, _>>()?;
        let metric = metric.unwrap_or_else(|| common_metric(&points));
        let notes = notes(&grid, &points);
        Ok(Plan { design: Design { name, base, grid, samples, metric, notes }, points })
    }
}

/// What limits the comparison of the experiments' scores.
fn notes(grid: &Grid, points: &[Point]) -> Vec<String> {
    let splits = SPLIT_SETTINGS.map(|setting| (setting, "the experiments are scored on different splits"));
    let rows = ROW_SETTINGS.map(|setting| (setting, "the scores do not measure the same thing"));
    let varied = splits.into_iter().chain(rows).filter(|(setting, _)| grid.contains_key(*setting));
    let is_tested = |point: &Point| point.params.holdout_fraction.is_some() || point.params.test_dataset_id.is_some();
    let tested = "The experiments are ranked on their test rows, so the leader's score is no longer an untouched test.";
    let notes = varied.map(|(setting, result)| format!("`{setting}` varies, so {result}."));
    notes.chain(points.iter().any(is_tested).then(|| tested.to_owned())).collect()
}

/// The number of points in a sound grid.
fn checked_size(grid: &Grid) -> Result<usize, SweepError> {
    if grid.is_empty() {
        return Err(SweepError::EmptyGrid);
    }
    grid.iter().try_fold(1_usize, |size, (setting, values)| {
        if FIXED_SETTINGS.contains(&setting.as_str()) {
            return Err(SweepError::Fixed(setting.clone()));
        }
        if values.is_empty() {
            return Err(SweepError::NoValues(setting.clone()));
        }
        let mut seen = HashSet::new();
        if let Some(value) = values.iter().find(|value| !seen.insert(*value)) {
            return Err(SweepError::RepeatedValue { setting: setting.clone(), value: value.to_string() });
        }
        size.checked_mul(values.len()).ok_or(SweepError::Uncountable)
    })
}

/// Which of `size` points to try, in order.
fn choose(size: usize, samples: Option<usize>, seed: Seed) -> Result<Vec<usize>, SweepError> {
    match samples {
        None if size > MAX_POINTS => Err(SweepError::TooManyPoints),
        None => Ok((0..size).collect()),
        Some(samples @ 1..=MAX_POINTS) => {
            let mut chosen = rand::seq::index::sample(&mut seed.generator(), size, samples.min(size)).into_vec();
            chosen.sort_unstable();
            Ok(chosen)
        }
        Some(_) => Err(SweepError::Samples),
    }
}

/// Reads `index` as a number with one digit for each setting.
fn point_at(grid: &Grid, mut index: usize) -> Settings {
    let mut point = Settings::new();
    for (setting, values) in grid {
        point.insert(setting.clone(), values[index % values.len()].clone());
        index /= values.len();
    }
    point
}

fn resolve(base: &Settings, settings: Settings, profile: &Profile) -> Result<Point, SweepError> {
    let request = base.clone().into_iter().chain(settings.clone()).collect();
    match Params::resolve(request, profile) {
        Ok(params) => Ok(Point { settings, params }),
        Err(source) => Err(SweepError::Point { point: settings.into(), source }),
    }
}

fn common_metric(points: &[Point]) -> Metric {
    let first = points[0].params.metric;
    if points.iter().all(|point| point.params.metric == first) { first } else { Metric::LogLoss }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn grid(value: Value) -> Grid {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn a_grid_gives_every_combination_once() {
        let grid = grid(json!({"a": [1, 2, 3], "b": ["x", "y"], "c": [null, {"min": 1}]}));
        let size = checked_size(&grid).unwrap();
        let points: HashSet<_> = (0..size).map(|index| point_at(&grid, index)).collect();
        assert_eq!((size, points.len()), (12, 12));
    }

    #[test]
    fn a_sample_is_distinct_points_that_follow_from_the_seed() {
        let sample = |seed| choose(1 << 50, Some(200), Seed(seed)).unwrap();
        assert_eq!(sample(1).into_iter().collect::<HashSet<_>>().len(), 200);
        assert_eq!(sample(1), sample(1));
        assert_ne!(sample(1), sample(2));
        assert_eq!(choose(3, Some(10), Seed(1)).unwrap(), [0, 1, 2]);
    }

    #[test]
    fn a_grid_whose_size_overflows_is_refused() {
        let grid: Grid = (0..70).map(|setting| (setting.to_string(), vec![json!(0), json!(1)])).collect();
        assert!(matches!(checked_size(&grid), Err(SweepError::Uncountable)));
    }
}
