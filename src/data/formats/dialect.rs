//! How a text file separates and quotes its cells and ends its lines.

use std::borrow::Cow;
use std::ops::Range;

use csv_nose::{Quote, Sniffer};

use crate::data::Delimiter::{self, Bar, Comma, Semicolon, Space, Tab};
use crate::data::Schema;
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
        let trained = || request.schema.and_then(|schema| by_names(start, schema));
        let delimiter = request.options.delimiter.or(declared(start)).or_else(trained).unwrap_or_else(|| sniff(start));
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
        for span in quoted_spans(bytes, &[self.delimiter.byte()]) {
            let padding = bytes[..span.start].iter().rev().take_while(|&&byte| byte == b' ').count();
            if padding > 0 {
                prepared.to_mut().swap(span.start - padding, span.start);
            }
        }
        prepared
    }

    /// Whether a quote that was meant as text has joined several lines into this record.
    /// The quote that the parser took to close it then stands in the middle of a cell.
    #[inline]
    pub fn swallows_lines(self, record: &[u8]) -> bool {
        let delimiter = [self.delimiter.byte()];
        let ends_badly = |span: Range<usize>| {
            let next = record[span.end..].iter().find(|&&byte| byte != b' ' || byte == delimiter[0]);
            record[span].contains(&self.line_end)
                && next.is_some_and(|next| ![delimiter[0], b'\n', b'\r'].contains(next))
        };
        memchr::memchr(self.line_end, record.trim_ascii_end()).is_some()
            && quoted_spans(record, &delimiter).any(ends_badly)
    }
}

/// The quoted cells of `bytes`, with their quotes. A quote opens a cell only at its start, padding aside.
fn quoted_spans<'a>(bytes: &'a [u8], delimiters: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    let opens = |&at: &usize| {
        let before = bytes[..at].iter().rfind(|&byte| *byte != b' ' || delimiters.contains(byte));
        before.is_none_or(|byte| delimiters.contains(byte) || matches!(byte, b'\n' | b'\r'))
    };
    let mut quotes = memchr::memchr_iter(b'"', bytes);
    std::iter::from_fn(move || {
        let start = quotes.find(opens)?;
        while let Some(at) = quotes.next() {
            if bytes.get(at + 1) != Some(&b'"') {
                return Some(start..at + 1);
            }
            quotes.next();
        }
        Some(start..bytes.len())
    })
}

/// With every quoted cell cut down to one letter, so that what it holds is not taken for a separator.
fn without_quoted(bytes: &[u8]) -> Vec<u8> {
    let (mut kept, mut from) = (Vec::new(), 0);
    for span in quoted_spans(bytes, &USUAL.map(Delimiter::byte)) {
        kept.extend_from_slice(&bytes[from..span.start]);
        kept.push(b'q');
        from = span.end;
    }
    [&kept, &bytes[from..]].concat()
}

pub fn leading_line_ends(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count()]
}

/// Excel's `sep=;` line.
fn declared(start: &[u8]) -> Option<Delimiter> {
    let byte = *start.strip_prefix(b"sep=")?.first()?;
    USUAL.into_iter().find(|delimiter| delimiter.byte() == byte)
}

/// The training file's delimiter, if it splits the first line into all of a model's names.
/// For a lone name it is a tab, so that decimal commas stay whole.
fn by_names(start: &[u8], schema: &Schema) -> Option<Delimiter> {
    let line = String::from_utf8_lossy(start.split(|&byte| byte == b'\n' || byte == b'\r').next()?);
    let is_name = |cell: &&str| schema.position_in_any_case(cell.trim_matches('"')).is_some();
    if is_name(&line.as_ref()) {
        return Some(Tab);
    }
    let splits = |delimiter: &Delimiter| {
        let cells = line.split(char::from(delimiter.byte()));
        line.as_bytes().contains(&delimiter.byte()) && cells.filter(is_name).count() >= schema.columns().len().max(1)
    };
    schema.file.delimiter.filter(splits)
}

fn sniff(start: &[u8]) -> Delimiter {
    let unquoted = without_quoted(start);
    let lines = unquoted.split(|&byte| byte == b'\n' || byte == b'\r');
    let lines: Vec<&[u8]> =
        lines.filter(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"#")).take(SNIFFED_LINES).collect();
    let count = |delimiter: Delimiter| lines.iter().filter(|line| line.contains(&delimiter.byte())).count();
    let most = USUAL.into_iter().map(count).max().unwrap_or(0);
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
