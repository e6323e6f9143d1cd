//! Rows to predict that come as values rather than as a file, such as tensors. A cell means what it would in JSON.

use serde_json::value::RawValue;

use super::batch::conform_all;
use super::formats::push_json;
use super::grid::{Cells, Grid, Request};
use super::{DataError, Limits, ReadOptions, Result, Schema, Table};

#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    /// Spelled as a program would, so that its decimal mark is in no doubt.
    Number(&'a str),
    /// An empty one is a gap.
    Text(&'a str),
    Json(&'a RawValue),
}

pub struct Gathered<'a> {
    schema: &'a Schema,
    options: &'a ReadOptions,
    limits: &'a Limits,
    columns: Vec<Cells>,
    /// For each name, the column that takes its cells, and how many it has been given.
    places: Vec<(Option<usize>, usize)>,
}

impl<'a> Gathered<'a> {
    pub fn new(
        names: &[impl AsRef<str>],
        options: &'a ReadOptions,
        limits: &'a Limits,
        schema: &'a Schema,
    ) -> Result<Self> {
        let request = Request { options, limits, schema: Some(schema), target: None, keep: &[] };
        let (columns, places) = request.columns(names)?;
        Ok(Self { schema, options, limits, columns, places: places.into_iter().map(|place| (place, 0)).collect() })
    }

    /// Adds a cell below the name at `position`.
    pub fn push(&mut self, position: usize, cell: Given) -> Result<()> {
        self.places[position].1 += 1;
        let (place, row) = self.places[position];
        self.limits.check_shape(row, self.places.len())?;
        let Some(column) = place.map(|place| &mut self.columns[place]) else { return Ok(()) };
        let text = match cell {
            Given::Number(text) | Given::Text(text) => text,
            Given::Json(value) => value.get(),
        };
        self.limits.check_cell(text.len(), || format!("row {row}"))?;
        match cell {
            Given::Number(_) => column.push_number(text),
            Given::Text(_) => column.push(text.as_bytes()),
            Given::Json(_) => push_json(column, text)?,
        }
        Ok(())
    }

    /// Every name has been given the same number of cells.
    pub fn finish(self) -> Result<Table> {
        let rows = self.places.first().map_or(0, |&(_, rows)| rows);
        assert!(self.places.iter().all(|&(_, given)| given == rows));
        if rows == 0 {
            return Err(DataError::NothingToPredict);
        }
        conform_all(Grid { rows, columns: self.columns, ..Grid::default() }, self.options, self.schema)
    }
}
