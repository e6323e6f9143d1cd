//! Guided mutation: breeds new learners from those that good ensembles rely on, and gives each
//! family turns by what its newcomers have gained for the work that they cost.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::{Draft, Gene, GeneSpace};
use crate::compute::Generator;
use crate::evolve::training::Archive;
use crate::learners::Family;

/// What is left of a family's record after each generation.
const MEMORY: f64 = 0.85;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Record {
    /// Its learners' share of the population's ensembles.
    share: f64,
    /// The share that its newcomers won.
    gain: f64,
    work: f64,
    trials: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Guide {
    records: BTreeMap<Family, Record>,
}

impl Guide {
    /// Learns from a generation: its newcomers with their work, and each gene's share of its ensembles.
    pub fn observe(&mut self, newcomers: &[(Arc<Gene>, f64)], shares: &[(Arc<Gene>, f32)]) {
        for record in self.records.values_mut() {
            *record = Record {
                share: 0.5 * record.share,
                gain: MEMORY * record.gain,
                work: MEMORY * record.work,
                trials: MEMORY * record.trials,
            };
        }
        for (gene, share) in shares {
            let record = self.records.entry(gene.family).or_default();
            record.share += 0.5 * f64::from(*share);
            record.gain += f64::from(*share) * f64::from(newcomers.iter().any(|(newcomer, _)| newcomer == gene));
        }
        for (gene, work) in newcomers {
            let record = self.records.entry(gene.family).or_default();
            record.work += work;
            record.trials += 1.0;
        }
    }

    /// A new learner for the ensemble `members`.
    pub fn breed(&self, members: &[Arc<Gene>], archive: &Archive, space: &GeneSpace, random: &mut Generator) -> Draft {
        let family = self.next_family(space, random);
        let own: Vec<&Arc<Gene>> = members.iter().filter(|gene| gene.family == family).collect();
        let leaders = archive.leaders(family, 3);
        // A member stands in the list as often as the ensemble leans on it. A learner's own score
        // is a steadier sign than its place in an ensemble, so the family's best breed too.
        let parent = |random: &mut Generator| {
            let parents = if own.is_empty() || random.random_bool(0.4) { &leaders } else { &own };
            parents.choose(random).map(|gene| Draft { max_rows: None, ..Draft::clone(gene) })
        };
        let Some(mut draft) = parent(random).filter(|_| random.random_bool(0.88)) else {
            return space.draw(family, random);
        };
        if let Some(mate) = parent(random).filter(|_| random.random_bool(0.25)) {
            GeneSpace::cross(&mut draft, &mate, random);
        }
        space.nudge(&mut draft, random);
        draft
    }

    fn next_family(&self, space: &GeneSpace, random: &mut Generator) -> Family {
        let (work, trials) =
            self.records.values().fold((1.0, 1e-3), |sums, record| (sums.0 + record.work, sums.1 + record.trials));
        let chance = |family: &Family| {
            let record = self.records.get(family).copied().unwrap_or_default();
            // As if one more trial of average cost had been made. The root keeps the cheapest
            // families from taking every turn, since their gains are the first to run out.
            let cost = (record.work + work / trials) / (record.trials + 1.0);
            (0.01 + record.share / 2.0 + record.gain) / (record.trials + 2.0).sqrt() / cost.sqrt()
        };
        *space.families().choose_weighted(random, chance).expect("every family has a chance")
    }
}
