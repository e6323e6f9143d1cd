//! A model's columns as a form would ask for them, with values in the spelling and units of the data.

use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

use crate::data::{Kind, moment_text};
use crate::model::Model;

/// A value as a prediction's JSON would give it: a number, a level or a date, or null for a gap.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Cell {
    Number(f64),
    Text(String),
    Gap,
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
            Self::Gap => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct InputColumn {
    pub name: String,
    pub kind: Kind,
    /// Every level of a categorical column.
    pub levels: Vec<String>,
    /// About the 1st centile of a number or a date. It is not a limit.
    #[schema(value_type = Cell)]
    pub low: Option<Cell>,
    /// About the 99th centile.
    #[schema(value_type = Cell)]
    pub high: Option<Cell>,
    /// The median or the commonest level; null for free text, and where most cells were gaps.
    pub typical: Cell,
}

impl Model {
    pub fn inputs(&self) -> Vec<InputColumn> {
        let describe = |(column, (name, kind)): (usize, (&str, Kind))| {
            let spread = self.background.spread(column);
            let cell = |&first: &f32| self.cell(column, kind, self.encoder.value_of(column, first));
            let end = |point: Option<&f32>| point.filter(|_| kind != Kind::Categorical).map(cell);
            InputColumn {
                name: name.to_owned(),
                kind,
                levels: self.schema().levels(column).to_vec(),
                low: end(spread.points.first()),
                high: end(spread.points.last()),
                typical: spread.typical.as_ref().map_or(Cell::Gap, cell),
            }
        };
        self.schema().columns().enumerate().map(describe).collect()
    }

    /// `value` is as the encoder's `value_of` gives it.
    pub(super) fn cell(&self, column: usize, kind: Kind, value: f64) -> Cell {
        match kind {
            _ if value.is_nan() => Cell::Gap,
            Kind::Categorical => Cell::Text(self.schema().levels(column)[value as usize].clone()),
            Kind::Datetime => moment_text(value).map_or(Cell::Gap, Cell::Text),
            _ => Cell::Number(value),
        }
    }
}
