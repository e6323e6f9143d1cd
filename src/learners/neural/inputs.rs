//! From features to a net's fixed inputs. A row is first reduced to cells: the slot of each category,
//! each scaled number and each gap flag. Flags for levels and the embeddings are made from those.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::compute::Interrupted;
use crate::features::{Feature, FeatureKind, LevelSlots, Scaler, Scaling};
use crate::learners::{Damaged, Problem};

/// A category of more levels than this is embedded.
pub const MOST_FLAGS: usize = 9;
pub const EMBEDDING: usize = 8;
/// Rarer levels share one embedding, which so learns what to say of a level never seen.
const FEWEST_ROWS: u32 = 2;
const MOST_LEVELS: usize = 1 << 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Category {
    feature: usize,
    pub levels: LevelSlots,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Number {
    feature: usize,
    scaler: Scaler,
}

/// The fields are in the order of the cells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    pub embedded: Vec<Category>,
    pub flagged: Vec<Category>,
    /// The numbers that also get a periodic embedding.
    pub periodic: Vec<Number>,
    plain: Vec<Number>,
    /// The numbers that had gaps in training.
    gaps: Vec<usize>,
}

enum Input {
    Category(LevelSlots),
    Number { scaler: Scaler, is_periodic: bool, has_gaps: bool },
}

impl Inputs {
    pub fn fit(problem: &Problem, rows: &[u32], scaling: Scaling, has_waves: bool) -> Result<Self, Interrupted> {
        let fitted = problem.try_map(problem.frame.features().len(), |index| {
            let feature = &problem.frame.features()[index];
            Ok(match feature.kind() {
                FeatureKind::Categorical { levels } => {
                    Input::Category(LevelSlots::fit(feature.values(), levels, rows, FEWEST_ROWS, MOST_LEVELS))
                }
                FeatureKind::Numeric => Input::Number {
                    scaler: Scaler::fit(scaling, feature.values(), rows),
                    is_periodic: has_waves && has_three_values(feature, rows),
                    has_gaps: feature.has_gaps(rows),
                },
            })
        })?;
        let mut inputs = Self::default();
        for (feature, input) in fitted.into_iter().enumerate() {
            match input {
                Input::Category(levels) => {
                    let group = if levels.count() > MOST_FLAGS { &mut inputs.embedded } else { &mut inputs.flagged };
                    group.push(Category { feature, levels });
                }
                Input::Number { scaler, is_periodic, has_gaps } => {
                    let group = if is_periodic { &mut inputs.periodic } else { &mut inputs.plain };
                    group.push(Number { feature, scaler });
                    inputs.gaps.extend(has_gaps.then_some(feature));
                }
            }
        }
        Ok(inputs)
    }

    fn all_categories(&self) -> impl Iterator<Item = &Category> {
        self.embedded.iter().chain(&self.flagged)
    }

    fn all_numbers(&self) -> impl Iterator<Item = &Number> {
        self.periodic.iter().chain(&self.plain)
    }

    pub fn categories(&self) -> usize {
        self.embedded.len() + self.flagged.len()
    }

    pub fn cells(&self) -> usize {
        self.categories() + self.periodic.len() + self.plain.len() + self.gaps.len()
    }

    pub fn flags(&self) -> usize {
        self.flagged.iter().map(|category| category.levels.count()).sum()
    }

    /// Each embedded category has a line of one table for each slot, and for slot 0.
    pub fn table_lines(&self) -> usize {
        self.embedded.iter().map(|category| category.levels.count() + 1).sum()
    }

    /// Writes cell after cell for `rows` rows, from the raw values that `read(feature, values)` gives.
    /// A category's cell holds the bits of a whole number: its slot or, if it is embedded, its line of the table.
    pub fn encode(&self, rows: usize, read: impl Fn(usize, &mut [f32]), cells: &mut [f32]) {
        let (mut cells, mut first_line) = (cells.chunks_exact_mut(rows), 0);
        for (index, (category, values)) in zip(self.all_categories(), &mut cells).enumerate() {
            read(category.feature, values);
            let offset = if index < self.embedded.len() { first_line } else { 0 };
            values.iter_mut().for_each(|value| *value = f32::from_bits(offset + category.levels.slot(*value)));
            first_line += category.levels.count() as u32 + 1;
        }
        for (number, values) in zip(self.all_numbers(), &mut cells) {
            read(number.feature, values);
            number.scaler.apply_all(values);
        }
        for (&feature, values) in zip(&self.gaps, cells) {
            read(feature, values);
            values.iter_mut().for_each(|value| *value = f32::from(value.is_nan()));
        }
    }

    pub fn check(&self, features: usize) -> Result<(), Damaged> {
        let read = self.all_categories().map(|category| category.feature);
        let mut read = read.chain(self.all_numbers().map(|number| number.feature)).chain(self.gaps.iter().copied());
        let has_sound_levels = self.all_categories().all(|category| category.levels.is_sound());
        Damaged::unless(has_sound_levels && read.all(|feature| feature < features), "inputs and features")
    }

    pub fn bytes(&self) -> usize {
        self.cells() * size_of::<Number>()
            + self.all_categories().map(|category| category.levels.bytes()).sum::<usize>()
    }
}

/// Waves add nothing to a number that takes two values.
fn has_three_values(feature: &Feature, rows: &[u32]) -> bool {
    let mut values = rows.iter().map(|&row| feature.values()[row as usize]).filter(|value| !value.is_nan());
    let Some(first) = values.next() else { return false };
    let Some(second) = values.find(|&value| value != first) else { return false };
    values.any(|value| (value != first) & (value != second))
}
