//! JSON rows: `{"rows": [...]}`, a bare array of objects, or one object to a line.
//! Nested objects become columns named `outer.inner`; an array is kept as its text.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json_window;
use super::text::Text;
use crate::data::cell::trim;
use crate::data::grid::{Cells, Grid, Request, Spill, Written, name_at, require_all};
use crate::data::notes::quoted;
use crate::data::{DataError, Result};

/// A CSV header may start with a bracket too, as in `[id],[name]`.
pub fn starts(text: &[u8]) -> bool {
    let second = text.get(1..).and_then(|rest| rest.trim_ascii_start().first());
    match (text.first(), second) {
        (Some(b'{'), second) => {
            !text[1..].split(|&byte| byte == b',').next().is_some_and(|cell| cell.ends_with(b"}"))
                || matches!(second, Some(b'"' | b'}'))
        }
        (Some(b'['), second) => matches!(second, None | Some(b'{' | b'[' | b']' | b'"' | b'0'..=b'9')),
        (Some(b'/'), Some(b'/' | b'*')) => true,
        _ => false,
    }
}

pub fn read(mut text: Text, request: Request, spill: &mut Spill) -> Result<Grid> {
    let shape = (spill.is_wanted() && !text.has_ended()).then(|| json_window::shape(text.pending())).flatten();
    let mut table = Objects::new(request, spill);
    if let Some(shape) = shape {
        json_window::read(text, shape, &mut table)?;
        return table.finish();
    }
    while !text.has_ended() {
        text.read_more(text.pending().len().max(1 << 20))?;
    }
    let json = std::str::from_utf8(text.pending()).map_err(invalid)?;
    if json.trim_start().starts_with('/') {
        return Err(invalid("it starts with a comment"));
    }
    if json.trim_start().starts_with('[') {
        table.push_all(json)?;
    } else {
        let mut objects = serde_json::Deserializer::from_str(json).into_iter::<Object>().peekable();
        while let Some(object) = objects.next() {
            let object = object.map_err(invalid)?;
            let is_alone = table.rows == 0 && objects.peek().is_none();
            match object.rows().filter(|_| is_alone) {
                Some(rows) => table.push_all(rows?)?,
                None if is_alone && object.is_whole_table() => return Err(DataError::NotRows),
                None => table.push(object)?,
            }
        }
    }
    table.finish()
}

pub fn invalid(cause: impl ToString) -> DataError {
    DataError::malformed("JSON", cause.to_string().replace("expected value", "expected a value (for NaN, write null)"))
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// The members of an object in order, repeats included, with their values still as text.
pub struct Object<'a>(Vec<(Key<'a>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(24)))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a row such as {\"column\": value}")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> std::result::Result<Self, M::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl<'a> Object<'a> {
    /// Each key, with its value as JSON.
    pub fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(key, value)| (&*key.0, value.get()))
    }

    /// Whether this is a table by columns or by index, as pandas writes by default, rather than one row.
    fn is_whole_table(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, value)| value.get().starts_with(['{', '[']))
    }

    /// The array of rows, if this object wraps one.
    fn rows(&self) -> Option<Result<&'a str>> {
        let wraps = |key: &str, value: &str| match value.strip_prefix('[') {
            Some(items) => {
                key == "rows"
                    || ((self.0.len() == 1 || matches!(key, "data" | "records" | "results"))
                        && items.trim_start().starts_with('{'))
            }
            None => key == "rows" && self.0.len() == 1,
        };
        let at = self.0.iter().position(|(key, value)| wraps(&key.0, value.get()))?;
        Some(match self.0.get(usize::from(at == 0)) {
            Some((other, _)) => Err(invalid(format!("the field {} beside the rows is unknown", quoted(&other.0)))),
            None if !self.0[at].1.get().starts_with('[') => Err(invalid("`rows` must be an array of objects")),
            None => Ok(self.0[at].1.get()),
        })
    }
}

pub struct Objects<'a, 's> {
    request: Request<'a>,
    spill: &'a mut Spill<'s>,
    pub rows: usize,
    /// Those that are kept come last, even if the schema has them too.
    columns: Vec<Cells>,
    /// Whether any row has had each column.
    is_present: Vec<bool>,
    /// With no schema, the column of each key seen so far.
    places: HashMap<String, usize>,
}

impl<'a, 's> Objects<'a, 's> {
    fn new(request: Request<'a>, spill: &'a mut Spill<'s>) -> Self {
        let read = request.schema.iter().flat_map(|schema| &schema.columns).map(|_| Cells::default());
        let kept =
            (0..request.keep.len()).map(|order| Cells { written: Some(Written::new(order)), ..Cells::default() });
        let columns: Vec<Cells> = read.chain(kept).collect();
        Self { request, spill, rows: 0, is_present: vec![false; columns.len()], columns, places: HashMap::default() }
    }

    fn push_all(&mut self, array: &str) -> Result<()> {
        let mut failure = None;
        let parsed = each_row(array, |object| self.push(object).map_err(|error| failure = Some(error)).is_ok());
        failure.map_or_else(|| parsed.map(drop).map_err(invalid), Err)
    }

    pub fn push(&mut self, object: Object) -> Result<()> {
        self.push_members("", object, 1)?;
        self.rows += 1;
        self.request.limits.check_shape(self.rows, self.columns.len())?;
        self.spill.offer(&mut self.columns, self.rows)
    }

    fn push_members(&mut self, prefix: &str, object: Object, depth: usize) -> Result<()> {
        let (limits, row) = (self.request.limits, self.rows);
        for (Key(key), value) in &object.0 {
            let name: Cow<str> = if prefix.is_empty() { trim(key).into() } else { format!("{prefix}.{key}").into() };
            let value = value.get();
            if value.starts_with(['{', '[']) && depth + nesting(value) > limits.max_json_depth {
                return Err(DataError::TooDeep { row: row + 1, limit: limits.max_json_depth });
            }
            limits.check_cell(name.len(), || format!("row {}", row + 1))?;
            if let Some(order) = self.request.keep.iter().position(|kept| *kept == name) {
                self.push_cell(self.columns.len() - self.request.keep.len() + order, &name, value)?;
            }
            if value.starts_with('{') && self.request.schema.is_none_or(|schema| schema.position(&name).is_none()) {
                self.push_members(&name, serde_json::from_str(value).map_err(invalid)?, depth + 1)?;
            } else if let Some(place) = self.place(&name, &object)? {
                self.push_cell(place, &name, value)?;
            }
        }
        Ok(())
    }

    fn push_cell(&mut self, place: usize, name: &str, value: &str) -> Result<()> {
        let (column, row, held) = (&mut self.columns[place], self.rows + 1, self.rows - self.spill.rows());
        self.request.limits.check_cell(value.len(), || format!("row {row}"))?;
        if column.cells.len() > held {
            return Err(invalid(format!("row {row} repeats the column {}", quoted(name))));
        }
        self.is_present[place] = true;
        column.pad_to(held);
        push_value(column, value)
    }

    fn place(&mut self, name: &str, object: &Object) -> Result<Option<usize>> {
        if let Some(schema) = self.request.schema {
            let has_exact = |place: usize| object.0.iter().any(|(key, _)| key.0 == schema.columns[place].name);
            return Ok(schema
                .position(name)
                .or_else(|| schema.position_in_any_case(name).filter(|&place| !has_exact(place))));
        }
        if let Some(&place) = self.places.get(name) {
            return Ok(Some(place));
        }
        let place = self.columns.len();
        self.request.limits.check_shape(self.rows, place + 1)?;
        self.places.insert(name.to_owned(), place);
        self.is_present.push(true);
        self.columns.push(if name.is_empty() {
            self.request.column(&name_at(place))
        } else {
            self.request.column(name)
        });
        Ok(Some(place))
    }

    fn finish(mut self) -> Result<Grid> {
        if self.rows == 0 || (self.columns.is_empty() && self.request.schema.is_none()) {
            return Err(invalid("it has no rows with values"));
        }
        if let Some(schema) = self.request.schema {
            require_all(schema, self.is_present.iter().copied())?;
            let mut kept = self.request.keep.iter().zip(&self.is_present[schema.columns.len()..]);
            if let Some((name, _)) = kept.find(|(_, is_present)| !**is_present) {
                return Err(DataError::UnknownColumn { name: name.clone(), nearest: None });
            }
        }
        self.columns.iter_mut().for_each(|column| column.pad_to(self.rows - self.spill.rows()));
        Ok(Grid { rows: self.rows, columns: self.columns, ..Grid::default() })
    }
}

pub fn push_value(column: &mut Cells, value: &str) -> Result<()> {
    match value.as_bytes() {
        b"null" => column.push(b""),
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => column.push(text),
        [b'"', ..] => column.push(serde_json::from_str::<Key>(value).map_err(invalid)?.0.as_bytes()),
        [b'-' | b'0'..=b'9', ..] => column.push_number(value),
        other => column.push(other),
    }
    Ok(())
}

/// The deepest nesting in valid JSON.
fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut quoted, mut escaped) = (0, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'{' | b'[' if !quoted => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b'}' | b']' if !quoted => depth -= 1,
            _ => {}
        }
    }
    deepest
}

/// Hands each object of an array to `take` without holding the array, until that returns false.
/// Says whether it took them all.
pub fn each_row<'a>(array: &'a str, mut take: impl FnMut(Object<'a>) -> bool) -> serde_json::Result<bool> {
    let (mut parser, mut goes_on) = (serde_json::Deserializer::from_str(array), true);
    let parsed = parser.deserialize_seq(EachRow(|object| {
        goes_on = take(object);
        goes_on
    }));
    if goes_on { parsed.and_then(|()| parser.end()).map(|()| true) } else { Ok(false) }
}

struct EachRow<F>(F);

impl<'a, F: FnMut(Object<'a>) -> bool> Visitor<'a> for EachRow<F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array of rows")
    }

    fn visit_seq<S: serde::de::SeqAccess<'a>>(mut self, mut rows: S) -> std::result::Result<(), S::Error> {
        while rows.next_element()?.is_some_and(&mut self.0) {}
        Ok(())
    }
}
