//! A search between two generations, as plain data from which it can go on exactly as if it had never stopped.
//!
//! A checkpoint holds recipes, not trained learners: fits are seeded, so training gives the same ones again.
//! A [`Stash`] of trained learners only makes resuming quicker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::genes::{Gene, GeneId, Guide, Pace};
use super::genome::{Allele, Genome, Individual};
use super::records::{Records, Scored};
use super::training::{self, Archive, Entry, Split};
use super::{Search, Trial};
use crate::compute::Seed;
use crate::metrics::Probabilities;

/// Seeds the checksums. Another release may train another learner from the same recipe, so it reads none of this.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the checkpoint is damaged or was written by another release")]
pub struct Unusable;

fn checksum(body: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(body, Seed(0).named(RELEASE).0).to_le_bytes()
}

fn seal(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = rmp_serde::to_vec_named(value).expect("a checkpoint is plain data, written to memory");
    bytes.extend(checksum(&bytes));
    bytes
}

fn body(sealed: &[u8]) -> Result<&[u8], Unusable> {
    let (body, _) = sealed.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum).ok_or(Unusable)?;
    Ok(body)
}

fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unusable> {
    rmp_serde::from_slice(body(bytes)?).map_err(|_| Unusable)
}

/// A trained learner, shared with the search's archive.
#[derive(Clone, Debug)]
pub struct Learner {
    split: u32,
    entry: Arc<Entry>,
}

impl Learner {
    /// Tells it from the other learners of its experiment.
    pub fn name(&self) -> String {
        name(self.split, self.entry.gene.id)
    }

    /// What training it took, in seconds of one core.
    pub fn seconds(&self) -> f64 {
        self.entry.seconds
    }

    pub fn bytes(&self) -> usize {
        self.entry.held_bytes()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        seal(&self.entry)
    }
}

fn name(split: u32, gene: GeneId) -> String {
    format!("{split}-{gene}")
}

/// Where trained learners may be found again. It is free to lose or damage any of them.
pub trait Stash {
    /// What [`Learner::to_bytes`] gave for the learner of this name.
    fn fetch(&mut self, name: &str) -> Option<Vec<u8>>;

    /// A learner that had to be trained again.
    fn offer(&mut self, learner: Learner);
}

#[derive(Debug, Serialize, Deserialize)]
struct StoredIndividual {
    /// Its chromosome, unless that is its genome.
    bits: Option<Vec<bool>>,
    genome: Vec<GeneId>,
    is_new: bool,
}

/// An ensemble, its fitness, and the generation in which it was first seen.
type StoredScore = (Vec<GeneId>, f64, u32);

#[derive(Debug, Serialize, Deserialize)]
struct State {
    /// The rows, features and classes that the search saw.
    shape: [usize; 3],
    elapsed_s: f64,
    generation: u32,
    /// Each gene that is named below.
    genes: BTreeMap<GeneId, Arc<Gene>>,
    population: Vec<StoredIndividual>,
    merits: Vec<f64>,
    founders: Vec<GeneId>,
    blind: Option<Probabilities>,
    guide: Guide,
    pace: Pace,
    prices: Pace,
    spent: f64,
    hall: Vec<StoredScore>,
    champions: Vec<StoredScore>,
    stale: u32,
    milestone: Vec<f32>,
    split: u32,
    /// The archive's learners, each with the generation in which it was last used.
    trained: Vec<(GeneId, u32)>,
    rejected: Vec<GeneId>,
    /// How many there have been. The list only grows, so it is stored in pieces beside the state.
    trials: usize,
}

impl State {
    fn genome(&self, ids: &[GeneId]) -> Result<Genome, Unusable> {
        ids.iter().map(|id| self.genes.get(id).cloned().ok_or(Unusable)).collect::<Result<_, _>>().map(Genome)
    }

    fn population(&self) -> Result<Vec<Individual>, Unusable> {
        let individual = |StoredIndividual { bits, genome, is_new }: &StoredIndividual| {
            let genome = self.genome(genome)?;
            let bits = bits.as_ref().map(|bits| bits.iter().copied().map(Allele::Bit).collect());
            Ok(Individual { chromosome: bits.unwrap_or_else(|| genome.chromosome()), genome, is_new: *is_new })
        };
        self.population.iter().map(individual).collect()
    }

    fn scored(&self, stored: &[StoredScore]) -> Result<Vec<Scored>, Unusable> {
        let scored = |&(ref ids, fitness, generation): &_| {
            Ok(Scored { genome: self.genome(Vec::as_slice(ids))?, fitness, generation })
        };
        stored.iter().map(scored).collect()
    }
}

/// Cheap to take: genes and learners are shared with the search, and nothing is encoded yet.
#[derive(Debug)]
pub struct Checkpoint {
    state: State,
    /// The last of the search's trials.
    trials: Vec<Trial>,
    learners: Vec<Learner>,
}

/// A checkpoint as it is stored.
#[derive(Clone, Debug, Default)]
pub struct SavedSearch {
    pub state: Vec<u8>,
    /// Consecutive pieces of the list of trials, each with the number of its first.
    pub trials: Vec<(usize, Vec<u8>)>,
}

impl SavedSearch {
    /// Whether it is unharmed, and of this release.
    pub fn is_readable(&self) -> bool {
        self.trials.iter().map(|(_, piece)| piece).chain([&self.state]).all(|bytes| body(bytes).is_ok())
    }
}

impl Checkpoint {
    /// Takes the place of an `earlier` one that was not stored.
    pub fn supersede(&mut self, mut earlier: Checkpoint) {
        earlier.trials.append(&mut self.trials);
        self.trials = earlier.trials;
    }

    /// The state replaces the stored one, and the trials are added to those stored.
    pub fn encode(&self) -> SavedSearch {
        let piece = (!self.trials.is_empty()).then(|| (self.state.trials - self.trials.len(), seal(&self.trials)));
        SavedSearch { state: seal(&self.state), trials: Vec::from_iter(piece) }
    }

    pub fn into_learners(self) -> Vec<Learner> {
        self.learners
    }
}

impl Search {
    /// Call it between generations. The first `known_trials` are in earlier checkpoints.
    pub fn checkpoint(&self, known_trials: usize) -> Checkpoint {
        let (archive, Records { hall, champions, stale, milestone }) = (&self.lab.archive, &self.records);
        let mut genes: BTreeMap<_, _> = archive.entries().map(|entry| (entry.gene.id, entry.gene.clone())).collect();
        let mut ids = |genome: &Genome| -> Vec<GeneId> {
            genome.0.iter().map(|gene| genes.entry(gene.id).or_insert_with(|| gene.clone()).id).collect()
        };
        let individual = |Individual { chromosome, genome, is_new }: &Individual| {
            let bits = chromosome.iter().map(|allele| if let Allele::Bit(bit) = allele { Some(*bit) } else { None });
            StoredIndividual { bits: bits.collect(), genome: ids(genome), is_new: *is_new }
        };
        let population = self.population.iter().map(individual).collect();
        let [hall, champions] = [hall, champions]
            .map(|list| list.iter().map(|best| (ids(&best.genome), best.fitness, best.generation)).collect());
        let founders = ids(&Genome(self.founders.clone()));
        let state = State {
            shape: self.shape(),
            elapsed_s: self.stop.seconds_since(self.started),
            generation: self.generation,
            genes,
            population,
            merits: self.merits.clone(),
            founders,
            blind: self.blind.clone(),
            guide: self.guide.clone(),
            pace: self.lab.budget.pace.clone(),
            prices: self.lab.budget.tariff.prices.clone(),
            spent: self.lab.budget.spent,
            hall,
            champions,
            stale: *stale,
            milestone: milestone.clone(),
            split: archive.split.number,
            trained: archive.filed().map(|filed| (filed.entry.gene.id, filed.last_used)).collect(),
            rejected: archive.rejected.iter().copied().collect(),
            trials: self.trials(),
        };
        let learners = archive.filed().map(|filed| Learner { split: state.split, entry: filed.entry.clone() });
        Checkpoint { learners: learners.collect(), trials: self.lab.trials[known_trials..].to_vec(), state }
    }

    /// How many learners it has tried.
    pub fn trials(&self) -> usize {
        self.lab.trials.len()
    }

    /// Takes a new search to where `saved` was, or leaves it new. Either way the time that this takes is not counted.
    pub fn resume(&mut self, saved: &SavedSearch, stash: &mut impl Stash) -> Result<(), Unusable> {
        let before = self.stop.now();
        let elapsed = self.restore(saved, stash);
        self.stop.set_clock(elapsed.map_or(before, |elapsed| self.started + elapsed));
        elapsed.map(drop)
    }

    fn restore(&mut self, saved: &SavedSearch, stash: &mut impl Stash) -> Result<Duration, Unusable> {
        let state: State = unseal(&saved.state)?;
        let pieces = saved.trials.iter().map(|(_, piece)| unseal(piece));
        let trials = pieces.collect::<Result<Vec<Vec<Trial>>, _>>()?.concat();
        if state.shape != self.shape() || state.trials != trials.len() {
            return Err(Unusable);
        }
        let (population, hall, champions) =
            (state.population()?, state.scored(&state.hall)?, state.scored(&state.champions)?);
        let founders = state.genome(&state.founders)?.0;
        self.lab.archive = self.restore_archive(&state, stash)?;
        self.records = Records { hall, champions, stale: state.stale, milestone: state.milestone };
        (self.generation, self.population, self.merits) = (state.generation, population, state.merits);
        (self.founders, self.blind, self.guide) = (founders, state.blind, state.guide);
        (self.lab.budget.pace, self.lab.budget.spent, self.lab.trials) = (state.pace, state.spent, trials);
        self.lab.budget.tariff.prices = state.prices;
        self.keep_time_to_test();
        Ok(Duration::from_secs_f64(state.elapsed_s))
    }

    fn restore_archive(&self, state: &State, stash: &mut impl Stash) -> Result<Archive, Unusable> {
        let (task, pool, stop) = (&self.lab.task, &self.lab.pool, &self.lab.patient);
        let mut archive = self.lab.archive.successor(Split::new(task, state.split, task.params.repeats));
        let mut missing = Vec::new();
        for &(id, _) in &state.trained {
            stop.check().map_err(|_| Unusable)?;
            let entry = stash.fetch(&name(state.split, id)).and_then(|bytes| unseal::<Entry>(&bytes).ok());
            match entry.filter(|entry| entry.gene.id == id) {
                Some(entry) => archive.admit(entry),
                None => missing.push(id),
            }
        }
        // A few at a time, so that a process that is killed again and again still gets further each time.
        for wave in state.genome(&missing)?.0.chunks(pool.threads()) {
            training::train(wave, task, &mut archive, None, pool, stop, 0);
            for gene in wave {
                stash.offer(Learner {
                    split: state.split,
                    entry: archive.filed_as(gene.id).ok_or(Unusable)?.entry.clone(),
                });
            }
        }
        for &(id, last_used) in &state.trained {
            archive.filed_as(id).ok_or(Unusable)?.last_used = last_used;
        }
        archive.rejected.extend(&state.rejected);
        Ok(archive)
    }

    fn shape(&self) -> [usize; 3] {
        let task = &self.lab.task;
        [task.frame.rows(), task.feature_count(), task.classes.len()]
    }
}
