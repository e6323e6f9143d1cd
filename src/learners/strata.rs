//! Rows in the order of their classes, and bounded samples of them that keep the rare classes.

use std::ops::Range;

use rand::seq::SliceRandom;

use super::Problem;
use crate::compute::{Seed, spaced};

#[derive(Clone, Debug)]
pub struct Strata {
    pub rows: Vec<u32>,
    /// The weight of each of `rows`.
    pub weights: Vec<f32>,
    /// Where each class starts, and where the last one ends.
    starts: Vec<usize>,
}

impl Strata {
    pub fn of(problem: &Problem) -> Self {
        Self::new(problem.rows, problem.labels, problem.weights, problem.classes)
    }

    /// `rows` are indices into `labels` and `weights`.
    pub fn new(rows: &[u32], labels: &[u32], weights: &[f32], classes: usize) -> Self {
        let mut starts = vec![0; classes + 1];
        for &row in rows {
            starts[labels[row as usize] as usize + 1] += 1;
        }
        for class in 0..classes {
            starts[class + 1] += starts[class];
        }
        let (mut next, mut sorted) = (starts.clone(), vec![0; rows.len()]);
        for &row in rows {
            let next = &mut next[labels[row as usize] as usize];
            sorted[*next] = row;
            *next += 1;
        }
        Self { weights: sorted.iter().map(|&row| weights[row as usize]).collect(), rows: sorted, starts }
    }

    pub fn classes(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where the rows of a class are.
    pub fn span(&self, class: usize) -> Range<usize> {
        self.starts[class]..self.starts[class + 1]
    }

    pub fn labels(&self) -> Vec<u32> {
        (0..self.classes()).flat_map(|class| self.span(class).map(move |_| class as u32)).collect()
    }

    /// About `limit` rows at most, evenly spaced within each class, with their weights raised to stand
    /// for the rest. A class keeps its share of the limit, or a quarter of an equal share if that is more.
    pub fn thinned(self, limit: usize) -> Self {
        if self.rows.len() <= limit {
            return self;
        }
        let mut kept = Self { rows: Vec::new(), weights: Vec::new(), starts: vec![0] };
        for class in 0..self.classes() {
            let span = self.span(class);
            let quota = (limit * span.len() / self.rows.len()).max(limit / 4 / self.classes()).max(1).min(span.len());
            for at in spaced(span.len(), quota).map(|at| span.start + at) {
                kept.rows.push(self.rows[at]);
                kept.weights.push(self.weights[at] * (span.len() as f32 / quota as f32));
            }
            kept.starts.push(kept.rows.len());
        }
        kept
    }

    /// The rows and their weights, in a random order in which every stretch has the shares of the classes.
    pub fn shuffled(self, seed: Seed) -> (Vec<u32>, Vec<f32>) {
        let (mut random, mut turns) = (seed.generator(), Vec::with_capacity(self.rows.len()));
        for class in 0..self.classes() {
            let mut members: Vec<usize> = self.span(class).collect();
            members.shuffle(&mut random);
            let gap = self.rows.len() as f32 / members.len() as f32;
            turns.extend(members.into_iter().enumerate().map(|(rank, at)| ((rank as f32 + 0.5) * gap, at)));
        }
        turns.sort_by(|a, b| a.0.total_cmp(&b.0));
        turns.into_iter().map(|(_, at)| (self.rows[at], self.weights[at])).unzip()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_rare_class_whole_and_the_weight_of_each_class() {
        let rows: Vec<u32> = (0..1000).collect();
        let labels: Vec<u32> = rows.iter().map(|row| if row % 200 == 7 { 0 } else { 2 }).collect();
        let kept = Strata::new(&rows, &labels, &[2.0; 1000], 3).thinned(100);
        assert_eq!(kept.rows[kept.span(0)], [7, 207, 407, 607, 807]);
        assert_eq!((kept.span(1).len(), kept.span(2).len()), (0, 99));
        assert!((kept.weights[kept.span(2)].iter().sum::<f32>() - 1990.0).abs() < 0.01);
        assert_eq!(kept.labels(), kept.rows.iter().map(|&row| labels[row as usize]).collect::<Vec<_>>());
    }
}
