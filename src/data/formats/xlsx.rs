//! Excel workbooks. A sheet is streamed cell by cell, so a stray cell far from the table costs nothing.

use std::collections::BTreeSet;
use std::io::{Cursor, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxCellReader};
use zip::ZipArchive;

use super::layout::{HEAD_ROWS, HeadRow, Layout};
use super::rows::Rows;
use crate::data::cell::trim;
use crate::data::grid::{Grid, Request};
use crate::data::notes::{counted, quoted, quoted_list};
use crate::data::{DataError, Limits, Result};

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub fn read(bytes: &[u8], request: Request) -> Result<Grid> {
    check_archive(bytes, request.limits)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(invalid)?;
    let mut notes = Vec::new();
    let name = match &request.options.sheet {
        Some(wanted) => named_sheet(workbook.sheet_names(), wanted)?,
        None => likeliest_sheet(&mut workbook, request, &mut notes)?,
    };
    let mut grid = read_sheet(Sheet::open(&mut workbook, &name, request.limits)?, request)?;
    grid.notes.splice(..0, notes);
    Ok(grid)
}

fn invalid(cause: impl ToString) -> DataError {
    DataError::malformed("xlsx", cause)
}

/// Inflates every part to count its bytes, because the sizes that an archive states may be false.
fn check_archive(bytes: &[u8], limits: &Limits) -> Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(invalid)?;
    if !archive.file_names_raw().any(|name| name.to_ascii_lowercase().ends_with(b"workbook.xml")) {
        return Err(DataError::Unsupported("a zip archive that is not an xlsx workbook"));
    }
    limits.check_bytes(archive.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX))?;
    let mut total = 0;
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(invalid)?.take((limits.max_bytes - total).saturating_add(1));
        total += std::io::copy(&mut part, &mut std::io::sink()).map_err(invalid)?;
        limits.check_bytes(total)?;
    }
    Ok(())
}

fn named_sheet(sheets: Vec<String>, wanted: &str) -> Result<String> {
    let by_name = sheets.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
    let by_position = || sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
    by_name.or_else(by_position).cloned().ok_or_else(|| DataError::UnknownSheet { name: wanted.to_owned(), sheets })
}

/// The first visible sheet that is about as much of a table as any other, which passes over covers and notes.
fn likeliest_sheet(workbook: &mut Workbook, request: Request, notes: &mut Vec<String>) -> Result<String> {
    let sheets = workbook.sheets_metadata().iter();
    let visible = sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let mut names: Vec<String> = visible.map(|sheet| sheet.name.clone()).collect();
    if names.len() <= 1 {
        return names.pop().ok_or(DataError::Empty);
    }
    let mut scores = Vec::new();
    for name in &names {
        let head = Sheet::open(workbook, name, request.limits)?.head()?;
        let known = |row: &Row| {
            row.iter()
                .filter(|cell| request.schema.is_some_and(|schema| schema.position_in_any_case(&cell.text).is_some()))
                .count()
        };
        scores.push((head.iter().map(known).max().unwrap_or(0), head.iter().map(|row| row.len() - 1).sum::<usize>()));
    }
    let best = scores.iter().copied().max().unwrap_or_default();
    let name = names.remove(scores.iter().position(|score| score.0 == best.0 && 2 * score.1 >= best.1).unwrap_or(0));
    notes.push(format!("Read the sheet {} and not {}; set sheet to change that.", quoted(&name), quoted_list(&names)));
    Ok(name)
}

fn read_sheet(mut sheet: Sheet, request: Request) -> Result<Grid> {
    let head = sheet.head()?;
    let used: Vec<u32> = head.iter().flatten().map(|cell| cell.column).collect::<BTreeSet<_>>().into_iter().collect();
    request.limits.check_shape(0, used.len())?;
    let dense = |row: &Row| {
        let mut cells = vec![&b""[..]; used.len()];
        row.iter().for_each(|cell| cells[used.partition_point(|&column| column < cell.column)] = cell.text.as_bytes());
        HeadRow::new(cells.into_iter())
    };
    let mut layout = Layout::find(&head.iter().map(dense).collect::<Vec<_>>(), request)?;
    let (columns, places) = request.columns(&layout.names)?;
    let (mut rows, mut outside) = (Rows::new(columns, request), 0);
    let rest = std::iter::from_fn(|| sheet.next_row().transpose());
    for row in head.into_iter().skip(layout.first_row).map(Ok).chain(rest) {
        let mut row = row?;
        outside += row.extract_if(.., |cell| used.binary_search(&cell.column).is_err()).count();
        if !rows.start_row(row.first().map(|cell| cell.text.as_bytes()), false) {
            continue;
        }
        for cell in row {
            match places[used.partition_point(|&column| column < cell.column)] {
                Some(place) if cell.is_number => rows.columns[place].push_number(&cell.text),
                Some(place) => rows.columns[place].push(cell.text.as_bytes()),
                None => {}
            }
        }
        rows.pad();
        request.limits.check_shape(rows.len(), used.len())?;
    }
    if outside > 0 {
        layout.notes.push(format!("Left out {} beside the table, under no column name.", counted(outside, "cell")));
    }
    if sheet.empty_rows > 0 {
        layout.notes.push(format!("Left out {}.", counted(sheet.empty_rows, "empty row")));
    }
    Ok(rows.finish(layout, request))
}

/// The filled cells of a row, from left to right.
type Row = Vec<SheetCell>;

struct SheetCell {
    row: u32,
    column: u32,
    text: String,
    is_number: bool,
}

struct Sheet<'a, 'b> {
    cells: XlsxCellReader<'a, Cursor<&'b [u8]>>,
    limits: &'a Limits,
    /// The first cell of the next row.
    ahead: Option<SheetCell>,
    ended: bool,
    /// One shared string may fill any number of cells.
    bytes: u64,
    empty_rows: usize,
}

impl<'a, 'b> Sheet<'a, 'b> {
    fn open(workbook: &'a mut Workbook<'b>, name: &str, limits: &'a Limits) -> Result<Self> {
        let cells = workbook.worksheet_cells_reader(name).map_err(invalid)?;
        Ok(Self { cells, limits, ahead: None, ended: false, bytes: 0, empty_rows: 0 })
    }

    fn head(&mut self) -> Result<Vec<Row>> {
        std::iter::from_fn(|| self.next_row().transpose()).take(HEAD_ROWS).collect()
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        let mut row: Row = self.ahead.take().into_iter().collect();
        while let Some(cell) = self.next_cell()? {
            match row.last() {
                Some(last) if (cell.row, cell.column) <= (last.row, last.column) => {
                    return Err(invalid("its cells are out of order"));
                }
                Some(last) if cell.row > last.row => {
                    self.empty_rows += (cell.row - last.row - 1) as usize;
                    self.ahead = Some(cell);
                    break;
                }
                _ => row.push(cell),
            }
            self.limits.check_shape(0, row.len())?;
        }
        Ok((!row.is_empty()).then_some(row))
    }

    fn next_cell(&mut self) -> Result<Option<SheetCell>> {
        while !self.ended {
            let Some(cell) = self.cells.next_cell().map_err(invalid)? else { break };
            let ((row, column), text) = (cell.get_position(), text_of(cell.get_value()));
            self.limits.check_cell(text.len(), || format!("row {}", u64::from(row) + 1))?;
            self.bytes += text.len() as u64;
            self.limits.check_bytes(self.bytes)?;
            if !trim(&text).is_empty() {
                let is_number = matches!(cell.get_value(), DataRef::Int(_) | DataRef::Float(_));
                return Ok(Some(SheetCell { row, column, text, is_number }));
            }
        }
        self.ended = true;
        Ok(None)
    }
}

fn text_of(value: &DataRef) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(value) => if *value { "TRUE" } else { "FALSE" }.to_owned(),
        DataRef::DateTime(moment) => moment_text(moment),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

/// A duration or a time of day is written as Excel shows it.
fn moment_text(moment: &ExcelDateTime) -> String {
    if moment.is_duration() || moment.as_f64() < 1.0 {
        let seconds = (moment.as_f64().abs() * 86_400.0).round() as u64;
        return format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match moment.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, milli) => {
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
        }
    }
}
