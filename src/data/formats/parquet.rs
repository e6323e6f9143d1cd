//! Parquet, column by column. Fields of a struct become columns named `outer.inner`; lists are left out.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::Source;
use super::on_disk::OnDisk;
use crate::data::cell::moment_text;
use crate::data::grid::{Cells, Grid, Request, Spill, map_columns};
use crate::data::notes::{quoted, quoted_list};
use crate::data::{DataError, Limits, Result};

const BATCH_ROWS: usize = 4096;

pub fn read(source: Source, request: Request, spill: &mut Spill) -> Result<Grid> {
    let file: Box<dyn FileReader> = match source {
        Source::Path(path) => Box::new(SerializedFileReader::new(OnDisk::open(path)?).map_err(invalid)?),
        Source::Bytes(bytes) => Box::new(SerializedFileReader::new(Bytes::copy_from_slice(bytes)).map_err(invalid)?),
    };
    let fields = file.metadata().file_metadata().schema_descr().columns();
    let (flat, lists): (Vec<usize>, Vec<usize>) =
        (0..fields.len()).partition(|&field| fields[field].max_rep_level() == 0);
    let names = |chosen: &[usize]| chosen.iter().map(|&field| fields[field].path().string()).collect::<Vec<_>>();
    let groups = file.metadata().row_groups();
    let rows = total(groups.iter().map(|group| group.num_rows())) as usize;
    request.limits.check_shape(rows, fields.len())?;
    request
        .limits
        .check_bytes(total(groups.iter().flat_map(|group| group.columns()).map(|chunk| chunk.uncompressed_size())))?;

    let (mut columns, places) = request.columns(&names(&flat))?;
    let mut sources: Vec<(usize, usize)> =
        places.into_iter().zip(flat).filter_map(|(place, field)| Some((place?, field))).collect();
    sources.sort_unstable();
    let text_bytes = AtomicU64::new(0);
    let mut cursors: Vec<Cursor> = sources.iter().map(|&(_, field)| Cursor { field, ..Cursor::default() }).collect();
    let step = if spill.is_wanted() { BATCH_ROWS } else { rows.max(1) };
    for start in (0..rows).step_by(step) {
        let (count, spilled, limits) = (step.min(rows - start), spill.rows(), request.limits);
        let read = map_columns(count, columns.iter_mut().zip(&mut cursors).collect(), |(cells, cursor)| {
            let mut column = Column { cells, spilled, field: &fields[cursor.field], limits, text_bytes: &text_bytes };
            cursor.read(&*file, &mut column, count)
        });
        read.into_iter().collect::<Result<()>>()?;
        spill.offer(&mut columns, start + count)?;
    }
    let mut grid = Grid { rows, columns, ..Grid::default() };
    if !lists.is_empty() && request.schema.is_none() {
        grid.notes.push(format!("Left out the columns that hold lists: {}.", quoted_list(&names(&lists))));
    }
    Ok(grid)
}

fn invalid(cause: impl ToString) -> DataError {
    DataError::malformed("Parquet", cause)
}

/// A negative count is past every limit.
fn total(counts: impl Iterator<Item = i64>) -> u64 {
    counts.fold(0, |sum, count| sum.saturating_add(count as u64))
}

/// How far a field has been read.
#[derive(Default)]
struct Cursor {
    field: usize,
    next_group: usize,
    /// The row group that has been begun, and its rows that are left.
    chunk: Option<(ColumnReader, usize)>,
}

impl Cursor {
    fn read(&mut self, file: &dyn FileReader, column: &mut Column, mut rows: usize) -> Result<()> {
        while rows > 0 {
            let (mut reader, left) = self.chunk.take().map_or_else(|| self.open_next(file), Ok)?;
            let count = rows.min(left);
            column.read_chunk(&mut reader, count)?;
            self.chunk = (count < left).then_some((reader, left - count));
            rows -= count;
        }
        Ok(())
    }

    fn open_next(&mut self, file: &dyn FileReader) -> Result<(ColumnReader, usize)> {
        let group = file.get_row_group(self.next_group).map_err(invalid)?;
        self.next_group += 1;
        Ok((group.get_column_reader(self.field).map_err(invalid)?, group.metadata().num_rows() as usize))
    }
}

struct Column<'a> {
    cells: &'a mut Cells,
    spilled: usize,
    field: &'a ColumnDescriptor,
    limits: &'a Limits,
    /// Of all columns. One dictionary entry may fill any number of cells.
    text_bytes: &'a AtomicU64,
}

impl Column<'_> {
    fn read_chunk(&mut self, reader: &mut ColumnReader, rows: usize) -> Result<()> {
        let field = self.field;
        match reader {
            ColumnReader::BoolColumnReader(reader) => self.read(reader, rows, |value, out| put(out, value)),
            ColumnReader::FloatColumnReader(reader) => self.read(reader, rows, |&value, out| float(out, value)),
            ColumnReader::DoubleColumnReader(reader) => self.read(reader, rows, |&value, out| float(out, value)),
            ColumnReader::Int32ColumnReader(reader) => {
                self.read(reader, rows, |&value, out| integer(out, field, value.into(), (value as u32).into()))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                self.read(reader, rows, |&value, out| integer(out, field, value, value as u64))
            }
            ColumnReader::Int96ColumnReader(reader) => {
                self.read(reader, rows, |value, out| moment(out, value.to_millis() as f64 / 1e3))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                self.read(reader, rows, |value, out| binary(out, field, value.data()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                self.read(reader, rows, |value, out| binary(out, field, value.data()))
            }
        }
    }

    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        spell: impl Fn(&T::T, &mut String) -> Spelled,
    ) -> Result<()> {
        let (mut levels, mut values, mut text, end) =
            (Vec::new(), Vec::new(), String::new(), self.cells.cells.len() + rows);
        while self.cells.cells.len() < end {
            levels.clear();
            values.clear();
            let wanted = BATCH_ROWS.min(end - self.cells.cells.len());
            let (read, _, _) = reader.read_records(wanted, Some(&mut levels), None, &mut values).map_err(invalid)?;
            if read == 0 {
                return Err(invalid(format!("the column {} is short of rows", quoted(self.field.name()))));
            }
            let (mut values, mut text_bytes) = (values.iter(), 0);
            for row in 0..read {
                let is_filled = levels.get(row).is_none_or(|&level| level == self.field.max_def_level());
                text.clear();
                match is_filled.then(|| values.next()).flatten().map(|value| spell(value, &mut text)) {
                    Some(Spelled::Number) => self.cells.push_number(&text),
                    Some(Spelled::Text) | None => {
                        self.limits
                            .check_cell(text.len(), || format!("row {}", self.spilled + self.cells.cells.len() + 1))?;
                        text_bytes += text.len() as u64;
                        self.cells.push(text.as_bytes());
                    }
                }
            }
            self.limits.check_bytes(self.text_bytes.fetch_add(text_bytes, Ordering::Relaxed) + text_bytes)?;
        }
        Ok(())
    }
}

enum Spelled {
    Number,
    Text,
}

fn put(out: &mut String, value: impl Display) -> Spelled {
    write!(out, "{value}").expect("a string takes any text");
    Spelled::Text
}

fn number(out: &mut String, value: impl Display) -> Spelled {
    put(out, value);
    Spelled::Number
}

/// A single-precision 0.1 is spelled `0.1`, as it would be in any other format.
fn float(out: &mut String, value: impl Display + Into<f64> + Copy) -> Spelled {
    if value.into().is_nan() { Spelled::Text } else { number(out, value) }
}

fn moment(out: &mut String, seconds: f64) -> Spelled {
    put(out, moment_text(seconds).unwrap_or_default())
}

fn integer(out: &mut String, field: &ColumnDescriptor, value: i64, unsigned: u64) -> Spelled {
    use ConvertedType::{DATE, DECIMAL, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, UINT_32, UINT_64};
    match (field.converted_type(), field.logical_type_ref()) {
        (DATE, _) => moment(out, value as f64 * 86_400.0),
        (TIMESTAMP_MILLIS, _) => moment(out, value as f64 / 1e3),
        (TIMESTAMP_MICROS, _) => moment(out, value as f64 / 1e6),
        (_, Some(LogicalType::Timestamp(timestamp))) => {
            let per_second = match timestamp.unit {
                TimeUnit::MILLIS => 1e3,
                TimeUnit::MICROS => 1e6,
                TimeUnit::NANOS => 1e9,
            };
            moment(out, value as f64 / per_second)
        }
        (DECIMAL, _) if field.type_scale() != 0 => float(out, value as f64 / 10f64.powi(field.type_scale())),
        (UINT_32 | UINT_64, _) => number(out, unsigned),
        _ => number(out, value),
    }
}

fn binary(out: &mut String, field: &ColumnDescriptor, bytes: &[u8]) -> Spelled {
    match (field.converted_type(), field.logical_type_ref(), bytes) {
        // Big-endian two's complement. Warehouses export ids as whole decimals, with more digits than a float keeps.
        (ConvertedType::DECIMAL, _, [first, rest @ ..]) if field.type_scale() == 0 && rest.len() < 16 => {
            number(out, rest.iter().fold(i128::from(*first as i8), |sum, &byte| (sum << 8) | i128::from(byte)))
        }
        (ConvertedType::DECIMAL, _, [first, rest @ ..]) => {
            let unscaled = rest.iter().fold(f64::from(*first as i8), |sum, &byte| sum * 256.0 + f64::from(byte));
            float(out, unscaled / 10f64.powi(field.type_scale()))
        }
        (_, Some(LogicalType::Float16), &[low, high]) => float(out, half::f16::from_le_bytes([low, high]).to_f32()),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => put(out, text),
            Err(_) => put(out, bytes.escape_ascii()),
        },
    }
}
