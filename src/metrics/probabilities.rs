//! Class probabilities for a set of rows.

use serde::{Deserialize, Serialize};

use crate::compute::{vector, vectorised};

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

    pub fn select(&self, rows: &[u32]) -> Self {
        let values = (0..self.classes).flat_map(|class| rows.iter().map(move |&row| self.get(row as usize, class)));
        Self::from_classes(values.collect(), self.classes)
    }

    /// The rows of `parts`, one part after another.
    pub fn concatenate(parts: &[Self], classes: usize) -> Self {
        let values = (0..classes).flat_map(|class| parts.iter().flat_map(move |part| part.class(class)));
        Self::from_classes(values.copied().collect(), classes)
    }

    /// The sum of `parts`, each scaled by its weight. There is at least one.
    pub fn mix<P: std::borrow::Borrow<Self>>(parts: impl IntoIterator<Item = (P, f32)>) -> Self {
        let mut parts = parts.into_iter().peekable();
        let first = parts.peek().expect("a mix has a part").0.borrow();
        let mut mixed = Self::zeros(first.rows, first.classes);
        for (part, weight) in parts {
            add_scaled(&mut mixed.values, weight, &part.borrow().values);
        }
        mixed
    }

    /// Takes from `other` the rows that have a positive weight.
    pub fn replace_rows(&mut self, weights: &[f32], other: &Self) {
        for class in 0..self.classes {
            for ((own, &other), &weight) in self.class_mut(class).iter_mut().zip(other.class(class)).zip(weights) {
                *own = if weight > 0.0 { other } else { *own };
            }
        }
    }

    /// Gives every class the same share in a row that holds anything but probabilities.
    pub fn level_unsound_rows(&mut self) {
        // Rounding can take a sum of shares a little past 1.
        let is_sound = |value: f32| (0.0..=1.001).contains(&value);
        if self.values.iter().fold(true, |all, &value| all & is_sound(value)) {
            return;
        }
        for row in 0..self.rows {
            if !self.row(row).all(is_sound) {
                self.values[row..].iter_mut().step_by(self.rows).for_each(|value| *value = 1.0 / self.classes as f32);
            }
        }
    }

    /// Scales each row to sum to 1.
    pub fn normalise(&mut self) {
        let mut totals = vec![0.0; self.rows];
        for class in 0..self.classes {
            add_scaled(&mut totals, 1.0, self.class(class));
        }
        for class in 0..self.classes {
            self.class_mut(class).iter_mut().zip(&totals).for_each(|(value, total)| *value /= total);
        }
    }
}

vectorised! {
    fn add_scaled(total: &mut [f32], scale: f32, values: &[f32]) {
        vector::add_scaled(total, scale, values);
    }
}
