//! What every format is read into: named columns of cells as they were written.

mod cells;
mod dictionary;
mod spill;
mod written;

pub use cells::{Cell, Cells, Content};
pub use dictionary::Dictionary;
pub use spill::Spill;
pub use written::Written;

use foldhash::HashSet;
use rayon::prelude::*;

use super::cell::trim;
use super::{DataError, Delimiter, Limits, ReadOptions, Result, Schema};

/// Below this many cells, waking threads costs more than it saves.
const PARALLEL_CELLS: usize = 50_000;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub options: &'a ReadOptions,
    pub limits: &'a Limits,
    /// When predicting: only these columns are read, and in this order.
    pub schema: Option<&'a Schema>,
    pub target: Option<&'a str>,
    /// When predicting: these get a written copy, and follow the schema's columns if they are not among them.
    pub keep: &'a [String],
}

#[derive(Debug, Default)]
pub struct Grid {
    pub rows: usize,
    pub columns: Vec<Cells>,
    pub delimiter: Option<Delimiter>,
    pub headerless: bool,
    pub notes: Vec<String>,
}

/// The name of a column that has none in the file.
pub fn name_at(position: usize) -> String {
    format!("column_{}", position + 1)
}

impl Request<'_> {
    pub fn column(&self, name: &str) -> Cells {
        Cells { name: name.to_owned(), verbatim: self.target == Some(name), ..Cells::default() }
    }

    /// Empty columns for a file with these names, and for each name the column that takes its cells.
    pub fn columns(&self, names: &[impl AsRef<str>]) -> Result<(Vec<Cells>, Vec<Option<usize>>)> {
        self.limits.check_shape(0, names.len())?;
        let mut columns = Vec::with_capacity(names.len());
        for (position, name) in names.iter().map(|name| trim(name.as_ref())).enumerate() {
            self.limits.check_cell(name.len(), || "the header".to_owned())?;
            columns.push(match name {
                "" => Cells { unnamed: true, ..self.column(&name_at(position)) },
                _ => self.column(name),
            });
        }
        if let Some(schema) = self.schema {
            let mut wanted = schema.columns().map(|_| Cells::default()).collect();
            let mut places = match_names(&columns, schema)?;
            self.add_kept(&columns, &mut wanted, &mut places)?;
            return Ok((wanted, places));
        }
        let mut seen = HashSet::default();
        if let Some(repeated) = columns.iter().find(|column| !seen.insert(&column.name)) {
            return Err(DataError::RepeatedColumn(repeated.name.clone()));
        }
        Ok((columns, (0..names.len()).map(Some).collect()))
    }

    fn add_kept(&self, named: &[Cells], wanted: &mut Vec<Cells>, places: &mut [Option<usize>]) -> Result<()> {
        for (order, name) in self.keep.iter().enumerate() {
            let mut positions = (0..named.len()).filter(|&position| named[position].name == *name);
            let unknown = || DataError::unknown_column(name, named.iter().map(|column| column.name.as_str()));
            let position = positions.next().ok_or_else(unknown)?;
            if positions.next().is_some() {
                return Err(DataError::RepeatedColumn(name.clone()));
            }
            let place = *places[position].get_or_insert_with(|| {
                wanted.push(Cells::default());
                wanted.len() - 1
            });
            wanted[place].written = Some(Written::new(order));
        }
        Ok(())
    }
}

/// An exact name wins over one that differs in case.
fn match_names(columns: &[Cells], schema: &Schema) -> Result<Vec<Option<usize>>> {
    let mut places: Vec<Option<usize>> = columns.iter().map(|column| schema.position(&column.name)).collect();
    let mut found = vec![false; schema.columns().len()];
    places.iter().flatten().for_each(|&place| found[place] = true);
    for (place, column) in places.iter_mut().zip(columns).filter(|(place, _)| place.is_none()) {
        *place = schema.position_in_any_case(&column.name).filter(|&place| !found[place]);
    }
    found.fill(false);
    for (place, column) in places.iter().zip(columns) {
        if place.is_some_and(|place| std::mem::replace(&mut found[place], true)) {
            return Err(DataError::RepeatedColumn(column.name.clone()));
        }
    }
    require_all(schema, found.into_iter())?;
    Ok(places)
}

pub fn require_all(schema: &Schema, found: impl Iterator<Item = bool>) -> Result<()> {
    let absent = schema.columns().zip(found).filter(|(_, found)| !found);
    let absent: Vec<String> = absent.map(|((name, _), _)| name.to_owned()).collect();
    if absent.is_empty() { Ok(()) } else { Err(DataError::AbsentColumns(absent)) }
}

/// Does `work` for each column of a table, on the current pool if the table is large.
pub fn map_columns<T: Send, U: Send>(rows: usize, columns: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    if rows.saturating_mul(columns.len()) < PARALLEL_CELLS {
        columns.into_iter().map(work).collect()
    } else {
        columns.into_par_iter().with_max_len(1).map(work).collect()
    }
}
