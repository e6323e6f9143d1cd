//! What a model's trees read: numbers worked out from a row, each laid out as a vector with a value
//! for every row of a block.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::table::{ColumnUse, Table};
use crate::features::{FeatureKind, Scaler};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// The value, with a gap as an infinity.
    Number { feature: u32, gaps_high: bool },
    /// The value's scaled rank, for a linear leaf.
    Rank { feature: u32 },
    /// 0 for this level and 1 for anything else.
    OtherThan { feature: u32, level: u32 },
    /// The code of the row's key.
    Statistic { table: u32, column: u32 },
}

impl Input {
    /// The feature whose raw value it starts from. A statistic ignores that value.
    fn feature(&self) -> usize {
        match *self {
            Self::Number { feature, .. } | Self::Rank { feature } | Self::OtherThan { feature, .. } => feature as usize,
            Self::Statistic { .. } => 0,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// In the order of their first use.
    pub list: Vec<Input>,
    pub tables: Vec<Table>,
    /// By feature.
    pub scalers: BTreeMap<u32, Scaler>,
}

impl Inputs {
    /// Keeps the first inputs, one for each list of thresholds, and only what they need of the tables.
    pub fn keep(&mut self, thresholds: Vec<Vec<f32>>) {
        self.list.truncate(thresholds.len());
        self.scalers.retain(|&feature, _| self.list.contains(&Input::Rank { feature }));
        let mut used: Vec<(u32, Vec<ColumnUse>)> = Vec::new();
        for (input, thresholds) in self.list.iter_mut().zip(thresholds) {
            if let Input::Statistic { table, column } = input {
                let at = used.iter().position(|known| known.0 == *table).unwrap_or_else(|| {
                    used.push((*table, Vec::new()));
                    used.len() - 1
                });
                used[at].1.push(ColumnUse { column: *column, thresholds });
                (*table, *column) = (at as u32, used[at].1.len() as u32 - 1);
            }
        }
        self.tables = used.iter().map(|(table, uses)| self.tables[*table as usize].select(uses)).collect();
    }

    /// Block by block, a vector for each input. Padding rows hold anything.
    #[inline(always)]
    pub fn read<const ROWS: usize>(&self, cells: &[f32], width: usize) -> Vec<[f32; ROWS]> {
        let blocks = cells.chunks(ROWS * width);
        let mut found = Vec::with_capacity(self.tables.len() * blocks.len());
        for table in &self.tables {
            for cells in blocks.clone() {
                found.push(table.find::<ROWS>(cells, width));
            }
        }
        let features: Vec<usize> = self.list.iter().map(Input::feature).collect();
        let mut vectors = vec![[0.0; ROWS]; features.len() * blocks.len()];
        for (block, (vectors, cells)) in vectors.chunks_mut(features.len().max(1)).zip(blocks.clone()).enumerate() {
            // Row by row, which is the order that memory is quickest in.
            for (at, row) in (0..ROWS).zip(cells.chunks(width)) {
                for (vector, &feature) in vectors.iter_mut().zip(&features) {
                    vector[at] = row[feature];
                }
            }
            for (vector, &input) in vectors.iter_mut().zip(&self.list) {
                self.convert(input, vector, |table| &found[table * blocks.len() + block]);
            }
        }
        vectors
    }

    /// Turns raw values into the input's. `found` gives the rows' places in a table.
    #[inline(always)]
    fn convert<'a, const ROWS: usize>(
        &self,
        input: Input,
        vector: &mut [f32; ROWS],
        found: impl Fn(usize) -> &'a [usize; ROWS],
    ) {
        match input {
            // Of a NaN and a number, `min` and `max` give the number.
            Input::Number { gaps_high: true, .. } => replace(vector, |value| value.min(f32::INFINITY)),
            Input::Number { gaps_high: false, .. } => replace(vector, |value| value.max(f32::NEG_INFINITY)),
            Input::Rank { feature } => self.scalers[&feature].apply_all(vector),
            Input::OtherThan { level, .. } => replace(vector, |value| f32::from(value != level as f32)),
            Input::Statistic { table, column } => {
                let codes = self.tables[table as usize].column(column);
                for (value, &at) in vector.iter_mut().zip(found(table as usize)) {
                    *value = codes[at].into();
                }
            }
        }
    }

    pub fn are_sound(&self, features: &[FeatureKind]) -> bool {
        let is_backed = |input: &Input| match *input {
            Input::Number { .. } | Input::OtherThan { .. } => true,
            Input::Rank { feature } => self.scalers.contains_key(&feature),
            Input::Statistic { table, column } => {
                self.tables.get(table as usize).is_some_and(|table| (column as usize) < table.columns())
            }
        };
        self.tables.iter().all(|table| table.is_sound(features))
            && self.list.iter().all(|input| input.feature() < features.len() && is_backed(input))
    }

    pub fn bytes(&self) -> usize {
        const SCALER_BYTES: usize = 300;
        size_of_val(&self.list[..])
            + SCALER_BYTES * self.scalers.len()
            + self.tables.iter().map(Table::bytes).sum::<usize>()
    }
}

#[inline(always)]
fn replace(values: &mut [f32], change: impl Fn(f32) -> f32) {
    for value in values {
        *value = change(*value);
    }
}
