//! All the genes that an experiment may try: drawing one at random, varying one, and reading one from bits.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand::seq::index::sample;

use super::derivations::Sources;
use super::{Draft, Subset};
use crate::compute::{Generator, Stop};
use crate::evolve::settings::FeatureSelection;
use crate::evolve::task::Task;
use crate::features::relevance::LARGEST_BLANKET;
use crate::learners::{Dimension, Family, Shape};

#[derive(Debug)]
pub struct GeneSpace {
    dimensions: BTreeMap<Family, Vec<Dimension>>,
    /// The dimensions that the user narrowed, which every gene must respect.
    narrowed: Vec<(Family, Dimension)>,
    selection: FeatureSelection,
    features: usize,
    /// None where derived features are off.
    pub(super) sources: Option<Sources>,
}

impl GeneSpace {
    pub fn new(task: &Task, shape: &Shape, stop: &Stop) -> Self {
        let params = &task.params;
        let mut dimensions: BTreeMap<_, _> =
            params.learners.iter().map(|&family| (family, family.space(shape))).collect();
        let mut narrowed = Vec::new();
        for (family, space) in &mut dimensions {
            for dimension in space {
                if let Some(narrowing) = params.search_space.get(family).and_then(|space| space.get(dimension.name)) {
                    dimension.narrow(narrowing);
                    narrowed.push((*family, dimension.clone()));
                }
            }
        }
        // Sources need every feature's bins, which are not made if time ran out before the search began.
        let sources = (params.derived_features && stop.check().is_ok()).then(|| Sources::new(task));
        Self { dimensions, narrowed, selection: params.feature_selection, features: task.feature_count(), sources }
    }

    pub fn families(&self) -> Vec<Family> {
        self.dimensions.keys().copied().collect()
    }

    pub fn draw(&self, family: Family, random: &mut Generator) -> Draft {
        let params =
            self.dimensions[&family].iter().map(|dimension| (dimension.name.to_owned(), dimension.draw(random)));
        let mut draft = Draft::new(family, params.collect());
        draft.subset = self.draw_subset(random);
        if let Some(sources) = &self.sources
            && random.random_bool(0.3)
        {
            sources.extend(&mut draft, random);
        }
        draft
    }

    fn draw_subset(&self, random: &mut Generator) -> Subset {
        let share = match self.selection {
            FeatureSelection::None => 1.0,
            // Half of the draws keep everything, which is more often right than any random part.
            FeatureSelection::Random => random.random_range(0.5..1.5),
            _ => 0.1f64.powf(random.random()),
        };
        let count = (share * self.features as f64).ceil() as usize;
        match self.selection {
            FeatureSelection::None | FeatureSelection::Random => {
                self.listed(sample(random, self.features, count.min(self.features)).into_iter())
            }
            _ => self.best(count),
        }
    }

    /// The subset of a gene that was not drawn at random.
    pub(super) fn default_subset(&self) -> Subset {
        match self.selection {
            FeatureSelection::None | FeatureSelection::Random => Subset::All,
            _ => self.best(self.features.div_ceil(2)),
        }
    }

    fn best(&self, count: usize) -> Subset {
        let most = if self.selection == FeatureSelection::MarkovBlanket { LARGEST_BLANKET } else { usize::MAX };
        Subset::Best(count.min(self.features).min(most))
    }

    fn listed(&self, features: impl Iterator<Item = usize>) -> Subset {
        let mut features: Vec<u32> = features.map(|feature| feature as u32).collect();
        features.sort_unstable();
        if features.is_empty() || features.len() == self.features { Subset::All } else { Subset::Listed(features) }
    }

    /// Changes one aspect of `draft`: its hyperparameters, its derived features or its subset.
    pub fn nudge(&self, draft: &mut Draft, random: &mut Generator) {
        let aspect: f64 = random.random();
        match &self.sources {
            Some(sources) if aspect < 0.3 && sources.vary(draft, random) => {}
            _ if aspect > 0.8 && self.selection != FeatureSelection::None && self.features > 2 => {
                self.nudge_subset(draft, random)
            }
            _ => self.nudge_params(draft, random),
        }
    }

    fn nudge_params(&self, draft: &mut Draft, random: &mut Generator) {
        let space = &self.dimensions[&draft.family];
        let count = random.random_range(1..=space.len().div_ceil(2));
        for dimension in space.sample(random, count).collect::<Vec<_>>() {
            let value = draft.params.entry(dimension.name.to_owned()).or_default();
            *value = dimension.nudge(value, random);
        }
    }

    /// Drops a few features, and gives those that were dropped before a chance to return.
    fn nudge_subset(&self, draft: &mut Draft, random: &mut Generator) {
        let drop = (1.0 / self.features as f64).max(random.random_range(0.03..0.2));
        draft.subset = match &draft.subset {
            Subset::Best(count) => {
                self.best((*count as f64 * 2f64.powf(random.random_range(-1.0..1.0))).ceil() as usize)
            }
            Subset::All => self.listed((0..self.features).filter(|_| !random.random_bool(drop))),
            Subset::Listed(kept) => {
                let chance =
                    |feature: usize| if kept.binary_search(&(feature as u32)).is_ok() { 1.0 - drop } else { 0.2 };
                self.listed((0..self.features).filter(|&feature| random.random_bool(chance(feature))))
            }
        };
    }

    /// Takes about half of the hyperparameters and derived features from `mate`, of the same family.
    pub fn cross(draft: &mut Draft, mate: &Draft, random: &mut Generator) {
        draft.params.extend(mate.params.clone().into_iter().filter(|_| random.random_bool(0.5)));
        draft.derived.retain(|derivation| mate.derived.contains(derivation) || random.random_bool(0.7));
        draft.derived.extend(mate.derived.iter().filter(|_| random.random_bool(0.7)).cloned());
        if random.random_bool(0.5) {
            draft.subset = mate.subset.clone();
        }
    }

    /// Brings the hyperparameters back inside the ranges that the user set.
    pub fn confine(&self, draft: &mut Draft) {
        for (_, dimension) in self.narrowed.iter().filter(|(family, _)| *family == draft.family) {
            let value = draft.params.entry(dimension.name.to_owned()).or_default();
            *value = dimension.hold(value);
        }
    }

    /// The length of a bit string for the first family.
    pub fn bits(&self) -> usize {
        self.dimensions.values().take(1).flatten().map(Dimension::bits).sum()
    }

    /// Each dimension is a Gray-coded number, so that neighbouring values differ by one bit.
    pub fn decode(&self, mut bits: impl Iterator<Item = bool>) -> Draft {
        let (&family, space) = self.dimensions.first_key_value().expect("an experiment has a family");
        let params = space.iter().map(|dimension| {
            let number = bits
                .by_ref()
                .take(dimension.bits())
                .fold(0u32, |number, bit| number << 1 | (number & 1) ^ u32::from(bit));
            let largest = (1u32 << dimension.bits()) - 1;
            (dimension.name.to_owned(), dimension.at(f64::from(number) / f64::from(largest.max(1))))
        });
        Draft::new(family, params.collect())
    }
}
