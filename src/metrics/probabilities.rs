//! Class probabilities for a set of rows.

use serde::{Deserialize, Serialize};

/// Stored class by class, so that mixing and scoring run over contiguous rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probabilities {
    rows: usize,
    classes: usize,
    values: Vec<f32>,
}

impl Probabilities {
    pub fn zeros(rows: usize, classes: usize) -> Self {
        Self { rows, classes, values: vec![0.0; rows * classes] }
    }

    /// From `classes` runs of one value for each row.
    pub fn from_classes(values: Vec<f32>, classes: usize) -> Self {
        assert_eq!(values.len() % classes, 0);
        Self { rows: values.len() / classes, classes, values }
    }

    /// From rows of `classes` non-negative shares each, scaled here to sum to 1.
    pub fn from_rows(shares: &[f32], classes: usize) -> Self {
        let mut result = Self::zeros(shares.len() / classes, classes);
        for (row, shares) in shares.chunks_exact(classes).enumerate() {
            let scale = shares.iter().sum::<f32>().recip();
            for (class, share) in shares.iter().enumerate() {
                result.values[class * result.rows + row] = share * scale;
            }
        }
        result
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn classes(&self) -> usize {
        self.classes
    }

    pub fn get(&self, row: usize, class: usize) -> f32 {
        self.class(class)[row]
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f32> + '_ {
        (0..self.classes).map(move |class| self.get(row, class))
    }

    pub fn class(&self, class: usize) -> &[f32] {
        &self.values[class * self.rows..][..self.rows]
    }

    pub fn class_mut(&mut self, class: usize) -> &mut [f32] {
        &mut self.values[class * self.rows..][..self.rows]
    }

    /// Every value, class by class.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }
}
