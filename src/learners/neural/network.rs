//! A net's weights, how they start, and the fitted model.

use std::iter::once;

use ndarray::Array2;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::inputs::{EMBEDDING, Inputs};
use super::pass::Pass;
use super::periodic::{MIXTURES, WAVE, random_wave};
use super::{Activation, Mlp};
use crate::features::{BlockView, FeatureKind};
use crate::learners::{Damaged, Objective, Predictor, Problem};
use crate::metrics::Probabilities;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Network {
    pub(super) inputs: Inputs,
    /// The same count for each periodic number, one number after another.
    pub(super) waves: Vec<f32>,
    /// The embeddings of levels, line by line.
    pub(super) table: Vec<f32>,
    /// A row for each input and a last one of biases; a column for each unit. The first layer reads the
    /// numbers and gap flags, the flags for levels, the mixtures of waves and the embeddings, in that order.
    pub(super) layers: Vec<Array2<f32>>,
    pub(super) activation: Activation,
    pub(super) objective: Objective,
}

impl Network {
    /// The last layer starts with no weights, so that an untrained net gives the class shares.
    pub(super) fn new(settings: &Mlp, inputs: Inputs, problem: &Problem) -> Self {
        let mut random = problem.seed.named("weights").generator();
        let objective = Objective { classes: problem.classes };
        let waves = (0..inputs.periodic.len() * settings.waves)
            .flat_map(|_| random_wave(settings.waves, settings.frequency, &mut random))
            .collect();
        let table = (0..inputs.table_lines() * EMBEDDING).map(|_| random.random_range(-0.1..0.1)).collect();
        let mut network = Self { inputs, waves, table, layers: Vec::new(), activation: settings.activation, objective };
        for fan_in in once(network.first_inputs()).chain([settings.width].repeat(settings.layers - 1)) {
            // Weights get a variance of 2 / fan-in, as He's rule has it.
            let size = |input| if input < fan_in { (6.0 / fan_in as f32).sqrt() } else { 0.5 };
            let draw = |(input, _)| size(input) * random.random_range(-1.0..1.0f32);
            network.layers.push(Array2::from_shape_fn((fan_in + 1, settings.width), draw));
        }
        let baseline = objective.baseline(&problem.priors());
        let start = |(input, output): (usize, usize)| if input < settings.width { 0.0 } else { baseline[output] };
        network.layers.push(Array2::from_shape_fn((settings.width + 1, objective.outputs()), start));
        network
    }

    /// How many inputs of the first layer have nothing learned behind them.
    pub(super) fn fixed_inputs(&self) -> usize {
        self.inputs.cells() - self.inputs.categories() + self.inputs.flags()
    }

    pub(super) fn first_inputs(&self) -> usize {
        self.fixed_inputs() + self.inputs.periodic.len() * MIXTURES + self.inputs.embedded.len() * EMBEDDING
    }

    /// How many values of `waves` each periodic number has.
    pub(super) fn wave_values(&self) -> usize {
        self.waves.len().checked_div(self.inputs.periodic.len()).unwrap_or(WAVE)
    }

    pub(super) fn is_finite(&self) -> bool {
        self.layers.iter().flatten().chain(&self.waves).chain(&self.table).all(|weight| weight.is_finite())
    }

    /// The scores of `rows` rows, output by output, from the raw values that `read(feature, values)` gives.
    pub(super) fn scores(&self, rows: usize, read: impl Fn(usize, &mut [f32])) -> Vec<f32> {
        if rows == 0 {
            return Vec::new();
        }
        let mut pass = Pass::new(self, rows);
        self.inputs.encode(rows, read, pass.cells());
        pass.forward(self, |_, values| self.activation.apply(values));
        pass.scores
    }
}

impl Predictor for Network {
    fn score(&self, rows: BlockView) -> Probabilities {
        self.objective.link(&self.scores(rows.rows(), |feature, out| rows.read(feature, 0, out)))
    }

    fn row_cost(&self) -> f64 {
        let weights: usize = self.layers.iter().map(Array2::len).sum();
        let units: usize = self.layers.iter().map(Array2::nrows).sum();
        500.0
            + 20.0 * self.inputs.cells() as f64
            + 0.6 * self.waves.len() as f64
            + 3.0 * units as f64
            + 0.1 * weights as f64
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        self.inputs.check(features.len())?;
        let has_waves = self.wave_values() > 0 && self.waves.len() == self.inputs.periodic.len() * self.wave_values();
        let has_table = self.table.len() == self.inputs.table_lines() * EMBEDDING;
        Damaged::unless(has_waves && has_table, "embeddings and inputs")?;
        let follow = |inputs: usize, layer: &Array2<f32>| {
            (layer.nrows() == inputs + 1 && layer.ncols() > 0).then_some(layer.ncols())
        };
        let outputs = self.layers.iter().try_fold(self.first_inputs(), follow);
        let has_outputs = self.objective.classes == classes && outputs == Some(self.objective.outputs());
        Damaged::unless(has_outputs && !self.layers.is_empty() && self.is_finite(), "layers")
    }

    fn bytes(&self) -> usize {
        let weights = self.waves.len() + self.table.len() + self.layers.iter().map(Array2::len).sum::<usize>();
        self.inputs.bytes() + weights * size_of::<f32>()
    }
}
