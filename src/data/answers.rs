//! A labelled file read for a model that exists: its columns as for a prediction, and each row's right answer.

use std::sync::Arc;

use super::batch::conform_all;
use super::grid::{Cells, Grid, Request};
use super::notes::{counted, quoted, shortened};
use super::schema::{ColumnSchema, Levels, Reading};
use super::typing::type_columns;
use super::{Column, DataError, Kind, Limits, NO_LEVEL, ReadOptions, Result, Schema, Source, Table, Values, formats};

const MOST_SUBGROUPS: usize = 50;

/// Columns that say how rows count. Any of them may also be one of the model's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Roles<'a> {
    pub weight: Option<&'a str>,
    pub group: Option<&'a str>,
    /// Each of its values makes a subgroup.
    pub by: Option<&'a str>,
}

/// The rows that have a class and a weight above 0.
#[derive(Debug)]
pub struct Answered {
    pub table: Table,
    /// Indices into the model's classes.
    pub labels: Vec<u32>,
    /// Each row's place among the file's data rows, from 1.
    pub rows: Vec<u32>,
    /// All 1 without a column of them.
    pub weights: Vec<f32>,
    pub groups: Option<Arc<[u32]>>,
    /// Each value of `by`, or None for a gap, with its rows of the table.
    pub subgroups: Vec<(Option<String>, Vec<u32>)>,
    /// Of the file, in hexadecimal.
    pub sha256: String,
    /// With the table's own.
    pub notes: Vec<String>,
}

/// Spellings of `target` are matched to `classes` as a category's are to its levels.
pub fn read_answers(
    source: Source,
    options: &ReadOptions,
    limits: &Limits,
    schema: &Schema,
    target: &str,
    classes: &[String],
    roles: &Roles,
) -> Result<Answered> {
    let options = &ReadOptions { missing: options.missing.clone().or(schema.file.missing.clone()), ..options.clone() };
    let wider = widened(schema, [Some(target), roles.weight, roles.group, roles.by].into_iter().flatten());
    let request = Request { options, limits, schema: Some(&wider), target: None, keep: &[] };
    let (grid, sha256) = rayon::join(|| formats::read(source, request), || source.sha256());
    let (mut grid, mut notes) = (grid.map_err(|error| blame(error, schema))?, Vec::new());
    let mut read = |name: &str, kind| {
        let cells = &grid.columns[wider.position(name).expect("the wider schema has each role's column")];
        typed(Cells { name: name.to_owned(), ..cells.clone() }, kind, &grid, options, &mut notes)
    };
    let labels = labels(&read(target, Kind::Categorical)?, classes)?;
    let weights = roles.weight.map(|name| weights(&read(name, Kind::Numeric)?)).transpose()?;
    let groups = roles.group.map(|name| read(name, Kind::Text)).transpose()?.map(|column| column.groups());
    let by = roles.by.map(|name| read(name, Kind::Categorical)).transpose()?;

    let weights = weights.unwrap_or_else(|| vec![1.0; grid.rows]);
    let kept = usable_rows(&labels, &weights, target, roles, &mut notes)?;
    grid.columns.truncate(schema.columns().len());
    let mut table = conform_all(grid, options, schema)?;
    if kept.len() < table.rows {
        let mut is_kept = vec![false; table.rows];
        kept.iter().for_each(|&row| is_kept[row] = true);
        table = table.select(&is_kept);
    }
    Ok(Answered {
        labels: kept.iter().map(|&row| labels[row]).collect(),
        rows: kept.iter().map(|&row| row as u32 + 1).collect(),
        weights: kept.iter().map(|&row| weights[row]).collect(),
        groups: groups.map(|groups| kept.iter().map(|&row| groups[row]).collect()),
        subgroups: by.map(|by| subgroups(&by, &kept)).transpose()?.unwrap_or_default(),
        sha256: sha256?,
        notes: shortened([notes, table.notes.clone()].concat()),
        table,
    })
}

/// `schema`, followed by those of `names` that it lacks.
fn widened<'a>(schema: &Schema, names: impl Iterator<Item = &'a str>) -> Schema {
    let mut columns = schema.columns.clone();
    for name in names {
        if columns.iter().all(|column| column.name != name) {
            columns.push(Arc::new(ColumnSchema { name: name.to_owned(), reading: Reading::Text }));
        }
    }
    Schema::new(columns, schema.file.clone())
}

/// The model's own columns may be added as gaps, which is no advice to give for the others.
fn blame(error: DataError, schema: &Schema) -> DataError {
    let DataError::AbsentColumns(names) = &error else { return error };
    let role = names.iter().find(|name| schema.position(name).is_none()).cloned();
    role.map_or(error, |name| DataError::UnknownColumn { name, nearest: None })
}

/// One column of `grid`, read as training would read it.
fn typed(cells: Cells, kind: Kind, grid: &Grid, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Column> {
    let mut alone = Grid { rows: grid.rows, columns: vec![cells], delimiter: grid.delimiter, ..Grid::default() };
    let column = type_columns(&mut alone, options, |_| Some(kind), |typed| typed.column)?.remove(0);
    notes.extend(alone.notes);
    Ok(column)
}

fn codes(column: &Column) -> &[u32] {
    if let Values::Levels(codes) = column.values() { codes } else { &[] }
}

/// [`NO_LEVEL`] for a gap.
fn labels(target: &Column, classes: &[String]) -> Result<Vec<u32>> {
    let known = Levels::new(classes.to_vec());
    let class_of: Vec<Option<u32>> = target.levels().iter().map(|level| known.code(level)).collect();
    let label = |(&code, row): (&u32, usize)| match class_of.get(code as usize) {
        None => Ok(NO_LEVEL),
        Some(class) => class.ok_or_else(|| DataError::UnknownClass {
            column: target.name().to_owned(),
            row,
            cell: target.levels()[code as usize].clone(),
            classes: classes.to_vec(),
        }),
    };
    codes(target).iter().zip(1..).map(label).collect()
}

fn weights(column: &Column) -> Result<Vec<f32>> {
    let weights = if let Values::Numbers(weights) = column.values() { weights.as_slice() } else { &[] };
    let Some(row) = weights.iter().position(|&weight| weight < 0.0) else {
        return Ok(weights.iter().map(|&weight| weight as f32).collect());
    };
    let (column, cell) = (column.name().to_owned(), weights[row].to_string());
    Err(DataError::WrongKind { column, expected: "weights of 0 or more", row: row + 1, cell })
}

fn usable_rows(
    labels: &[u32],
    weights: &[f32],
    target: &str,
    roles: &Roles,
    notes: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let mut note = |count: usize, reason: String| {
        notes.extend((count > 0).then(|| format!("Left out {} with {reason}.", counted(count, "row"))));
    };
    let mut kept: Vec<usize> = (0..labels.len()).filter(|&row| labels[row] != NO_LEVEL).collect();
    let (labelled, weight) = (kept.len(), roles.weight.unwrap_or_default());
    note(labels.len() - labelled, format!("a gap in the target {}", quoted(target)));
    kept.retain(|&row| weights[row] > 0.0);
    note(labelled - kept.len(), format!("a gap or a weight of 0 in {}", quoted(weight)));
    match (labelled, kept.len()) {
        (0, _) => Err(DataError::NoClass(target.to_owned())),
        (_, 0) => Err(DataError::NoWeight(weight.to_owned())),
        _ => Ok(kept),
    }
}

fn subgroups(by: &Column, kept: &[usize]) -> Result<Vec<(Option<String>, Vec<u32>)>> {
    let (levels, codes) = (by.levels(), codes(by));
    if levels.len() > MOST_SUBGROUPS {
        return Err(DataError::TooManySubgroups { column: by.name().to_owned(), limit: MOST_SUBGROUPS });
    }
    let values = levels.iter().cloned().map(Some).chain([None]);
    let mut subgroups: Vec<_> = values.map(|value| (value, Vec::new())).collect();
    for (&row, place) in kept.iter().zip(0..) {
        subgroups[levels.len().min(codes[row] as usize)].1.push(place);
    }
    subgroups.retain(|(_, rows)| !rows.is_empty());
    Ok(subgroups)
}
