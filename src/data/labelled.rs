//! A file read for training: its table, and each row's class.

use std::collections::BTreeMap;

use super::grid::Request;
use super::notes::{counted, quoted, shortened};
use super::schema::{FileSchema, Positions};
use super::typing::{classes_of, type_columns};
use super::{DataError, Kind, Limits, NO_LEVEL, ReadOptions, Result, Source, Table, formats};

#[derive(Clone, Debug)]
pub struct Labelled {
    /// Without the target column, and without the rows whose target is a gap.
    pub table: Table,
    /// Spelled as in the file. Numbers come first, by value, and then words in alphabetical order.
    pub classes: Vec<String>,
    /// For each row of the table, an index into `classes`.
    pub labels: Vec<u32>,
    /// For each row of the table, its place among the file's data rows, from 1.
    pub rows: Vec<u32>,
    /// Of the file, in hexadecimal.
    pub sha256: String,
    /// About the target. The table has its own.
    pub notes: Vec<String>,
}

/// Reads a file whose column `target` holds the classes. `kinds` overrides the kinds that its profile shows.
pub fn read_labelled(
    source: Source,
    options: &ReadOptions,
    limits: &Limits,
    target: &str,
    kinds: &BTreeMap<String, Kind>,
) -> Result<Labelled> {
    let request = Request { options, limits, schema: None, target: Some(target), keep: &[] };
    let (grid, sha256) = rayon::join(|| formats::read(source, request), || source.sha256());
    let (mut grid, sha256) = (grid?, sha256?);
    let names = || grid.columns.iter().map(|column| column.name.as_str());
    let find =
        |name: &str| names().position(|other| other == name).ok_or_else(|| DataError::unknown_column(name, names()));
    let position = find(target)?;
    kinds.keys().try_for_each(|name| find(name).map(drop))?;
    let positions = grid.headerless.then_some(Positions { width: grid.columns.len(), target: position });

    let mut notes = Vec::new();
    let (classes, mut labels, distinct) = classes_of(std::mem::take(&mut grid.columns[position]), options, &mut notes);
    let kept: Vec<bool> = labels.iter().map(|&label| label != NO_LEVEL).collect();
    labels.retain(|&label| label != NO_LEVEL);
    check_classes(target, distinct, labels.len(), limits)?;
    // An empty column holds the target's place, because a column's position bears on its kind.
    let mut columns = type_columns(&mut grid, options, |name| kinds.get(name).copied(), |typed| typed.column)?;
    columns.remove(position);
    if labels.len() < grid.rows {
        columns.iter_mut().for_each(|column| column.keep_rows(&kept));
        notes.push(format!(
            "Left out {} with a gap in the target {}.",
            counted(grid.rows - labels.len(), "row"),
            quoted(target)
        ));
    }
    let file = FileSchema { missing: options.missing.clone(), delimiter: grid.delimiter, positions };
    let table = Table { rows: labels.len(), columns, file, notes: shortened(grid.notes) };
    let rows = (1..).zip(kept).filter_map(|(row, kept)| kept.then_some(row)).collect();
    Ok(Labelled { table, classes, labels, rows, sha256, notes })
}

/// Whether a column with `distinct` values in `rows` filled cells can be a target.
pub(super) fn check_classes(name: &str, distinct: usize, rows: usize, limits: &Limits) -> Result<()> {
    let column = name.to_owned();
    let limit = limits.max_classes.min(super::typing::MOST_LEVELS);
    match distinct {
        0 => Err(DataError::NoClass(column)),
        1 => Err(DataError::OneClass(column)),
        _ if distinct * 10 > rows * 9 || (distinct > 20 && distinct * 2 > rows) => {
            Err(DataError::NotClasses { column, distinct, rows })
        }
        _ if distinct > limit => Err(DataError::TooManyClasses { column, distinct, limit }),
        _ => Ok(()),
    }
}
