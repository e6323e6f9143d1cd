//! Greedy selection: grows an ensemble one learner at a time, with repeats allowed.

use std::sync::Arc;

use super::fitness::Judge;
use super::genes::Gene;
use super::genome::Genome;
use crate::compute::vector::{LANES, add_scaled, ln};
use crate::compute::vectorised;
use crate::features::relevance::ranked;
use crate::metrics::Truth;

/// Log loss is the cheapest guide. Under another fitness it picks this many finalists for each place.
const FINALISTS: usize = 3;

/// Beyond this many predictions, scoring finalists takes too long and log loss decides alone.
const MOST_SCORED: usize = 50_000;

/// About how many passes over the rows one place takes.
pub fn passes(pool: usize, judge: &Judge) -> usize {
    pool + if has_finalists(judge) { 64 * FINALISTS * judge.archive.split.truth.classes } else { 0 }
}

fn has_finalists(judge: &Judge) -> bool {
    let truth = &judge.archive.split.truth;
    !judge.is_plain_log_loss() && truth.rows() * truth.classes <= MOST_SCORED
}

/// Adds to `genome` the best of `pool`, on the rows that `truth` gives weight to, until it has `length` genes.
pub fn grow(mut genome: Genome, length: usize, pool: &[Arc<Gene>], judge: &Judge, truth: &Truth) -> Genome {
    let hits = |gene: &Gene| judge.archive.entry(gene).hits.as_slice();
    let candidates: Vec<&[f32]> = pool.iter().map(|gene| hits(gene)).collect();
    let mut total = vec![1e-12; truth.rows()];
    genome.0.iter().for_each(|gene| add(&mut total, hits(gene)));
    while genome.0.len() < length && !pool.is_empty() {
        let likelihoods: Vec<f64> =
            candidates.iter().map(|hits| log_likelihood(&total, hits, &truth.weights)).collect();
        let mut finalists = ranked(&likelihoods);
        if has_finalists(judge) {
            let merit = |&candidate: &u32| {
                let trial = Genome([genome.0.as_slice(), std::slice::from_ref(&pool[candidate as usize])].concat());
                judge.merit(judge.penalised(&trial, &judge.archive.mix(&trial.shares()), truth))
            };
            let merits: Vec<f64> = finalists.iter().take(FINALISTS).map(merit).collect();
            finalists.swap(0, ranked(&merits)[0] as usize);
        }
        add(&mut total, candidates[finalists[0] as usize]);
        genome.0.push(pool[finalists[0] as usize].clone());
    }
    genome
}

vectorised! {
    fn add(total: &mut [f32], hits: &[f32]) {
        add_scaled(total, 1.0, hits);
    }

    /// Σ weight × ln(total + hit). Each block is summed in `f32`, and the blocks in `f64`.
    fn log_likelihood(total: &[f32], hits: &[f32], weights: &[f32]) -> f64 {
        const BLOCK: usize = 16 * LANES;
        let (mut terms, mut sum) = ([0.0; BLOCK], 0.0);
        for ((total, hits), weights) in total.chunks(BLOCK).zip(hits.chunks(BLOCK)).zip(weights.chunks(BLOCK)) {
            for ((term, total), hit) in terms.iter_mut().zip(total).zip(hits) {
                *term = ln(total + hit);
            }
            sum += f64::from(crate::compute::vector::dot(&terms[..weights.len()], weights));
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_likelihood_matches_a_plain_sum() {
        let wave = |step: f32| (0..1001).map(|row| 0.51 + (row as f32 * step).sin() / 2.0).collect::<Vec<_>>();
        let (total, hits, weights) = (wave(0.3), wave(0.7), wave(1.1));
        let plain: f64 = (0..1001).map(|row| f64::from(weights[row]) * f64::from(total[row] + hits[row]).ln()).sum();
        assert!((log_likelihood(&total, &hits, &weights) - plain).abs() < 1e-3);
    }
}
