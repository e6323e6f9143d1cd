//! One batch's way through a net: forward to its scores and, in training, back to the gradients.
//! Every buffer holds unit after unit, each with a value for every row.

use std::iter::zip;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

use super::activation::Dropout;
use super::inputs::EMBEDDING;
use super::network::Network;
use super::periodic::{MIXTURES, mix, wave_gradients};
use crate::compute::matrix::multiply;
use crate::compute::{Seed, transpose, vectorised};

pub struct Pass {
    rows: usize,
    /// What each layer reads, ending in a unit of ones for the biases. The first is led by the cells
    /// of categories, so that all the cells lie together and the layer can read the rest of them in place.
    units: Vec<Vec<f32>>,
    pub scores: Vec<f32>,
}

impl Pass {
    pub fn new(network: &Network, rows: usize) -> Self {
        let lead = |layer| if layer == 0 { network.inputs.categories() } else { 0 };
        let units = network.layers.iter().enumerate().map(|(at, layer)| vec![1.0; (lead(at) + layer.nrows()) * rows]);
        Self { rows, units: units.collect(), scores: vec![0.0; network.objective.outputs() * rows] }
    }

    /// Where the caller puts the batch's cells.
    pub fn cells(&mut self) -> &mut [f32] {
        &mut self.units[0]
    }

    /// `activate(layer, values)` is applied to each hidden layer.
    pub fn forward(&mut self, network: &Network, mut activate: impl FnMut(usize, &mut [f32])) {
        expand(network, self.rows, &mut self.units[0]);
        for (at, layer) in network.layers.iter().enumerate() {
            let (done, later) = self.units.split_at_mut(at + 1);
            let is_hidden = !later.is_empty();
            let out = &mut later.first_mut().unwrap_or(&mut self.scores)[..layer.ncols() * self.rows];
            multiply(
                layer.t(),
                last_lines(&done[at], layer.nrows(), self.rows),
                lines_mut(out, layer.ncols(), self.rows),
            );
            if is_hidden {
                activate(at, out);
            }
        }
    }
}

/// A pass that also keeps what it needs to go back.
pub struct TrainingPass {
    pub pass: Pass,
    pub labels: Vec<u32>,
    pub weights: Vec<f32>,
    /// For each hidden layer, the slopes of its activation.
    slopes: Vec<Vec<f32>>,
    /// The derivatives of the loss by what one layer wrote; in the end, by the first layer's learned inputs.
    errors: Vec<f32>,
    spare: Vec<f32>,
    pub layer_gradients: Vec<Array2<f32>>,
    pub wave_gradients: Vec<f32>,
}

impl TrainingPass {
    pub fn new(network: &Network, rows: usize) -> Self {
        let widest = network.layers.iter().map(Array2::ncols).fold(network.first_inputs(), usize::max);
        Self {
            pass: Pass::new(network, rows),
            labels: vec![0; rows],
            weights: vec![0.0; rows],
            slopes: network.layers[1..].iter().map(|next| vec![0.0; (next.nrows() - 1) * rows]).collect(),
            errors: vec![0.0; widest * rows],
            spare: vec![0.0; widest * rows],
            layer_gradients: network.layers.iter().map(|layer| Array2::zeros(layer.dim())).collect(),
            wave_gradients: vec![0.0; network.waves.len()],
        }
    }

    /// Finds the gradients of the weighted log loss, summed over the batch whose cells, labels and weights are in place.
    pub fn run(&mut self, network: &Network, dropout: f32, seed: Seed) {
        self.pass.forward(network, |layer, values| {
            let dropout = Dropout { share: dropout, key: seed.at(layer as u64).0 as u32 };
            network.activation.apply_in_training(values, &mut self.slopes[layer], dropout);
        });
        let scores = &self.pass.scores;
        let (errors, hessians) = (&mut self.errors[..scores.len()], &mut self.spare[..scores.len()]);
        network.objective.derivatives(scores, &self.labels, &self.weights, errors, hessians);
        // The errors of rows that are all but certain would become denormal on the way back.
        errors.iter_mut().for_each(|error| *error = if error.abs() < 1e-9 { 0.0 } else { *error });
        for at in (0..network.layers.len()).rev() {
            self.back_through(network, at);
        }
        let (rows, count) = (self.pass.rows, network.wave_values());
        let numbers = self.pass.units[0][network.inputs.categories() * rows..].chunks(rows);
        let waves = zip(network.waves.chunks(count), self.wave_gradients.chunks_mut(count));
        for ((waves, gradients), (values, errors)) in zip(waves, zip(numbers, self.errors.chunks(MIXTURES * rows))) {
            wave_gradients(waves, values, errors, gradients);
        }
    }

    fn back_through(&mut self, network: &Network, at: usize) {
        let (layer, rows) = (&network.layers[at], self.pass.rows);
        let (inputs, units) = (layer.nrows() - 1, layer.ncols());
        let (errors, by_row) = (&self.errors[..units * rows], &mut self.spare[..units * rows]);
        turn(errors, rows, by_row);
        let read = last_lines(&self.pass.units[at], inputs + 1, rows);
        multiply(read, last_lines(by_row, rows, units), self.layer_gradients[at].view_mut());
        let first = if at == 0 { network.fixed_inputs() } else { 0 };
        let out = lines_mut(&mut self.spare, inputs - first, rows);
        multiply(layer.slice(s![first..inputs, ..]), last_lines(errors, units, rows), out);
        if at > 0 {
            scale_each(&mut self.spare, &self.slopes[at - 1]);
        }
        std::mem::swap(&mut self.errors, &mut self.spare);
    }

    /// Gives `add` the gradient of each line of the table that each row read.
    pub fn table_gradients(&mut self, network: &Network, mut add: impl FnMut(usize, &[f32; EMBEDDING])) {
        let rows = self.pass.rows;
        let errors = self.errors[network.inputs.periodic.len() * MIXTURES * rows..].chunks(EMBEDDING * rows);
        for (lines, errors) in zip(self.pass.units[0].chunks(rows), errors).take(network.inputs.embedded.len()) {
            turn(errors, rows, &mut self.spare);
            for (line, gradient) in zip(lines, self.spare.as_chunks().0) {
                add(line.to_bits() as usize, gradient);
            }
        }
    }
}

fn last_lines(values: &[f32], lines: usize, length: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((lines, length), &values[values.len() - lines * length..]).expect("whole lines")
}

fn lines_mut(values: &mut [f32], lines: usize, length: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape((lines, length), values).expect("room for the lines")
}

vectorised! {
    /// Makes the first layer's other inputs from the cells that lead `units`.
    fn expand(network: &Network, rows: usize, units: &mut [f32]) {
        let inputs = &network.inputs;
        let (cells, rest) = units.split_at_mut(inputs.cells() * rows);
        let (flags, rest) = rest.split_at_mut(inputs.flags() * rows);
        let (mixtures, embeddings) = rest.split_at_mut(inputs.periodic.len() * MIXTURES * rows);
        let mut cells = cells.chunks_exact(rows);
        let table = network.table.as_chunks::<EMBEDDING>().0;
        for (out, lines) in zip(embeddings.chunks_exact_mut(EMBEDDING * rows), &mut cells) {
            transpose(rows, EMBEDDING, |row| &table[lines[row].to_bits() as usize], out, rows);
        }
        let mut flags = flags.chunks_exact_mut(rows);
        for (category, slots) in zip(&inputs.flagged, &mut cells) {
            for (slot, flags) in zip(1..=category.levels.count() as u32, &mut flags) {
                for (flag, cell) in zip(flags, slots) {
                    *flag = f32::from(cell.to_bits() == slot);
                }
            }
        }
        let waves = network.waves.chunks(network.wave_values());
        for ((waves, out), values) in zip(zip(waves, mixtures.chunks_exact_mut(MIXTURES * rows)), cells) {
            mix(waves, values, out);
        }
    }

    /// From unit by unit to row by row.
    fn turn(values: &[f32], rows: usize, out: &mut [f32]) {
        let units = values.len() / rows;
        transpose(units, rows, |unit| &values[unit * rows..], out, units);
    }

    fn scale_each(values: &mut [f32], factors: &[f32]) {
        for (value, factor) in zip(values, factors) {
            *value *= factor;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::Scaling;
    use crate::learners::neural::inputs::Inputs;
    use crate::learners::neural::{Activation, Mlp};
    use crate::learners::testing::Sample;

    #[test]
    fn gradients_match_finite_differences_with_dropout_and_every_kind_of_input() {
        const ROWS: usize = 16;
        for classes in [2, 3] {
            let sample = Sample::awkward(600, classes);
            let problem = sample.problem();
            let settings = Mlp { width: 5, layers: 2, waves: 2, activation: Activation::Silu, ..Mlp::default() };
            let inputs = Inputs::fit(&problem, problem.rows, Scaling::Robust, true).unwrap();
            let mut network = Network::new(&settings, inputs, &problem);
            network.layers[2].indexed_iter_mut().for_each(|((a, b), weight)| *weight = ((a * 3 + b) as f32).sin());
            let (labels, weights) = (&sample.labels[..ROWS], [0.5, 1.5].repeat(ROWS / 2));
            let run = |network: &Network| {
                let mut pass = TrainingPass::new(network, ROWS);
                let read = |feature: usize, out: &mut [f32]| sample.frame.features()[feature].read(problem.rows, out);
                network.inputs.encode(ROWS, read, pass.pass.cells());
                (pass.labels, pass.weights) = (labels.to_vec(), weights.clone());
                pass.run(network, 0.2, Seed(1));
                pass
            };
            let mut pass = run(&network);
            let mut table = vec![0.0; network.table.len()];
            pass.table_gradients(&network, |line, gradient| {
                zip(&mut table[line * EMBEDDING..], gradient).for_each(|(total, part)| *total += part);
            });
            assert!([&table, &pass.wave_gradients].iter().all(|part| part.iter().any(|slope| slope.abs() > 0.02)));
            for (at, slope) in
                pass.layer_gradients.iter().flatten().chain(&pass.wave_gradients).chain(&table).enumerate()
            {
                let loss_at = |step: f32| {
                    let mut moved = network.clone();
                    let mut all = moved.layers.iter_mut().flatten().chain(&mut moved.waves).chain(&mut moved.table);
                    *all.nth(at).unwrap() += step;
                    ROWS as f32 * moved.objective.loss(&run(&moved).pass.scores, labels, &weights)
                };
                let expected = (loss_at(2e-3) - loss_at(-2e-3)) / 4e-3;
                assert!((slope - expected).abs() < 3e-3 + 0.01 * expected.abs(), "{slope}, not {expected}, at {at}");
            }
        }
    }
}
