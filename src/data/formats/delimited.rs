//! CSV and its dialects. The file is read in waves of blocks, one block to a thread.
//!
//! A block is cut at a line end on the guess that a record ends there. If it ends inside quotes
//! instead, the later blocks of its wave are discarded and read again from the true start of a record.

use std::ops::Range;

use rayon::prelude::*;

use super::dialect::{Dialect, leading_line_ends};
use super::layout::{HEAD_ROWS, HeadRow, Layout};
use super::records::Records;
use super::rows::{Rows, is_blank};
use super::text::Text;
use crate::data::grid::{Grid, Request, Spill};
use crate::data::{DataError, Delimiter, Limits, Result};

const BLOCK_BYTES: usize = 2 << 20;
/// When rows are spilled, a wave has smaller blocks and no more than these, so that it takes little memory on any machine.
const SPILLED_WAVE: usize = 8;
const SPILLED_BLOCK_BYTES: usize = 256 << 10;
/// The first wave tells about how many rows there will be. Room that stays unused costs no memory.
const SPARE_ROOM: f64 = 1.1;
/// A wide file shows its layout in fewer rows.
const HEAD_CELLS: usize = 20_000;
const FEWEST_HEAD_ROWS: usize = 20;
const HEAD_BYTES: usize = 32 << 20;

pub fn read(mut text: Text, request: Request, spill: &mut Spill) -> Result<Grid> {
    let dialect = Dialect::new(text.pending(), request);
    let (head, starts) = read_head(&mut text, dialect, request.limits)?;
    let layout = Layout::find(&head, request)?;
    let (columns, places) = request.columns(&layout.names)?;
    let mut reader = Reader { dialect, layout: &layout, places: &places, limits: request.limits, lines: 0 };
    reader.consume(&mut text, starts[layout.first_row]);
    let mut rows = Rows::new(columns, request);
    reader.read_rows(&mut text, &mut rows, spill)?;
    let mut grid = rows.finish(layout, request);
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
        let (mut records, mut head, mut starts) = (Records::new(dialect), Vec::new(), vec![0]);
        let (mut offset, mut cells) = (0, 0);
        while let Some(length) = records.read(&bytes[offset..], limits.max_columns) {
            limits.check_shape(0, records.cells().len())?;
            check_cells(&records, limits, || dialect.line_at(&bytes, offset))?;
            offset += length;
            if !records.cells().all(is_blank) {
                head.push(HeadRow::new(records.cells()));
                starts.push(offset);
                cells += records.cells().len();
            }
            if head.len() == HEAD_ROWS || (cells > HEAD_CELLS && head.len() >= FEWEST_HEAD_ROWS) {
                return Ok((head, starts));
            }
        }
        check_cells(&records, limits, || dialect.line_at(&bytes, offset))?;
        if text.has_ended() && head.is_empty() && !is_blank(&bytes[offset..]) {
            return Err(DataError::UnclosedQuote { line: dialect.line_at(&bytes, offset) });
        }
        if text.has_ended() || bytes.len() > HEAD_BYTES {
            return Ok((head, starts));
        }
        text.read_more(bytes.len())?;
    }
}

fn check_cells(records: &Records, limits: &Limits, line: impl Fn() -> usize) -> Result<()> {
    records.cells().try_for_each(|cell| limits.check_cell(cell.len(), || format!("line {}", line())))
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
        self.lines += self.dialect.count_lines(&text.pending()[..bytes]);
        text.consume(bytes);
    }

    fn read_rows(&mut self, text: &mut Text, rows: &mut Rows, spill: &mut Spill) -> Result<()> {
        let (wave, block_bytes) = match rayon::current_num_threads() {
            threads if spill.is_wanted() => (threads.min(SPILLED_WAVE), SPILLED_BLOCK_BYTES),
            threads => (threads, BLOCK_BYTES),
        };
        let (mut blocks, mut stalled, mut has_room) = (Vec::new(), false, spill.is_wanted());
        loop {
            // A record longer than a block is read with everything that is at hand.
            let undivided = stalled || (text.has_ended() && text.pending().len() < BLOCK_BYTES / 8);
            let consumed = if undivided {
                text.read_more(text.pending().len().max(BLOCK_BYTES))?;
                self.read_block(text.pending(), 0..text.settled().len(), rows)?
            } else {
                blocks.resize_with(wave, || rows.empty_like());
                text.read_more((wave * block_bytes).saturating_sub(text.pending().len()))?;
                self.read_wave(text.settled(), &mut blocks, rows)?
            };
            self.limits.check_shape(rows.len(), self.places.len())?;
            if text.has_ended() && consumed == text.pending().len() {
                return Ok(());
            }
            if let Some(share) = text.share_read().filter(|_| !has_room) {
                rows.reserve((SPARE_ROOM * rows.len() as f64 / share) as usize, self.limits);
                has_room = true;
            }
            rows.offer_to(spill)?;
            self.consume(text, consumed);
            if text.has_ended() && undivided {
                return Err(DataError::UnclosedQuote { line: self.lines + self.dialect.line_at(text.pending(), 0) });
            }
            stalled = consumed == 0;
        }
    }

    /// Gives the number of bytes that held whole records.
    fn read_wave(&self, bytes: &[u8], blocks: &mut [Rows], rows: &mut Rows) -> Result<usize> {
        let count = blocks.len();
        let cut =
            |index: usize| if index == 0 { 0 } else { self.dialect.next_line(bytes, bytes.len() * index / count) };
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
    fn read_block(&self, wave: &[u8], range: Range<usize>, rows: &mut Rows) -> Result<usize> {
        let bytes = self.dialect.prepare(&wave[range.clone()]);
        let line = |offset| self.lines + self.dialect.line_at(wave, range.start + offset);
        let (mut records, mut offset, expected) = (Records::new(self.dialect), 0, self.places.len());
        loop {
            let blank_lines = leading_line_ends(&bytes[offset..]);
            if expected == 1 {
                // In a table of one column, a blank line is a row with a gap.
                (0..self.dialect.count_lines(blank_lines)).for_each(|_| rows.push([&b""[..]].into_iter(), self.places));
            }
            offset += blank_lines.len();
            let length = records.read(&bytes[offset..], self.limits.max_columns);
            if length.is_none_or(|length| length > self.limits.max_cell_bytes) {
                check_cells(&records, self.limits, || line(offset))?;
            }
            let Some(length) = length else { return Ok(range.start + offset) };
            let found = records.cells().len();
            if found != expected && (found > self.limits.max_columns || !self.layout.admits(records.cells())) {
                return Err(DataError::Ragged { line: line(offset), found, expected });
            }
            if self.dialect.swallows_lines(&bytes[offset..offset + length]) {
                return Err(DataError::UnclosedQuote { line: line(offset) });
            }
            if self.layout.repeats_header(records.cells()) {
                rows.pass_header();
            } else {
                rows.push(records.cells(), self.places);
            }
            offset += length;
        }
    }
}
