//! The bytes of a CSV file as records of cells.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::dialect::Dialect;
use crate::data::Delimiter::Space;

/// Splits prepared bytes into records, and stops before one that they do not finish.
pub struct Records {
    parser: csv_core::Reader,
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
            merges_separators: dialect.delimiter == Space,
            joined: vec![0; 1024],
            bounds: vec![0; 64],
            width: 0,
        }
    }

    /// Reads the record at the start of `bytes` and gives its length. Stops soon after `most_cells`.
    /// Gives None, and must not be called again, if the record is unfinished.
    pub fn read(&mut self, bytes: &[u8], most_cells: usize) -> Option<usize> {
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
                ReadRecordResult::Record => {
                    if self.merges_separators {
                        self.drop_empty_cells();
                    }
                    return Some(read + usize::from(bytes[read - 1] == b'\r' && bytes.get(read) == Some(&b'\n')));
                }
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
        let capacity = self.bounds.len();
        self.bounds.truncate(self.width + 1);
        self.bounds.dedup();
        self.width = self.bounds.len() - 1;
        self.bounds.resize(capacity, 0);
    }

    #[inline]
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.bounds[..=self.width].windows(2).map(|bounds| &self.joined[bounds[0]..bounds[1]])
    }
}
