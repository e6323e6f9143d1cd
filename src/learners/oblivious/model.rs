//! A fitted model as flat arrays. Rows are predicted in blocks: each input becomes a vector with a
//! value for each row, and a tree is a few comparisons of such vectors and one table look-up.

use foldhash::HashMap;
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::MAX_DEPTH;
use super::table::Table;
use crate::compute::vectorised;
use crate::features::FeatureKind;
use crate::learners::{Damaged, Objective, Predictor};
use crate::metrics::Probabilities;

/// Far beyond any useful step, and small enough that no sum of leaves overflows.
pub const LARGEST_LEAF: f32 = 1e6;
const BLOCK_ROWS: usize = 32;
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
    /// Keeps only the inputs, tables and table columns that splits read.
    fn drop_unused(&mut self) {
        // Inputs are in the order of their first use.
        self.inputs.truncate(self.split_inputs.iter().max().map_or(0, |&last| last as usize + 1));
        let mut used: Vec<(u32, Vec<u32>)> = Vec::new();
        for input in &mut self.inputs {
            if let Input::Statistic { table, column } = input {
                let at = used.iter().position(|known| known.0 == *table).unwrap_or_else(|| {
                    used.push((*table, Vec::new()));
                    used.len() - 1
                });
                used[at].1.push(*column);
                (*table, *column) = (at as u32, used[at].1.len() as u32 - 1);
            }
        }
        self.tables = used.iter().map(|(table, columns)| self.tables[*table as usize].select(columns)).collect();
    }

    /// How many splits and leaf values the trees have.
    fn lengths(&self) -> (usize, usize) {
        let depths = self.depths.iter().map(|&depth| usize::from(depth));
        (depths.clone().sum(), depths.map(|depth| self.baseline.len() << depth).sum())
    }

    #[inline(always)]
    fn read_inputs<const ROWS: usize>(&self, rows: [&[f32]; ROWS]) -> Vec<[f32; ROWS]> {
        let find = |table: &Table| table.find(rows.map(|row| table.digits.key(|feature| row[feature])));
        let found: Vec<[usize; ROWS]> = self.tables.iter().map(find).collect();
        let read = |input: &Input| match *input {
            Input::Number { feature, gaps_high } => {
                let gap = if gaps_high { f32::INFINITY } else { f32::NEG_INFINITY };
                rows.map(|row| row[feature as usize]).map(|value| if value.is_nan() { gap } else { value })
            }
            Input::OtherThan { feature, level } => rows.map(|row| f32::from(row[feature as usize] != level as f32)),
            Input::Statistic { table, column } => {
                let codes = self.tables[table as usize].column(column);
                found[table as usize].map(|at| f32::from(codes[at]))
            }
        };
        self.inputs.iter().map(read).collect()
    }

    /// The scores of a block, row by row.
    #[inline(always)]
    fn score<const ROWS: usize>(&self, rows: [&[f32]; ROWS]) -> Vec<f32> {
        let (inputs, outputs) = (self.read_inputs(rows), self.baseline.len());
        let mut scores = self.baseline.repeat(ROWS);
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
    /// The scores of up to a block of rows, row by row. Any beyond them are padding.
    fn score_rows(model: &Model, cells: &[f32], width: usize) -> Vec<f32> {
        let rows = cells.len() / width;
        if rows < FEWEST_IN_BLOCK {
            return cells.chunks(width).flat_map(|row| model.score([row])).collect();
        }
        model.score::<BLOCK_ROWS>(std::array::from_fn(|row| &cells[row.min(rows - 1) * width..][..width]))
    }
}

impl Predictor for Model {
    fn predict(&self, rows: ArrayView2<f32>) -> Probabilities {
        let ((count, width), outputs) = (rows.dim(), self.baseline.len());
        let cells = rows.as_slice().expect("rows are in standard layout");
        let mut scores = vec![0.0; count * outputs];
        for (block, cells) in cells.chunks(BLOCK_ROWS * width).enumerate() {
            for (row, of_row) in (block * BLOCK_ROWS..count).zip(score_rows(self, cells, width).chunks(outputs)) {
                scores[row..].iter_mut().step_by(count).zip(of_row).for_each(|(score, value)| *score = *value);
            }
        }
        self.objective.link(&scores)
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
