//! CSV and its dialects. The file is read in waves of blocks, one block to a thread.
//!
//! A block is cut at a line end on the guess that a record ends there. If it ends inside quotes
//! instead, the later blocks of its wave are discarded and read again from the true start of a record.

use rayon::prelude::*;

use super::dialect::{Dialect, Records};
use super::layout::{HEAD_ROWS, HeadRow, Layout};
use super::rows::{Rows, is_blank};
use super::text::Text;
use crate::data::grid::{Grid, Request};
use crate::data::{DataError, Delimiter, Limits, Result};

const BLOCK_BYTES: usize = 2 << 20;
/// A wide file shows its layout in fewer rows.
const HEAD_CELLS: usize = 20_000;
const FEWEST_HEAD_ROWS: usize = 20;

pub fn read(mut text: Text, request: Request) -> Result<Grid> {
    let dialect = Dialect::new(text.pending(), request);
    let (head, starts) = read_head(&mut text, dialect, request.limits)?;
    let layout = Layout::find(&head, request)?;
    let (columns, places) = request.columns(&layout.names)?;
    let mut reader = Reader { dialect, layout: &layout, places: &places, limits: request.limits, lines: 0 };
    reader.consume(&mut text, starts[layout.first_row]);
    let mut rows = Rows::new(columns, request);
    reader.read_rows(&mut text, &mut rows)?;
    let mut grid = rows.finish(layout);
    grid.delimiter = Some(dialect.delimiter);
    if request.schema.is_none() {
        grid.notes.extend(text.encoding_note());
        if dialect.delimiter != Delimiter::Comma && request.options.delimiter.is_none() {
            let name = format!("{:?}", dialect.delimiter).to_lowercase();
            grid.notes.push(format!("Cells were taken to be separated by a {name}; set delimiter to change that."));
        }
    }
    Ok(grid)
}

/// The first rows that are not blank, and the offsets at which they and the rest of the file start.
fn read_head(text: &mut Text, dialect: Dialect, limits: &Limits) -> Result<(Vec<HeadRow>, Vec<usize>)> {
    loop {
        let bytes = dialect.prepare(text.pending());
        let (mut records, mut head, mut starts) = (Records::new(dialect), Vec::new(), Vec::new());
        let (mut offset, mut end_of_head, mut cells) = (0, 0, 0);
        let place = |offset| format!("line {}", line_at(&bytes, offset));
        while let Some(length) = records.read(&bytes[offset..], limits.max_columns) {
            limits.check_shape(0, records.cells().len())?;
            records.cells().try_for_each(|cell| limits.check_cell(cell.len(), || place(offset)))?;
            if !records.cells().all(is_blank) {
                head.push(HeadRow::new(records.cells()));
                starts.push(offset);
                (end_of_head, cells) = (offset + length, cells + records.cells().len());
            }
            offset += length;
            if head.len() == HEAD_ROWS || (cells > HEAD_CELLS && head.len() >= FEWEST_HEAD_ROWS) {
                starts.push(end_of_head);
                return Ok((head, starts));
            }
        }
        records.cells().try_for_each(|cell| limits.check_cell(cell.len(), || place(offset)))?;
        if text.has_ended() {
            if head.is_empty() && !is_blank(&bytes[offset..]) {
                return Err(DataError::UnclosedQuote { line: line_at(&bytes, offset) });
            }
            starts.push(end_of_head);
            return Ok((head, starts));
        }
        text.read_more(bytes.len())?;
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn count_lines(bytes: &[u8]) -> usize {
    match memchr::memchr_iter(b'\n', bytes).count() {
        0 if bytes.iter().filter(|&&byte| byte == b'\r').nth(1).is_some() => memchr::memchr_iter(b'\r', bytes).count(),
        feeds => feeds,
    }
}

/// The line, from 1, of the record that follows `offset`.
fn line_at(bytes: &[u8], offset: usize) -> usize {
    let before = &bytes[..offset + bytes[offset..].iter().take_while(|byte| is_line_end(byte)).count()];
    1 + memchr::memchr_iter(line_end_of(bytes), before).count()
}

fn line_end_of(bytes: &[u8]) -> u8 {
    if memchr::memchr(b'\n', bytes.trim_ascii_end()).is_some() { b'\n' } else { b'\r' }
}

struct Reader<'a> {
    dialect: Dialect,
    layout: &'a Layout,
    places: &'a [Option<usize>],
    limits: &'a Limits,
    /// How many lines have been consumed.
    lines: usize,
}

impl Reader<'_> {
    fn consume(&mut self, text: &mut Text, bytes: usize) {
        self.lines += count_lines(&text.pending()[..bytes]);
        text.consume(bytes);
    }

    fn read_rows(&mut self, text: &mut Text, rows: &mut Rows) -> Result<()> {
        let mut blocks: Vec<Rows> = Vec::new();
        loop {
            let consumed = if text.has_ended() && text.pending().len() < BLOCK_BYTES / 8 {
                self.read_block(text.pending(), 0..text.pending().len(), rows)?
            } else {
                blocks.resize_with(rayon::current_num_threads(), || rows.empty_like());
                let (held, wave) = (text.pending().len(), blocks.len() * BLOCK_BYTES);
                text.read_more(if held < wave { wave - held } else { held })?;
                self.read_wave(text.pending(), &mut blocks, rows)?
            };
            self.limits.check_shape(rows.len(), self.places.len())?;
            if text.has_ended() && is_blank(&text.pending()[consumed..]) {
                return Ok(());
            }
            if text.has_ended() && consumed == 0 {
                let line = self.lines + line_at(text.pending(), 0);
                self.read_block(text.pending(), 0..text.pending().len(), rows).and_then(|consumed| {
                    self.consume(text, consumed);
                    if consumed == 0 { Err(DataError::UnclosedQuote { line }) } else { Ok(()) }
                })?;
            }
            self.consume(text, consumed);
        }
    }

    /// Gives the number of bytes that held whole records.
    fn read_wave(&self, bytes: &[u8], blocks: &mut [Rows], rows: &mut Rows) -> Result<usize> {
        let count = blocks.len();
        let cut = |index: usize| {
            let near = bytes.len() * index / count;
            if index == 0 {
                0
            } else {
                memchr::memchr2(b'\n', b'\r', &bytes[near..]).map_or(bytes.len(), |at| near + at + 1)
            }
        };
        let read = |(index, block): (usize, &mut Rows)| self.read_block(bytes, cut(index)..cut(index + 1), block);
        let ends: Vec<Result<usize>> = blocks.par_iter_mut().enumerate().map(read).collect();
        let (mut consumed, mut sound) = (0, 0);
        for end in ends {
            (consumed, sound) = (end?, sound + 1);
            if consumed < cut(sound) {
                break;
            }
        }
        rows.append(&mut blocks[..sound]);
        blocks[sound..].fill_with(|| rows.empty_like());
        Ok(consumed)
    }

    /// Reads the whole records in a range of `wave`, and gives the offset at which they end.
    fn read_block(&self, wave: &[u8], range: std::ops::Range<usize>, rows: &mut Rows) -> Result<usize> {
        let bytes = self.dialect.prepare(&wave[range.clone()]);
        let line = |offset| self.lines + line_at(wave, range.start + offset);
        let check_cells = |records: &Records, offset| {
            records.cells().try_for_each(|cell| self.limits.check_cell(cell.len(), || format!("line {}", line(offset))))
        };
        let (mut records, mut offset) = (Records::new(self.dialect), 0);
        while let Some(length) = records.read(&bytes[offset..], self.limits.max_columns) {
            if length > self.limits.max_cell_bytes {
                check_cells(&records, offset)?;
            }
            let (found, expected) = (records.cells().len(), self.places.len());
            if found != expected && (found > self.limits.max_columns || !self.layout.admits(records.cells())) {
                return Err(DataError::Ragged { line: line(offset), found, expected });
            }
            rows.push(records.cells(), self.places);
            offset += length;
        }
        check_cells(&records, offset)?;
        Ok(range.start + if bytes[offset..].iter().all(is_line_end) { bytes.len() } else { offset })
    }
}
