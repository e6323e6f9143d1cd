//! A fitted model as flat arrays. Rows are predicted in blocks: each input becomes a vector with a
//! value for each row, and a tree is a few comparisons of such vectors and one table look-up.

use foldhash::HashMap;
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::MAX_DEPTH;
use super::inputs::{Input, Inputs};
use super::table::Table;
use crate::compute::vector::add_scaled;
use crate::compute::vectorised;
use crate::features::{FeatureKind, Scaler};
use crate::learners::{Damaged, Objective, Predictor};
use crate::metrics::Probabilities;

/// Far beyond any useful step, and small enough that no sum of leaves overflows.
pub const LARGEST_LEAF: f32 = 1e6;
const BLOCK_ROWS: usize = 32;
/// A table is searched for this many rows while it is in the cache.
const BATCH_ROWS: usize = 256;
/// Fewer rows than this are quicker one by one than in a padded block.
const FEWEST_IN_BLOCK: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    objective: Objective,
    baseline: Vec<f32>,
    inputs: Inputs,
    /// How many splits each tree has.
    depths: Vec<u8>,
    /// Tree by tree. Split `i` of a tree sets bit `i` of the leaf when its input exceeds its threshold.
    split_inputs: Vec<u32>,
    thresholds: Vec<f32>,
    /// How many linear terms each tree has, and their inputs.
    term_counts: Vec<u8>,
    term_inputs: Vec<u32>,
    /// Tree by tree, the values and then each term's slopes: leaf by leaf, one for each output.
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
            inputs: Inputs::default(),
            term_counts: Vec::new(),
            term_inputs: Vec::new(),
            depths: Vec::new(),
            split_inputs: Vec::new(),
            thresholds: Vec::new(),
            leaves: Vec::new(),
            curve: Vec::new(),
        };
        Self { model, places: HashMap::default() }
    }

    /// Adds a tree. Each term is a feature and its scaler; `coefficients` are laid out as they are in training.
    pub fn push(&mut self, questions: &[(Input, f32)], terms: &[(u32, &Scaler)], coefficients: &[f32]) {
        let model = &mut self.model;
        let mut place = |input| {
            *self.places.entry(input).or_insert_with(|| {
                model.inputs.list.push(input);
                model.inputs.list.len() as u32 - 1
            })
        };
        model.depths.push(questions.len() as u8);
        model.split_inputs.extend(questions.iter().map(|&(input, _)| place(input)));
        model.thresholds.extend(questions.iter().map(|&(_, threshold)| threshold));
        model.term_counts.push(terms.len() as u8);
        model.term_inputs.extend(terms.iter().map(|&(feature, _)| place(Input::Rank { feature })));
        for &(feature, scaler) in terms {
            model.inputs.scalers.entry(feature).or_insert_with(|| scaler.clone());
        }
        let leaves = 1 << questions.len();
        for by_output in coefficients.chunks(model.baseline.len() * leaves) {
            model.leaves.extend((0..leaves).flat_map(|leaf| by_output[leaf..].iter().step_by(leaves)));
        }
    }

    pub fn finish(self, tables: Vec<Table>, curve: Vec<f32>) -> Model {
        let mut model = Model { curve, ..self.model };
        model.inputs.tables = tables;
        model.drop_unused();
        model
    }
}

impl Model {
    fn used_inputs(&self) -> impl Iterator<Item = usize> {
        self.split_inputs.iter().chain(&self.term_inputs).map(|&input| input as usize)
    }

    fn drop_unused(&mut self) {
        let mut thresholds = vec![Vec::new(); self.used_inputs().max().map_or(0, |last| last + 1)];
        for (&input, &threshold) in self.split_inputs.iter().zip(&self.thresholds) {
            thresholds[input as usize].push(threshold);
        }
        self.inputs.keep(thresholds);
    }

    /// How many splits, terms and coefficients the trees have.
    fn lengths(&self) -> [usize; 3] {
        self.depths.iter().zip(&self.term_counts).fold([0; 3], |[splits, terms, coefficients], (&depth, &count)| {
            let (depth, count) = (usize::from(depth), usize::from(count));
            [splits + depth, terms + count, coefficients + (1 + count) * (self.baseline.len() << depth)]
        })
    }

    /// Appends the scores of these rows, row by row.
    #[inline(always)]
    fn score<const ROWS: usize>(&self, cells: &[f32], width: usize, scores: &mut Vec<f32>) {
        let vectors = self.inputs.read::<ROWS>(cells, width);
        let end = scores.len() + cells.len() / width * self.baseline.len();
        for block in 0..cells.len().div_ceil(ROWS * width) {
            scores.extend(self.score_block(&vectors[block * self.inputs.list.len()..]));
        }
        scores.truncate(end);
    }

    #[inline(always)]
    fn score_block<const ROWS: usize>(&self, inputs: &[[f32; ROWS]]) -> Vec<f32> {
        let (mut scores, outputs) = (self.baseline.repeat(ROWS), self.baseline.len());
        let (mut splits, mut rest) = (self.split_inputs.iter().zip(&self.thresholds), &self.leaves[..]);
        let mut terms = self.term_inputs.iter();
        for (&depth, &term_count) in self.depths.iter().zip(&self.term_counts) {
            let mut leaves = [0u32; ROWS];
            for (level, (&input, &threshold)) in splits.by_ref().take(depth.into()).enumerate() {
                for (leaf, &value) in leaves.iter_mut().zip(&inputs[input as usize]) {
                    *leaf |= if value > threshold { 1 << level } else { 0 };
                }
            }
            let mut next = || rest.split_off(..outputs << depth).expect("`check` compares the lengths");
            add_leaves(&mut scores, next(), &leaves, &[1.0; ROWS]);
            for &input in terms.by_ref().take(term_count.into()) {
                add_leaves(&mut scores, next(), &leaves, &inputs[input as usize]);
            }
        }
        scores
    }
}

/// Adds each row's leaf, times its factor. The usual class counts get an unrolled inner loop.
#[inline(always)]
fn add_leaves<const ROWS: usize>(scores: &mut [f32], values: &[f32], leaves: &[u32; ROWS], factors: &[f32; ROWS]) {
    #[inline(always)]
    fn add(scores: &mut [f32], values: &[f32], leaves: &[u32], factors: &[f32], outputs: usize) {
        for ((scores, &leaf), &factor) in scores.chunks_exact_mut(outputs).zip(leaves).zip(factors) {
            add_scaled(scores, factor, &values[leaf as usize * outputs..][..outputs]);
        }
    }
    match scores.len() / ROWS {
        1 => add(&mut scores[..ROWS], values, leaves, factors, 1),
        3 => add(&mut scores[..3 * ROWS], values, leaves, factors, 3),
        4 => add(&mut scores[..4 * ROWS], values, leaves, factors, 4),
        outputs => add(scores, values, leaves, factors, outputs),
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
        Damaged::unless(self.inputs.are_sound(features), "inputs")?;
        let trees_are_whole = self.depths.iter().all(|&depth| usize::from(depth) <= MAX_DEPTH)
            && self.depths.len() == self.term_counts.len()
            && self.lengths() == [self.thresholds.len(), self.term_inputs.len(), self.leaves.len()]
            && self.split_inputs.len() == self.thresholds.len()
            && self.used_inputs().all(|input| input < self.inputs.list.len());
        Damaged::unless(trees_are_whole, "trees")?;
        Damaged::unless(self.leaves.iter().chain(&self.baseline).all(|value| value.abs() <= LARGEST_LEAF), "leaves")
    }

    fn bytes(&self) -> usize {
        4 * (2 * self.thresholds.len() + self.term_inputs.len() + self.leaves.len() + self.curve.len())
            + self.inputs.bytes()
    }

    fn curve(&self) -> &[f32] {
        &self.curve
    }

    fn truncate(&mut self, rounds: usize) {
        self.depths.truncate(rounds);
        self.term_counts.truncate(rounds);
        let [splits, terms, leaves] = self.lengths();
        self.term_inputs.truncate(terms);
        self.split_inputs.truncate(splits);
        self.thresholds.truncate(splits);
        self.leaves.truncate(leaves);
        self.leaves.shrink_to_fit();
        self.curve = Vec::new();
        self.drop_unused();
    }
}
