//! The variance of any score, by the double-or-nothing bootstrap: in each resample every row, or
//! every group, counts twice or not at all.
//!
//! A large table is thinned first. A row that stands for r rows then counts r ± √r times, which
//! has the mean and the variance that those r rows would have had together.

use rand::RngExt;
use rayon::prelude::*;

use super::Truth;
use super::confusion::mean;
use super::interval::small_sample_factor;
use crate::compute::{Generator, Seed};

/// About how many units × scored classes are resampled.
const MOST_CELLS: usize = 8000;
/// A class keeps this many units, however many classes there are.
const FEWEST_KEPT: usize = 40;
/// Beyond this many rows × scored classes, large groups are thinned inside too. That errs towards wide intervals.
const MOST_GROUPED_CELLS: usize = 40_000;
/// Rows × scored classes × resamples.
const WORK: usize = 1_600_000;

pub struct Resampling {
    /// The rows that are kept, ascending.
    pub rows: Vec<u32>,
    /// For those rows, with weights that make up for the others.
    pub truth: Truth,
    /// For each of them, its unit and the share by which a resample moves its weight.
    steps: Vec<(u32, f32)>,
    units: usize,
    factor: f64,
    seed: Seed,
}

impl Resampling {
    pub fn new(truth: &Truth, seed: Seed) -> Self {
        let (units, count) = truth.units();
        let (scored, mut random) = (truth.scored_classes().len(), seed.named("thinning").generator());
        let most = |cells: usize| (cells / (truth.classes * scored)).max(FEWEST_KEPT);
        // A group is thinned as its rarest class is.
        let (class_rows, mut strata) = (truth.class_rows(), vec![None; count]);
        for (&unit, &label) in units.iter().zip(&truth.labels) {
            let stratum = strata[unit as usize].get_or_insert(label);
            *stratum = std::cmp::min_by_key(*stratum, label, |&class| (class_rows[class as usize], class));
        }
        let strata: Vec<_> = strata.into_iter().flatten().zip(truth.unit_totals(|_| 1.0)).collect();
        let unit_times = thin(&strata, truth.classes, most(MOST_CELLS), &mut random);
        let of_kept_units: Vec<usize> =
            (0..truth.rows()).filter(|&row| unit_times[units[row] as usize] > 0.0).collect();
        let strata: Vec<_> =
            of_kept_units.iter().map(|&row| (truth.labels[row], f64::from(truth.weights[row]))).collect();
        let most_rows = if truth.groups.is_some() { most(MOST_GROUPED_CELLS) } else { usize::MAX };
        let row_times = thin(&strata, truth.classes, most_rows, &mut random);
        let (mut rows, mut weights, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (row, row_times) in of_kept_units.into_iter().zip(row_times).filter(|kept| kept.1 > 0.0) {
            let times = unit_times[units[row] as usize];
            rows.push(row as u32);
            weights.push(truth.weights[row] * times * row_times);
            steps.push((units[row], times.sqrt().recip()));
        }
        let factor = small_sample_factor(truth.observations());
        Self { truth: Truth { weights, ..truth.select(&rows) }, rows, steps, units: count, factor, seed }
    }

    /// The variance of each of `scores`, which takes weights for [`Self::rows`].
    /// A resample that cannot give a score is passed over for that score.
    pub fn variances(&self, scores: impl Fn(&[f32]) -> Vec<Option<f64>> + Sync) -> Vec<f64> {
        let count = (WORK / (self.rows.len() * self.truth.scored_classes().len()).max(1)).clamp(40, 200);
        let resampled: Vec<_> = (0..count).into_par_iter().map(|index| scores(&self.weights(index))).collect();
        let variance = |(at, centre): (usize, Option<f64>)| {
            let squares = resampled.iter().filter_map(|scores| Some((scores[at]? - centre?).powi(2)));
            self.factor * mean(squares).unwrap_or(0.0)
        };
        scores(&self.truth.weights).into_iter().enumerate().map(variance).collect()
    }

    fn weights(&self, index: usize) -> Vec<f32> {
        let mut random = self.seed.at(index as u64).generator();
        let coins: Vec<u64> = (0..self.units.div_ceil(64)).map(|_| random.random()).collect();
        let moved = |(weight, &(unit, step)): (&f32, &(u32, f32))| {
            let sign = (coins[unit as usize / 64] >> (unit % 64) & 1) as f32 * 2.0 - 1.0;
            weight * (1.0 + sign * step)
        };
        self.truth.weights.iter().zip(&self.steps).map(moved).collect()
    }
}

/// Keeps about `most` of the items of each class, each with a chance in proportion to its weight.
/// Gives how many items each stands for, which is 0 for those left out.
fn thin(items: &[(u32, f64)], classes: usize, most: usize, random: &mut Generator) -> Vec<f32> {
    let mut totals = vec![(0, 0.0); classes];
    for &(class, weight) in items {
        let total = &mut totals[class as usize];
        *total = (total.0 + 1, total.1 + weight);
    }
    let stands_for = |&(class, weight): &(u32, f64)| {
        let (count, total) = totals[class as usize];
        let chance = if count <= most { 1.0 } else { (most as f64 * weight / total).min(1.0) };
        if random.random::<f64>() < chance { chance.recip() as f32 } else { 0.0 }
    };
    items.iter().map(stands_for).collect()
}
