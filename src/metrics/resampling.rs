//! The variance of any score, by the double-or-nothing bootstrap: in each resample every row, or
//! every group, counts twice or not at all.
//!
//! A large table is thinned first. A row that stands for r rows then counts r ± √r times, which
//! has the mean and the variance that those r rows would have had together.

use rand::RngExt;
use rayon::prelude::*;

use super::Truth;
use crate::compute::Seed;

/// About how many rows × scored classes are resampled.
const MOST_CELLS: usize = 8000;
/// A class keeps this many rows or groups, however many classes there are.
const FEWEST_KEPT: usize = 40;
const RESAMPLES: usize = 200;

pub struct Resampling {
    /// The rows that are kept, ascending.
    pub rows: Vec<u32>,
    /// For those rows, with weights that make up for the others.
    pub truth: Truth,
    /// For each of them, its unit and the share by which a resample moves its weight.
    steps: Vec<(u32, f32)>,
    units: usize,
    seed: Seed,
}

impl Resampling {
    pub fn new(truth: &Truth, seed: Seed) -> Self {
        let (units, count) = truth.units();
        let class_rows = truth.class_rows();
        // A group is thinned as its rarest class is.
        let mut strata = vec![None; count];
        for (&unit, &label) in units.iter().zip(&truth.labels) {
            let stratum = strata[unit as usize].get_or_insert(label as usize);
            *stratum = std::cmp::min_by_key(*stratum, label as usize, |&class| (class_rows[class], class));
        }
        let mut sizes = vec![0; truth.classes];
        strata.iter().flatten().for_each(|&stratum| sizes[stratum] += 1);
        let most = (MOST_CELLS / (truth.classes * truth.scored_classes().len())).max(FEWEST_KEPT);
        let mut random = seed.named("thinning").generator();
        let stands_for = |stratum: &Option<usize>| {
            let times = (sizes[(*stratum)?] as f32 / most as f32).max(1.0);
            (random.random::<f32>() * times < 1.0).then_some(times)
        };
        let times: Vec<Option<f32>> = strata.iter().map(stands_for).collect();
        let kept = (0..).zip(&units).filter_map(|(row, &unit)| Some((row, (unit, times[unit as usize]?))));
        let (rows, mut steps): (Vec<u32>, Vec<(u32, f32)>) = kept.unzip();
        let mut truth = truth.select(&rows);
        for (weight, (_, times)) in truth.weights.iter_mut().zip(&mut steps) {
            *weight *= *times;
            *times = times.sqrt().recip();
        }
        Self { rows, truth, steps, units: count, seed }
    }

    /// The variance of each of `scores`, which takes weights for [`Self::rows`].
    /// A resample that cannot give a score is passed over for that score.
    pub fn variances(&self, scores: impl Fn(&[f32]) -> Vec<Option<f64>> + Sync) -> Vec<f64> {
        let resampled: Vec<_> = (0..RESAMPLES).into_par_iter().map(|index| scores(&self.weights(index))).collect();
        let variance = |(at, centre): (usize, Option<f64>)| {
            let squares = resampled.iter().filter_map(|scores| Some((scores[at]? - centre?).powi(2)));
            super::confusion::mean(squares).unwrap_or(0.0)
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
