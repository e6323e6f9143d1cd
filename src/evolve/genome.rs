//! An individual as the operators see it, and as the ensemble that it stands for.

use std::sync::Arc;

use super::genes::{Gene, GeneId};

/// One position of a chromosome. A chromosome has only learners or only bits.
#[derive(Clone, Debug, PartialEq)]
pub enum Allele {
    Learner(Arc<Gene>),
    Bit(bool),
}

pub type Chromosome = Vec<Allele>;

/// One ensemble. A gene that is listed twice counts twice.
#[derive(Clone, Debug, Default)]
pub struct Genome(pub Vec<Arc<Gene>>);

/// The same for genomes that list the same genes in any order.
pub type GenomeId = Vec<GeneId>;

/// Distinct genes in the order of their ids, each with its share of an ensemble.
pub type Shares = Vec<(Arc<Gene>, f32)>;

/// Adds up the parts of each gene, and scales them to sum to 1.
pub fn total_shares<'a>(parts: impl Iterator<Item = (&'a Arc<Gene>, f32)>) -> Shares {
    let (mut shares, mut total) = (std::collections::BTreeMap::new(), 0.0);
    for (gene, part) in parts {
        shares.entry(gene.id).or_insert((gene, 0.0)).1 += part;
        total += part;
    }
    shares.into_values().map(|(gene, share)| (gene.clone(), share / total)).collect()
}

impl Genome {
    pub fn id(&self) -> GenomeId {
        let mut ids: Vec<GeneId> = self.0.iter().map(|gene| gene.id).collect();
        ids.sort_unstable();
        ids
    }

    pub fn shares(&self) -> Shares {
        Self::mean_shares([self])
    }

    /// The ensemble that averages all of `genomes`.
    pub fn mean_shares<'a>(genomes: impl IntoIterator<Item = &'a Genome>) -> Shares {
        total_shares(
            genomes.into_iter().flat_map(|genome| genome.0.iter().map(|gene| (gene, 1.0 / genome.0.len() as f32))),
        )
    }

    pub fn chromosome(&self) -> Chromosome {
        self.0.iter().cloned().map(Allele::Learner).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Individual {
    pub chromosome: Chromosome,
    pub genome: Genome,
    /// Whether it is of the first population or was mutated.
    pub is_new: bool,
}

impl Individual {
    pub fn of(genome: Genome) -> Self {
        Self { chromosome: genome.chromosome(), genome, is_new: true }
    }
}
