//! The `mlp` family: its settings, what is worth searching, and what a net costs.

use serde::{Deserialize, Serialize};

use super::Activation;
use super::inputs::{EMBEDDING, MOST_FLAGS};
use super::network::Network;
use super::periodic::MIXTURES;
use super::training::train;
use crate::features::Scaling;
use crate::learners::{Dimension, FitError, Learner, Objective, Problem, Shape, Work};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mlp {
    /// Hidden layers: 1 to 8.
    pub layers: usize,
    /// Units in each hidden layer: 1 to 1,024.
    pub width: usize,
    /// The function after each hidden layer.
    pub activation: Activation,
    /// How numbers are scaled.
    pub scaling: Scaling,
    /// How many waves each number's periodic embedding has, up to 64. With 0 there is none.
    pub waves: usize,
    /// The spread of the waves' first frequencies, in turns for each unit of a scaled number.
    pub frequency: f32,
    /// Passes over the rows.
    pub epochs: usize,
    /// Rows in one step: 8 to 1,024, rounded up to whole vectors.
    pub batch: usize,
    /// The peak rate, for weights that are divided by the root of their fan-in.
    pub learning_rate: f32,
    /// How many times the rate rises and falls: 1 to 8.
    pub cycles: usize,
    /// The share of hidden units left out of each step, up to 0.9. It fades over the second half of the run.
    pub dropout: f32,
    /// Each step shrinks the weights by this times the rate. It fades as dropout does.
    pub weight_decay: f32,
    /// Holds out an eighth of the rows, and keeps the net that did best on them.
    pub early_stopping: bool,
}

impl Default for Mlp {
    fn default() -> Self {
        Self {
            layers: 2,
            width: 64,
            activation: Activation::Silu,
            scaling: Scaling::Robust,
            waves: 0,
            frequency: 0.3,
            epochs: 20,
            batch: 64,
            learning_rate: 0.1,
            cycles: 1,
            dropout: 0.1,
            weight_decay: 0.1,
            early_stopping: false,
        }
    }
}

impl Learner for Mlp {
    type Model = Network;

    fn space(shape: &Shape) -> Vec<Dimension> {
        vec![Dimension::whole("layers", 1, 3), Dimension::whole("waves", 0, shape.numeric)]
    }

    fn canonical(self) -> Self {
        Self {
            layers: self.layers.clamp(1, 8),
            width: self.width.clamp(1, 1024),
            waves: self.waves.min(64),
            frequency: if self.waves == 0 { Self::default().frequency } else { self.frequency },
            batch: self.batch.clamp(8, 1024).next_multiple_of(8),
            cycles: self.cycles.clamp(1, 8),
            dropout: self.dropout.clamp(0.0, 0.9),
            ..self
        }
    }

    fn cost(&self, shape: &Shape) -> Work {
        let columns = |&levels: &u32| if levels as usize > MOST_FLAGS { EMBEDDING } else { levels as usize };
        let mixtures = if self.waves > 0 { MIXTURES * shape.numeric } else { 0 };
        let inputs = (shape.numeric + mixtures + shape.levels.iter().map(columns).sum::<usize>()) as f64;
        let outputs = Objective { classes: shape.classes }.outputs() as f64;
        let (width, layers) = (self.width as f64, self.layers as f64);
        let weights = width * (inputs + (layers - 1.0) * width + outputs.max(4.0));
        let others =
            0.6 * layers * width + 0.4 * inputs + 0.3 * self.waves as f64 * shape.numeric as f64 + 3.0 * outputs;
        let (rows, encode_row) = (shape.rows as f64, 4.0 * shape.features() as f64);
        let step = 1000.0 + 0.5 * weights;
        let visit = 0.07 * weights + 2.0 * others + step / self.batch.min(shape.rows).max(8) as f64;
        Work {
            fit: rows * (encode_row + self.epochs as f64 * visit),
            predict_row: encode_row + 0.025 * weights + others,
        }
    }

    fn fit(&self, problem: &Problem) -> Result<Network, FitError> {
        let network = train(&self.clone().canonical(), problem)?;
        if network.is_finite() { Ok(network) } else { Err(FitError::Failed("the weights diverged".into())) }
    }
}
