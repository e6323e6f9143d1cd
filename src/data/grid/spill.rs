//! Where a format hands over the rows that it has finished, a block at a time, so that it need not hold the file.

use super::{Cells, Grid, map_columns};
use crate::data::Result;

/// Rows of long texts go in smaller blocks, once their columns hold this much.
const TEXT_BYTES: usize = 16 << 20;

/// The default takes nothing, which leaves all the rows in the format's grid.
#[derive(Default)]
pub struct Spill<'a> {
    take: Option<&'a mut dyn FnMut(Grid) -> Result<()>>,
    block_rows: usize,
    rows: usize,
}

impl<'a> Spill<'a> {
    pub fn new(block_rows: usize, take: &'a mut dyn FnMut(Grid) -> Result<()>) -> Self {
        Self { take: Some(take), block_rows, rows: 0 }
    }

    pub fn is_wanted(&self) -> bool {
        self.take.is_some()
    }

    /// How many it has taken. A format counts them among its rows, but its columns start after them.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The first `finished` rows of the file will not change. Takes as many of them as make whole blocks.
    pub fn offer(&mut self, columns: &mut [Cells], finished: usize) -> Result<()> {
        if !self.is_wanted() {
            return Ok(());
        }
        let ready = finished.saturating_sub(self.rows);
        let is_heavy = columns.iter().map(Cells::text_bytes).sum::<usize>() > TEXT_BYTES;
        self.take_rows(columns, if is_heavy { ready } else { ready - ready % self.block_rows })
    }

    /// Takes what is left in the grid that a format has returned.
    pub fn finish(&mut self, grid: &mut Grid) -> Result<()> {
        self.take_rows(&mut grid.columns, grid.rows - self.rows)
    }

    fn take_rows(&mut self, columns: &mut [Cells], count: usize) -> Result<()> {
        let Some(take) = self.take.as_mut().filter(|_| count > 0) else { return Ok(()) };
        columns.iter_mut().for_each(|column| column.pad_to(column.cells.len().max(count)));
        for start in (0..count).step_by(self.block_rows) {
            let rows = start..count.min(start + self.block_rows);
            let columns = map_columns(rows.len(), columns.iter().collect(), |column| column.slice(rows.clone()));
            take(Grid { rows: rows.len(), columns, ..Grid::default() })?;
        }
        columns.iter_mut().for_each(|column| *column = column.slice(count..column.cells.len()));
        self.rows += count;
        Ok(())
    }
}
