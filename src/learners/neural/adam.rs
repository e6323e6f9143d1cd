//! Adam with decoupled weight decay, for each part of a net at its own rate. A layer's rate is divided
//! by the root of its fan-in, so that one learning rate suits every width.

use std::iter::zip;

use ndarray::Array2;

use super::inputs::EMBEDDING;
use super::network::Network;
use super::pass::TrainingPass;
use crate::compute::vector::{add_scaled, dot};
use crate::compute::vectorised;

const MEAN_MEMORY: f32 = 0.9;
const SQUARE_MEMORY: f32 = 0.95;

// The factors on the rate and on the decay for each part of a net.
const SCALES: Step = Step { rate: 2.0, decay: 2.0 };
const BIASES: Step = Step { rate: 0.1, decay: 0.0 };
const WAVES: Step = Step { rate: 0.3, decay: 0.1 };
const TABLE: Step = Step { rate: 0.5, decay: 6.0 };

/// The running means of some weights' gradients, and of their squares.
struct Moments {
    means: Vec<f32>,
    squares: Vec<f32>,
}

impl Moments {
    fn new(count: usize) -> Self {
        Self { means: vec![0.0; count], squares: vec![0.0; count] }
    }

    /// Moves `weights`, whose moments begin at `start`.
    #[inline(always)]
    fn step(&mut self, start: usize, weights: &mut [f32], gradients: &[f32], step: Step) {
        let moments = zip(&mut self.means[start..][..weights.len()], &mut self.squares[start..][..weights.len()]);
        for ((weight, gradient), (mean, square)) in zip(zip(weights, gradients), moments) {
            // The small term keeps the moments of an idle weight from decaying into denormal numbers.
            let gradient = gradient + 1e-15;
            *mean = mean.mul_add(MEAN_MEMORY, (1.0 - MEAN_MEMORY) * gradient);
            *square = square.mul_add(SQUARE_MEMORY, (1.0 - SQUARE_MEMORY) * gradient * gradient);
            *weight = weight.mul_add(1.0 - step.decay, -step.rate * *mean / (square.sqrt() + 1e-7));
        }
    }
}

#[derive(Clone, Copy)]
struct Step {
    rate: f32,
    /// The share of each weight that is lost.
    decay: f32,
}

impl Step {
    fn times(self, factors: Step) -> Self {
        Self { rate: self.rate * factors.rate, decay: (self.decay * factors.decay).min(0.5) }
    }
}

pub struct Adam {
    steps: i32,
    /// The net's first layer is these weights times a learned scale for each input. Keeping the product
    /// there spares each batch the way back to the inputs, and the fitted net needs no scales.
    unscaled: Array2<f32>,
    scales: Vec<f32>,
    scale_gradients: Vec<f32>,
    scale_moments: Moments,
    layer_moments: Vec<Moments>,
    wave_moments: Moments,
    table_moments: Moments,
    /// Only the lines that a batch read are moved, so that many levels cost no more than few.
    table_gradients: Vec<[f32; EMBEDDING]>,
    is_read: Vec<bool>,
    read: Vec<usize>,
}

impl Adam {
    pub fn new(network: &Network) -> Self {
        let (inputs, lines) = (network.first_inputs(), network.inputs.table_lines());
        Self {
            steps: 0,
            unscaled: network.layers[0].clone(),
            scales: vec![1.0; inputs],
            scale_gradients: vec![0.0; inputs],
            scale_moments: Moments::new(inputs),
            layer_moments: network.layers.iter().map(|layer| Moments::new(layer.len())).collect(),
            wave_moments: Moments::new(network.waves.len()),
            table_moments: Moments::new(network.table.len()),
            table_gradients: vec![[0.0; EMBEDDING]; lines],
            is_read: vec![false; lines],
            read: Vec::new(),
        }
    }

    /// One step along the gradients of `passes`, which are summed in their order.
    pub fn step(&mut self, network: &mut Network, passes: &mut [TrainingPass], rate: f32, weight_decay: f32) {
        self.steps = self.steps.saturating_add(1);
        let unbiased = (1.0 - SQUARE_MEMORY.powi(self.steps)).sqrt() / (1.0 - MEAN_MEMORY.powi(self.steps));
        for pass in &mut *passes {
            pass.table_gradients(network, |line, gradient| {
                zip(&mut self.table_gradients[line], gradient).for_each(|(total, part)| *total += part);
                if !std::mem::replace(&mut self.is_read[line], true) {
                    self.read.push(line);
                }
            });
        }
        let (total, others) = passes.split_first_mut().expect("a batch has a pass");
        update(self, network, total, others, Step { rate: rate * unbiased, decay: rate * weight_decay });
    }

    /// Turns the gradient of the first layer into those of its two factors, and moves the scales.
    #[inline(always)]
    fn step_scales(&mut self, gradients: &mut [f32], step: Step) {
        let units = self.unscaled.ncols();
        let lines = zip(gradients.chunks_exact_mut(units), cells(&mut self.unscaled).chunks_exact(units));
        for ((gradients, weights), (scale, total)) in zip(lines, zip(&self.scales, &mut self.scale_gradients)) {
            *total = dot(gradients, weights);
            for gradient in gradients {
                *gradient *= scale;
            }
        }
        self.scale_moments.step(0, &mut self.scales, &self.scale_gradients, step);
    }

    #[inline(always)]
    fn write_first_layer(&mut self, layer: &mut [f32]) {
        let units = self.unscaled.ncols();
        let lines = zip(layer.chunks_exact_mut(units), cells(&mut self.unscaled).chunks_exact(units));
        for ((out, weights), scale) in zip(lines, self.scales.iter().chain(&[1.0])) {
            for (out, weight) in zip(out, weights) {
                *out = scale * weight;
            }
        }
    }
}

#[inline(always)]
fn cells(layer: &mut Array2<f32>) -> &mut [f32] {
    layer.as_slice_mut().expect("layers are in standard layout")
}

vectorised! {
    fn update(adam: &mut Adam, network: &mut Network, total: &mut TrainingPass, others: &mut [TrainingPass], step: Step) {
        for other in others {
            add_scaled(&mut total.wave_gradients, 1.0, &other.wave_gradients);
            for (total, other) in zip(&mut total.layer_gradients, &mut other.layer_gradients) {
                add_scaled(cells(total), 1.0, cells(other));
            }
        }
        adam.step_scales(cells(&mut total.layer_gradients[0]), step.times(SCALES));
        for (at, (layer, gradients)) in zip(&mut network.layers, &mut total.layer_gradients).enumerate() {
            let layer = if at == 0 { &mut adam.unscaled } else { layer };
            let (fan_in, units) = (layer.nrows() - 1, layer.ncols());
            let ((weights, biases), gradients) = (cells(layer).split_at_mut(fan_in * units), cells(gradients));
            let (moments, rate) = (&mut adam.layer_moments[at], (fan_in.max(1) as f32).sqrt().recip());
            moments.step(0, weights, gradients, step.times(Step { rate, decay: 1.0 }));
            moments.step(fan_in * units, biases, &gradients[fan_in * units..], step.times(BIASES));
        }
        adam.write_first_layer(cells(&mut network.layers[0]));
        adam.wave_moments.step(0, &mut network.waves, &total.wave_gradients, step.times(WAVES));
        let table = network.table.as_chunks_mut::<EMBEDDING>().0;
        for line in adam.read.drain(..) {
            let (mut weights, gradients) = (table[line], std::mem::take(&mut adam.table_gradients[line]));
            adam.table_moments.step(line * EMBEDDING, &mut weights, &gradients, step.times(TABLE));
            (table[line], adam.is_read[line]) = (weights, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_weight_and_its_moments_never_become_denormal() {
        let (mut moments, mut weights) = (Moments::new(1), [1.0]);
        for turn in 0..5000 {
            moments.step(0, &mut weights, &[f32::from(turn == 0)], Step { rate: 0.01, decay: 0.1 });
            assert!(weights[0].is_normal() && moments.means[0].is_normal() && moments.squares[0].is_normal());
        }
        assert!(weights[0].abs() < 1e-6);
    }
}
