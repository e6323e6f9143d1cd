//! A table whose columns have kinds and values.

use std::sync::Arc;

use super::schema::{ColumnSchema, FileSchema, Reading};
use super::{Kind, Schema};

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
