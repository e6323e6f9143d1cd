//! Adds up the class weights of a node, bin by bin, for one feature after another.
//!
//! Deep trees are mostly tiny nodes, so the work follows the rows: only the classes that a node
//! has get a place in a cell, and only the bins that it fills are read and cleared. In a large
//! node, a sparse feature is read from the list of its few uncommon rows.

use std::cell::Cell;
use std::sync::OnceLock;

use super::columns::count_other;
use crate::features::{Feature, FeatureKind};

/// Features summed in one pass. Their additions overlap, where one feature's would wait on each other.
pub const GROUP: usize = 4;
const BINS: usize = 256;
/// Up to this many rows, noting the bins that they fill is cheaper than looking at every bin.
const NOTED_ROWS: usize = 128;
/// Reading a list costs about as much as this many rows, and two more for each of its entries.
const LIST_ROWS: usize = 24;

/// A fixed-point weight in the high half and a count of rows in the low half.
pub type Mass = u64;

#[inline(always)]
pub fn weight_of(mass: Mass) -> f64 {
    f64::from((mass >> 32) as u32)
}

#[inline(always)]
pub fn rows_of(mass: Mass) -> u32 {
    mass as u32
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub row: u32,
    pub class: u32,
    pub mass: Mass,
}

/// The rows of one node.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub samples: &'a [Sample],
    /// The sample of each training row, and the mark of the node that holds it.
    pub by_row: &'a [Sample],
    pub marks: &'a [u32],
    pub mark: u32,
}

pub struct Column<'a> {
    pub codes: &'a [u8],
    pub bins: usize,
    pub is_ordered: bool,
    training_rows: usize,
    uncommon: OnceLock<Option<Uncommon>>,
}

/// The training rows outside a feature's most common bin.
pub struct Uncommon {
    common_bin: u8,
    rows: Vec<u32>,
}

impl<'a> Column<'a> {
    pub fn new(feature: &Feature, codes: &'a [u8], training_rows: usize) -> Self {
        let is_ordered = feature.kind() == FeatureKind::Numeric;
        Self { codes, bins: feature.bins().count(), is_ordered, training_rows, uncommon: OnceLock::new() }
    }

    /// Its list, if that is quicker to read than a node of this many rows.
    #[inline(always)]
    pub fn list_for(&self, rows: usize) -> Option<&Uncommon> {
        if rows <= LIST_ROWS {
            return None;
        }
        let list = self.uncommon.get_or_init(|| Uncommon::new(&self.codes[..self.training_rows]));
        list.as_ref().filter(|list| LIST_ROWS + 2 * list.rows.len() < rows)
    }
}

impl Uncommon {
    /// None unless the feature is sparse.
    fn new(codes: &[u8]) -> Option<Self> {
        // A bin that holds most of the rows is the median of nearly any sample.
        let mut probes: [u8; 15] = std::array::from_fn(|probe| codes[probe * codes.len() / 15]);
        let common_bin = *probes.select_nth_unstable(7).1;
        let count = count_other(codes, common_bin);
        if 3 * count > codes.len() {
            return None;
        }
        let (mut rows, mut found) = (vec![0; count + 1], 0);
        for (row, &code) in (0..).zip(codes) {
            rows[found] = row;
            found += usize::from(code != common_bin);
        }
        rows.pop();
        Some(Self { common_bin, rows })
    }
}

/// Methods with a `WIDTH` take the number of classes in the node as a constant, which unrolls
/// their loops, or 0 for any number.
pub struct Tally {
    /// For each class in the node, its place in a cell.
    pub places: Vec<u32>,
    /// The node's mass in each place.
    pub totals: Vec<Mass>,
    /// For each lane and each bin, a cell of masses. All zero once drained.
    histograms: Vec<Mass>,
    /// For each lane, a bit for each bin that has a row.
    filled: [[u64; BINS / 64]; GROUP],
    listed: Vec<u32>,
    /// The filled bins of the lane last drained, and their cells.
    pub bins: [u8; BINS],
    pub cells: Vec<Mass>,
}

impl Tally {
    pub fn new(classes: usize) -> Self {
        Self {
            places: vec![0; classes],
            totals: Vec::new(),
            histograms: vec![0; GROUP * BINS * classes],
            filled: Default::default(),
            listed: Vec::new(),
            bins: [0; BINS],
            cells: vec![0; BINS * classes],
        }
    }

    /// Begins a node that has these masses by class.
    pub fn start(&mut self, masses: &[Mass]) {
        self.totals.clear();
        for (place, &mass) in self.places.iter_mut().zip(masses).filter(|(_, mass)| **mass > 0) {
            *place = self.totals.len() as u32;
            self.totals.push(mass);
        }
    }

    #[inline(always)]
    pub fn width<const WIDTH: usize>(&self) -> usize {
        if WIDTH == 0 { self.totals.len() } else { WIDTH }
    }

    /// Fills one lane for each of one to [`GROUP`] columns.
    #[inline(always)]
    pub fn add_columns<const WIDTH: usize>(&mut self, samples: &[Sample], columns: &[&Column]) {
        match columns.len() {
            1 => self.add_group::<WIDTH, 1>(samples, columns),
            2 => self.add_group::<WIDTH, 2>(samples, columns),
            3 => self.add_group::<WIDTH, 3>(samples, columns),
            _ => self.add_group::<WIDTH, GROUP>(samples, columns),
        }
    }

    #[inline(never)]
    fn add_group<const WIDTH: usize, const N: usize>(&mut self, samples: &[Sample], columns: &[&Column]) {
        let width = self.width::<WIDTH>();
        // Equal lengths leave one bounds check a row.
        let mut codes = [columns[0].codes; N];
        for lane in 1..N {
            codes[lane] = &columns[lane].codes[..codes[0].len()];
        }
        let histograms = Cell::from_mut(&mut self.histograms[..N * BINS * width]).as_slice_of_cells();
        let places = &self.places[..];
        let add = |sample: Sample, lane: usize| {
            // The bound spares a check of every cell's index.
            let place = (places[sample.class as usize] as usize).min(width - 1);
            let bin = usize::from(codes[lane][sample.row as usize]);
            histograms[(lane * BINS + bin) * width + place].update(|mass| mass + sample.mass);
            bin
        };
        if samples.len() <= NOTED_ROWS {
            for &sample in samples {
                for lane in 0..N {
                    note(&mut self.filled[lane], add(sample, lane));
                }
            }
            return;
        }
        for &sample in samples {
            for lane in 0..N {
                add(sample, lane);
            }
        }
        for ((filled, histogram), column) in self.filled.iter_mut().zip(histograms.chunks(BINS * width)).zip(columns) {
            for (word, cells) in filled.iter_mut().zip(histogram[..column.bins * width].chunks(64 * width)) {
                let is_filled = |cell: &[Cell<Mass>]| cell.iter().fold(0, |any, mass| any | mass.get()) != 0;
                *word = cells.chunks_exact(width).rev().fold(0, |word, cell| word << 1 | u64::from(is_filled(cell)));
            }
        }
    }

    /// Fills lane 0 from a column's list. The common bin gets what the listed rows leave.
    pub fn add_list<const WIDTH: usize>(&mut self, members: Members, column: &Column, list: &Uncommon) {
        let width = self.width::<WIDTH>();
        if self.listed.len() < list.rows.len() {
            self.listed.resize(list.rows.len(), 0);
        }
        let (listed, mut count) = (&mut self.listed[..], 0);
        for &row in &list.rows {
            listed[count] = row;
            count += usize::from(members.marks[row as usize] == members.mark);
        }
        let (histogram, common) = (&mut self.histograms[..BINS * width], usize::from(list.common_bin));
        histogram[common * width..][..width].copy_from_slice(&self.totals[..width]);
        for row in listed[..count].iter().map(|&row| row as usize) {
            let (sample, bin) = (members.by_row[row], usize::from(column.codes[row]));
            let place = (self.places[sample.class as usize] as usize).min(width - 1);
            histogram[bin * width + place] += sample.mass;
            histogram[common * width + place] -= sample.mass;
            note(&mut self.filled[0], bin);
        }
        if count < members.samples.len() {
            note(&mut self.filled[0], common);
        }
    }

    /// Moves the filled cells of a lane to `bins` and `cells`, and counts them.
    #[inline(always)]
    pub fn drain<const WIDTH: usize>(&mut self, lane: usize) -> usize {
        let width = self.width::<WIDTH>();
        let histogram = &mut self.histograms[lane * BINS * width..][..BINS * width];
        let cells = &mut self.cells[..BINS * width];
        let mut count = 0;
        for (index, word) in self.filled[lane].iter_mut().enumerate() {
            let mut word = std::mem::take(word);
            while word != 0 {
                let bin = 64 * index + word.trailing_zeros() as usize;
                word &= word - 1;
                self.bins[count % BINS] = bin as u8;
                for place in 0..width {
                    cells[count % BINS * width + place] = std::mem::take(&mut histogram[bin * width + place]);
                }
                count += 1;
            }
        }
        count
    }
}

#[inline(always)]
fn note(filled: &mut [u64; BINS / 64], bin: usize) {
    filled[bin / 64] |= 1 << (bin % 64);
}
