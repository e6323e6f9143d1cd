//! Sums a node's gradients by cell. In a finished histogram each cell holds one side of a split:
//! a level alone, the gaps alone, or a range of values with all those further from the pivot.

use std::cell::Cell;

use super::layout::Kind;
use super::matrix::{Lists, Selection, Slot};
use super::parallel;
use super::sums::Sums;
use crate::compute::{Interrupted, Stop, prefetch, vectorised};

/// Room after the last cell, so that any byte is a valid index from any feature's offset.
const PADDING: usize = 256;
/// The rows of a block stay in the first-level cache while each group of features reads them.
const BLOCK_ROWS: usize = 256;
/// A matrix up to this size stays in the second-level cache.
const CACHED_BYTES: usize = 1 << 20;
/// About a millisecond's work.
const STEPS_BETWEEN_CHECKS: usize = 1 << 21;

pub type Histogram = Vec<Sums>;

/// Makes histograms, and keeps the spare ones so that a node allocates nothing.
#[derive(Default)]
pub struct Histograms {
    spare: Vec<Histogram>,
}

/// What histograms are made from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub selection: &'a Selection<'a>,
    /// One for each training row.
    pub gradients: &'a [Sums],
    pub threads: usize,
    pub stop: &'a Stop,
}

impl Histograms {
    /// The finished histogram of `rows`, whose gradients add up to `total`.
    pub fn build(&mut self, source: Source, rows: &[u32], total: Sums) -> Result<Histogram, Interrupted> {
        let cells = source.selection.cells;
        let steps = rows.len() * source.selection.steps_a_row();
        let threads = parallel::threads_for(steps.saturating_sub(2 * cells), source.threads);
        let mut histogram = self.spare.pop().unwrap_or_default();
        if threads == 1 {
            fill(source, rows, &mut histogram)?;
        } else {
            let pieces = rows.chunks(rows.len().div_ceil(threads));
            let mut others: Vec<Histogram> = (1..pieces.len()).map(|_| self.spare.pop().unwrap_or_default()).collect();
            let targets = std::iter::once(&mut histogram).chain(&mut others);
            parallel::try_map(threads, pieces.zip(targets), |(rows, target)| fill(source, rows, target))?;
            for other in others {
                histogram.iter_mut().zip(&other).for_each(|(cell, &other)| *cell += other);
                self.spare.push(other);
            }
        }
        for slot in &source.selection.unfinished {
            finish(slot, &mut histogram[slot.range()], total);
        }
        Ok(histogram)
    }

    pub fn recycle(&mut self, histogram: Option<Histogram>) {
        self.spare.extend(histogram);
    }
}

vectorised! {
    /// Turns a parent's histogram into that of the sibling of `child`.
    pub fn subtract(parent: &mut [Sums], child: &[Sums]) {
        let cells = parent.len() - PADDING;
        for (cell, &child) in parent[..cells].iter_mut().zip(child) {
            *cell -= child;
        }
    }
}

fn fill(source: Source, rows: &[u32], histogram: &mut Histogram) -> Result<(), Interrupted> {
    let selection = source.selection;
    histogram.resize(selection.cells + PADDING, Sums::ZERO);
    histogram[..selection.cells].fill(Sums::ZERO);
    let between_checks = (STEPS_BETWEEN_CHECKS / selection.steps_a_row().max(1)).max(BLOCK_ROWS);
    for (index, rows) in rows.chunks(between_checks).enumerate() {
        if index > 0 {
            source.stop.check()?;
        }
        if !selection.dense.is_empty() {
            add_dense(selection, source.gradients, rows, histogram);
        }
        if !selection.sparse().starts.is_empty() {
            add_sparse(selection.sparse(), source.gradients, rows, histogram);
        }
    }
    Ok(())
}

fn add_dense(selection: &Selection, gradients: &[Sums], rows: &[u32], histogram: &mut [Sums]) {
    let (bytes, width) = (&selection.matrix.dense[..], selection.matrix.width);
    let histogram = Cell::from_mut(histogram).as_slice_of_cells();
    let mut block = [(0, Sums::ZERO); BLOCK_ROWS];
    // Each group of features fetches its share of the next block, while the others are added.
    let fetched = if bytes.len() > CACHED_BYTES { BLOCK_ROWS.div_ceil(selection.dense.len().div_ceil(4)) } else { 0 };
    let mut later = rows;
    for rows in rows.chunks(BLOCK_ROWS) {
        later = &later[rows.len()..];
        let mut ahead = later.iter().map(|&row| row as usize);
        for (entry, &row) in block.iter_mut().zip(rows) {
            *entry = (row as usize * width, gradients[row as usize]);
        }
        let block = &block[..rows.len()];
        for group in selection.dense.chunks(4) {
            for row in ahead.by_ref().take(fetched) {
                prefetch(bytes, row * width);
                prefetch(bytes, row * width + width - 1);
                prefetch(gradients, row);
            }
            match *group {
                [a, b, c, d] => add_group([a, b, c, d], bytes, width, block, histogram),
                [a, b, c] => add_group([a, b, c], bytes, width, block, histogram),
                [a, b] => add_group([a, b], bytes, width, block, histogram),
                _ => add_group([group[0]], bytes, width, block, histogram),
            }
        }
    }
}

/// So few features that their addresses all stay in registers.
#[inline(never)]
fn add_group<const N: usize>(
    features: [(usize, usize); N],
    bytes: &[u8],
    width: usize,
    block: &[(usize, Sums)],
    histogram: &[Cell<Sums>],
) {
    // Equal lengths leave one bounds check a row.
    let reach = bytes.len() - width + 1;
    let (mut columns, mut cells) = ([bytes; N], [histogram; N]);
    for (lane, (place, offset)) in features.iter().enumerate() {
        (columns[lane], cells[lane]) = (&bytes[*place..][..reach], &histogram[*offset..][..PADDING]);
    }
    for &(start, gradient) in block {
        for lane in 0..N {
            cells[lane][usize::from(columns[lane][start])].update(|sums| sums + gradient);
        }
    }
}

fn add_sparse(lists: &Lists, gradients: &[Sums], rows: &[u32], histogram: &mut [Sums]) {
    for row in rows.iter().map(|&row| row as usize) {
        let gradient = gradients[row];
        for &cell in &lists.cells[lists.starts[row]..lists.starts[row + 1]] {
            histogram[cell as usize] += gradient;
        }
    }
}

fn finish(slot: &Slot, cells: &mut [Sums], total: Sums) {
    let pivot = slot.layout.pivot;
    cells[pivot] = Sums::ZERO;
    if let Kind::Ordered { has_gaps } = slot.layout.kind {
        accumulate(cells[usize::from(has_gaps)..pivot].iter_mut());
        accumulate(cells[pivot + 1..].iter_mut().rev());
    } else {
        cells[pivot] = total - cells.iter().copied().sum();
    }
}

fn accumulate<'a>(cells: impl Iterator<Item = &'a mut Sums>) {
    let mut running = Sums::ZERO;
    for cell in cells {
        running += *cell;
        *cell = running;
    }
}
