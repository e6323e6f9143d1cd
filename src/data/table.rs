//! A table whose columns have kinds and values.

use std::sync::Arc;

use foldhash::HashMap;

use super::cell::level_key;
use super::schema::{ColumnSchema, FileSchema, Reading};
use super::{Kind, NO_LEVEL, Schema};

#[derive(Clone, Debug)]
pub struct Table {
    pub(super) rows: usize,
    pub(super) columns: Vec<Column>,
    pub(super) file: FileSchema,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub(super) schema: Arc<ColumnSchema>,
    pub(super) values: Values,
}

/// A gap is NaN among floats and [`NO_LEVEL`](super::NO_LEVEL) among codes.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Numbers(Vec<f64>),
    /// Seconds since 1970.
    Moments(Vec<f64>),
    /// Indices into [`Column::levels`].
    Levels(Vec<u32>),
    /// Indices into `texts`.
    Texts {
        codes: Vec<u32>,
        texts: Vec<String>,
    },
    /// Nothing learns from an identifier.
    Unread,
}

impl Table {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// What was assumed or left out in reading, in plain words.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn select(&self, is_kept: &[bool]) -> Self {
        let mut table = Self { rows: is_kept.iter().filter(|&&kept| kept).count(), ..self.clone() };
        table.columns.iter_mut().for_each(|column| column.keep_rows(is_kept));
        table
    }

    /// How to read the given columns of this table from another file.
    pub fn schema<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> Schema {
        Schema::new(columns.into_iter().map(|column| column.schema.clone()).collect(), self.file.clone())
    }
}

impl Column {
    pub(super) fn new(name: String, reading: Reading, values: Values) -> Self {
        Self { schema: Arc::new(ColumnSchema { name, reading }), values }
    }

    pub fn name(&self) -> &str {
        &self.schema.name
    }

    pub fn kind(&self) -> Kind {
        self.schema.reading.kind()
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// None unless the column is categorical.
    pub fn levels(&self) -> &[String] {
        self.schema.reading.levels()
    }

    pub fn gaps(&self) -> usize {
        match &self.values {
            Values::Numbers(values) | Values::Moments(values) => values.iter().filter(|value| value.is_nan()).count(),
            Values::Levels(codes) | Values::Texts { codes, .. } => {
                codes.iter().filter(|&&code| code == NO_LEVEL).count()
            }
            Values::Unread => 0,
        }
    }

    /// For a column that was read as text: the first row that has each row's value, in any spelling.
    /// A gap is a group of its own.
    pub fn groups(&self) -> Vec<u32> {
        let Values::Texts { codes, texts } = &self.values else { panic!("a group column is read as text") };
        let (keys, mut firsts): (Vec<_>, _) = (texts.iter().map(|text| level_key(text)).collect(), HashMap::default());
        let first = |(&code, row)| keys.get(code as usize).map_or(row, |key| *firsts.entry(key).or_insert(row));
        codes.iter().zip(0..).map(first).collect()
    }

    pub(super) fn keep_rows(&mut self, kept: &[bool]) {
        let mut kept = kept.iter();
        let mut is_kept = || kept.next() == Some(&true);
        match &mut self.values {
            Values::Numbers(values) | Values::Moments(values) => values.retain(|_| is_kept()),
            Values::Levels(codes) | Values::Texts { codes, .. } => codes.retain(|_| is_kept()),
            Values::Unread => {}
        }
    }
}
