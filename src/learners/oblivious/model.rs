//! A fitted model as flat arrays. Rows are predicted in blocks: each input becomes a vector with a
//! value for each row, and a tree is a few comparisons of such vectors and one table look-up.

use foldhash::HashMap;
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::MAX_DEPTH;
use super::table::{ColumnUse, Table};
use crate::compute::vectorised;
use crate::features::FeatureKind;
use crate::learners::{Damaged, Objective, Predictor};
use crate::metrics::Probabilities;

/// Far beyond any useful step, and small enough that no sum of leaves overflows.
pub const LARGEST_LEAF: f32 = 1e6;
const BLOCK_ROWS: usize = 32;
/// A table is searched for this many rows while it is in the cache.
const BATCH_ROWS: usize = 256;
/// Fewer rows than this are quicker one by one than in a padded block.
const FEWEST_IN_BLOCK: usize = 5;

/// A number worked out from a row, which splits compare with their thresholds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// The value, with a gap as an infinity.
    Number {
        feature: u32,
        gaps_high: bool,
    },
    /// 0 for this level and 1 for anything else.
    OtherThan {
        feature: u32,
        level: u32,
    },
    Statistic {
        table: u32,
        column: u32,
    },
}

impl Input {
    /// The feature whose raw value it starts from. A statistic ignores that value.
    fn feature(&self) -> usize {
        match *self {
            Self::Number { feature, .. } | Self::OtherThan { feature, .. } => feature as usize,
            Self::Statistic { .. } => 0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    objective: Objective,
    baseline: Vec<f32>,
    tables: Vec<Table>,
    inputs: Vec<Input>,
    /// How many splits each tree has.
    depths: Vec<u8>,
    /// Tree by tree. Split `i` of a tree sets bit `i` of the leaf when its input exceeds its threshold.
    split_inputs: Vec<u32>,
    thresholds: Vec<f32>,
    /// Tree by tree and leaf by leaf, a value for each output.
    leaves: Vec<f32>,
    curve: Vec<f32>,
}

pub struct ModelBuilder {
    model: Model,
    places: HashMap<Input, u32>,
}

impl ModelBuilder {
    pub fn new(objective: Objective, baseline: Vec<f32>) -> Self {
        let model = Model {
            objective,
            baseline,
            tables: Vec::new(),
            inputs: Vec::new(),
            depths: Vec::new(),
            split_inputs: Vec::new(),
            thresholds: Vec::new(),
            leaves: Vec::new(),
            curve: Vec::new(),
        };
        Self { model, places: HashMap::default() }
    }

    /// Adds a tree whose leaf `values` are laid out output by output.
    pub fn push(&mut self, questions: &[(Input, f32)], values: &[f32]) {
        let model = &mut self.model;
        for &(input, threshold) in questions {
            model.split_inputs.push(*self.places.entry(input).or_insert_with(|| {
                model.inputs.push(input);
                model.inputs.len() as u32 - 1
            }));
            model.thresholds.push(threshold);
        }
        model.depths.push(questions.len() as u8);
        let leaves = 1 << questions.len();
        model.leaves.extend((0..leaves).flat_map(|leaf| values[leaf..].iter().step_by(leaves)));
    }

    pub fn finish(self, tables: Vec<Table>, curve: Vec<f32>) -> Model {
        let mut model = Model { tables, curve, ..self.model };
        model.drop_unused();
        model
    }
}

impl Model {
    /// Keeps only the inputs, tables and parts of tables that splits read.
    fn drop_unused(&mut self) {
        // Inputs are in the order of their first use.
        self.inputs.truncate(self.split_inputs.iter().max().map_or(0, |&last| last as usize + 1));
        let mut thresholds = vec![Vec::new(); self.inputs.len()];
        for (&input, &threshold) in self.split_inputs.iter().zip(&self.thresholds) {
            thresholds[input as usize].push(threshold);
        }
        let mut used: Vec<(u32, Vec<ColumnUse>)> = Vec::new();
        for (input, thresholds) in self.inputs.iter_mut().zip(thresholds) {
            if let Input::Statistic { table, column } = input {
                let at = used.iter().position(|known| known.0 == *table).unwrap_or_else(|| {
                    used.push((*table, Vec::new()));
                    used.len() - 1
                });
                used[at].1.push(ColumnUse { column: *column, thresholds });
                (*table, *column) = (at as u32, used[at].1.len() as u32 - 1);
            }
        }
        self.tables = used.iter().map(|(table, uses)| self.tables[*table as usize].select(uses)).collect();
    }

    /// How many splits and leaf values the trees have.
    fn lengths(&self) -> (usize, usize) {
        let depths = self.depths.iter().map(|&depth| usize::from(depth));
        (depths.clone().sum(), depths.map(|depth| self.baseline.len() << depth).sum())
    }

    /// Block by block, a vector for each input. Padding rows hold anything.
    #[inline(always)]
    fn read_inputs<const ROWS: usize>(&self, cells: &[f32], width: usize) -> Vec<[f32; ROWS]> {
        let (count, blocks) = (self.inputs.len(), cells.len().div_ceil(ROWS * width));
        let mut vectors = vec![[0.0; ROWS]; count * blocks];
        let features: Vec<usize> = self.inputs.iter().map(Input::feature).collect();
        let mut found = Vec::with_capacity(self.tables.len() * blocks);
        for table in &self.tables {
            for cells in cells.chunks(ROWS * width) {
                found.push(table.find::<ROWS>(cells, width));
            }
        }

        for (block, (vectors, cells)) in vectors.chunks_mut(count.max(1)).zip(cells.chunks(ROWS * width)).enumerate() {
            // Row by row, which is the order that memory is quickest in.
            for (at, row) in (0..ROWS).zip(cells.chunks(width)) {
                for (vector, &feature) in vectors.iter_mut().zip(&features) {
                    vector[at] = row[feature];
                }
            }
            for (vector, input) in vectors.iter_mut().zip(&self.inputs) {
                match *input {
                    // Of a NaN and a number, `min` and `max` give the number.
                    Input::Number { gaps_high: true, .. } => {
                        for value in vector {
                            *value = value.min(f32::INFINITY);
                        }
                    }
                    Input::Number { gaps_high: false, .. } => {
                        for value in vector {
                            *value = value.max(f32::NEG_INFINITY);
                        }
                    }
                    Input::OtherThan { level, .. } => {
                        for value in vector {
                            *value = f32::from(*value != level as f32);
                        }
                    }
                    Input::Statistic { table, column } => {
                        let codes = self.tables[table as usize].column(column);
                        for (value, &at) in vector.iter_mut().zip(&found[table as usize * blocks + block]) {
                            *value = codes[at].into();
                        }
                    }
                }
            }
        }
        vectors
    }

    /// Appends the scores of these rows, row by row.
    #[inline(always)]
    fn score<const ROWS: usize>(&self, cells: &[f32], width: usize, scores: &mut Vec<f32>) {
        let (vectors, end) =
            (self.read_inputs::<ROWS>(cells, width), scores.len() + cells.len() / width * self.baseline.len());
        for block in 0..cells.len().div_ceil(ROWS * width) {
            scores.extend(self.score_block(&vectors[block * self.inputs.len()..]));
        }
        scores.truncate(end);
    }

    #[inline(always)]
    fn score_block<const ROWS: usize>(&self, inputs: &[[f32; ROWS]]) -> Vec<f32> {
        let (mut scores, outputs) = (self.baseline.repeat(ROWS), self.baseline.len());
        let (mut splits, mut rest) = (self.split_inputs.iter().zip(&self.thresholds), &self.leaves[..]);
        for &depth in &self.depths {
            let mut leaves = [0u32; ROWS];
            for (level, (&input, &threshold)) in splits.by_ref().take(depth.into()).enumerate() {
                for (leaf, &value) in leaves.iter_mut().zip(&inputs[input as usize]) {
                    *leaf |= if value > threshold { 1 << level } else { 0 };
                }
            }
            let values;
            (values, rest) = rest.split_at(outputs << depth);
            match outputs {
                1 => add_leaves(&mut scores[..ROWS], values, 1, &leaves),
                3 => add_leaves(&mut scores[..3 * ROWS], values, 3, &leaves),
                4 => add_leaves(&mut scores[..4 * ROWS], values, 4, &leaves),
                _ => add_leaves(&mut scores, values, outputs, &leaves),
            }
        }
        scores
    }
}

/// Inlined with `outputs` constant for the usual class counts, which unrolls the inner loop.
#[inline(always)]
fn add_leaves(scores: &mut [f32], values: &[f32], outputs: usize, leaves: &[u32]) {
    for (scores, &leaf) in scores.chunks_exact_mut(outputs).zip(leaves) {
        for (score, value) in scores.iter_mut().zip(&values[leaf as usize * outputs..][..outputs]) {
            *score += value;
        }
    }
}

vectorised! {
    fn score_batch(model: &Model, cells: &[f32], width: usize, scores: &mut Vec<f32>) {
        if cells.len() < FEWEST_IN_BLOCK * width {
            model.score::<1>(cells, width, scores);
        } else {
            model.score::<BLOCK_ROWS>(cells, width, scores);
        }
    }
}

impl Predictor for Model {
    fn predict(&self, rows: ArrayView2<f32>) -> Probabilities {
        let (width, outputs) = (rows.ncols(), self.baseline.len());
        let cells = rows.as_slice().expect("rows are in standard layout");
        let mut by_row = Vec::new();
        cells.chunks(BATCH_ROWS * width).for_each(|batch| score_batch(self, batch, width, &mut by_row));
        let by_output = (0..outputs).flat_map(|output| by_row.iter().skip(output).step_by(outputs));
        self.objective.link(&by_output.copied().collect::<Vec<f32>>())
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        Damaged::unless(
            self.objective.classes == classes && self.baseline.len() == self.objective.outputs(),
            "classes",
        )?;
        Damaged::unless(self.tables.iter().all(|table| table.is_sound(features)), "category tables")?;
        let is_readable = |input: &Input| match *input {
            Input::Number { feature, .. } | Input::OtherThan { feature, .. } => (feature as usize) < features.len(),
            Input::Statistic { table, column } => {
                self.tables.get(table as usize).is_some_and(|table| (column as usize) < table.columns())
            }
        };
        Damaged::unless(self.inputs.iter().all(is_readable), "inputs")?;
        let trees_are_whole = self.depths.iter().all(|&depth| usize::from(depth) <= MAX_DEPTH)
            && self.lengths() == (self.thresholds.len(), self.leaves.len())
            && self.split_inputs.len() == self.thresholds.len()
            && self.split_inputs.iter().all(|&input| (input as usize) < self.inputs.len());
        Damaged::unless(trees_are_whole, "trees")?;
        Damaged::unless(self.leaves.iter().chain(&self.baseline).all(|value| value.abs() <= LARGEST_LEAF), "leaves")
    }

    fn bytes(&self) -> usize {
        let numbers = self.split_inputs.len() + self.thresholds.len() + self.leaves.len() + self.curve.len();
        4 * numbers + size_of_val(&self.inputs[..]) + self.tables.iter().map(Table::bytes).sum::<usize>()
    }

    fn curve(&self) -> &[f32] {
        &self.curve
    }

    fn truncate(&mut self, rounds: usize) {
        self.depths.truncate(rounds);
        let (splits, leaves) = self.lengths();
        self.split_inputs.truncate(splits);
        self.thresholds.truncate(splits);
        self.leaves.truncate(leaves);
        self.leaves.shrink_to_fit();
        self.curve = Vec::new();
        self.drop_unused();
    }
}
