//! Gathers the rows of a CSV file or a sheet into columns, and leaves out those that are not data.

use super::layout::Layout;
use crate::data::cell::{Gaps, Meaning};
use crate::data::grid::{Cells, Grid, Request, Spill, map_columns};
use crate::data::notes::counted;
use crate::data::{Limits, Result};

const TOTALS: [&str; 7] = ["total", "totals", "total:", "grand total", "sum", "summe", "gesamt"];

pub fn is_blank(cell: &[u8]) -> bool {
    cell.iter().all(|&byte| byte.is_ascii_whitespace() || byte == 0x1A)
}

fn is_total(cell: &[u8]) -> bool {
    let cell = cell.trim_ascii();
    cell.first().is_some_and(u8::is_ascii_alphabetic)
        && TOTALS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(cell))
}

pub struct Rows {
    pub columns: Vec<Cells>,
    /// A prediction is owed for a row of empty cells too, or all later ones would be out of step.
    keeps_empty: bool,
    tally: Tally,
    /// How many of the first rows are no longer in the columns.
    spilled: usize,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    rows: usize,
    /// The count of rows up to the last that has a filled cell.
    filled_end: usize,
    empty: usize,
    headers: usize,
    totals: usize,
    /// The count of rows up to the last that is labelled as a total.
    totals_end: usize,
}

impl Rows {
    pub fn new(columns: Vec<Cells>, request: Request) -> Self {
        Self { columns, keeps_empty: request.schema.is_some(), tally: Tally::default(), spilled: 0 }
    }

    pub fn empty_like(&self) -> Self {
        let columns = self.columns.iter().map(Cells::empty_like).collect();
        Self { columns, keeps_empty: self.keeps_empty, tally: Tally::default(), spilled: 0 }
    }

    /// The last filled row and the empty ones after it are held back, since the file's end may leave them out.
    pub fn offer_to(&mut self, spill: &mut Spill) -> Result<()> {
        spill.offer(&mut self.columns, self.tally.filled_end.saturating_sub(1))?;
        self.spilled = spill.rows();
        Ok(())
    }

    /// Makes room for `rows` in all. A column that grew by doubling would leave its old copies with the allocator.
    pub fn reserve(&mut self, rows: usize, limits: &Limits) {
        let rows = rows.min(limits.max_rows).min(limits.max_cells / self.columns.len().max(1));
        self.columns.iter_mut().for_each(|column| column.cells.reserve(rows.saturating_sub(column.cells.len())));
    }

    pub fn len(&self) -> usize {
        self.tally.rows
    }

    #[inline]
    pub fn push<'a>(&mut self, cells: impl ExactSizeIterator<Item = &'a [u8]> + Clone, places: &[Option<usize>]) {
        let width = cells.len();
        if self.start_row(cells.clone().find(|cell| !is_blank(cell)), width >= places.len()) {
            for (cell, place) in cells.zip(places) {
                if let Some(place) = *place {
                    self.columns[place].push(cell);
                }
            }
            if width < places.len() {
                self.pad();
            }
        }
    }

    /// Counts a row by its first filled cell, and says whether to add its cells.
    #[inline]
    pub fn start_row(&mut self, first_filled: Option<&[u8]>, full_width: bool) -> bool {
        let tally = &mut self.tally;
        let Some(first) = first_filled else {
            tally.empty += usize::from(full_width);
            tally.rows += usize::from(full_width && self.keeps_empty);
            return full_width && self.keeps_empty;
        };
        tally.rows += 1;
        tally.filled_end = tally.rows;
        if is_total(first) {
            tally.totals += 1;
            tally.totals_end = tally.rows;
        }
        true
    }

    pub fn pass_header(&mut self) {
        self.tally.headers += 1;
    }

    pub fn pad(&mut self) {
        self.columns.iter_mut().for_each(|column| column.pad_to(self.tally.rows - self.spilled));
    }

    /// Moves the rows of `blocks` to the end, in order.
    pub fn append(&mut self, blocks: &mut [Rows]) {
        let mut work: Vec<(&mut Cells, Vec<&mut Cells>)> =
            self.columns.iter_mut().map(|column| (column, Vec::new())).collect();
        let (before, tally) = (self.tally.rows, &mut self.tally);
        for block in blocks {
            let added = std::mem::take(&mut block.tally);
            let moved = |end, kept| if end > 0 { tally.rows + end } else { kept };
            *tally = Tally {
                rows: tally.rows + added.rows,
                filled_end: moved(added.filled_end, tally.filled_end),
                empty: tally.empty + added.empty,
                headers: tally.headers + added.headers,
                totals: tally.totals + added.totals,
                totals_end: moved(added.totals_end, tally.totals_end),
            };
            work.iter_mut().zip(&mut block.columns).for_each(|((_, parts), part)| parts.push(part));
        }
        map_columns(tally.rows - before, work, |(column, parts)| {
            parts.into_iter().for_each(|part| column.append(part))
        });
    }

    /// "Total" may be a level too: one that the model knows, or in a row with other words.
    fn holds_totals(&self, row: usize, request: Request) -> bool {
        // A column that is only kept has no say, or keeping it could change which rows are predicted.
        let read = self.columns.iter().take(request.schema.map_or(usize::MAX, |schema| schema.columns.len()));
        let words =
            read.filter(|column| Meaning::of(&column.spelling(row - self.spilled), &Gaps::default()) == Meaning::Other);
        let mut levels =
            request.schema.iter().flat_map(|schema| &schema.columns).flat_map(|column| column.reading.levels());
        words.count() <= 1 && !levels.any(|level| is_total(level.as_bytes()))
    }

    pub fn finish(mut self, layout: Layout, request: Request) -> Grid {
        let (tally, mut notes) = (self.tally, layout.notes);
        self.tally.rows = if tally.filled_end > 0 { tally.filled_end } else { tally.rows };
        let left_out = if self.keeps_empty { tally.rows - self.tally.rows } else { tally.empty };
        if left_out > 0 {
            notes.push(format!("Left out {}.", counted(left_out, "empty row")));
        }
        if tally.empty > left_out {
            notes.push(format!(
                "Kept {}, so that predictions stay in step.",
                counted(tally.empty - left_out, "empty row")
            ));
        }
        if tally.headers > 0 {
            notes.push(format!("Left out {} of the header among the rows.", counted(tally.headers, "repeat")));
        }
        if tally.totals == 1
            && tally.totals_end == tally.filled_end
            && tally.filled_end > 2
            && self.holds_totals(tally.filled_end - 1, request)
        {
            self.tally.rows -= 1;
            notes.push("Left out the last row, which holds totals.".to_owned());
        }
        self.pad();
        let width = self.columns.len();
        self.columns.retain(|column| !(column.unnamed && !layout.headerless && column.is_blank()));
        if self.columns.len() < width {
            notes.push(format!(
                "Left out {} with no name and no values.",
                counted(width - self.columns.len(), "column")
            ));
        }
        Grid { rows: self.tally.rows, columns: self.columns, delimiter: None, headerless: layout.headerless, notes }
    }
}
