//! Greedy selection: grows an ensemble one learner at a time, with repeats allowed.

use std::sync::Arc;

use super::fitness::Judge;
use super::genes::Gene;
use super::genome::Genome;
use super::training::Entry;
use crate::compute::vector::{LANES, add_scaled, ln};
use crate::compute::vectorised;
use crate::features::relevance::ranked;
use crate::metrics::Truth;

/// Log loss is the cheapest guide. Under another fitness it picks this many finalists for each place.
const FINALISTS: usize = 3;

/// Beyond this many predictions, scoring finalists takes too long and log loss decides alone.
const MOST_SCORED: usize = 50_000;

/// Where room is short, an ensemble is grown from the learners that cost at most each of these parts of it.
pub const PARTS_OF_ROOM: [u32; 4] = [1, 2, 3, 6];

/// About how many passes over the rows one place takes.
pub fn passes(pool: usize, judge: &Judge) -> usize {
    pool + if has_finalists(judge) { 64 * FINALISTS * judge.archive.split.truth.classes } else { 0 }
}

fn has_finalists(judge: &Judge) -> bool {
    let truth = &judge.archive.split.truth;
    !judge.is_plain_log_loss() && truth.rows() * truth.classes <= MOST_SCORED
}

/// Adds to `genome` the best of `pool` that there is room for, on the rows that `truth` gives weight to, until it has
/// `length` genes.
pub fn grow(genome: Genome, length: usize, pool: &[Arc<Gene>], judge: &Judge, truth: &Truth) -> Genome {
    extend(genome, length, pool, judge, truth, has_finalists(judge))
}

/// A new ensemble by log loss alone, whatever the fitness.
pub fn sketch(length: usize, pool: &[Arc<Gene>], judge: &Judge, truth: &Truth) -> Genome {
    extend(Genome::default(), length, pool, judge, truth, false)
}

/// A new ensemble where room is short. The best learner may take it all, so ensembles of cheaper ones compete.
pub fn pack(length: usize, pool: &[Arc<Gene>], judge: &Judge, truth: &Truth) -> Genome {
    let of_cheaper = |parts: u32| {
        let is_cheap = |gene: &&Arc<Gene>| judge.archive.entry(gene).price <= judge.room / parts;
        let genome =
            grow(Genome::default(), length, &Vec::from_iter(pool.iter().filter(is_cheap).cloned()), judge, truth);
        (!genome.0.is_empty()).then(|| (merit(&genome, judge, truth), genome))
    };
    let packed = PARTS_OF_ROOM.into_iter().filter_map(of_cheaper).max_by(|a, b| a.0.total_cmp(&b.0));
    packed.map(|(_, genome)| genome).unwrap_or_default()
}

fn merit(genome: &Genome, judge: &Judge, truth: &Truth) -> f64 {
    judge.merit(judge.penalised(genome, &judge.archive.mix(&genome.shares()), truth))
}

fn extend(
    mut genome: Genome,
    length: usize,
    pool: &[Arc<Gene>],
    judge: &Judge,
    truth: &Truth,
    has_finalists: bool,
) -> Genome {
    let mut total = vec![1e-12; truth.rows()];
    genome.0.iter().for_each(|gene| add(&mut total, &judge.archive.entry(gene).hits));
    let entries: Vec<&Entry> = pool.iter().map(|gene| judge.archive.entry(gene)).collect();
    while genome.0.len() < length && !pool.is_empty() {
        let left = judge.room.saturating_sub(judge.archive.price(&genome.0));
        let fits = |entry: &&Entry| entry.price <= left || genome.0.contains(&entry.gene);
        let mut candidates: Vec<&Entry> = entries.iter().copied().filter(fits).collect();
        // A member can always take another place.
        candidates.extend(genome.0.first().filter(|_| candidates.is_empty()).map(|gene| judge.archive.entry(gene)));
        let likelihoods: Vec<f64> =
            candidates.iter().map(|entry| log_likelihood(&total, &entry.hits, &truth.weights)).collect();
        let mut finalists: Vec<&Entry> = ranked(&likelihoods).into_iter().map(|at| candidates[at as usize]).collect();
        if has_finalists && !finalists.is_empty() {
            let with = |entry: &&Entry| Genome([genome.0.as_slice(), std::slice::from_ref(&entry.gene)].concat());
            let merits = finalists.iter().take(FINALISTS).map(|entry| merit(&with(entry), judge, truth));
            let best = ranked(&merits.collect::<Vec<_>>())[0];
            finalists.swap(0, best as usize);
        }
        let Some(best) = finalists.first() else { break };
        add(&mut total, &best.hits);
        genome.0.push(best.gene.clone());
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
