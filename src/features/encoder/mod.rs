//! Turns the columns of a table into features. The one encoder serves training and prediction,
//! is stored in model files, and never sees the target.

mod dates;
#[cfg(test)]
mod tests;
mod words;

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Feature, FeatureKind, Frame, LARGEST_VALUE, RowBlock};
use crate::data::{Column, Kind, NO_LEVEL, Schema, Table, Values, quoted_list};
use dates::DatePart;
use words::Vocabulary;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoder {
    schema: Schema,
    /// One for each column of the schema.
    recipes: Vec<Recipe>,
    notes: Vec<String>,
    #[serde(skip)]
    origins: OnceLock<Vec<Origin>>,
}

/// Where a feature comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The column's name, followed by the part of it when a column gives several features.
    pub name: String,
    pub column: String,
    pub kind: FeatureKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Recipe {
    Number,
    Category,
    Date(Vec<DatePart>),
    Words(Vocabulary),
}

impl Encoder {
    /// Leaves out the columns named in `ignore`, identifiers, and columns that are the same in every row.
    pub fn fit(table: &Table, ignore: &[String]) -> Self {
        let (mut used, mut recipes, mut identifiers, mut uniform) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let wanted = || table.columns().iter().filter(|column| !ignore.iter().any(|name| name == column.name()));
        let text_columns = wanted().filter(|column| column.kind() == Kind::Text).count();
        for column in wanted() {
            match Recipe::fit(column, text_columns) {
                Some(recipe) => {
                    used.push(column);
                    recipes.push(recipe);
                }
                None if column.kind() == Kind::Identifier => identifiers.push(column.name()),
                None => uniform.push(column.name()),
            }
        }
        let left_out = [("identifiers", identifiers), ("empty or constant", uniform)];
        let notes = left_out.iter().filter(|(_, names)| !names.is_empty());
        let notes =
            notes.map(|(reason, names)| format!("Columns left out as {reason}: {}.", quoted_list(names))).collect();
        Self { schema: table.schema(used), recipes, notes, origins: OnceLock::new() }
    }

    /// What was left out, and why.
    pub fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    /// The columns that features are made from.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// One for each feature of an encoded frame.
    pub fn origins(&self) -> &[Origin] {
        self.origins.get_or_init(|| {
            let mut origins = Vec::new();
            for (index, ((column, _), recipe)) in self.schema.columns().zip(&self.recipes).enumerate() {
                let kind = self.feature_kind(index);
                origins.extend(recipe.names(column).into_iter().map(|name| Origin {
                    name,
                    column: column.to_owned(),
                    kind,
                }));
            }
            origins
        })
    }

    /// The features of each column of the schema.
    pub fn spans(&self) -> Vec<Range<usize>> {
        let mut end = 0;
        let span = |recipe: &Recipe| {
            let start = end;
            end += recipe.width();
            start..end
        };
        self.recipes.iter().map(span).collect()
    }

    /// The number, level code or moment that gives a column's first feature this value; NaN if that cannot be told.
    pub fn value_of(&self, column: usize, first: f32) -> f64 {
        match &self.recipes[column] {
            // Through text, so that 0.1 does not become 0.10000000149.
            Recipe::Number | Recipe::Category => first.to_string().parse().unwrap_or(f64::NAN),
            Recipe::Date(parts) if parts.first() == Some(&DatePart::Time) => dates::moment_at(first),
            Recipe::Date(_) | Recipe::Words(_) => f64::NAN,
        }
    }

    /// The features of a number, level code or moment in a column that is not text. NaN is a gap.
    pub fn features_of(&self, column: usize, value: f64) -> Vec<f32> {
        match &self.recipes[column] {
            Recipe::Date(parts) => parts.iter().map(|part| part.of_all(&[value]).sum()).collect(),
            _ => vec![value as f32],
        }
    }

    /// `table` is the one that this encoder was fitted on, or was read by its schema.
    pub fn encode(&self, table: &Table) -> Frame {
        let mut features = Vec::with_capacity(self.recipes.len());
        for (index, (recipe, values)) in self.columns(table).enumerate() {
            let mut cells = Vec::new();
            recipe.encode(values, 0..table.rows(), &mut cells);
            let feature = |part: usize| cells[part * table.rows()..][..table.rows()].to_vec();
            let parts = if recipe.width() == 1 { vec![cells] } else { (0..recipe.width()).map(feature).collect() };
            features.extend(parts.into_iter().map(|values| Arc::new(Feature::new(self.feature_kind(index), values))));
        }
        Frame::new(table.rows(), features)
    }

    /// The same features for some of the rows.
    pub fn block(&self, table: &Table, rows: Range<usize>) -> RowBlock {
        let mut cells = Vec::with_capacity(self.origins().len() * rows.len());
        self.columns(table).for_each(|(recipe, values)| recipe.encode(values, rows.clone(), &mut cells));
        cells.iter_mut().for_each(|cell| *cell = cell.clamp(-LARGEST_VALUE, LARGEST_VALUE));
        RowBlock::new(rows.len(), cells)
    }

    fn columns<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = (&'a Recipe, &'a Values)> {
        // A table with just as many columns has just the schema's.
        let (mut columns, is_exact) = (table.columns().iter(), table.columns().len() == self.recipes.len());
        self.schema.columns().zip(&self.recipes).map(move |((name, _), recipe)| {
            let column = columns.find(|column| is_exact || column.name() == name);
            (recipe, column.expect("the table has the schema's columns in order").values())
        })
    }

    /// About how long a row alone takes.
    pub fn row_cost(&self) -> Duration {
        let nanoseconds = |recipe: &Recipe| match recipe {
            Recipe::Number | Recipe::Category => 6,
            Recipe::Date(parts) => 30 * parts.len(),
            Recipe::Words(_) => 1000 + 20 * recipe.width(),
        };
        Duration::from_nanos(500 + self.recipes.iter().map(nanoseconds).sum::<usize>() as u64)
    }

    /// Whether an encoder that was loaded from a file is safe to use.
    pub fn check(&self) -> bool {
        let fits = |((_, kind), recipe): ((&str, Kind), &Recipe)| match recipe {
            Recipe::Number => kind == Kind::Numeric,
            Recipe::Category => kind == Kind::Categorical,
            Recipe::Date(parts) => kind == Kind::Datetime && parts.len() <= DatePart::ALL.len(),
            Recipe::Words(vocabulary) => kind == Kind::Text && vocabulary.check(),
        };
        self.recipes.len() == self.schema.columns().len()
            && self.schema.columns().zip(&self.recipes).all(fits)
            && self.schema.check()
    }

    fn feature_kind(&self, column: usize) -> FeatureKind {
        match self.recipes[column] {
            Recipe::Category => FeatureKind::Categorical { levels: self.schema.levels(column).len() as u32 },
            _ => FeatureKind::Numeric,
        }
    }
}

impl Recipe {
    /// None when there is nothing to learn from. One value with gaps, such as a ticked box, does vary.
    fn fit(column: &Column, text_columns: usize) -> Option<Self> {
        match column.values() {
            Values::Numbers(values) => {
                varies(values.iter().map(|&value| (value as f32).to_bits())).then_some(Self::Number)
            }
            Values::Levels(codes) => varies(codes.iter()).then_some(Self::Category),
            Values::Moments(moments) => {
                Some(dates::useful_parts(moments)).filter(|parts| !parts.is_empty()).map(Self::Date)
            }
            Values::Texts { codes, texts } => {
                varies(codes.iter()).then(|| Self::Words(Vocabulary::fit(codes, texts, text_columns)))
            }
            Values::Unread => None,
        }
    }

    fn width(&self) -> usize {
        match self {
            Self::Number | Self::Category => 1,
            Self::Date(parts) => parts.len(),
            Self::Words(vocabulary) => vocabulary.width(),
        }
    }

    fn names(&self, column: &str) -> Vec<String> {
        match self {
            Self::Number | Self::Category => vec![column.to_owned()],
            Self::Date(parts) => parts.iter().map(|part| format!("{column}: {}", part.name())).collect(),
            Self::Words(vocabulary) => vocabulary.names().map(|name| format!("{column}: {name}")).collect(),
        }
    }

    /// Appends each feature in turn.
    #[inline]
    fn encode(&self, values: &Values, rows: Range<usize>, cells: &mut Vec<f32>) {
        match (self, values) {
            (Self::Number, Values::Numbers(values)) => cells.extend(values[rows].iter().map(|&value| value as f32)),
            (Self::Category, Values::Levels(codes)) => {
                cells.extend(codes[rows].iter().map(|&code| if code == NO_LEVEL { f32::NAN } else { code as f32 }));
            }
            (Self::Date(parts), Values::Moments(moments)) => {
                parts.iter().for_each(|part| cells.extend(part.of_all(&moments[rows.clone()])));
            }
            (Self::Words(vocabulary), Values::Texts { codes, texts }) => {
                vocabulary.encode(&codes[rows], texts).into_iter().for_each(|feature| cells.extend(feature));
            }
            _ => unreachable!("a column read by the schema has the kind of its recipe"),
        }
    }
}

fn varies<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|value| value != first))
}
