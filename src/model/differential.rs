//! Differential evolution (current-to-best/1/bin) over weights that sum to 1.

use rand::RngExt;
use rand::seq::index::sample;
use rand_distr::Exp1;

use crate::compute::{Generator, Seed};

const POPULATION: usize = 12;
const MOST_GENERATIONS: usize = 20;
/// Generations without a better best.
const PATIENCE: usize = 5;
const CROSSOVER: f64 = 0.9;

#[derive(Clone)]
struct Candidate {
    weights: Vec<f32>,
    score: f64,
}

/// The result scores at least as well as `start`.
pub fn maximise(start: &[f32], score: impl Fn(&[f32]) -> f64, seed: Seed) -> Vec<f32> {
    let mut random = seed.named("differential evolution").generator();
    let candidate = |mut weights: Vec<f32>| {
        weights.iter_mut().for_each(|weight| *weight = weight.max(1e-6));
        let total: f32 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Candidate { score: score(&weights), weights }
    };
    let mut population = vec![candidate(start.to_vec())];
    // Exponential draws, once scaled to sum to 1, are uniform over all weightings.
    population.extend((1..POPULATION).map(|_| candidate(start.iter().map(|_| random.sample(Exp1)).collect())));
    let mut best =
        (0..POPULATION).fold(0, |best, at| if population[at].score > population[best].score { at } else { best });
    let mut stale = 0;
    for _ in 0..MOST_GENERATIONS {
        stale += 1;
        for at in 0..POPULATION {
            let trial = candidate(breed(&population, at, best, &mut random));
            if trial.score > population[best].score {
                (best, stale) = (at, 0);
            }
            if trial.score > population[at].score {
                population[at] = trial;
            }
        }
        if stale == PATIENCE {
            break;
        }
    }
    population.swap_remove(best).weights
}

fn breed(population: &[Candidate], current: usize, best: usize, random: &mut Generator) -> Vec<f32> {
    let pair = sample(random, population.len(), 2);
    let [current, best, first, second] =
        [current, best, pair.index(0), pair.index(1)].map(|at| &population[at].weights);
    let step = random.random_range(0.5..1.0);
    let moved = |at: usize| current[at] + step * (best[at] - current[at] + first[at] - second[at]);
    (0..current.len()).map(|at| if random.random_bool(CROSSOVER) { moved(at) } else { current[at] }).collect()
}
