//! The bytes of a CSV file as records of cells.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::dialect::Dialect;
use crate::data::Delimiter::Space;

/// Splits prepared bytes into records, and stops before one that they do not finish.
pub struct Records {
    parser: csv_core::Reader,
    delimiter: u8,
    merges_separators: bool,
    joined: Vec<u8>,
    /// Cell `i` is `joined[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    width: usize,
}

impl Records {
    pub fn new(dialect: Dialect) -> Self {
        let parser = ReaderBuilder::new().delimiter(dialect.delimiter.byte()).build();
        Self {
            parser,
            delimiter: dialect.delimiter.byte(),
            merges_separators: dialect.delimiter == Space,
            joined: vec![0; 1024],
            bounds: vec![0; 64],
            width: 0,
        }
    }

    /// Reads the record at the start of `bytes` and gives its length. Stops soon after `most_cells`.
    /// Gives None, and must not be called again, if the record is unfinished.
    pub fn read(&mut self, bytes: &[u8], most_cells: usize) -> Option<usize> {
        match memchr::memchr3(b'\n', b'\r', b'"', &bytes[..bytes.len().min(most_cells)]) {
            Some(end) if end > 0 && bytes[end] != b'"' => {
                self.split(&bytes[..end]);
                Some(self.finish(bytes, end + 1))
            }
            _ => self.parse(bytes, most_cells),
        }
    }

    /// A line with no quote needs no parser, whose every step waits for the one before.
    fn split(&mut self, line: &[u8]) {
        if self.bounds.len() < line.len() + 2 {
            self.bounds.resize(line.len() + 2, 0);
        }
        if self.joined.len() < line.len() {
            self.joined.resize(line.len(), 0);
        }
        let (joined, ends, delimiter) = (&mut self.joined[..], &mut self.bounds[1..], self.delimiter);
        let (mut written, mut cell) = (0, 0);
        for &byte in line {
            // Both are written for every byte and overwritten if need be, since a branch would often be mispredicted.
            (joined[written], ends[cell]) = (byte, written);
            written += usize::from(byte != delimiter);
            cell += usize::from(byte == delimiter);
        }
        (ends[cell], self.width) = (written, cell + 1);
    }

    /// The length of a record whose line end is the last of `read` bytes, or starts there.
    fn finish(&mut self, bytes: &[u8], read: usize) -> usize {
        if self.merges_separators {
            self.drop_empty_cells();
        }
        read + usize::from(bytes[read - 1] == b'\r' && bytes.get(read) == Some(&b'\n'))
    }

    fn parse(&mut self, bytes: &[u8], most_cells: usize) -> Option<usize> {
        let (mut read, mut written) = (0, 0);
        self.width = 0;
        while read < bytes.len() {
            let (result, more_read, more_written, more_cells) = self.parser.read_record(
                &bytes[read..],
                &mut self.joined[written..],
                &mut self.bounds[1 + self.width..],
            );
            (read, written, self.width) = (read + more_read, written + more_written, self.width + more_cells);
            match result {
                ReadRecordResult::Record => return Some(self.finish(bytes, read)),
                ReadRecordResult::OutputFull => self.joined.resize(2 * self.joined.len(), 0),
                ReadRecordResult::OutputEndsFull if self.width > most_cells => {
                    self.parser.reset();
                    return Some(read);
                }
                ReadRecordResult::OutputEndsFull => self.bounds.resize(2 * self.bounds.len(), 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => break,
            }
        }
        // What is left is the unfinished cell, so that its length can be checked.
        (self.bounds[0], self.bounds[1], self.width) = (self.bounds[self.width], written, 1);
        None
    }

    fn drop_empty_cells(&mut self) {
        let mut width = 0;
        for cell in 1..=self.width {
            width += usize::from(self.bounds[cell] != self.bounds[width]);
            self.bounds[width] = self.bounds[cell];
        }
        self.width = width;
    }

    #[inline]
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.bounds[..=self.width].windows(2).map(|bounds| &self.joined[bounds[0]..bounds[1]])
    }
}
