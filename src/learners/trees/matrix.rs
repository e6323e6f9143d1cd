//! The training rows as histogram cells, row by row, and the part of them that one tree uses.
//!
//! Dense features take a byte a row. Sparse ones are lists of the cells outside their pivots.

use super::layout::{Kind, Layout, Resolution};
use super::parallel;
use crate::compute::Interrupted;
use crate::learners::Problem;

/// Rows transposed at a time, so that the strided writes stay in the cache.
const BLOCK_ROWS: usize = 512;
/// A list of unforeseeable length costs a row about as much as this many dense features.
const LIST_COST: f32 = 16.0;
/// And each of its entries as much as this many.
const ENTRY_COST: f32 = 2.5;

/// For each row, a list of places in a histogram.
#[derive(Debug, Default)]
pub struct Lists {
    /// One more than there are rows, or none when no feature is sparse.
    pub starts: Vec<usize>,
    pub cells: Vec<u32>,
}

pub struct Matrix {
    /// Sorted by kind.
    pub layouts: Vec<Layout>,
    /// For each layout, its byte in a dense row. A sparse feature has none.
    pub places: Vec<Option<usize>>,
    pub width: usize,
    pub dense: Vec<u8>,
    /// Names the cells of a histogram that has every feature.
    pub sparse: Lists,
}

impl Matrix {
    pub fn new(problem: &Problem, columns: &[&[u8]], resolution: Resolution) -> Result<Self, Interrupted> {
        let rows = problem.rows.len();
        let features = problem.frame.features();
        let layouts = problem
            .try_map(features.len(), |at| Ok(Layout::new(at, &features[at], &columns[at][..rows], resolution)))?;
        let mut layouts: Vec<Layout> = layouts.into_iter().flatten().collect();
        // Rows that add to the same cell wait for each other, and hold up the features summed with
        // theirs. So features with a crowded pivot are kept together.
        layouts.sort_by_key(|layout| (layout.kind, layout.uncommon_rows));
        let places = dense_places(&layouts, rows);
        let width = places.iter().flatten().count();
        let mut matrix = Self { layouts, places, width, dense: Vec::new(), sparse: Lists::default() };
        matrix.dense = matrix.dense_rows(problem, columns)?;
        if width < matrix.layouts.len() {
            matrix.sparse = matrix.sparse_rows(problem, columns)?;
        }
        Ok(matrix)
    }

    fn dense_rows(&self, problem: &Problem, columns: &[&[u8]]) -> Result<Vec<u8>, Interrupted> {
        let mut dense = vec![0; problem.rows.len() * self.width];
        parallel::try_map(
            problem.threads,
            dense.chunks_mut(BLOCK_ROWS * self.width.max(1)).enumerate(),
            |(index, block)| {
                for (layout, &place) in self.layouts.iter().zip(&self.places) {
                    let Some(place) = place else { continue };
                    for (row, &bin) in
                        block.chunks_exact_mut(self.width).zip(&columns[layout.feature][index * BLOCK_ROWS..])
                    {
                        row[place] = layout.cell_of_bin[usize::from(bin)];
                    }
                }
                problem.stop.check()
            },
        )?;
        Ok(dense)
    }

    fn sparse_rows(&self, problem: &Problem, columns: &[&[u8]]) -> Result<Lists, Interrupted> {
        let rows = problem.rows.len();
        let blocks = problem.try_map(rows.div_ceil(BLOCK_ROWS), |block| {
            Ok(self.sparse_block(columns, block * BLOCK_ROWS, BLOCK_ROWS.min(rows - block * BLOCK_ROWS)))
        })?;
        let mut lists = Lists { starts: vec![0], cells: Vec::new() };
        lists.cells.reserve_exact(blocks.iter().map(|block| block.cells.len()).sum());
        for block in blocks {
            lists.starts.extend(block.starts[1..].iter().map(|start| start + lists.cells.len()));
            lists.cells.extend(block.cells);
        }
        Ok(lists)
    }

    /// Collects the entries feature by feature, then sorts them by row with a counting sort.
    fn sparse_block(&self, columns: &[&[u8]], first: usize, rows: usize) -> Lists {
        let (mut entries, mut offset, mut found) = (Vec::new(), 0, [0u16; BLOCK_ROWS]);
        for (layout, place) in self.layouts.iter().zip(&self.places) {
            if place.is_none() {
                let bins = &columns[layout.feature][first..][..rows];
                let cell_of = |row: usize| usize::from(layout.cell_of_bin[usize::from(bins[row])]);
                let mut count = 0;
                for row in 0..rows {
                    found[count % BLOCK_ROWS] = row as u16;
                    count += usize::from(cell_of(row) != layout.pivot);
                }
                entries.extend(found[..count].iter().map(|&row| (row, (offset + cell_of(row.into())) as u32)));
            }
            offset += layout.cells();
        }
        let mut starts = vec![0; rows + 1];
        entries.iter().for_each(|&(row, _)| starts[usize::from(row)] += 1);
        for row in 0..rows {
            starts[row + 1] += starts[row];
        }
        let mut cells = vec![0; entries.len()];
        for &(row, cell) in entries.iter().rev() {
            starts[usize::from(row)] -= 1;
            cells[starts[usize::from(row)]] = cell;
        }
        Lists { starts, cells }
    }
}

fn dense_places(layouts: &[Layout], rows: usize) -> Vec<Option<usize>> {
    let saving = |layout: &Layout| (1.0 - ENTRY_COST * layout.uncommon_rows as f32 / rows as f32).max(0.0);
    let lists_pay = layouts.iter().map(saving).sum::<f32>() > LIST_COST;
    let mut places = 0..;
    layouts.iter().map(|layout| if lists_pay && saving(layout) > 0.0 { None } else { places.next() }).collect()
}

/// A feature that a tree may split on, and where its cells start in that tree's histograms.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub layout: &'a Layout,
    pub offset: usize,
}

impl Slot<'_> {
    pub fn range(&self) -> std::ops::Range<usize> {
        self.offset..self.offset + self.layout.cells()
    }
}

/// The features of one tree, with their cells packed together.
pub struct Selection<'a> {
    pub matrix: &'a Matrix,
    pub slots: Vec<Slot<'a>>,
    /// The slots whose cells need work once rows are added up: all but sparse two-valued numbers.
    pub unfinished: Vec<Slot<'a>>,
    pub cells: usize,
    /// The place in a row and the offset in a histogram of each dense feature.
    pub dense: Vec<(usize, usize)>,
    /// The sparse lists without the features left out.
    filtered: Lists,
}

impl<'a> Selection<'a> {
    pub fn all(matrix: &'a Matrix) -> Self {
        let (slots, unfinished, dense, filtered) = Default::default();
        let mut selection = Self { matrix, slots, unfinished, cells: 0, dense, filtered };
        selection.choose(&vec![true; matrix.layouts.len()], &[]);
        selection
    }

    /// Keeps the layouts that are `chosen`. Until the next choice, only `rows` (ascending) may be read.
    pub fn choose(&mut self, chosen: &[bool], rows: &[u32]) {
        self.slots.clear();
        self.unfinished.clear();
        self.dense.clear();
        self.cells = 0;
        for ((layout, &place), _) in
            self.matrix.layouts.iter().zip(&self.matrix.places).zip(chosen).filter(|pair| *pair.1)
        {
            let slot = Slot { layout, offset: self.cells };
            self.slots.push(slot);
            self.dense.extend(place.map(|place| (place, slot.offset)));
            if place.is_some() || layout.cells() > 2 || !matches!(layout.kind, Kind::Ordered { .. }) {
                self.unfinished.push(slot);
            }
            self.cells += layout.cells();
        }
        if self.is_filtered() {
            self.filter_lists(chosen, rows);
        }
    }

    pub fn sparse(&self) -> &Lists {
        if self.is_filtered() { &self.filtered } else { &self.matrix.sparse }
    }

    /// About how many cells a row adds to.
    pub fn steps_a_row(&self) -> usize {
        self.dense.len() + self.matrix.sparse.cells.len() / self.matrix.sparse.starts.len().max(1)
    }

    fn is_filtered(&self) -> bool {
        self.slots.len() < self.matrix.layouts.len() && !self.matrix.sparse.starts.is_empty()
    }

    fn filter_lists(&mut self, chosen: &[bool], rows: &[u32]) {
        const LEFT_OUT: u32 = u32::MAX;
        let (mut renumbered, mut numbers) = (Vec::new(), 0..);
        for (layout, &is_chosen) in self.matrix.layouts.iter().zip(chosen) {
            if is_chosen {
                renumbered.extend(numbers.by_ref().take(layout.cells()));
            } else {
                renumbered.resize(renumbered.len() + layout.cells(), LEFT_OUT);
            }
        }
        let (all, Lists { starts, cells }) = (&self.matrix.sparse, &mut self.filtered);
        starts.resize(all.starts.len(), 0);
        cells.resize(all.cells.len(), 0);
        let (cells, mut kept) = (&mut cells[..], 0);
        for row in rows.iter().map(|&row| row as usize) {
            starts[row] = kept;
            for &cell in &all.cells[all.starts[row]..all.starts[row + 1]] {
                let cell = renumbered[cell as usize];
                cells[kept] = cell;
                kept += usize::from(cell != LEFT_OUT);
            }
            starts[row + 1] = kept;
        }
    }
}
