//! Makes individuals: the first population, and each later one by selection, crossover and mutation.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::genes::{Budget, Draft, Gene, GeneSpace, Guide};
use super::genome::{Allele, Chromosome, Genome, Individual};
use super::operators::{crossover, mutation, selection};
use super::settings::{Crossover, Encoding, Mutation, Params};
use super::training::Archive;
use crate::compute::Generator;

/// The share of a time limit that one new learner may take.
const NEWCOMER_SHARE: f64 = 1.0 / 14.0;
/// How often a learner is drawn again because it is known or too dear.
const ATTEMPTS: usize = 8;

pub struct Breeder<'a> {
    pub params: &'a Params,
    pub space: &'a GeneSpace,
    pub budget: &'a Budget,
    pub guide: &'a Guide,
    pub archive: &'a Archive,
    pub room: Duration,
}

impl Breeder<'_> {
    /// Random individuals, each with learners of its own.
    pub fn first_population(&self, random: &mut Generator) -> Vec<Individual> {
        let Params { population_size, ensemble_size, .. } = *self.params;
        let individual = |_| {
            let chromosome = match self.params.chromosome {
                Encoding::Bits => (0..self.space.bits()).map(|_| Allele::Bit(random.random())).collect(),
                Encoding::Learners => {
                    let share = 1.0 / (population_size * (ensemble_size.min + ensemble_size.max)) as f64;
                    let length = random.random_range(ensemble_size.min..=ensemble_size.max);
                    (0..length).map(|_| Allele::Learner(self.random_gene(share, random))).collect()
                }
            };
            self.express(chromosome, true)
        };
        (0..population_size).map(individual).collect()
    }

    /// The elite first, then the offspring that replace everyone else.
    pub fn next_population(
        &self,
        population: &[Individual],
        merits: &[f64],
        random: &mut Generator,
    ) -> Vec<Individual> {
        let params = self.params;
        let parent = |_| population[selection::tournament(merits, params.tournament_size, random)].chromosome.clone();
        let mut offspring: Vec<Chromosome> = (params.elitism..params.population_size).map(parent).collect();
        let cross = match params.crossover {
            Crossover::TwoPoint => crossover::two_point,
            Crossover::Diagonal => crossover::diagonal,
        };
        crossover::cross_groups(&mut offspring, params.parents.unwrap_or(2), params.cxpb, random, cross);
        let elite = selection::ranking(merits)
            .into_iter()
            .take(params.elitism)
            .map(|at| Individual { is_new: false, ..population[at].clone() });
        elite.chain(offspring.into_iter().map(|chromosome| self.mutate(chromosome, random))).collect()
    }

    fn mutate(&self, mut chromosome: Chromosome, random: &mut Generator) -> Individual {
        let positions = match self.params.mutation {
            Mutation::FixedRate => mutation::fixed_rate(chromosome.len(), self.params.mutpb, random),
            Mutation::Swap | Mutation::Guided => mutation::one_position(chromosome.len(), self.params.mutpb, random),
        };
        for &at in &positions {
            chromosome[at] = match (&chromosome[at], self.params.mutation) {
                (Allele::Bit(bit), _) => Allele::Bit(!bit),
                (Allele::Learner(_), Mutation::Guided) => {
                    let members = learners(&chromosome);
                    let breed = |random: &mut Generator| self.guide.breed(&members, self.archive, self.space, random);
                    Allele::Learner(self.new_gene(NEWCOMER_SHARE, breed, random))
                }
                (Allele::Learner(_), _) => Allele::Learner(self.random_gene(NEWCOMER_SHARE, random)),
            };
        }
        self.express(chromosome, !positions.is_empty())
    }

    /// A learner that costs at most `share` of a time limit.
    pub fn random_gene(&self, share: f64, random: &mut Generator) -> Arc<Gene> {
        let families = self.space.families();
        let draw = |random: &mut Generator| {
            self.space.draw(*families.choose(random).expect("an experiment has a family"), random)
        };
        self.new_gene(share, draw, random)
    }

    fn new_gene(&self, share: f64, propose: impl Fn(&mut Generator) -> Draft, random: &mut Generator) -> Arc<Gene> {
        let (allowance, part) = (self.budget.allowance(share), self.budget.tariff.draw_part(random));
        for _ in 1..ATTEMPTS {
            let mut draft = propose(random);
            if self.budget.trim(&mut draft, allowance, part, self.space) {
                let gene = draft.seal();
                if !self.archive.has_tried(&gene) {
                    return gene;
                }
            }
        }
        self.budget.afford(propose(random), allowance, part, self.space)
    }

    fn express(&self, chromosome: Chromosome, is_new: bool) -> Individual {
        let genes = match self.params.chromosome {
            Encoding::Learners => learners(&chromosome),
            Encoding::Bits => {
                let draft = self.space.decode(chromosome.iter().map(|allele| *allele == Allele::Bit(true)));
                vec![self.budget.afford(
                    draft,
                    self.budget.allowance(0.25 / self.params.population_size as f64),
                    1.0,
                    self.space,
                )]
            }
        };
        Individual { chromosome, genome: Genome(genes), is_new }
    }

    /// Takes out the learners that failed, lost their race or ran out of time. The best trained
    /// ones make up an ensemble that became too short, and survivors replace one that is empty.
    /// Every ensemble is then within the room.
    pub fn repair(&self, population: Vec<Individual>) -> Vec<Individual> {
        let is_list = self.params.chromosome == Encoding::Learners;
        let mend = |mut individual: Individual| {
            let genes = &individual.genome.0;
            if genes.iter().all(|gene| self.archive.has(gene)) && self.archive.price(genes) <= self.room {
                return Some(individual);
            }
            individual.genome.0.retain(|gene| self.archive.has(gene));
            let (best, missing) = (
                self.archive.best_first().collect::<Vec<_>>(),
                self.params.ensemble_size.min.saturating_sub(individual.genome.0.len()),
            );
            individual.genome.0.extend(best.into_iter().cycle().take(missing).cloned());
            self.archive.shrink(&mut individual.genome, self.room);
            (is_list && !individual.genome.0.is_empty()).then(|| Individual::of(individual.genome))
        };
        let survivors: Vec<Individual> = population.into_iter().filter_map(mend).collect();
        survivors.into_iter().cycle().take(self.params.population_size).collect()
    }
}

fn learners(chromosome: &[Allele]) -> Vec<Arc<Gene>> {
    let learner = |allele: &Allele| match allele {
        Allele::Learner(gene) => Some(gene.clone()),
        Allele::Bit(_) => None,
    };
    chromosome.iter().filter_map(learner).collect()
}
