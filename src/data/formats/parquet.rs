//! Parquet, column by column. Fields of a struct become columns named `outer.inner`; lists are left out.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use crate::data::cell::moment_text;
use crate::data::grid::{Cells, Grid, Request, map_columns};
use crate::data::notes::{quoted, quoted_list};
use crate::data::{DataError, Limits, Result};

const BATCH_ROWS: usize = 4096;

pub fn read(bytes: Vec<u8>, request: Request) -> Result<Grid> {
    let file = SerializedFileReader::new(Bytes::from(bytes)).map_err(invalid)?;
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

    let (columns, places) = request.columns(&names(&flat))?;
    let mut sources: Vec<(usize, usize)> =
        places.into_iter().zip(flat).filter_map(|(place, field)| Some((place?, field))).collect();
    sources.sort_unstable();
    let text_bytes = AtomicU64::new(0);
    let columns = map_columns(rows, columns.into_iter().zip(sources).collect(), |(cells, (_, field))| {
        let mut column = Column { cells, field: &fields[field], limits: request.limits, text_bytes: &text_bytes };
        for (index, group) in groups.iter().enumerate() {
            let reader = file.get_row_group(index).and_then(|group| group.get_column_reader(field)).map_err(invalid)?;
            column.read_chunk(reader, group.num_rows() as usize)?;
        }
        Ok(column.cells)
    });
    let mut grid = Grid { rows, columns: columns.into_iter().collect::<Result<_>>()?, ..Grid::default() };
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

struct Column<'a> {
    cells: Cells,
    field: &'a ColumnDescriptor,
    limits: &'a Limits,
    /// Of all columns. One dictionary entry may fill any number of cells.
    text_bytes: &'a AtomicU64,
}

impl Column<'_> {
    fn read_chunk(&mut self, reader: ColumnReader, rows: usize) -> Result<()> {
        let field = self.field;
        match reader {
            ColumnReader::BoolColumnReader(reader) => self.read(reader, rows, |value, out| put(out, value)),
            ColumnReader::FloatColumnReader(reader) => self.read(reader, rows, |&value, out| float(out, value.into())),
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
        mut reader: ColumnReaderImpl<T>,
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
                        self.limits.check_cell(text.len(), || format!("row {}", self.cells.cells.len() + 1))?;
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

fn float(out: &mut String, value: f64) -> Spelled {
    if value.is_nan() { Spelled::Text } else { number(out, value) }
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
        (DECIMAL, _) => float(out, value as f64 / 10f64.powi(field.type_scale())),
        (UINT_32 | UINT_64, _) => number(out, unsigned),
        _ => number(out, value),
    }
}

fn binary(out: &mut String, field: &ColumnDescriptor, bytes: &[u8]) -> Spelled {
    match (field.converted_type(), field.logical_type_ref(), bytes) {
        // Big-endian two's complement.
        (ConvertedType::DECIMAL, _, [first, rest @ ..]) => {
            let unscaled = rest.iter().fold(f64::from(*first as i8), |sum, &byte| sum * 256.0 + f64::from(byte));
            float(out, unscaled / 10f64.powi(field.type_scale()))
        }
        (_, Some(LogicalType::Float16), &[low, high]) => float(out, half::f16::from_le_bytes([low, high]).into()),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => put(out, text),
            Err(_) => put(out, bytes.escape_ascii()),
        },
    }
}
