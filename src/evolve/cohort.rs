//! The rows of an experiment: the weight, group and time of each, those that cannot be used, and
//! those that are locked away for a test.

use std::sync::Arc;

use super::task::positive_class;
use super::{Params, SettingsError};
use crate::compute::Seed;
use crate::data::{Column, Labelled, Table, Values, counted, quoted};
use crate::features::folds;
use crate::metrics::Truth;

#[derive(Debug)]
pub struct Cohort {
    pub table: Table,
    /// Each row's place among the data rows of its file, from 1.
    pub rows: Vec<u32>,
    /// With the weights as the file gives them.
    pub truth: Truth,
    pub times: Option<Vec<f64>>,
}

impl Cohort {
    /// The rows that have a time and a weight above 0, where those are asked for.
    pub fn new(data: Labelled, params: &Params, notes: &mut Vec<String>) -> Result<Self, SettingsError> {
        let Labelled { table, classes, labels, rows, .. } = data;
        let column =
            |name: &Option<String>| table.columns().iter().find(|column| Some(column.name()) == name.as_deref());
        let weights = column(&params.weight_column).map(weights).transpose()?;
        let times = column(&params.time_column).map(|column| numbers(column, "time_column")).transpose()?;
        let groups = column(&params.group_column).map(|column| Arc::from(column.groups()));
        let mut truth = Truth::new(labels, weights.unwrap_or(vec![1.0; rows.len()]), classes.len(), 0).grouped(groups);
        let mut is_usable = vec![true; rows.len()];
        let mut leave_out = |column: &Option<String>, reason: &str, is_unusable: &dyn Fn(usize) -> bool| {
            let unusable: Vec<usize> = (0..rows.len()).filter(|&row| is_usable[row] && is_unusable(row)).collect();
            unusable.iter().for_each(|&row| is_usable[row] = false);
            if let Some(column) = column.as_ref().filter(|_| !unusable.is_empty()) {
                notes.push(format!("Left out {} with {reason} in {}.", counted(unusable.len(), "row"), quoted(column)));
            }
        };
        leave_out(&params.weight_column, "a gap", &|row| truth.weights[row].is_nan());
        leave_out(&params.weight_column, "a weight of 0", &|row| truth.weights[row] == 0.0);
        leave_out(&params.time_column, "a gap", &|row| times.as_ref().is_some_and(|times| times[row].is_nan()));
        let mut counts = vec![0; classes.len()];
        truth.labels.iter().zip(&is_usable).for_each(|(&label, &kept)| counts[label as usize] += usize::from(kept));
        truth.positive = match &params.positive_class {
            Some(name) => positive_class(name, &classes)?,
            None => usize::from(counts[1] <= counts[0]),
        };
        let all = Self { table, rows, truth, times };
        Ok(if is_usable.contains(&false) { all.select(&is_usable) } else { all })
    }

    /// The rows to search on, and about `fraction` of them to test on: the latest where there are
    /// times, and else a stratified sample. No group is on both sides.
    pub fn hold_out(&self, fraction: f64, seed: Seed, notes: &mut Vec<String>) -> Result<[Self; 2], SettingsError> {
        let (rows, groups) = (self.truth.rows(), self.truth.groups.as_deref());
        let all: Vec<u32> = (0..rows as u32).collect();
        let sides = match &self.times {
            Some(times) => folds::forward(times, groups, 1.0 - fraction, 1).pop().unwrap_or_default(),
            None => {
                // The fewer the parts, the better groups can be balanced among them.
                let taken = |parts: usize| (fraction * parts as f64).round();
                let is_close = |&parts: &usize| (taken(parts) / parts as f64 / fraction - 1.0).abs() < 0.02;
                let parts = (2..100).find(is_close).unwrap_or(100);
                let dealt = folds::deal(&self.truth.labels, groups, &all, parts, seed);
                // A rare class lies in neighbouring parts, so the ones to take are spread evenly.
                let taken_up_to = |part: u32| part as usize * taken(parts) as usize / parts;
                let is_taken = |&row: &u32| taken_up_to(dealt[row as usize] + 1) > taken_up_to(dealt[row as usize]);
                all.into_iter().partition(is_taken)
            }
        };
        if sides.0.is_empty() || sides.1.is_empty() {
            let problem = "there are too few rows, groups or distinct times to set that share aside";
            return Err(SettingsError::new("holdout_fraction", problem));
        }
        notes.push(format!(
            "Set {} aside to test on. The model has not learned from them.",
            counted(sides.0.len(), "row")
        ));
        if let unused @ 1.. = rows - sides.0.len() - sides.1.len() {
            notes.push(format!(
                "Left out {} that come after the test set begins and belong to groups that began before it.",
                counted(unused, "row")
            ));
        }
        Ok([sides.1, sides.0].map(|side| {
            let mut is_kept = vec![false; rows];
            side.iter().for_each(|&row| is_kept[row as usize] = true);
            self.select(&is_kept)
        }))
    }

    fn select(&self, is_kept: &[bool]) -> Self {
        let kept: Vec<u32> = (0..).zip(is_kept).filter_map(|(row, kept)| kept.then_some(row)).collect();
        Self {
            table: self.table.select(is_kept),
            rows: kept.iter().map(|&row| self.rows[row as usize]).collect(),
            truth: self.truth.select(&kept),
            times: self.times.as_ref().map(|times| kept.iter().map(|&row| times[row as usize]).collect()),
        }
    }
}

fn numbers(column: &Column, setting: &str) -> Result<Vec<f64>, SettingsError> {
    match column.values() {
        Values::Numbers(values) | Values::Moments(values) => Ok(values.clone()),
        _ => Err(SettingsError::new(setting, format!("{} holds neither numbers nor dates", quoted(column.name())))),
    }
}

fn weights(column: &Column) -> Result<Vec<f32>, SettingsError> {
    let weights = numbers(column, "weight_column")?;
    if weights.iter().any(|&weight| weight < 0.0) {
        return Err(SettingsError::new("weight_column", "a weight cannot be negative"));
    }
    Ok(weights.iter().map(|&weight| weight as f32).collect())
}
