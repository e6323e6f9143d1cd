//! The right answers for a set of rows, how much each row counts, and which rows belong together.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Probabilities;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Truth {
    pub labels: Vec<u32>,
    /// A resample of the rows is a change of weights; 0 leaves a row out.
    pub weights: Vec<f32>,
    /// Rows with the same number are not independent: no split or resample parts them.
    pub groups: Option<Arc<[u32]>>,
    pub classes: usize,
    /// The class that counts as a finding, where there are two.
    pub positive: usize,
}

impl Truth {
    pub fn new(labels: Vec<u32>, weights: Vec<f32>, classes: usize, positive: usize) -> Self {
        assert_eq!(labels.len(), weights.len());
        Self { labels, weights, groups: None, classes, positive }
    }

    pub fn grouped(self, groups: Option<Arc<[u32]>>) -> Self {
        Self { groups, ..self }
    }

    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    /// How many rows have each class.
    pub fn class_rows(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes];
        self.labels.iter().for_each(|&label| counts[label as usize] += 1);
        counts
    }

    /// The independent observations, which are the groups or else the rows: that of each row, and their count.
    pub fn units(&self) -> (Vec<u32>, usize) {
        let Some(groups) = &self.groups else { return ((0..self.rows() as u32).collect(), self.rows()) };
        let mut numbers = HashMap::default();
        let unit = |group: &u32| {
            let next = numbers.len() as u32;
            *numbers.entry(*group).or_insert(next)
        };
        (groups.iter().map(unit).collect(), numbers.len())
    }

    /// How many independent rows of equal weight these are worth, by Kish's rule, with each group as one.
    pub fn observations(&self) -> f64 {
        let totals = self.unit_totals(|_| 1.0);

        totals.iter().sum::<f64>().powi(2)
            / totals.iter().map(|total| total * total).sum::<f64>().max(f64::MIN_POSITIVE)
    }

    /// How much higher the log likelihood is `after` than `before`, given the probability of each row's class.
    /// The rows count as the independent rows that would measure the mean gain as precisely: fewer, as far as
    /// weights differ and the rows of a group gain alike.
    pub fn gain(&self, before: &[f32], after: &[f32]) -> f64 {
        let ratio = |(before, after): (&f32, &f32)| f64::from((after.max(1e-9) / before.max(1e-9)).ln());
        let gains: Vec<f64> = before.iter().zip(after).map(ratio).collect();
        let sum = |term: &dyn Fn(f64) -> f64| {
            gains.iter().zip(&self.weights).map(|(&gain, &weight)| f64::from(weight) * term(gain)).sum::<f64>()
        };
        let total = sum(&|_| 1.0);
        let mean = sum(&|gain| gain) / total;
        let of_mean: f64 = self.unit_totals(|row| gains[row] - mean).iter().map(|sum| (sum / total).powi(2)).sum();
        let worth = sum(&|gain| (gain - mean).powi(2)) / total / of_mean;
        mean * worth.max(self.observations()).min(self.rows() as f64)
    }

    /// For each unit, the sum of weight × `term` over its rows.
    pub(super) fn unit_totals(&self, term: impl Fn(usize) -> f64) -> Vec<f64> {
        let (units, count) = self.units();
        let mut totals = vec![0.0; count];
        for (row, (&unit, &weight)) in units.iter().zip(&self.weights).enumerate() {
            totals[unit as usize] += f64::from(weight) * term(row);
        }
        totals
    }

    /// The same answers for some of the rows.
    pub fn select(&self, rows: &[u32]) -> Self {
        let (labels, weights) = rows.iter().map(|&row| (self.labels[row as usize], self.weights[row as usize])).unzip();
        let groups = self.groups.as_ref().map(|groups| rows.iter().map(|&row| groups[row as usize]).collect());
        Self { labels, weights, groups, ..*self }
    }

    /// The same answers, with no weight on the rows that `is_seen` refuses.
    pub fn masked(&self, is_seen: impl Fn(usize) -> bool) -> Self {
        let weights = self.weights.iter().enumerate().map(|(row, &weight)| if is_seen(row) { weight } else { 0.0 });
        Self { labels: self.labels.clone(), weights: weights.collect(), groups: self.groups.clone(), ..*self }
    }

    /// The probability given to each row's own class: all that log loss needs.
    pub fn hits(&self, predicted: &Probabilities) -> Vec<f32> {
        self.labels.iter().enumerate().map(|(row, &label)| predicted.get(row, label as usize)).collect()
    }

    /// The classes that one-against-the-rest metrics average over.
    pub(super) fn scored_classes(&self) -> std::ops::Range<usize> {
        if self.classes == 2 { self.positive..self.positive + 1 } else { 0..self.classes }
    }
}
