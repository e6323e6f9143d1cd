//! A file read for prediction, by the schema of the file that the model was trained on.

use std::sync::Arc;

use super::cell::{Gaps, Meaning};
use super::grid::{Grid, Request, map_columns};
use super::notes::{counted, quoted, quoted_list, shortened};
use super::schema::{ColumnSchema, Levels, NumberStyle, Reading};
use super::typing::{Conventions, Spellings, Surveyed, gap_note};
use super::{Column, DataError, Kind, Limits, NO_LEVEL, ReadOptions, Result, Schema, Source, Table, Values, formats};

/// Gives the columns of `schema` in its order, and one row for each row of the file.
pub fn read_as(source: Source, options: &ReadOptions, limits: &Limits, schema: &Schema) -> Result<Table> {
    conform_all(
        formats::read(source, Request { options, limits, schema: Some(schema), target: None })?,
        options,
        schema,
    )
}

/// `grid` has the columns of `schema`.
pub(super) fn conform_all(mut grid: Grid, options: &ReadOptions, schema: &Schema) -> Result<Table> {
    let gaps = Gaps::new(options.missing.as_ref().or(schema.file.missing.as_ref()).map(String::as_str));
    grid.columns.iter_mut().zip(&schema.columns).for_each(|(cells, column)| cells.name.clone_from(&column.name));
    let surveyed = map_columns(grid.rows, grid.columns, |cells| Surveyed::new(cells, &gaps));
    let kinds = schema.columns().map(|(_, kind)| kind);
    let conventions = Conventions::new(surveyed.iter().zip(kinds), options, grid.delimiter);
    grid.notes.extend(gap_note(&surveyed));
    let conformed = map_columns(grid.rows, surveyed.into_iter().zip(&schema.columns).collect(), |(cells, column)| {
        let mut notes = Vec::new();
        let values = conform(cells, column, schema, &conventions, &mut notes)?;
        Ok((Column { schema: Arc::clone(column), values }, notes))
    });
    let (columns, notes): (Vec<Column>, Vec<Vec<String>>) = conformed.into_iter().collect::<Result<_>>()?;
    grid.notes.extend(notes.into_iter().flatten());
    Ok(Table { rows: grid.rows, columns, file: schema.file.clone(), notes: shortened(grid.notes) })
}

fn conform(
    cells: Surveyed,
    column: &ColumnSchema,
    schema: &Schema,
    conventions: &Conventions,
    notes: &mut Vec<String>,
) -> Result<Values> {
    Ok(match &column.reading {
        Reading::Numeric(style) => {
            check_strays(&cells, Kind::Numeric, style.strays, notes)?;
            check_percent(&cells, style)?;
            let decimal = conventions.decimal(&cells, Some((style.decimal, schema.file.delimiter)), notes)?;
            Values::Numbers(cells.into_numbers(decimal))
        }
        Reading::Datetime(style) => {
            check_strays(&cells, Kind::Datetime, style.strays, notes)?;
            let order = conventions.date_order(&cells, style.order, notes)?;
            Values::Moments(cells.into_moments(order))
        }
        Reading::Categorical(levels) => {
            Values::Levels(known_levels(&column.name, cells.into_spellings(), levels, notes))
        }
        Reading::Text => cells.into_spellings().into_texts(),
        Reading::Identifier => Values::Unread,
    })
}

fn wrong_kind(cells: &Surveyed, expected: &'static str, example: Option<(usize, String)>) -> Result<()> {
    example.map_or(Ok(()), |(row, cell)| {
        Err(DataError::WrongKind { column: cells.cells.name.clone(), expected, row, cell })
    })
}

/// A few stray cells are gaps, as in training. A column of mostly strays that had none then is the wrong column.
fn check_strays(cells: &Surveyed, kind: Kind, had_strays: bool, notes: &mut Vec<String>) -> Result<()> {
    if 2 * cells.note_strays(kind, notes) <= cells.filled() || had_strays {
        return Ok(());
    }
    wrong_kind(cells, if kind == Kind::Numeric { "numbers" } else { "dates" }, cells.strays(kind).next())
}

/// `12%` is 0.12, so adding or dropping the sign would be wrong a hundredfold.
fn check_percent(cells: &Surveyed, style: &NumberStyle) -> Result<()> {
    if style.percent && cells.survey.percents < cells.survey.numbers {
        let most = if style.fraction { 1.0 } else { 10.0 };
        let bare =
            |meaning| matches!(meaning, Meaning::Number(number) if !number.percent && number.written.abs() > most);
        wrong_kind(cells, "percentages, written as 12% or 0.12", cells.locate(bare).next())
    } else if !style.percent && !style.fraction && 2 * cells.survey.percents > cells.survey.numbers {
        let signed = |meaning| matches!(meaning, Meaning::Number(number) if number.percent);
        wrong_kind(cells, "numbers with no percent sign, as in training", cells.locate(signed).next())
    } else {
        Ok(())
    }
}

fn known_levels(name: &str, spellings: Spellings, levels: &Levels, notes: &mut Vec<String>) -> Vec<u32> {
    let (mut unknown, mut unknown_cells) = (Vec::new(), 0);
    let mut level_of = Vec::with_capacity(spellings.counts.len());
    for (text, &count) in spellings.texts.iter().zip(&spellings.counts) {
        let level = levels.code(text);
        if level.is_none() && count > 0 {
            unknown.push(text);
            unknown_cells += count as usize;
        }
        level_of.push(level.unwrap_or(NO_LEVEL));
    }
    if unknown_cells > 0 {
        let (name, cells) = (quoted(name), counted(unknown_cells, "cell"));
        notes.push(format!(
            "In {name}, read {cells} with a level unknown to the model as gaps: {}.",
            quoted_list(&unknown)
        ));
    }
    spellings.recode(&level_of)
}
