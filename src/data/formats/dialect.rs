//! How a text file separates its cells, and the splitting of its bytes into records.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, ReaderBuilder};
use csv_nose::{Quote, Sniffer};

use crate::data::Delimiter::{self, Bar, Comma, Semicolon, Space, Tab};
use crate::data::grid::Request;

/// The rarer a character is inside cells, the earlier it stands.
const USUAL: [Delimiter; 4] = [Tab, Bar, Semicolon, Comma];
const SNIFFED_LINES: usize = 40;
const SNIFFED_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: Delimiter,
    /// Spaces stand between a separator and an opening quote.
    padded_quotes: bool,
    /// The byte by which lines are counted.
    line_end: u8,
}

impl Dialect {
    pub fn new(start: &[u8], request: Request) -> Self {
        let delimiter = request.options.delimiter.or(declared(start)).unwrap_or_else(|| sniff(start, request));
        let padded_quotes = delimiter != Space && memchr::memmem::find(start, b" \"").is_some();
        let count = |byte| memchr::memchr_iter(byte, start).count();
        Self { delimiter, padded_quotes, line_end: if count(b'\r') > 2 * count(b'\n') { b'\r' } else { b'\n' } }
    }

    pub fn count_lines(self, bytes: &[u8]) -> usize {
        memchr::memchr_iter(self.line_end, bytes).count()
    }

    /// The line, from 1, of the record that follows `offset`.
    pub fn line_at(self, bytes: &[u8], offset: usize) -> usize {
        1 + self.count_lines(&bytes[..offset + leading_line_ends(&bytes[offset..]).len()])
    }

    /// The offset of the first line that starts after `offset`.
    pub fn next_line(self, bytes: &[u8], offset: usize) -> usize {
        memchr::memchr(self.line_end, &bytes[offset..]).map_or(bytes.len(), |at| offset + at + 1)
    }

    /// The parser takes a quote as a quote only at the start of a cell, so each is moved ahead of its padding.
    pub fn prepare(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let mut prepared = Cow::Borrowed(bytes);
        if !self.padded_quotes {
            return prepared;
        }
        let (mut quoted, mut closed_at) = (false, None);
        for at in memchr::memchr_iter(b'"', bytes) {
            if quoted {
                (quoted, closed_at) = (false, Some(at + 1));
                continue;
            }
            let start = bytes[..at].iter().rposition(|&byte| byte != b' ').map_or(0, |before| before + 1);
            if start == 0 || [self.delimiter.byte(), b'\n', b'\r'].contains(&bytes[start - 1]) {
                quoted = true;
                if start < at {
                    prepared.to_mut().swap(start, at);
                }
            } else {
                quoted = closed_at == Some(at);
            }
        }
        prepared
    }
}

pub fn leading_line_ends(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count()]
}

/// Excel's `sep=;` line.
fn declared(start: &[u8]) -> Option<Delimiter> {
    let byte = *start.strip_prefix(b"sep=")?.first()?;
    USUAL.into_iter().find(|delimiter| delimiter.byte() == byte)
}

fn sniff(start: &[u8], request: Request) -> Delimiter {
    let lines = start.split(|&byte| byte == b'\n' || byte == b'\r');
    let lines: Vec<&[u8]> =
        lines.filter(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"#")).take(SNIFFED_LINES).collect();
    let count = |delimiter: Delimiter| lines.iter().filter(|line| line.contains(&delimiter.byte())).count();
    let most = USUAL.into_iter().map(count).max().unwrap_or(0);
    let is_one_column = lines.first().is_some_and(|first| !first.iter().any(|byte| b"\t|;,".contains(byte)))
        && request
            .schema
            .is_some_and(|schema| schema.position_in_any_case(&String::from_utf8_lossy(lines[0])).is_some());
    if is_one_column {
        return USUAL.into_iter().min_by_key(|&delimiter| count(delimiter)).unwrap_or(Comma);
    }
    let candidates: Vec<Delimiter> = USUAL.into_iter().filter(|&delimiter| count(delimiter) * 10 > most * 8).collect();
    match candidates[..] {
        [] if count(Space) == lines.len() => Space,
        [] => Comma,
        [only] => only,
        [first, ..] => {
            // A separator is in the header too, where decimal commas and lists within cells are not.
            let everywhere: Vec<Delimiter> =
                candidates.iter().copied().filter(|&other| count(other) == lines.len()).collect();
            if let [only] = everywhere[..] {
                return only;
            }
            let sample = lines.join(&b'\n');
            let sniffed =
                Sniffer::new().quote(Quote::Some(b'"')).sniff_bytes(&sample[..sample.len().min(SNIFFED_BYTES)]);
            let sniffed = sniffed.ok().map(|found| found.dialect.delimiter);
            candidates.into_iter().find(|delimiter| Some(delimiter.byte()) == sniffed).unwrap_or(first)
        }
    }
}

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
