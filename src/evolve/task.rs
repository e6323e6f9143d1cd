//! The problem that a search works on: the encoded table, the classes, and the settings.

use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;

use super::cohort::Cohort;
use super::training::past_share;
use super::{Params, SearchError, SettingsError, latency, leaks};
use crate::compute::{Seed, Stop};
use crate::data::{self, DataError, Labelled, Limits, ReadOptions, Roles, Source, Table, counted, quoted_list};
use crate::features::{Encoder, FeatureKind, Frame, correlation, folds};
use crate::metrics::{Method, Truth};
use crate::model::{ColumnFacts, Provenance};

/// Learners square and divide weights in `f32`, so a row counts for no less than this share of the mean.
const LEAST_WEIGHT: f32 = 1e-9;
const FEWEST_LATER_UNITS: usize = 8;

pub const NO_FEATURES: &str =
    "no other column is left to predict it from: each is ignored, filtered out, constant or an identifier";

#[derive(Debug)]
pub struct Task {
    pub params: Params,
    pub encoder: Encoder,
    /// What one row costs any model apart from its members, and what their prices may then add up to.
    pub fixed_cost: Duration,
    pub room: Duration,
    pub frame: Arc<Frame>,
    pub classes: Vec<String>,
    /// For every row of the frame, with weights scaled to a mean of 1.
    pub truth: Truth,
    /// For every row of the frame: its weight as the file gives it, its place there from 1, and its time.
    pub weights: Vec<f32>,
    pub rows: Vec<u32>,
    pub times: Option<Vec<f64>>,
    /// Rows for the final evaluation alone.
    pub locked: Option<Cohort>,
    pub provenance: Provenance,
    pub notes: Vec<String>,
}

impl Task {
    pub fn new(mut data: Labelled, params: Params, stop: &Stop) -> Result<Self, SearchError> {
        let (classes, sha256, mut notes) = (data.classes.clone(), data.sha256.clone(), std::mem::take(&mut data.notes));
        let (mut cohort, mut locked) = (Cohort::new(data, &params, &mut notes)?, None);
        if let Some(fraction) = params.holdout_fraction {
            let [searched, tested] = cohort.hold_out(fraction, Seed(params.seed).named("holdout"), &mut notes)?;
            (cohort, locked) = (searched, Some(tested));
        }
        let Cohort { table, rows, mut truth, times } = cohort;
        check_rows(&truth, times.as_deref(), params.folds)?;
        let (encoder, frame) = encode(&table, &params, &mut notes, stop);
        if frame.features().is_empty() {
            return Err(SettingsError::new("target", NO_FEATURES).into());
        }
        let provenance = provenance(&table, &encoder, &truth, &params, sha256);
        drop(table);
        notes.extend(encoder.notes());
        // Bins are made on first use. Making them now keeps the first fits from queueing for them.
        let _ = frame.features().par_iter().try_for_each(|feature| stop.check().map(|()| _ = feature.bins()));
        for (class, count) in classes.iter().zip(truth.class_rows()).filter(|&(_, count)| count < params.folds.max(5)) {
            let rows = counted(count, "row");
            notes.push(format!(
                "The class \"{class}\" has only {rows}. It is kept, but can hardly be learned or scored."
            ));
        }
        let weights = truth.weights.clone();
        let mean = weights.iter().map(|&weight| f64::from(weight)).sum::<f64>() / weights.len() as f64;
        truth.weights.iter_mut().for_each(|weight| *weight = ((f64::from(*weight) / mean) as f32).max(LEAST_WEIGHT));
        notes.extend(leaks::notes(&encoder, &frame, &truth, Seed(params.seed).named("leaks")));
        let (frame, fixed_cost) = (Arc::new(frame), latency::fixed_cost(&params, &encoder, classes.len(), stop)?);
        let room = latency::limit(&params).map_or(latency::UNLIMITED, |limit| limit.saturating_sub(fixed_cost));
        Ok(Self {
            params,
            encoder,
            fixed_cost,
            room,
            frame,
            classes,
            truth,
            weights,
            rows,
            times,
            locked,
            provenance,
            notes,
        })
    }

    /// The file needs the target, and the columns of weights and groups if the settings name them.
    pub fn lock_test_set(&mut self, source: Source, options: &ReadOptions, limits: &Limits) -> data::Result<()> {
        let Params { target, weight_column, group_column, .. } = &self.params;
        let roles = Roles { weight: weight_column.as_deref(), group: group_column.as_deref(), by: None };
        let test = data::read_answers(source, options, limits, self.encoder.schema(), target, &self.classes, &roles)?;
        if test.sha256 == self.provenance.data_sha256 {
            return Err(DataError::TrainingFile);
        }
        self.notes.extend(test.notes.iter().map(|note| format!("In the test set: {note}")));
        let truth = Truth::new(test.labels, test.weights, self.classes.len(), self.truth.positive).grouped(test.groups);
        self.locked = Some(Cohort { table: test.table, rows: test.rows, truth, times: None });
        Ok(())
    }

    pub fn seed(&self, part: &str) -> Seed {
        Seed(self.params.seed).named(part)
    }

    /// How its out-of-fold predictions come about.
    pub fn method(&self) -> Method {
        if self.times.is_some() { Method::ForwardValidation } else { Method::ReplayedSelection }
    }

    pub fn feature_count(&self) -> usize {
        self.frame.features().len()
    }
}

/// What a profile cannot tell: whether the rows that are left can be split and learned from.
fn check_rows(truth: &Truth, times: Option<&[f64]>, folds: usize) -> Result<(), SettingsError> {
    let has_two_classes = |truth: &Truth| truth.class_rows().iter().filter(|&&rows| rows > 0).count() > 1;
    if !has_two_classes(truth) {
        return Err(SettingsError::new("target", "the rows that are left to learn from have fewer than two classes"));
    }
    if truth.units().1 < 2 {
        return Err(SettingsError::new("group_column", "the rows that are left to learn from are all of one group"));
    }
    let Some(times) = times else { return Ok(()) };
    let later = folds::forward(times, truth.groups.as_deref(), past_share(folds), 1).pop().unwrap_or_default().0;
    let later = truth.select(&later);
    if later.units().1 < FEWEST_LATER_UNITS || !has_two_classes(&later) {
        let problem = format!(
            "the later rows validate the model, so they need two classes and {FEWEST_LATER_UNITS} or more rows; \
             with a `group_column`, that many groups that begin late"
        );
        return Err(SettingsError::new("time_column", problem));
    }
    Ok(())
}

fn provenance(table: &Table, encoder: &Encoder, truth: &Truth, params: &Params, data_sha256: String) -> Provenance {
    let mut columns = table.columns().iter();
    let facts = |(name, kind): (&str, _)| {
        let missing = columns.find(|column| column.name() == name)?.gaps();
        Some(ColumnFacts { name: name.to_owned(), kind, missing })
    };
    let mut settings = serde_json::json!(params);
    if let Some(settings) = settings.as_object_mut() {
        settings.retain(|name, _| !["dataset_id", "test_dataset_id", "name"].contains(&name.as_str()));
    }
    Provenance {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        data_sha256,
        rows: truth.rows(),
        class_rows: truth.class_rows(),
        columns: encoder.schema().columns().filter_map(facts).collect(),
        settings,
    }
}

/// The place of `name` among the classes.
pub fn positive_class(name: &str, classes: &[String]) -> Result<usize, SettingsError> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let by_number = || classes.iter().position(|class| number(class).is_some_and(|value| number(name) == Some(value)));
    let found = classes.iter().position(|class| class.to_lowercase() == name.trim().to_lowercase()).or_else(by_number);
    found.ok_or_else(|| {
        SettingsError::new("positive_class", format!("the target's classes are \"{}\"", classes.join("\" and \"")))
    })
}

/// Encodes the columns that are neither ignored nor filtered out. The filters never see the target.
fn encode(table: &Table, params: &Params, notes: &mut Vec<String>, stop: &Stop) -> (Encoder, Frame) {
    let mut ignored: Vec<String> =
        params.ignore_columns.iter().chain(params.roles().map(|role| role.1)).cloned().collect();
    let fit = |ignored: &[String]| {
        let encoder = Encoder::fit(table, ignored);
        let frame = encoder.encode(table);
        (encoder, frame)
    };
    let mut leave_out = |ignored: &mut Vec<String>, columns: Vec<String>, reason: String| {
        if !columns.is_empty() {
            notes.push(format!("Left out for {reason}: {}.", quoted_list(&columns)));
        }
        ignored.extend(columns);
    };
    if let Some(most) = params.max_missing {
        let candidates = table.columns().iter().filter(|column| params.roles().all(|role| role.1 != column.name()));
        let sparse = candidates.filter(|column| column.gaps() as f64 > most * table.rows() as f64);
        leave_out(
            &mut ignored,
            sparse.map(|column| column.name().to_owned()).collect(),
            format!("a share of gaps above {most}"),
        );
    }
    let (encoder, frame) = fit(&ignored);
    let Some(limit) = params.max_correlation else { return (encoder, frame) };
    let plain = encoder
        .origins()
        .iter()
        .zip(frame.features())
        .filter(|(origin, _)| origin.kind == FeatureKind::Numeric && origin.name == origin.column);
    let (names, features): (Vec<_>, Vec<_>) = plain.map(|(origin, feature)| (&origin.column, &**feature)).unzip();
    let Ok(pairs) = correlation::redundant(&features, limit as f32, stop) else {
        notes.push("There was no time to apply `max_correlation`, so it left no column out.".to_owned());
        return (encoder, frame);
    };
    let repeats = pairs.into_iter().map(|(later, _)| names[later].clone());
    let count = ignored.len();
    leave_out(&mut ignored, repeats.collect(), format!("a correlation above {limit} with an earlier column"));
    if ignored.len() == count { (encoder, frame) } else { fit(&ignored) }
}
