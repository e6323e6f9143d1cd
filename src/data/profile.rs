//! What a user sees of a file before training: each column's kind and spread, and the first rows as read.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::cell::{moment_text, tidy};
use super::grid::{Cells, Request};
use super::labelled::check_classes;
use super::notes::shortened;
use super::typing::{Typed, count_distinct, type_columns};
use super::{Column, DataError, Kind, Limits, ReadOptions, Result, Source, Values, formats};

const PREVIEW_ROWS: usize = 10;
const SHOWN_CHARACTERS: usize = 200;
const TOP_LEVELS: usize = 10;
const HISTOGRAM_BINS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    pub rows: usize,
    pub columns: Vec<ColumnProfile>,
    /// The first rows as they were read: a number, a text or null for each column.
    pub preview: Vec<Vec<Value>>,
    /// Each thing that was assumed or left out.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ColumnProfile {
    pub name: String,
    pub kind: Kind,
    /// The count of gaps.
    pub missing: usize,
    /// The count of different values. For numbers and dates it is an estimate above 100,000.
    pub distinct: usize,
    /// A number, or an ISO 8601 date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Value>,
    /// The commonest levels of a category.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub top_levels: Vec<LevelCount>,
    /// Bins of equal width from `min` to `max`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histogram: Vec<HistogramBin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LevelCount {
    pub level: String,
    pub count: usize,
}

/// For dates, the bounds are seconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistogramBin {
    pub from: f64,
    pub to: f64,
    pub count: usize,
}

pub fn profile(source: Source, options: &ReadOptions, limits: &Limits) -> Result<Profile> {
    let mut grid = formats::read(source, Request { options, limits, schema: None, target: None, keep: &[] })?;
    let shown_rows = grid.rows.min(PREVIEW_ROWS);
    let first_cells = |cells: &Cells| (0..shown_rows).map(|row| shown_text(&cells.spelling(row))).collect();
    let written: Vec<Vec<Value>> = grid.columns.iter().map(first_cells).collect();
    let described = type_columns(
        &mut grid,
        options,
        |_| None,
        |typed| {
            let first: Option<Vec<Value>> = (0..shown_rows).map(|row| shown_value(&typed.column, row)).collect();
            (ColumnProfile::new(typed), first)
        },
    )?;
    let (columns, read): (Vec<_>, Vec<_>) = described.into_iter().unzip();
    let shown: Vec<Vec<Value>> = read.into_iter().zip(written).map(|(read, written)| read.unwrap_or(written)).collect();
    let preview = (0..shown_rows).map(|row| shown.iter().map(|column| column[row].clone()).collect()).collect();
    Ok(Profile { rows: grid.rows, columns, preview, notes: shortened(grid.notes) })
}

impl Profile {
    pub fn column(&self, name: &str) -> Result<&ColumnProfile> {
        let unknown = || DataError::unknown_column(name, self.columns.iter().map(|column| column.name.as_str()));
        self.columns.iter().find(|column| column.name == name).ok_or_else(unknown)
    }

    /// Whether the column exists and holds classes.
    pub fn check_target(&self, name: &str, limits: &Limits) -> Result<()> {
        self.check_classes_of(self.column(name)?, limits)
    }

    pub fn check_classes_of(&self, column: &ColumnProfile, limits: &Limits) -> Result<()> {
        check_classes(&column.name, column.distinct, self.rows.saturating_sub(column.missing), limits)
    }
}

impl ColumnProfile {
    fn new(Typed { column, missing, distinct }: Typed) -> Self {
        let mut profile = Self {
            name: column.name().to_owned(),
            kind: column.kind(),
            missing,
            distinct: distinct.unwrap_or(0),
            min: None,
            max: None,
            top_levels: Vec::new(),
            histogram: Vec::new(),
        };
        match column.values() {
            Values::Numbers(values) => profile.describe_spread(values, shown_number),
            Values::Moments(values) => profile.describe_spread(values, shown_moment),
            Values::Levels(codes) => profile.top_levels = top_levels(column.levels(), codes),
            Values::Texts { .. } | Values::Unread => {}
        }
        profile
    }

    fn describe_spread(&mut self, values: &[f64], show: fn(f64) -> Value) {
        let filled = values.iter().copied().filter(|value| !value.is_nan());
        self.distinct = count_distinct(filled.clone().map(f64::to_bits), values.len() - self.missing);
        if self.distinct == 0 {
            return;
        }
        let widen = |(low, high): (f64, f64), value: f64| {
            (if value < low { value } else { low }, if value > high { value } else { high })
        };
        let (low, high) = filled.clone().fold((f64::INFINITY, f64::NEG_INFINITY), widen);
        (self.min, self.max) = (Some(show(low)), Some(show(high)));
        let bins = self.distinct.min(HISTOGRAM_BINS);
        let (mut counts, per_unit) = (vec![0; bins], bins as f64 / (high - low));
        filled.for_each(|value| counts[(((value - low) * per_unit) as u32 as usize).min(bins - 1)] += 1);
        let edge = |index: usize| tidy(low + (high - low) * index as f64 / bins as f64);
        let bin = |(index, count)| HistogramBin { from: edge(index), to: edge(index + 1), count };
        self.histogram = counts.into_iter().enumerate().map(bin).collect();
    }
}

fn top_levels(levels: &[String], codes: &[u32]) -> Vec<LevelCount> {
    let mut counted: Vec<(&String, usize)> = levels.iter().map(|level| (level, 0)).collect();
    for &code in codes {
        if let Some((_, count)) = counted.get_mut(code as usize) {
            *count += 1;
        }
    }
    counted.sort_by_key(|&(_, count)| Reverse(count));
    counted.into_iter().take(TOP_LEVELS).map(|(level, count)| LevelCount { level: start_of(level), count }).collect()
}

/// None where the column keeps no values.
fn shown_value(column: &Column, row: usize) -> Option<Value> {
    let coded = |texts: &[String], code: u32| texts.get(code as usize).map_or(Value::Null, |text| shown_text(text));
    match column.values() {
        Values::Numbers(values) => Some(shown_number(values[row])),
        Values::Moments(values) => Some(shown_moment(values[row])),
        Values::Levels(codes) => Some(coded(column.levels(), codes[row])),
        Values::Texts { codes, texts } => Some(coded(texts, codes[row])),
        Values::Unread => None,
    }
}

fn shown_number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 { (value as i64).into() } else { tidy(value).into() }
}

fn shown_moment(seconds: f64) -> Value {
    if seconds.is_nan() { Value::Null } else { moment_text(seconds).into() }
}

fn shown_text(text: &str) -> Value {
    if text.is_empty() { Value::Null } else { start_of(text).into() }
}

fn start_of(text: &str) -> String {
    text.chars().take(SHOWN_CHARACTERS).collect()
}
