//! A file read for prediction, by the schema of the file that the model was trained on.

use std::sync::Arc;

use super::cell::{Gaps, Meaning};
use super::grid::{Dictionary, Grid, Request, map_columns};
use super::notes::{counted, quoted, quoted_list, shortened};
use super::schema::{Levels, NumberStyle, Reading};
use super::typing::{Conventions, Spellings, Surveyed, gap_note};
use super::{Column, DataError, DateOrder, DecimalMark, Kind, Limits, NO_LEVEL, ReadOptions, Result};
use super::{Schema, Source, Table, Values, formats};

/// These bound the unknown levels that are remembered for a note.
const MOST_UNKNOWN: usize = 1000;
const UNKNOWN_BYTES: usize = 400;

/// Gives the columns of `schema` in its order, and one row for each row of the file.
pub fn read_as(source: Source, options: &ReadOptions, limits: &Limits, schema: &Schema) -> Result<Table> {
    let request = Request { options, limits, schema: Some(schema), target: None, keep: &[] };
    conform_all(formats::read(source, request)?, options, schema)
}

/// `grid` starts with the columns of `schema`.
pub(super) fn conform_all(mut grid: Grid, options: &ReadOptions, schema: &Schema) -> Result<Table> {
    let gaps = gaps_of(options, schema);
    let columns = survey(&mut grid, schema, &gaps);
    let settled = settle(&columns, &mut grid, options, schema)?;
    let (table, unknown) = convert(grid.rows, columns, &settled, schema);
    grid.notes.extend(UnknownLevels::notes(&unknown, schema));
    Ok(Table { notes: shortened(grid.notes), ..table })
}

pub(super) fn gaps_of(options: &ReadOptions, schema: &Schema) -> Gaps {
    Gaps::new(options.missing.as_ref().or(schema.file.missing.as_ref()).map(String::as_str))
}

/// Takes the columns of `schema` out of `grid`.
pub(super) fn survey<'a>(grid: &mut Grid, schema: &Schema, gaps: &'a Gaps) -> Vec<Surveyed<'a>> {
    let mut columns = std::mem::take(&mut grid.columns);
    columns.truncate(schema.columns.len());
    columns.iter_mut().zip(&schema.columns).for_each(|(cells, column)| cells.name.clone_from(&column.name));
    map_columns(grid.rows, columns, |cells| Surveyed::new(cells, gaps))
}

/// How a column's doubtful cells are read, throughout a file.
#[derive(Clone, Copy)]
pub(super) struct Settled {
    decimal: DecimalMark,
    order: Option<DateOrder>,
}

/// Everything that depends on more than one cell is decided or refused here. The notes go to `grid`.
pub(super) fn settle(
    columns: &[Surveyed],
    grid: &mut Grid,
    options: &ReadOptions,
    schema: &Schema,
) -> Result<Vec<Settled>> {
    let kinds = schema.columns().map(|(_, kind)| kind);
    let conventions = Conventions::new(columns.iter().zip(kinds), options, grid.delimiter);
    let notes = &mut grid.notes;
    notes.extend(gap_note(columns));
    let mut all = vec![Settled { decimal: DecimalMark::Point, order: None }; columns.len()];
    for ((cells, column), settled) in columns.iter().zip(&schema.columns).zip(&mut all) {
        if let Reading::Numeric(style) = &column.reading {
            check_strays(cells, Kind::Numeric, style.strays, notes)?;
            check_percent(cells, style)?;
            settled.decimal = conventions.decimal(cells, Some((style.decimal, schema.file.delimiter)), notes)?;
        } else if let Reading::Datetime(style) = &column.reading {
            check_strays(cells, Kind::Datetime, style.strays, notes)?;
            settled.order = conventions.date_order(cells, style.order, notes)?;
        }
    }
    Ok(all)
}

pub(super) fn convert(
    rows: usize,
    columns: Vec<Surveyed>,
    settled: &[Settled],
    schema: &Schema,
) -> (Table, Vec<UnknownLevels>) {
    let work = columns.into_iter().zip(settled).zip(&schema.columns).collect();
    let converted = map_columns(rows, work, |((cells, settled), column)| {
        let mut unknown = UnknownLevels::default();
        let values = match &column.reading {
            Reading::Numeric(_) => Values::Numbers(cells.into_numbers(settled.decimal)),
            Reading::Datetime(_) => Values::Moments(cells.into_moments(settled.order)),
            Reading::Categorical(levels) => {
                let spellings = cells.into_spellings();
                let level_of = unknown.look_up(&spellings, levels);
                Values::Levels(spellings.recode(&level_of))
            }
            Reading::Text => cells.into_spellings().into_texts(),
            Reading::Identifier => Values::Unread,
        };
        (Column { schema: Arc::clone(column), values }, unknown)
    });
    let (columns, unknown) = converted.into_iter().unzip();
    (Table { rows, columns, file: schema.file.clone(), notes: Vec::new() }, unknown)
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

/// What a column holds that the model has no level for.
#[derive(Default)]
pub(super) struct UnknownLevels {
    texts: Dictionary,
    cells: usize,
}

impl UnknownLevels {
    /// Gives the level of each spelling, and counts those that have none.
    pub fn look_up(&mut self, spellings: &Spellings, levels: &Levels) -> Vec<u32> {
        let mut level_of = Vec::with_capacity(spellings.counts.len());
        for (text, &count) in spellings.texts.iter().zip(&spellings.counts) {
            let level = levels.code(text);
            if level.is_none() && count > 0 {
                self.cells += count as usize;
                if self.texts.len() < MOST_UNKNOWN {
                    self.texts.intern(&text[..text.floor_char_boundary(UNKNOWN_BYTES)]);
                }
            }
            level_of.push(level.unwrap_or(NO_LEVEL));
        }
        level_of
    }

    pub fn notes(columns: &[Self], schema: &Schema) -> Vec<String> {
        let note = |(unknown, (name, _)): (&Self, (&str, Kind))| {
            let texts: Vec<&str> = unknown.texts.iter().collect();
            let (name, cells, listed) = (quoted(name), counted(unknown.cells, "cell"), quoted_list(&texts));
            let bound = if texts.len() == MOST_UNKNOWN { ", at least" } else { "" };
            format!("In {name}, read {cells} with a level unknown to the model as gaps: {listed}{bound}.")
        };
        columns.iter().zip(schema.columns()).filter(|(unknown, _)| unknown.cells > 0).map(note).collect()
    }
}
