//! A fitted model as flat arrays. Rows are predicted in blocks: each input becomes a vector with a
//! value for each row, and a tree is a few comparisons of such vectors and one table look-up.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::MAX_DEPTH;
use super::inputs::{Input, Inputs};
use super::table::Table;
use crate::compute::vector::add_scaled;
use crate::compute::{add_looked_up, vectorised};
use crate::features::{BlockView, FeatureKind, RowBlock, Scaler};
use crate::learners::{Damaged, Objective, Predictor};
use crate::metrics::Probabilities;

/// Far beyond any useful step, and small enough that no sum of leaves overflows.
pub const LARGEST_LEAF: f32 = 1e6;
/// Rows that go through a tree together.
const LANES: usize = 64;
/// A table is searched for this many rows while it is in the cache.
const BATCH_ROWS: usize = 256;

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

    /// Adds the trees to the `scores` of `ROWS` rows, row by row. `input` gives the rows' values of an input.
    #[inline(always)]
    fn add_trees<'a, const ROWS: usize>(
        &self,
        input: impl Fn(u32) -> &'a [f32; ROWS],
        scores: &mut [f32],
        outputs: usize,
    ) {
        let (mut inputs, mut thresholds) = (&self.split_inputs[..], &self.thresholds[..]);
        let (mut terms, mut values) = (&self.term_inputs[..], &self.leaves[..]);
        for (&depth, &term_count) in self.depths.iter().zip(&self.term_counts) {
            let depth = usize::from(depth);
            let mut leaves = [0u32; ROWS];
            for (&split, &threshold) in take(&mut inputs, depth).iter().zip(take(&mut thresholds, depth)).rev() {
                for (leaf, &value) in leaves.iter_mut().zip(input(split)) {
                    *leaf = 2 * *leaf + u32::from(value > threshold);
                }
            }
            // Lending a copy lets the loop above keep its own in registers.
            let Aligned(leaves) = &Aligned(leaves);
            add_leaves(scores, &mut values, outputs << depth, leaves, None);
            for &term in take(&mut terms, term_count.into()) {
                add_leaves(scores, &mut values, outputs << depth, leaves, Some(input(term)));
            }
        }
    }

    /// Scores `ROWS` rows at a time. The usual class counts get an unrolled inner loop.
    #[inline(always)]
    fn score_by<const ROWS: usize>(&self, rows: BlockView, by_output: &mut [f32]) {
        let outputs = self.baseline.len();
        let stride = rows.rows().min(BATCH_ROWS).next_multiple_of(ROWS);
        let (mut cells, mut scores) = (vec![0.0; self.inputs.list.len() * stride], vec![0.0; ROWS * outputs]);
        for batch in (0..rows.rows()).step_by(BATCH_ROWS) {
            let count = BATCH_ROWS.min(rows.rows() - batch);
            self.inputs.read(rows, (batch, count), &mut cells, stride);
            for first in (0..count).step_by(ROWS) {
                let (vectors, step) = (cells[first.min(cells.len())..].as_chunks::<ROWS>().0, stride / ROWS);
                let input = |input: u32| &vectors[input as usize * step];
                scores.chunks_exact_mut(outputs).for_each(|scores| scores.copy_from_slice(&self.baseline));
                match outputs {
                    1 => self.add_trees(input, &mut scores[..ROWS], 1),
                    3 => self.add_trees(input, &mut scores[..3 * ROWS], 3),
                    4 => self.add_trees(input, &mut scores[..4 * ROWS], 4),
                    _ => self.add_trees(input, &mut scores, outputs),
                }
                for (row, scores) in (batch + first..batch + count).zip(scores.chunks_exact(outputs)) {
                    scores
                        .iter()
                        .enumerate()
                        .for_each(|(output, &score)| by_output[output * rows.rows() + row] = score);
                }
            }
        }
    }
}

/// A vector that straddles two cache lines is slow to read back just after it is written.
#[repr(align(64))]
struct Aligned<T>(T);

#[inline(always)]
fn take<'a, T>(list: &mut &'a [T], count: usize) -> &'a [T] {
    list.split_off(..count).expect("`check` compares the lengths")
}

/// Adds each row's leaf, times any factor, from the next `count` of `values`.
#[inline(always)]
fn add_leaves<const ROWS: usize>(
    scores: &mut [f32],
    values: &mut &[f32],
    count: usize,
    leaves: &[u32; ROWS],
    factors: Option<&[f32; ROWS]>,
) {
    let (outputs, rest, values) = (scores.len() / ROWS, *values, take(values, count));
    if outputs == 1 && ROWS > 1 {
        return add_looked_up(rest, count, leaves, factors.map(|factors| &factors[..]), scores);
    }
    for ((scores, &leaf), &factor) in scores.chunks_exact_mut(outputs).zip(leaves).zip(factors.unwrap_or(&[1.0; ROWS]))
    {
        add_scaled(scores, factor, &values[leaf as usize * outputs..][..outputs]);
    }
}

vectorised! {
    fn score(model: &Model, rows: BlockView, by_output: &mut [f32]) {
        if rows.rows() < RowBlock::FEW_ROWS {
            model.score_by::<1>(rows, by_output);
        } else {
            model.score_by::<LANES>(rows, by_output);
        }
    }
}

impl Predictor for Model {
    fn score(&self, rows: BlockView) -> Probabilities {
        let mut scores = vec![0.0; self.baseline.len() * rows.rows()];
        score(self, rows, &mut scores);
        self.objective.link(&scores)
    }

    fn compile(&self) {
        self.inputs.tables.iter().for_each(Table::compile);
    }

    fn row_cost(&self) -> f64 {
        let [splits, terms, _] = self.lengths();
        let leaves = (self.depths.len() + terms) * (4 + self.baseline.len());
        150.0 + self.inputs.row_cost() + splits as f64 + leaves as f64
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
