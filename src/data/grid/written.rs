//! A column that is passed through beside the predictions: its cells byte for byte, with nothing read into them.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Written {
    /// Its place among the columns that are kept.
    pub order: usize,
    joined: Vec<u8>,
    ends: Vec<usize>,
}

impl Written {
    pub fn new(order: usize) -> Self {
        Self { order, joined: Vec::new(), ends: Vec::new() }
    }

    pub fn get(&self, row: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.joined[self.start_of(row)..self.ends[row]])
    }

    fn start_of(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |previous| self.ends[previous])
    }

    pub fn text_bytes(&self) -> usize {
        self.joined.len()
    }

    pub fn push(&mut self, text: &[u8]) {
        self.joined.extend_from_slice(text);
        self.ends.push(self.joined.len());
    }

    pub fn pad_to(&mut self, rows: usize) {
        self.ends.resize(rows, self.joined.len());
        self.joined.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub fn append(&mut self, block: &mut Self) {
        let start = self.joined.len();
        self.joined.append(&mut block.joined);
        self.ends.extend(block.ends.drain(..).map(|end| start + end));
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let (start, end) = (self.start_of(rows.start), self.start_of(rows.end));
        let ends = self.ends[rows].iter().map(|end| end - start).collect();
        Self { order: self.order, joined: self.joined[start..end].to_vec(), ends }
    }
}
