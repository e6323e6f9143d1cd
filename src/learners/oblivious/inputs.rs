//! What a model's trees read: numbers worked out from a row, each laid out as a vector with a value
//! for every row of a block.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::table::{ColumnUse, Table};
use crate::features::{BlockView, FeatureKind, Scaler};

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
    /// The feature that it reads. A statistic reads those of its table instead.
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

    /// Writes each input in turn, `stride` apart, for `count` rows from `first` on.
    #[inline(always)]
    pub fn read(&self, rows: BlockView, (first, count): (usize, usize), cells: &mut [f32], stride: usize) {
        let mut found = vec![0; self.tables.len() * count];
        self.tables.iter().zip(found.chunks_exact_mut(count)).for_each(|(table, found)| table.find(rows, first, found));
        for (&input, out) in self.list.iter().zip(cells.chunks_exact_mut(stride)) {
            let (out, values) = (&mut out[..count], &rows.column(input.feature())[first..][..count]);
            match input {
                // Of a NaN and a number, `min` and `max` give the number.
                Input::Number { gaps_high: true, .. } => convert(values, out, |value| value.min(f32::INFINITY)),
                Input::Number { gaps_high: false, .. } => convert(values, out, |value| value.max(f32::NEG_INFINITY)),
                Input::Rank { feature } => {
                    convert(values, out, |value| value);
                    self.scalers[&feature].apply_all(out);
                }
                Input::OtherThan { level, .. } => convert(values, out, |value| f32::from(value != level as f32)),
                Input::Statistic { table, column } => {
                    let codes = self.tables[table as usize].column(column);
                    convert(&found[table as usize * count..], out, |at| codes[at as usize].into());
                }
            }
        }
    }

    /// Nanoseconds for a row alone.
    pub fn row_cost(&self) -> f64 {
        // A large table is not in the cache.
        let tables: f64 = self.tables.iter().map(|table| 30.0 + (table.keys.len() as f64 / 25.0).min(200.0)).sum();
        5.0 * self.list.len() as f64 + 30.0 * self.scalers.len() as f64 + tables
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
fn convert<T: Copy>(values: &[T], out: &mut [f32], change: impl Fn(T) -> f32) {
    for (out, &value) in out.iter_mut().zip(values) {
        *out = change(value);
    }
}
