//! Long JSON, read through a window that moves a row at a time: lines, an array, or `{"rows": [...]}`.

use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::json::{Object, Objects, invalid};
use super::text::Text;
use crate::data::Result;

const STEP_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Lines,
    Array,
    Wrapped,
}

/// The shape that the start of a file shows, if any, and the offset of its first row.
pub fn shape(start: &[u8]) -> Option<(Shape, usize)> {
    let after = |tokens: &[&str]| {
        let rest = tokens.iter().try_fold(start, |rest, token| rest.trim_ascii_start().strip_prefix(token.as_bytes()));
        rest.map(|rest| start.len() - rest.len())
    };
    if let Some(offset) = after(&["["]) {
        return Some((Shape::Array, offset));
    }
    let mut values = Deserializer::from_slice(start).into_iter::<IgnoredAny>();
    match values.next()? {
        Ok(_) => (!start[values.byte_offset()..].trim_ascii().is_empty()).then_some((Shape::Lines, 0)),
        Err(_) => after(&["{", "\"rows\"", ":", "["]).map(|offset| (Shape::Wrapped, offset)),
    }
}

pub fn read(text: Text, (shape, offset): (Shape, usize), table: &mut Objects) -> Result<()> {
    let mut window = Window { text, offset };
    if shape == Shape::Lines {
        while window.peek()?.is_some() {
            window.read_row(table)?;
        }
        return Ok(());
    }
    while !window.take(b']')? {
        if table.rows > 0 && !window.take(b',')? {
            return Err(invalid(format!("row {} is followed by neither `,` nor `]`", table.rows)));
        }
        window.read_row(table)?;
    }
    if (shape == Shape::Wrapped && !window.take(b'}')?) || window.peek()?.is_some() {
        return Err(invalid("it does not end where its rows do"));
    }
    Ok(())
}

struct Window<'a> {
    text: Text<'a>,
    offset: usize,
}

impl Window<'_> {
    fn advance(&mut self) -> Result<()> {
        self.text.consume(std::mem::take(&mut self.offset));
        self.text.read_more(self.text.pending().len().max(STEP_BYTES))
    }

    /// Moves to the next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.text.pending()[self.offset..].trim_ascii_start();
            self.offset = self.text.pending().len() - rest.len();
            if !rest.is_empty() || self.text.has_ended() {
                return Ok(rest.first().copied());
            }
            self.advance()?;
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.offset += usize::from(is_next);
        Ok(is_next)
    }

    fn read_row(&mut self, table: &mut Objects) -> Result<()> {
        self.peek()?;
        let mut has_advanced = false;
        loop {
            let mut objects = Deserializer::from_slice(&self.text.pending()[self.offset..]).into_iter::<Object>();
            let error = match objects.next() {
                Some(Ok(object)) => {
                    self.offset += objects.byte_offset();
                    return table.push(object);
                }
                Some(Err(error)) => error,
                None => return Err(invalid(format!("it breaks off after row {}", table.rows))),
            };
            // The window's edge can cut a number, which then looks wrong rather than unfinished.
            if self.text.has_ended() || (has_advanced && !error.is_eof()) {
                return Err(invalid(format!("{error} of row {}", table.rows + 1)));
            }
            self.advance()?;
            has_advanced = true;
        }
    }
}
