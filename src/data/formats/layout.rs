//! Where the table starts in a CSV file or a sheet: titles above it, its header, and a row of units below that.

use foldhash::HashSet;

use super::rows::is_blank;
use crate::data::cell::{Decimal, Gaps, Meaning, trim};
use crate::data::grid::{Request, name_at};
use crate::data::notes::{counted, quoted};
use crate::data::schema::Positions;
use crate::data::{DataError, Result, Schema};

pub const HEAD_ROWS: usize = 100;

/// One of the first rows of a file that are not blank.
pub struct HeadRow {
    cells: Vec<String>,
    sorts: Vec<Sort>,
    filled: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Gap,
    /// A number or a date.
    Value,
    Word,
}

impl Sort {
    fn of(cell: &str) -> Self {
        // The commonest cells are told far sooner this way.
        if Decimal::parse(cell.as_bytes()).is_some() {
            return Self::Value;
        }
        match Meaning::of(cell, &Gaps::default()) {
            Meaning::Gap => Self::Gap,
            Meaning::Other => Self::Word,
            Meaning::Number(_) | Meaning::Date(_) => Self::Value,
        }
    }
}

impl HeadRow {
    pub fn new<'a>(cells: impl Iterator<Item = &'a [u8]>) -> Self {
        let cells: Vec<String> = cells.map(|cell| trim(&String::from_utf8_lossy(cell)).to_owned()).collect();
        Self {
            sorts: cells.iter().map(|cell| Sort::of(cell)).collect(),
            filled: cells.iter().filter(|cell| !cell.is_empty()).count(),
            cells,
        }
    }

    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn sort(&self, column: usize) -> Sort {
        self.sorts.get(column).copied().unwrap_or(Sort::Gap)
    }

    /// A row to predict that is dropped shifts every later answer, so one odd word is not enough, and nor is `-,-`.
    fn is_surely_units(&self) -> bool {
        let names_a_unit = |cell: &String| cell.contains(|sign: char| sign.is_alphanumeric() || sign == '%');
        (self.filled > 1 && self.cells.iter().any(names_a_unit))
            || self.cells.iter().any(|cell| cell.starts_with(['(', '[']))
    }

    fn is_comment(&self) -> bool {
        self.cell(0).starts_with("# ") || self.cell(0).starts_with("sep=")
    }
}

pub struct Layout {
    /// One for each cell of a row; empty where the header has none.
    pub names: Vec<String>,
    /// The index in the head of the first row of data.
    pub first_row: usize,
    pub headerless: bool,
    /// Whether the header is unlike any row of data.
    plain_header: bool,
    pub notes: Vec<String>,
}

impl Layout {
    pub fn find(head: &[HeadRow], request: Request) -> Result<Self> {
        if head.is_empty() {
            return Err(DataError::Empty);
        }
        let named = request.schema.and_then(|schema| row_with_names(head, schema));
        let start = named.unwrap_or_else(|| table_start(head));
        let (first, body) = (&head[start], &head[start + 1..]);
        let positions = request.schema.and_then(|schema| schema.file.positions);
        let has_header = request.options.header.unwrap_or_else(|| match request.schema {
            Some(_) => named.is_some() || positions.is_none() || has_name_over_values(first, body),
            None => is_header(first, body),
        });
        let mut layout = Self {
            names: first.cells.clone(),
            first_row: start,
            headerless: !has_header,
            plain_header: has_header && has_name_over_values(first, body),
            notes: Vec::new(),
        };
        if start > 0 {
            layout.notes.push(format!(
                "Left out {} above the table, from {}.",
                counted(start, "row"),
                quoted(&head[0].cells.join(" "))
            ));
        }
        if has_header {
            let may_be_data = !layout.plain_header && (0..first.cells.len()).any(|column| recurs(first, body, column));
            if may_be_data && request.options.header.is_none() && request.schema.is_none() {
                layout
                    .notes
                    .push("The first row was taken as column names; set header=false if it is data.".to_owned());
            }
            layout.pass_header(body, request.schema.is_some());
        } else {
            layout.name_by_position(positions, request)?;
        }
        Ok(layout)
    }

    fn pass_header(&mut self, body: &[HeadRow], is_batch: bool) {
        self.first_row += 1;
        // R writes row numbers with no name above them.
        let number = |row: &HeadRow| row.cell(0).parse::<usize>().ok();
        let numbered = |row: &HeadRow| {
            row.cells.len() == self.names.len() + 1 && !row.cell(self.names.len()).is_empty() && number(row).is_some()
        };
        if body.len() > 2 && body.iter().all(numbered) && body.is_sorted_by(|a, b| number(a) < number(b)) {
            self.names.insert(0, String::new());
        }
        if let [second, rest @ ..] = body
            && is_units(second, rest)
            && (!is_batch || second.is_surely_units())
        {
            self.first_row += 1;
            self.notes.push(format!(
                "Left out the row below the header, which holds units: {}.",
                quoted(trim(&second.cells.join(" ")))
            ));
        }
    }

    fn name_by_position(&mut self, trained: Option<Positions>, request: Request) -> Result<()> {
        let found = self.names.len();
        let skipped = match trained {
            Some(Positions { width, target }) if found + 1 == width => target,
            Some(Positions { width, .. }) if found != width => {
                return Err(DataError::OtherWidth { found, expected: width });
            }
            _ => found,
        };
        self.names = (0..=found).filter(|&position| position != skipped).take(found).map(name_at).collect();
        if trained.is_some_and(|trained| trained.width > found) {
            self.notes
                .push("The file has one column fewer than in training, which was taken to be the target.".to_owned());
        }
        if request.options.header.is_none() && request.schema.is_none() {
            self.notes.push(format!(
                "The first row looks like data, so the columns are named column_1 to column_{found}; \
                 set header=true if it holds their names."
            ));
        }
        Ok(())
    }

    /// Files that were joined end to end have their header again among the rows.
    #[inline]
    pub fn repeats_header<'a>(&self, cells: impl Iterator<Item = &'a [u8]>) -> bool {
        self.plain_header && cells.map(<[u8]>::trim_ascii).eq(self.names.iter().map(String::as_bytes))
    }

    /// Whether a row of another width than the header's differs from it only by blanks.
    pub fn admits<'a>(&self, cells: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> bool {
        let spare_names = self.names.get(cells.len()..).unwrap_or_default();
        cells.clone().all(is_blank)
            || (spare_names.iter().all(String::is_empty) && cells.skip(self.names.len()).all(is_blank))
    }
}

/// The first row that has the most of a model's column names. One that lacks half of them is data that happens to match.
fn row_with_names(head: &[HeadRow], schema: &Schema) -> Option<usize> {
    let (mut best, mut most) = (None, 0);
    for (index, row) in head.iter().enumerate() {
        let names: HashSet<usize> = row.cells.iter().filter_map(|cell| schema.position_in_any_case(cell)).collect();
        if names.len() > most && (index == 0 || 2 * names.len() > schema.columns().len()) {
            (best, most) = (Some(index), names.len());
        }
        if most == schema.columns().len() {
            break;
        }
    }
    best
}

/// Passes titles, export details and group names: sparse rows that a full header follows.
fn table_start(head: &[HeadRow]) -> usize {
    let typical = |measure: fn(&HeadRow) -> usize| {
        let mut measures: Vec<usize> = head[head.len() / 2..].iter().map(measure).collect();
        measures.sort_unstable();
        measures[measures.len() / 2]
    };
    let (width, usually_filled) = (typical(|row| row.cells.len()), typical(|row| row.filled));
    let fullest = head.iter().map(|row| row.filled.min(width)).max().unwrap_or(0);
    let is_sparse = |row: &HeadRow| {
        let is_index_header = row.cell(0).is_empty() && row.filled + 1 == width;
        let is_short_header = row.cells.len() + 1 == width && row.filled > 1 && !row.sorts.contains(&Sort::Value);
        let has_few_cells = 3 * row.filled <= 2 * fullest && row.filled < usually_filled.max(2);
        (has_few_cells && !is_index_header && !is_short_header) || (row.is_comment() && row.cells.len() != width)
    };
    let sparse = head.iter().take_while(|row| is_sparse(row)).count();
    // A full row can still be a title: one with a date in it, above a row of names.
    let is_date = |cell: &&String| matches!(Meaning::of(cell, &Gaps::default()), Meaning::Date(_));
    if let [title, names, body @ ..] = &head[sparse..]
        && title.cells.iter().filter(is_date).count() == 1
        && names.filled == width
        && !names.sorts.contains(&Sort::Value)
        && has_name_over_values(names, body)
    {
        return sparse + 1;
    }
    let heads_table = |start: usize| {
        let (first, body) = (&head[start], &head[start + 1..]);
        let values = (0..width).filter(|&column| holds_values(body, column)).count();
        !body.is_empty() && if values > 0 { has_name_over_values(first, body) } else { is_header(first, body) }
    };
    if sparse < head.len() && heads_table(sparse) {
        return sparse;
    }
    // With no header to go by, a sparse row may be data, unless it is a lone line of text.
    head.iter().take(sparse.min(head.len() - 1)).take_while(|row| row.cells.len() == 1 || row.is_comment()).count()
}

fn holds_values(rows: &[HeadRow], column: usize) -> bool {
    let count = |sort| rows.iter().filter(|row| row.sort(column) == sort).count();
    count(Sort::Value) >= (4 * count(Sort::Word)).max(1)
}

/// Whether a column of numbers or dates has a word on top that is not one of its own stray cells.
fn has_name_over_values(first: &HeadRow, body: &[HeadRow]) -> bool {
    let is_name = |column: usize| {
        let cell = first.cell(column);
        first.sort(column) == Sort::Word && cell.contains(char::is_alphabetic) && !recurs(first, body, column)
    };
    (0..first.cells.len()).any(|column| holds_values(body, column) && is_name(column))
}

fn recurs(first: &HeadRow, body: &[HeadRow], column: usize) -> bool {
    body.iter().any(|row| row.cell(column) == first.cell(column) && row.cells != first.cells)
}

fn is_header(first: &HeadRow, body: &[HeadRow]) -> bool {
    let columns = |sort| (0..first.cells.len()).filter(move |&column| first.sort(column) == sort);
    if body.is_empty() || has_name_over_values(first, body) {
        return true;
    }
    let (words, recurring) =
        (columns(Sort::Word).count(), columns(Sort::Word).filter(|&column| recurs(first, body, column)).count());
    let values: Vec<&str> = columns(Sort::Value).map(|column| first.cell(column)).collect();
    if values.is_empty() {
        return 2 * recurring <= words;
    }
    // Numbers as names: pandas counts from 0, and years and wavelengths stand beside a named column of classes.
    let counts_up = values.len() > 1 && values.iter().zip(0..).all(|(cell, position)| cell.parse() == Ok(position));
    let has_classes =
        |column: usize| 4 * body.iter().map(|row| row.cell(column)).collect::<HashSet<_>>().len() <= body.len();
    let numbers: Vec<f64> = values.iter().filter_map(|cell| cell.parse().ok()).collect();
    let ordered = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
    let unlike_body = !columns(Sort::Value).all(|column| recurs(first, body, column));
    recurring == 0 && ((counts_up && unlike_body) || (ordered && columns(Sort::Word).any(has_classes)))
}

/// Words over two or more columns of values, or one bracketed word, and a value over none.
fn is_units(row: &HeadRow, rest: &[HeadRow]) -> bool {
    if row.sorts.contains(&Sort::Value) {
        return false;
    }
    let over_values =
        |&column: &usize| row.sort(column) == Sort::Word && holds_values(rest, column) && !recurs(row, rest, column);
    let units: Vec<&str> = (0..row.cells.len()).filter(over_values).map(|column| row.cell(column)).collect();
    let has_level = (0..row.cells.len()).any(|column| row.sort(column) == Sort::Word && recurs(row, rest, column));
    !has_level && (units.len() > 1 || units.iter().any(|unit| unit.starts_with(['(', '[']) || row.filled == 1))
}
