//! One column as it was written, at eight bytes a cell.

use std::borrow::Cow;
use std::ops::Range;

use super::{Dictionary, Written};
use crate::data::cell::{Decimal, tidy, trim};
use crate::data::{DecimalMark, Kind};

/// A [`Content`] in one word: six bits of tag below 58 of payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell(u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Blank,
    Decimal(Decimal),
    /// A number with an exponent or very many places, to 13 digits.
    Float(f64),
    /// A code in the column's dictionary.
    Text(u32),
}

impl Cell {
    const TAG_BITS: u32 = 6;
    const TAG: u64 = (1 << Self::TAG_BITS) - 1;
    /// Each of the three takes one tag for every scale.
    const COMMA: u64 = Decimal::SCALES as u64;
    const UNMARKED: u64 = 2 * Self::COMMA;
    const FLOAT: u64 = 61;
    const TEXT: u64 = 62;
    const BLANK: Self = Self(63);

    #[inline(always)]
    fn decimal(decimal: Decimal) -> Self {
        let first_tag = match decimal.mark {
            Some(DecimalMark::Point) => 0,
            Some(DecimalMark::Comma) => Self::COMMA,
            None => Self::UNMARKED,
        };
        Self((decimal.digits << Self::TAG_BITS) as u64 | (first_tag + u64::from(decimal.scale)))
    }

    fn text(code: u32) -> Self {
        Self(u64::from(code) << Self::TAG_BITS | Self::TEXT)
    }

    #[inline(always)]
    pub fn content(self) -> Content {
        let digits = self.0 as i64 >> Self::TAG_BITS;
        let decimal = |scale: u64, mark| Content::Decimal(Decimal { digits, scale: scale as u8, mark });
        match self.0 & Self::TAG {
            tag @ ..Self::COMMA => decimal(tag, Some(DecimalMark::Point)),
            Self::TEXT => Content::Text(digits as u32),
            tag @ ..Self::UNMARKED => decimal(tag - Self::COMMA, Some(DecimalMark::Comma)),
            tag @ ..Self::FLOAT => decimal(tag - Self::UNMARKED, None),
            Self::FLOAT => Content::Float(f64::from_bits(self.0 & !Self::TAG)),
            _ => Content::Blank,
        }
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn spelling(self, texts: &Dictionary) -> Cow<'_, str> {
        match self.content() {
            Content::Blank => "".into(),
            Content::Decimal(decimal) => decimal.to_string().into(),
            Content::Float(value) => tidy(value).to_string().into(),
            Content::Text(code) => texts.get(code).into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cells {
    pub name: String,
    pub cells: Vec<Cell>,
    pub texts: Dictionary,
    /// The kind that the file itself gives the column.
    pub declared: Option<Kind>,
    /// Whether the file gave it no name.
    pub unnamed: bool,
    /// Whether even floats keep their spelling, as labels must.
    pub verbatim: bool,
    /// A second copy of the cells, if the column is kept.
    pub written: Option<Written>,
}

impl Cells {
    pub fn empty_like(&self) -> Self {
        let written = self.written.as_ref().map(|written| Written::new(written.order));
        Self { name: self.name.clone(), cells: Vec::new(), texts: Dictionary::default(), written, ..*self }
    }

    /// These rows, with only the texts that they use.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let written = self.written.as_ref().map(|written| written.slice(rows.clone()));
        let mut slice = Self { written, cells: self.cells[rows].to_vec(), ..self.empty_like() };
        if self.texts.len() > 0 {
            let mut codes = vec![None; self.texts.len()];
            for cell in &mut slice.cells {
                if let Content::Text(code) = cell.content() {
                    let intern = || slice.texts.intern(self.texts.get(code));
                    *cell = Cell::text(*codes[code as usize].get_or_insert_with(intern));
                }
            }
        }
        slice
    }

    /// Adds a cell of another column, but not its written copy.
    pub fn push_from(&mut self, other: &Self, row: usize) {
        let cell = other.cells[row];
        self.cells.push(match cell.content() {
            Content::Text(code) => Cell::text(self.texts.intern(other.texts.get(code))),
            _ => cell,
        });
    }

    pub fn text_bytes(&self) -> usize {
        self.texts.text_bytes() + self.written.as_ref().map_or(0, Written::text_bytes)
    }

    /// Adds a cell of UTF-8 text.
    #[inline(always)]
    pub fn push(&mut self, text: &[u8]) {
        let cell = Decimal::parse(text).map_or_else(|| self.other(text), Cell::decimal);
        self.add(cell, text);
    }

    /// Adds what the format says is a number, spelled as a program would.
    pub fn push_number(&mut self, text: &str) {
        let unmarked = |decimal| Cell::decimal(Decimal { mark: None, ..decimal });
        let cell = Decimal::parse(text.as_bytes()).map_or_else(|| self.other(text.as_bytes()), unmarked);
        self.add(cell, text.as_bytes());
    }

    #[inline(always)]
    fn add(&mut self, cell: Cell, text: &[u8]) {
        self.cells.push(cell);
        if let Some(written) = &mut self.written {
            written.push(text);
        }
    }

    pub fn pad_to(&mut self, rows: usize) {
        self.cells.resize(rows, Cell::BLANK);
        if let Some(written) = &mut self.written {
            written.pad_to(rows);
        }
    }

    fn other(&mut self, bytes: &[u8]) -> Cell {
        let bytes = bytes.trim_ascii();
        if bytes.is_empty() {
            return Cell::BLANK;
        }
        if let Some(code) = self.texts.find(bytes) {
            return Cell::text(code);
        }
        let text = String::from_utf8_lossy(bytes);
        let text = trim(&text);
        if text.is_empty() {
            Cell::BLANK
        } else if let Some(decimal) = Decimal::parse(text.as_bytes()) {
            Cell::decimal(decimal)
        } else if let Some(value) = self.float(text) {
            Cell(value.to_bits().saturating_add(Cell::TAG / 2) & !Cell::TAG | Cell::FLOAT)
        } else {
            Cell::text(self.texts.intern(text))
        }
    }

    /// A program's float. Codes such as `12E3`, `001.5` and long runs of digits stay text.
    fn float(&self, text: &str) -> Option<f64> {
        let body = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let is_float =
            body.first()?.is_ascii_digit() && (body.get(1) == Some(&b'.') || (body.len() > 17 && body.contains(&b'.')));
        if self.verbatim || !is_float { None } else { fast_float2::parse(text).ok() }
    }

    /// Moves the cells of `block` to the end of this column, and leaves it its memory for the next block.
    pub fn append(&mut self, block: &mut Cells) {
        if let (Some(written), Some(more)) = (&mut self.written, &mut block.written) {
            written.append(more);
        }
        if block.texts.len() == 0 {
            return self.cells.append(&mut block.cells);
        }
        let codes: Vec<u32> = block.texts.iter().map(|text| self.texts.intern(text)).collect();
        self.cells.extend(block.cells.drain(..).map(|cell| match cell.content() {
            Content::Text(code) => Cell::text(codes[code as usize]),
            _ => cell,
        }));
        block.texts.clear();
    }

    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|&cell| cell == Cell::BLANK)
    }

    pub fn spelling(&self, row: usize) -> Cow<'_, str> {
        self.cells[row].spelling(&self.texts)
    }
}
