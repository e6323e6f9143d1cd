//! Weka's ARFF, dense or sparse. Nominal attributes are categories whatever their values look like.

use super::text::Text;
use crate::data::grid::{Grid, Request, Spill};
use crate::data::{DataError, Kind, Result};

const CHUNK_BYTES: usize = 1 << 20;

/// Published files have comments that run on without a `%`, so the header may start at any line.
pub fn starts(text: &[u8]) -> bool {
    let lines = text.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    let has = |keyword: &[u8]| {
        lines.clone().any(|line| line.get(..keyword.len()).is_some_and(|word| word.eq_ignore_ascii_case(keyword)))
    };
    matches!(text.first(), Some(b'%' | b'@')) && has(b"@relation") && has(b"@attribute")
}

pub fn read(mut text: Text, request: Request, spill: &mut Spill) -> Result<Grid> {
    let mut reader = Reader { request, line: 0, attributes: Vec::new(), places: None, grid: Grid::default() };
    loop {
        let whole = memchr::memrchr2(b'\n', b'\r', text.settled()).map_or(0, |at| at + 1);
        for line in String::from_utf8_lossy(&text.pending()[..whole]).lines().flat_map(|line| line.split('\r')) {
            reader.line += 1;
            reader.read_line(line.trim())?;
        }
        if text.has_ended() {
            return if reader.places.is_some() { Ok(reader.grid) } else { Err(reader.invalid("@data is missing")) };
        }
        spill.offer(&mut reader.grid.columns, reader.grid.rows)?;
        text.consume(whole);
        // No row needs a line much longer than its longest cell.
        request.limits.check_cell(text.pending().len() / 64, || format!("line {}", reader.line + 1))?;
        text.read_more(CHUNK_BYTES)?;
    }
}

struct Attribute {
    name: String,
    /// Of a nominal attribute. A sparse row that omits the attribute means this level.
    first_level: Option<String>,
}

struct Reader<'a> {
    request: Request<'a>,
    line: usize,
    attributes: Vec<Attribute>,
    /// From `@data` on, the column of each attribute.
    places: Option<Vec<Option<usize>>>,
    grid: Grid,
}

impl Reader<'_> {
    fn invalid(&self, cause: &str) -> DataError {
        DataError::malformed("ARFF", format!("at line {}, {cause}", self.line))
    }

    fn read_line(&mut self, line: &str) -> Result<()> {
        if line.is_empty() || line.starts_with('%') {
            return Ok(());
        }
        if self.places.is_some() {
            return self.read_row(line);
        }
        let (keyword, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match keyword.to_ascii_lowercase().as_str() {
            "@relation" => Ok(()),
            _ if self.attributes.is_empty() && !keyword.starts_with('@') => Ok(()),
            "@attribute" => self.read_attribute(rest),
            "@data" if !self.attributes.is_empty() => self.start_data(),
            _ => Err(self.invalid("@attribute was expected")),
        }
    }

    fn read_attribute(&mut self, text: &str) -> Result<()> {
        let (name, declared) = self.value(text, &[' ', '\t', '{'])?;
        if declared.to_ascii_lowercase().starts_with("relational") {
            return Err(self.invalid("a relational attribute does not fit a table"));
        }
        let first_level = declared.strip_prefix('{').map(|levels| self.value(levels, &[',', '}'])).transpose()?;
        self.attributes.push(Attribute { name, first_level: first_level.map(|(level, _)| level) });
        self.request.limits.check_shape(0, self.attributes.len())
    }

    fn start_data(&mut self) -> Result<()> {
        let names: Vec<&str> = self.attributes.iter().map(|attribute| attribute.name.as_str()).collect();
        let (mut columns, places) = self.request.columns(&names)?;
        for (attribute, place) in self.attributes.iter().zip(&places) {
            if let (Some(_), Some(place)) = (&attribute.first_level, *place) {
                columns[place].declared = Some(Kind::Categorical);
            }
        }
        (self.grid.columns, self.places) = (columns, Some(places));
        Ok(())
    }

    fn read_row(&mut self, line: &str) -> Result<()> {
        let values = line.strip_prefix('{').map_or_else(|| self.dense(line), |pairs| self.sparse(pairs))?;
        for (value, place) in values.iter().zip(self.places.iter().flatten()) {
            if let Some(column) = place.map(|place| &mut self.grid.columns[place]) {
                column.push_number(if value == "?" { "" } else { value });
            }
        }
        self.grid.rows += 1;
        self.request.limits.check_shape(self.grid.rows, self.attributes.len())
    }

    fn dense(&self, mut line: &str) -> Result<Vec<String>> {
        let (mut values, expected) = (Vec::new(), self.attributes.len());
        while values.len() <= self.request.limits.max_columns {
            let (value, rest) = self.value(line, &[',', '\t'])?;
            values.push(value);
            line = rest.strip_prefix(',').unwrap_or(rest);
            // After the last value there may be a comment, or the row's weight in braces.
            let is_full = values.len() == expected && (line.is_empty() || line.trim_start().starts_with(['%', '{']));
            if rest.is_empty() || is_full {
                break;
            }
        }
        if values.len() == expected {
            Ok(values)
        } else {
            Err(DataError::Ragged { line: self.line, found: values.len(), expected })
        }
    }

    fn sparse(&self, mut pairs: &str) -> Result<Vec<String>> {
        let omitted = |attribute: &Attribute| attribute.first_level.clone().unwrap_or_else(|| "0".to_owned());
        let mut values: Vec<String> = self.attributes.iter().map(omitted).collect();
        while !pairs.trim_start().starts_with('}') {
            let (index, rest) = self.value(pairs, &[' ', '\t'])?;
            let (value, rest) = self.value(rest, &[',', '}'])?;
            let slot = index.parse().ok().and_then(|index: usize| values.get_mut(index));
            *slot.ok_or_else(|| self.invalid("the index of an attribute was expected"))? = value;
            pairs = rest.strip_prefix(',').unwrap_or(rest);
        }
        Ok(values)
    }

    /// The value at the start of `text`, quoted or running up to one of `ends`, and what follows it.
    fn value<'t>(&self, text: &'t str, ends: &[char]) -> Result<(String, &'t str)> {
        let text = text.trim_start();
        let (value, rest) = match text.chars().next() {
            Some(quote @ ('\'' | '"')) => {
                unquote(&text[1..], quote).ok_or(DataError::UnclosedQuote { line: self.line })?
            }
            _ => {
                let (value, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
                (value.trim_end().to_owned(), rest)
            }
        };
        self.request.limits.check_cell(value.len(), || format!("line {}", self.line))?;
        Ok((value, rest.trim_start()))
    }
}

fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut characters) = (String::new(), text.chars());
    loop {
        value.push(match characters.next()? {
            character if character == quote => return Some((value, characters.as_str())),
            '\\' => match characters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            character => character,
        });
    }
}
