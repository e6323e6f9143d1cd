//! A file of any size, read for prediction in bounded memory.
//!
//! What `1,234` or `01/02/2024` means can depend on the file's last row. So a file of more than one block is read
//! twice: first to settle that and to find any error, and then for its values. No row is given out before then.

use std::borrow::Cow;
use std::io;

use super::batch::{Settled, UnknownLevels, conform_all, convert, gaps_of, settle, survey};
use super::grid::{Grid, Request, Spill, Written, map_columns};
use super::notes::shortened;
use super::schema::Reading;
use super::typing::Evidence;
use super::{DataError, Keep, Limits, ReadOptions, Result, Schema, Source, Table, formats, plain};

/// Some of a file's rows: the model's columns, and those that are passed through.
pub struct Block {
    pub table: Table,
    kept: Vec<Written>,
}

impl Block {
    /// In the order of [`Keep::names`].
    pub fn kept(&self, row: usize) -> impl Iterator<Item = Cow<'_, str>> {
        self.kept.iter().map(move |column| column.get(row))
    }
}

/// A file that has been found to be sound.
pub struct Blocks<'a> {
    content: Content<'a>,
    notes: Vec<String>,
}

enum Content<'a> {
    One(Block),
    Many { file: File<'a>, settled: Vec<Settled>, rows: usize },
}

struct File<'a> {
    source: Source<'a>,
    request: Request<'a>,
    schema: &'a Schema,
    block_rows: usize,
}

impl From<Table> for Blocks<'_> {
    fn from(table: Table) -> Self {
        Self::one(table, Vec::new())
    }
}

impl<'a> Blocks<'a> {
    /// The values, notes and errors are those of [`read_as`](super::read_as), whatever `block_rows` is.
    pub fn read(
        source: Source<'a>,
        options: &'a ReadOptions,
        limits: &'a Limits,
        schema: &'a Schema,
        keep: &'a Keep,
        block_rows: usize,
    ) -> Result<Self> {
        if let Source::Bytes(json) = source
            && *options == ReadOptions::default()
            && keep.names().is_empty()
            && let Some(table) = plain::read(json, limits, schema, block_rows)
        {
            return Ok(table.into());
        }
        let request = Request { options, limits, schema: Some(schema), target: None, keep: keep.names() };
        let (gaps, mut rows_before) = (gaps_of(options, schema), 0);
        let mut findings: Vec<(Evidence, UnknownLevels)> = Vec::new();
        let mut take = |mut block: Grid| -> Result<()> {
            if rows_before == 0 {
                let blank = |(name, kind)| (Evidence::new(name, kind), UnknownLevels::default());
                findings.extend(schema.columns().map(blank));
            }
            let columns = survey(&mut block, schema, &gaps).into_iter().zip(&schema.columns);
            map_columns(block.rows, columns.zip(&mut findings).collect(), |((cells, column), (evidence, unknown))| {
                evidence.add(&cells, rows_before);
                if let Reading::Categorical(levels) = &column.reading {
                    unknown.look_up(&cells.into_spellings(), levels);
                }
            });
            rows_before += block.rows;
            Ok(())
        };
        let mut spill = Spill::new(block_rows, &mut take);
        let mut grid = formats::read_spilling(source, request, &mut spill)?;
        if spill.rows() == 0 && grid.rows <= block_rows {
            let kept = take_kept(&mut grid);
            return Ok(Self::one(conform_all(grid, options, schema)?, kept));
        }
        spill.finish(&mut grid)?;
        let (columns, unknown): (Vec<_>, Vec<_>) =
            findings.into_iter().map(|(evidence, unknown)| (evidence.into_surveyed(&gaps), unknown)).unzip();
        let settled = settle(&columns, &mut grid, options, schema)?;
        grid.notes.extend(UnknownLevels::notes(&unknown, schema));
        let file = File { source, request, schema, block_rows };
        Ok(Self { content: Content::Many { file, settled, rows: grid.rows }, notes: shortened(grid.notes) })
    }

    fn one(table: Table, kept: Vec<Written>) -> Self {
        Self { notes: table.notes.clone(), content: Content::One(Block { table, kept }) }
    }

    /// The block of a file that has just one.
    pub fn only(&self) -> Option<&Block> {
        if let Content::One(block) = &self.content { Some(block) } else { None }
    }

    /// What was assumed or left out, in the whole file.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Gives each block to `visit`, until that fails. The outer error is the file's, and quotes none of it.
    pub fn each<E>(
        &self,
        mut visit: impl FnMut(&Block) -> std::result::Result<(), E>,
    ) -> io::Result<std::result::Result<(), E>> {
        let (file, settled, rows) = match &self.content {
            Content::One(block) => return Ok(visit(block)),
            Content::Many { file, settled, rows } => (file, settled, *rows),
        };
        let mut failure = None;
        let read = file.read_again(settled, &mut |block| visit(block).map_err(|error| failure = Some(error)).is_ok());
        match (failure, read) {
            (Some(failure), _) => Ok(Err(failure)),
            (None, Ok(read)) if read == rows => Ok(Ok(())),
            (None, Err(DataError::Io(error))) => Err(error),
            (None, _) => Err(io::Error::other("the file changed while it was being scored")),
        }
    }
}

impl File<'_> {
    /// Goes on while `visit` returns true, and gives the number of rows.
    fn read_again(&self, settled: &[Settled], visit: &mut dyn FnMut(&Block) -> bool) -> Result<usize> {
        let gaps = gaps_of(self.request.options, self.schema);
        let mut take = |mut block: Grid| {
            let kept = take_kept(&mut block);
            let columns = survey(&mut block, self.schema, &gaps);
            let (table, _) = convert(block.rows, columns, settled, self.schema);
            if visit(&Block { table, kept }) { Ok(()) } else { Err(DataError::Io(io::ErrorKind::Interrupted.into())) }
        };
        let mut spill = Spill::new(self.block_rows, &mut take);
        let mut grid = formats::read_spilling(self.source, self.request, &mut spill)?;
        spill.finish(&mut grid)?;
        Ok(grid.rows)
    }
}

fn take_kept(grid: &mut Grid) -> Vec<Written> {
    let mut kept: Vec<Written> = grid.columns.iter_mut().filter_map(|column| column.written.take()).collect();
    kept.sort_unstable_by_key(|column| column.order);
    kept
}
