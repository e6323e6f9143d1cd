//! The problem that a search works on: the encoded table, the classes, and the settings.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Params, SearchError, SettingsError};
use crate::compute::{Seed, Stop};
use crate::data::{Labelled, NO_LEVEL, Table, Values, quoted_list};
use crate::features::{Encoder, FeatureKind, Frame, correlation, folds};
use crate::metrics::Truth;

pub const NO_FEATURES: &str =
    "no other column is left to predict it from: each is ignored, filtered out, constant or an identifier";

#[derive(Debug)]
pub struct Task {
    pub params: Params,
    pub encoder: Encoder,
    pub frame: Arc<Frame>,
    pub classes: Vec<String>,
    /// For every row of the frame.
    pub truth: Truth,
    pub notes: Vec<String>,
}

impl Task {
    pub fn new(data: Labelled, params: Params, stop: &Stop) -> Result<Self, SearchError> {
        let Labelled { table, classes, labels, mut notes } = data;
        let (encoder, frame) = encode(&table, &params, &mut notes);
        drop(table);
        if frame.features().is_empty() {
            return Err(SettingsError::new("target", NO_FEATURES).into());
        }
        notes.extend(encoder.notes());
        // Bins are made on first use. Making them now keeps the first fits from queueing for them.
        let _ = frame.features().par_iter().try_for_each(|feature| stop.check().map(|()| _ = feature.bins()));
        let counts = folds::class_counts(&labels, &(0..labels.len() as u32).collect::<Vec<_>>(), classes.len());
        for (class, count) in classes.iter().zip(&counts).filter(|&(_, &count)| count < params.folds.max(5)) {
            let rows = if *count == 1 { "row" } else { "rows" };
            notes.push(format!(
                "The class \"{class}\" has only {count} {rows}. It is kept, but can hardly be learned or scored."
            ));
        }
        let positive = match &params.positive_class {
            Some(name) => positive_class(name, &classes)?,
            None => usize::from(counts[1] <= counts[0]),
        };
        let truth = Truth::new(labels, vec![1.0; frame.rows()], classes.len(), positive);
        Ok(Self { params, encoder, frame: Arc::new(frame), classes, truth, notes })
    }

    pub fn seed(&self, part: &str) -> Seed {
        Seed(self.params.seed).named(part)
    }

    pub fn feature_count(&self) -> usize {
        self.frame.features().len()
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
fn encode(table: &Table, params: &Params, notes: &mut Vec<String>) -> (Encoder, Frame) {
    let mut ignored = params.ignore_columns.clone();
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
        let sparse = table.columns().iter().filter(|column| gaps(column.values()) as f64 > most * table.rows() as f64);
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
    let repeats = correlation::redundant(&features, limit as f32).into_iter().map(|(later, _)| names[later].clone());
    let count = ignored.len();
    leave_out(&mut ignored, repeats.collect(), format!("a correlation above {limit} with an earlier column"));
    if ignored.len() == count { (encoder, frame) } else { fit(&ignored) }
}

fn gaps(values: &Values) -> usize {
    match values {
        Values::Numbers(values) | Values::Moments(values) => values.iter().filter(|value| value.is_nan()).count(),
        Values::Levels(codes) | Values::Texts { codes, .. } => codes.iter().filter(|&&code| code == NO_LEVEL).count(),
        Values::Unread => 0,
    }
}
