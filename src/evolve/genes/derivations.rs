//! Proposes derived features for a gene. Proposals never look at the target: evolution keeps
//! the genes whose features pay.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Draft;
use crate::compute::Generator;
use crate::evolve::task::Task;
use crate::features::relevance::ranked;
use crate::features::{Derivation, FeatureKind, Key, Operator, folds};
use crate::learners::Family;

const MOST_DERIVED: usize = 200;
/// Target encodings are made for this many classes at most, the commonest.
const MOST_CLASSES: usize = 5;
const MOST_COMPONENT_SOURCES: usize = 48;

/// The features that others can be derived from.
#[derive(Debug)]
pub struct Sources {
    /// Numbers that are more than flags.
    numbers: Vec<u32>,
    categories: Vec<u32>,
    /// Categories with too many levels for one-hot columns or a tree's own splits to do well.
    crowded: Vec<u32>,
    /// Numbers whose values recur so often that they may be codes.
    codes: Vec<u32>,
    classes: Vec<u32>,
}

impl Sources {
    pub fn new(task: &Task) -> Self {
        let features = task.frame.features();
        let with = |test: &dyn Fn(bool, usize) -> bool| -> Vec<u32> {
            let passes = |at: &u32| {
                test(features[*at as usize].kind() == FeatureKind::Numeric, features[*at as usize].bins().count() - 1)
            };
            (0..features.len() as u32).filter(passes).collect()
        };
        let rows: Vec<u32> = (0..task.frame.rows() as u32).collect();
        let counts = folds::class_counts(&task.truth.labels, &rows, task.truth.classes);
        let mut classes = ranked(&counts.iter().map(|&count| count as f64).collect::<Vec<_>>());
        classes.truncate(if counts.len() == 2 { 1 } else { MOST_CLASSES });
        Self {
            numbers: with(&|is_number, values| is_number && values > 2),
            categories: with(&|is_number, _| !is_number),
            crowded: with(&|is_number, values| !is_number && values > 24),
            codes: with(&|is_number, values| is_number && (6..255).contains(&values) && values * 40 <= rows.len()),
            classes,
        }
    }

    /// Drops some of the draft's derived features, adds a batch, or both. Says whether it could.
    pub fn vary(&self, draft: &mut Draft, random: &mut Generator) -> bool {
        let before = draft.derived.clone();
        if random.random_bool(0.5) {
            draft.derived.retain(|_| random.random_bool(0.6));
        }
        if draft.derived.len() == before.len() || random.random_bool(0.5) {
            self.extend(draft, random);
        }
        draft.derived != before
    }

    /// Adds a batch of one kind.
    pub fn extend(&self, draft: &mut Draft, random: &mut Generator) {
        let count = 2f64.powf(random.random_range(1.0..5.0)) as usize;
        let discrete = [self.categories.as_slice(), &self.codes].concat();
        let chances = [
            (0, 2 * self.numbers.len().saturating_sub(1)),
            (1, 2 * self.categories.len().saturating_sub(1) + 4 * self.crowded.len()),
            (2, self.codes.len() + self.crowded.len()),
            (3, self.numbers.len().min(discrete.len()) / 2),
            (4, self.numbers.len().saturating_sub(2) / 2),
        ];
        let Ok(&(kind, _)) = chances.choose_weighted(random, |chance| chance.1) else { return };
        let batch = match kind {
            0 => self.pairs(count, random),
            1 => self.encode(draft.family, combinations(&discrete, &self.categories, count, random)),
            2 => {
                let singles = [self.crowded.as_slice(), &self.codes].concat();
                self.encode(draft.family, singles.sample(random, count).map(|&feature| Key(vec![feature])).collect())
            }
            3 => self.deviations(&discrete, count, random),
            _ => self.components(count),
        };
        draft.derived.extend(batch);
        draft.derived.truncate(MOST_DERIVED);
    }

    pub fn pairs(&self, count: usize, random: &mut Generator) -> Vec<Derivation> {
        let pair = |_| {
            let [left, right] = self.numbers.sample_array(random)?;
            Some(Derivation::Arithmetic {
                operator: *Operator::ALL.choose(random)?,
                left: left.min(right),
                right: left.max(right),
            })
        };
        (0..count).filter_map(pair).collect()
    }

    /// Encodings of the crowded categories and, with `codes`, of the numbers that may be codes.
    pub fn singles(&self, family: Family, codes: bool) -> Vec<Derivation> {
        let features = self.crowded.iter().chain(self.codes.iter().filter(|_| codes));
        self.encode(family, features.take(32).map(|&feature| Key(vec![feature])).collect())
    }

    /// Encodings of pairs and triples of categories, where much of the table is in crowded ones.
    pub fn crowded_crosses(&self, family: Family, count: usize, random: &mut Generator) -> Vec<Derivation> {
        let is_mostly_crowded = 4 * self.crowded.len() > self.numbers.len() + self.categories.len();
        self.encode(
            family,
            combinations(&self.categories, &self.crowded, count * usize::from(is_mostly_crowded), random),
        )
    }

    /// A linear learner can afford a weight for every group; the others get the group's statistics.
    fn encode(&self, family: Family, keys: Vec<Key>) -> Vec<Derivation> {
        let encodings = |key: Key| match (family, key.0.as_slice()) {
            (Family::Logistic | Family::Perceptron, [single]) if self.categories.contains(single) => {
                vec![Derivation::Count { key }]
            }
            (Family::Logistic | Family::Perceptron, _) => vec![Derivation::Combination { key }],
            _ => {
                let rates = self.classes.iter().map(|&class| Derivation::Target { key: key.clone(), class });
                let is_crowded = key.0.iter().any(|feature| self.crowded.contains(feature));
                rates.chain(is_crowded.then(|| Derivation::Count { key: key.clone() })).collect()
            }
        };
        keys.into_iter().flat_map(encodings).collect()
    }

    fn deviations(&self, groups: &[u32], count: usize, random: &mut Generator) -> Vec<Derivation> {
        let deviation = |_| {
            let (&value, &group) = (self.numbers.choose(random)?, groups.choose(random)?);
            (value != group).then(|| Derivation::Deviation { key: Key(vec![group]), value })
        };
        (0..count).filter_map(deviation).collect()
    }

    pub fn components(&self, count: usize) -> Vec<Derivation> {
        let features: Vec<u32> = self.numbers.iter().copied().take(MOST_COMPONENT_SOURCES).collect();
        let ranks = if features.len() > 1 { 0..count.min(features.len()) as u32 } else { 0..0 };
        ranks.map(|rank| Derivation::Component { features: features.clone(), rank }).collect()
    }
}

/// At most `count` distinct keys, each one of `anchors` with one or two of `features`.
fn combinations(features: &[u32], anchors: &[u32], count: usize, random: &mut Generator) -> Vec<Key> {
    let mut keys = std::collections::BTreeSet::new();
    for _ in 0..3 * count {
        let partners = 1 + usize::from(random.random_bool(0.25));
        let mut key: Vec<u32> = features.sample(random, partners).copied().collect();
        key.extend(anchors.choose(random));
        key.sort_unstable();
        key.dedup();
        if key.len() > 1 && keys.len() < count {
            keys.insert(Key(key));
        }
    }
    keys.into_iter().collect()
}
