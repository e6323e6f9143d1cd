//! The right answers for a set of rows, and how much each row counts.

use super::Probabilities;

#[derive(Clone, Debug)]
pub struct Truth {
    pub labels: Vec<u32>,
    /// A resample of the rows is a change of weights; 0 leaves a row out.
    pub weights: Vec<f32>,
    pub classes: usize,
    /// The class that counts as a finding, where there are two.
    pub positive: usize,
}

impl Truth {
    pub fn new(labels: Vec<u32>, weights: Vec<f32>, classes: usize, positive: usize) -> Self {
        assert_eq!(labels.len(), weights.len());
        Self { labels, weights, classes, positive }
    }

    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    /// The same answers for some of the rows.
    pub fn select(&self, rows: &[u32]) -> Self {
        let (labels, weights) = rows.iter().map(|&row| (self.labels[row as usize], self.weights[row as usize])).unzip();
        Self { labels, weights, ..*self }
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
