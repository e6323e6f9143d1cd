//! Improves a generation's ensembles with the learners that are already trained, before they are scored.

use std::sync::Arc;

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::genes::Gene;
use super::genome::Individual;
use super::lab::Tally;
use super::settings::Mutation;
use super::{Search, greedy};
use crate::compute::Generator;
use crate::metrics::Truth;

/// Under `greedy`, each new individual is partly rebuilt from all trained learners.
/// Under guided mutation, the champion tries this generation's newcomers before chance can lose them.
pub fn improve(
    search: &Search,
    population: &mut [Individual],
    tally: &Tally,
    environment: &Truth,
    random: &mut Generator,
) {
    let (params, judge) = (&search.lab.task.params, search.lab.judge());
    let pool: Vec<Arc<Gene>> = match params.greedy {
        true => judge.archive.entries().map(|entry| entry.gene.clone()).collect(),
        false => tally.newcomers.iter().map(|(gene, _)| gene.clone()).filter(|gene| judge.archive.has(gene)).collect(),
    };
    let champion = search.records.hall.first().filter(|best| best.genome.0.iter().all(|gene| judge.archive.has(gene)));
    let challenger =
        champion.filter(|_| params.mutation == Mutation::Guided && !pool.is_empty()).and_then(|champion| {
            // It takes the place of the last individual that brings no newcomer of its own.
            let at = (params.elitism..population.len())
                .rev()
                .find(|&at| !population[at].is_new)
                .or(population.len().checked_sub(1))?;
            let mut genome = champion.genome.clone();
            // On a new split its members have new prices.
            judge.archive.shrink(&mut genome, judge.room);
            population[at] = Individual::of(genome);
            Some(at)
        });
    let mut changed: Vec<_> = population
        .iter_mut()
        .enumerate()
        .filter(|(at, individual)| (params.greedy && individual.is_new) || Some(*at) == challenger)
        .collect();
    for (_, individual) in &mut changed {
        let genes = &mut individual.genome.0;
        genes.shuffle(random);
        genes.truncate(params.ensemble_size.max - if params.greedy { params.ensemble_size.max.div_ceil(4) } else { 1 });
        // A learner's other places keep it paid for, so only its going altogether makes room for another.
        if let Some(first) = genes.first().filter(|_| params.greedy && params.max_predict_us.is_some()).cloned() {
            genes.retain(|gene| *gene != first);
        }
    }
    let regrow = |(_, individual): &mut (usize, &mut Individual)| {
        let length = match search.stop.check() {
            Ok(()) if params.greedy => params.ensemble_size.max,
            Ok(()) => individual.genome.0.len() + 1,
            Err(_) => params.ensemble_size.min,
        };
        **individual = Individual::of(greedy::grow(individual.genome.clone(), length, &pool, &judge, environment));
    };
    search.lab.pool.install(|| changed.par_iter_mut().for_each(regrow));
}
