//! What each setting of a sweep did: the mean score at each of its values, and whether they differ beyond chance.

use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::Grid;
use super::anova::{mean, one_way};

#[derive(Debug, Serialize, ToSchema)]
pub struct Effect {
    pub setting: String,
    pub levels: Vec<Level>,
    /// One-way ANOVA's F. Null unless two values have scores, and scores vary within some value.
    pub f: Option<f64>,
    /// The chance of an F so large if the setting did nothing.
    pub p: Option<f64>,
}

/// One value of a setting.
#[derive(Debug, Serialize, ToSchema)]
pub struct Level {
    pub value: Value,
    /// How many experiments with this value have a score.
    pub count: usize,
    pub mean: Option<f64>,
}

/// The effect of each setting of `grid` on the scores of its points, the clearest first.
pub fn effects(grid: &Grid, scored: &[(&Map<String, Value>, f64)]) -> Vec<Effect> {
    let mut effects: Vec<_> = grid.iter().map(|(setting, values)| effect(setting, values, scored)).collect();
    effects.sort_by(|a, b| a.p.unwrap_or(f64::INFINITY).total_cmp(&b.p.unwrap_or(f64::INFINITY)));
    effects
}

fn effect(setting: &str, values: &[Value], scored: &[(&Map<String, Value>, f64)]) -> Effect {
    let scores_at = |value| scored.iter().filter(move |(point, _)| point.get(setting) == Some(value));
    let groups: Vec<Vec<f64>> =
        values.iter().map(|value| scores_at(value).map(|(_, score)| *score).collect()).collect();
    let levels = values.iter().zip(&groups).map(|(value, scores)| Level {
        value: value.clone(),
        count: scores.len(),
        mean: (!scores.is_empty()).then(|| mean(scores)),
    });
    let (f, p) = one_way(&groups).map(|test| (test.f, test.p)).unzip();
    Effect { setting: setting.into(), levels: levels.collect(), f, p }
}
