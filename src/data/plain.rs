//! The short way to read what most programs send: JSON rows that each name every column exactly, with cells that
//! mean the same whatever the other cells hold. Such rows need no survey, and give no note and no error.
//!
//! At anything else it gives up, and the rows are read in the usual way. A test holds the two to the same values.

use std::sync::Arc;

use super::cell::{Gaps, Meaning, Number, NumberForm, trim};
use super::formats::{JsonObject, each_json_row, push_json};
use super::grid::{Cell, Cells, Content};
use super::schema::{ColumnSchema, Reading};
use super::typing::LARGEST_NUMBER;
use super::{Column, DecimalMark, Limits, NO_LEVEL, Schema, Table, Values};

/// `json` is `{"rows": [...]}` or the bare array, to be read with no options.
pub fn read(json: &[u8], limits: &Limits, schema: &Schema, most_rows: usize) -> Option<Table> {
    if json.len() > limits.max_cell_bytes || json.len() as u64 > limits.max_bytes || schema.file.missing.is_some() {
        return None;
    }
    let array = array_in(json)?;
    let mut columns = Vec::with_capacity(schema.columns.len());
    for column in &schema.columns {
        columns.push(empty(column)?);
    }
    let mut reader = Reader { schema, columns, rows: 0, scratch: Cells::default() };
    let read = each_json_row(array, |row| {
        let rows = reader.rows + 1;
        rows <= most_rows && limits.check_shape(rows, schema.columns.len()).is_ok() && reader.push(&row).is_some()
    });
    let Reader { rows, columns, .. } = reader;
    (read.is_ok_and(|took_all| took_all) && rows > 0).then(|| Table {
        rows,
        columns,
        file: schema.file.clone(),
        notes: Vec::new(),
    })
}

fn array_in(json: &[u8]) -> Option<&str> {
    const SPACE: [char; 4] = [' ', '\n', '\r', '\t'];
    let json = str::from_utf8(json).ok()?.trim_matches(SPACE);
    if json.starts_with('[') {
        return Some(json);
    }
    let opening = ["{", "\"rows\"", ":"];
    opening.iter().try_fold(json.strip_suffix('}')?, |rest, token| rest.trim_start_matches(SPACE).strip_prefix(token))
}

/// Dates and percentages are settled by their whole column.
fn empty(schema: &Arc<ColumnSchema>) -> Option<Column> {
    let values = match schema.reading {
        Reading::Numeric(style) if !style.percent => Values::Numbers(Vec::with_capacity(1)),
        Reading::Categorical(_) => Values::Levels(Vec::with_capacity(1)),
        _ => return None,
    };
    Some(Column { schema: schema.clone(), values })
}

struct Reader<'a> {
    schema: &'a Schema,
    columns: Vec<Column>,
    rows: usize,
    /// Each cell passes through here, so that it is parsed as in any other file.
    scratch: Cells,
}

impl Reader<'_> {
    fn push(&mut self, row: &JsonObject) -> Option<()> {
        let (mut next, mut filled) = (0, 0);
        for (name, value) in row.members() {
            if value.starts_with(['{', '[']) || trim(name).len() < name.len() {
                return None;
            }
            // Most rows come in the order of the training file.
            let is_next = self.schema.columns.get(next).is_some_and(|column| column.name == name);
            let Some(place) = is_next.then_some(next).or_else(|| self.schema.position(name)) else { continue };
            self.push_cell(place, value)?;
            (next, filled) = (place + 1, filled + 1);
        }
        self.rows += 1;
        (filled == self.columns.len()).then_some(())
    }

    /// None also if this row has filled the column already.
    fn push_cell(&mut self, place: usize, value: &str) -> Option<()> {
        push_json(&mut self.scratch, value).ok()?;
        let (cell, column) = (self.scratch.cells.pop()?, &mut self.columns[place]);
        match (&mut column.values, &column.schema.reading) {
            (Values::Numbers(numbers), _) if numbers.len() == self.rows => numbers.push(number(cell, &self.scratch)?),
            (Values::Levels(codes), Reading::Categorical(levels)) if codes.len() == self.rows => {
                codes.push(match &*cell.spelling(&self.scratch.texts) {
                    "" => NO_LEVEL,
                    text if Gaps::is_usual(text) => return None,
                    text => levels.code(text)?,
                });
            }
            _ => return None,
        }
        Some(())
    }
}

fn number(cell: Cell, scratch: &Cells) -> Option<f64> {
    let number = match cell.content() {
        Content::Blank => return Some(f64::NAN),
        Content::Decimal(decimal) => decimal.number(),
        Content::Float(value) => Number::plain(value),
        Content::Text(code) => match Meaning::of(scratch.texts.get(code), &Gaps::default()) {
            Meaning::Number(number) => number,
            _ => return None,
        },
    };
    let is_doubtful = matches!(number.form, NumberForm::Either(_)) || number.percent;
    (!is_doubtful && number.written.abs() <= LARGEST_NUMBER).then(|| number.value(DecimalMark::Point) + 0.0)
}
