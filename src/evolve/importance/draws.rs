//! The rows that importance is measured on, in an order of which any beginning is a fair sample.
//! Rare classes carry much of the loss, so they are drawn more often and then count for less.

use foldhash::HashMap;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::seq::SliceRandom;

use crate::compute::Seed;
use crate::metrics::{Estimate, Truth};

const MOST_DRAWS: usize = 20_000;
/// Beyond this, more donors for the same rows hardly narrow an interval.
const DRAWS_PER_ROW: usize = 4;

/// Rows are named by their places among the split's scored rows.
#[derive(Clone, Copy)]
pub struct Draw {
    pub place: u32,
    /// The row whose value it takes.
    pub donor: u32,
    class: u32,
    weight: f32,
    /// The draws of one group, or else of one row, are not independent. Numbered as they first appear.
    cluster: u32,
    is_new_row: bool,
}

pub struct Draws {
    draws: Vec<Draw>,
    /// How many rows of each class have weight.
    class_rows: Vec<usize>,
    /// How many times more a mean over all rows varies than the rows show.
    widening: f64,
}

impl Draws {
    pub fn new(truth: &Truth, widening: f64, seed: Seed) -> Self {
        let (mut by_class, mut random) = (vec![Vec::new(); truth.classes], seed.generator());
        for place in (0..truth.rows()).filter(|&place| truth.weights[place] > 0.0) {
            by_class[truth.labels[place] as usize].push(place as u32);
        }
        let class_rows: Vec<usize> = by_class.iter().map(Vec::len).collect();
        let classes = WeightedIndex::new(class_rows.iter().map(|&rows| (rows as f64).sqrt()));
        let donors = WeightedIndex::new(truth.weights.iter().copied().map(f64::from));
        let (Ok(classes), Ok(donors)) = (classes, donors) else {
            return Self { draws: Vec::new(), class_rows, widening };
        };
        for places in &mut by_class {
            *places = places.partial_shuffle(&mut random, MOST_DRAWS).0.to_vec();
        }
        let (mut taken, mut clusters) = (vec![0; truth.classes], HashMap::default());
        let draw = |_| {
            let class = classes.sample(&mut random);
            let (turn, places) = (taken[class], &by_class[class]);
            taken[class] += 1;
            let (place, next) = (places[turn % places.len()], clusters.len() as u32);
            let group = truth.groups.as_ref().map_or(place, |groups| groups[place as usize]);
            Draw {
                place,
                donor: donors.sample(&mut random) as u32,
                class: class as u32,
                weight: truth.weights[place as usize],
                cluster: *clusters.entry(group).or_insert(next),
                is_new_row: turn < places.len(),
            }
        };
        let count = MOST_DRAWS.min(DRAWS_PER_ROW * class_rows.iter().sum::<usize>());
        Self { draws: (0..count).map(draw).collect(), class_rows, widening }
    }

    pub fn len(&self) -> usize {
        self.draws.len()
    }

    pub fn get(&self, draw: u32) -> Draw {
        self.draws[draw as usize]
    }

    pub fn population(&self) -> usize {
        self.class_rows.iter().sum()
    }

    /// The mean over the rows of something seen in the first `count` draws, where it is 0 unless `values`
    /// lists the draw; and how many rows those were. None unless they span two clusters.
    ///
    /// The interval is Student's, from the cluster-robust standard error of a weighted mean.
    pub fn mean(&self, count: usize, values: &[(u32, f32)]) -> Option<(Estimate, usize)> {
        let (draws, mut drawn) = (&self.draws[..count], vec![0.0; self.class_rows.len()]);
        draws.iter().for_each(|draw| drawn[draw.class as usize] += 1.0);
        let stands_for: Vec<f64> =
            self.class_rows.iter().zip(drawn).map(|(&rows, drawn)| rows as f64 / drawn).collect();
        let weight_of = |draw: &Draw| f64::from(draw.weight) * stands_for[draw.class as usize];
        let clusters = draws.iter().map(|draw| draw.cluster as usize + 1).max().filter(|&clusters| clusters > 1)?;
        let (mut weights, mut sums) = (vec![0.0; clusters], vec![0.0; clusters]);
        draws.iter().for_each(|draw| weights[draw.cluster as usize] += weight_of(draw));
        for (draw, value) in values.iter().map(|&(draw, value)| (self.get(draw), f64::from(value))) {
            sums[draw.cluster as usize] += weight_of(&draw) * value;
        }
        let (total, freedom) = (weights.iter().sum::<f64>(), clusters as f64 - 1.0);
        let value = sums.iter().sum::<f64>() / total;
        let squares: f64 = sums.iter().zip(&weights).map(|(sum, weight)| (sum - weight * value).powi(2)).sum();
        let rows = draws.iter().filter(|draw| draw.is_new_row).count();
        // The luck of drawing only some of the rows is all in plain sight.
        let widening = 1.0 + (self.widening - 1.0) * rows as f64 / self.population() as f64;
        let margin = student_quantile(freedom) * (widening * squares * clusters as f64 / freedom).sqrt() / total;
        Some((Estimate { value, low: value - margin, high: value + margin }, rows))
    }
}

/// The 97.5th centile of Student's t, to within 1%.
fn student_quantile(freedom: f64) -> f64 {
    1.96 + 2.373 / freedom + 2.82 / freedom.powi(2) + 2.55 / freedom.powi(3) + 3.0 / freedom.powi(5)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn the_quantiles_are_those_of_the_tables() {
        for (freedom, expected) in [(1.0, 12.706), (2.0, 4.303), (5.0, 2.571), (30.0, 2.042)] {
            assert!((student_quantile(freedom) / expected - 1.0).abs() < 0.01);
        }
    }

    /// Each group of 6 rows shares a class, a weight and a value. One in five is of the class that has weight 3
    /// and a mean of 2; the others have weight 1 and a mean of 0. So the weighted mean is 1.2 / 1.4.
    fn covers(seed: u64, is_grouped: bool) -> bool {
        let mut random = Seed(seed).generator();
        let groups: Vec<(u32, f32)> = (0..100).map(|_| (random.random_bool(0.2).into(), random.random())).collect();
        let labels: Vec<u32> = (0..600).map(|row| groups[row / 6].0).collect();
        let weights = labels.iter().map(|&label| 1.0 + 2.0 * label as f32).collect();
        let truth =
            Truth::new(labels, weights, 2, 1).grouped(is_grouped.then(|| (0..600).map(|row| row / 6).collect()));
        let draws = Draws::new(&truth, 1.0, Seed(seed).named("draws"));
        let value = |(label, luck): (u32, f32)| 2.0 * label as f32 + 4.0 * (luck - 0.5);
        let values: Vec<_> = (0..500).map(|draw| (draw, value(groups[draws.get(draw).place as usize / 6]))).collect();
        let (estimate, _) = draws.mean(500, &values).unwrap();
        (estimate.low..estimate.high).contains(&(1.2 / 1.4))
    }

    #[test]
    fn intervals_cover_the_weighted_mean_only_if_they_know_of_the_groups() {
        let covered = |is_grouped| (0..300).filter(|&seed| covers(seed, is_grouped)).count();
        assert!((272..=296).contains(&covered(true)), "{}", covered(true));
        assert!(covered(false) < 240);
    }
}
