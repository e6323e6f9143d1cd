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
    /// Holds out up to an eighth of the rows, and keeps the net that did best on them.
    pub early_stopping: bool,
}

impl Default for Mlp {
    fn default() -> Self {
        Self {
            layers: 2,
            width: 64,
            activation: Activation::Selu,
            scaling: Scaling::Robust,
            waves: 8,
            frequency: 0.2,
            epochs: 10,
            batch: 64,
            learning_rate: 0.07,
            cycles: 1,
            dropout: 0.2,
            weight_decay: 0.1,
            early_stopping: false,
        }
    }
}

impl Learner for Mlp {
    type Model = Network;

    fn space(shape: &Shape) -> Vec<Dimension> {
        // Larger tables need more steps, but far fewer passes, and can bear finer waves.
        let most_epochs = (2000 / shape.rows.max(1).isqrt()).clamp(2, 70);
        let (batches, least_decay, top_frequency) = match shape.rows {
            ..2000 => ([32, 64], 0.025, 0.4),
            2000..12_000 => ([64, 128], 0.015, 1.0),
            12_000..200_000 => ([128, 256], 0.01, 15.0),
            _ => ([256, 512], 0.003, 15.0),
        };
        let is_wide = shape.features() > 256;
        let mut space = vec![
            Dimension::options("layers", [1, 1, 2, 2, 2, 3]),
            Dimension::options(
                "width",
                [16, 32, 32, 32, 48, 64, 64, 96, 128, 256].into_iter().filter(|&width| width <= 64 || !is_wide),
            ),
            Dimension::options("activation", [Activation::Relu, Activation::Silu, Activation::Selu]),
            Dimension::whole("epochs", most_epochs.div_ceil(10), most_epochs).log(),
            Dimension::options("batch", batches),
            Dimension::real("learning_rate", 0.025, 0.25).log(),
            Dimension::whole("cycles", 1, 3),
            Dimension::real("dropout", 0.0, 0.4),
            Dimension::real("weight_decay", least_decay, 15.0 * least_decay).log(),
            Dimension::options("early_stopping", [false, false, false, true]),
        ];
        if shape.numeric > 0 {
            space.extend([
                Dimension::options("scaling", [Scaling::Standard, Scaling::Robust, Scaling::Quantile]),
                Dimension::options("waves", if is_wide { &[0][..] } else { &[0, 4, 8, 16] }),
                Dimension::real("frequency", 0.05, top_frequency).log(),
            ]);
        }
        space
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

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::compute::Seed;
    use crate::features::{Feature, FeatureKind};
    use crate::learners::Predictor;
    use crate::learners::testing::Sample;

    fn uniform(seed: u64, rows: usize) -> Vec<f32> {
        let mut random = Seed(seed).generator();
        (0..rows).map(|_| random.random_range(-1.0..1.0)).collect()
    }

    fn test_loss(settings: &Mlp, sample: &Sample) -> f32 {
        let predicted = settings.fit(&sample.problem()).unwrap().predict(sample.frame.matrix(&sample.test).view());
        let loss = |(at, &row): (usize, &u32)| -predicted.get(at, sample.labels[row as usize] as usize).ln();
        sample.test.iter().enumerate().map(loss).sum::<f32>() / sample.test.len() as f32
    }

    #[test]
    fn it_learns_how_a_number_and_an_embedded_category_interact() {
        let (numbers, levels) = (uniform(1, 3000), (0..3000).map(|row| (row % 40) as f32).collect());
        let labels = numbers.iter().enumerate().map(|(row, &x)| u32::from((x > 0.0) == (row % 40 < 17))).collect();
        let category = Feature::new(FeatureKind::Categorical { levels: 40 }, levels);
        let sample = Sample::new(vec![Feature::new(FeatureKind::Numeric, numbers), category], labels, 2);
        assert!(test_loss(&Mlp::default(), &sample) < 0.15);
    }

    #[test]
    fn waves_follow_stripes_that_a_plain_net_misses() {
        let numbers = uniform(1, 3000);
        let labels = numbers.iter().map(|x| u32::from((20.0 * x).sin() > 0.0)).collect();
        let sample = Sample::new(vec![Feature::new(FeatureKind::Numeric, numbers)], labels, 2);
        let loss = |waves| test_loss(&Mlp { waves, frequency: 2.0, width: 16, ..Mlp::default() }, &sample);
        assert!(loss(16) < 0.3 && loss(0) > 0.6);
    }

    #[test]
    fn early_stopping_keeps_a_long_run_from_learning_noise() {
        let features = (1..9).map(|seed| Feature::new(FeatureKind::Numeric, uniform(seed, 600))).collect();
        let sample = Sample::new(features, uniform(9, 600).iter().map(|&x| u32::from(x > 0.0)).collect(), 2);
        let long = Mlp { epochs: 100, dropout: 0.0, weight_decay: 0.0, ..Mlp::default() };
        assert!(test_loss(&long, &sample) > 1.5);
        assert!(test_loss(&Mlp { early_stopping: true, ..long }, &sample) < 0.75);
    }

    #[test]
    fn a_batch_in_parts_gives_the_same_net_on_any_threads() {
        let sample = Sample::awkward(900, 3);
        let settings = Mlp { width: 128, batch: 512, epochs: 3, ..Mlp::default() };
        let saved =
            |threads| rmp_serde::to_vec(&settings.fit(&Problem { threads, ..sample.problem() }).unwrap()).unwrap();
        assert!(saved(1) == saved(2));
    }

    #[test]
    fn a_run_that_diverges_is_a_failure() {
        let settings = Mlp { learning_rate: 1e30, weight_decay: 0.0, ..Mlp::default() };
        assert!(matches!(settings.fit(&Sample::blobs(300, 4, 2).problem()), Err(FitError::Failed(_))));
    }

    #[test]
    fn a_net_with_a_part_cut_short_is_refused() {
        let sample = Sample::awkward(600, 2);
        let network = Mlp { epochs: 1, ..Mlp::default() }.fit(&sample.problem()).unwrap();
        let cuts: [fn(&mut Network); 3] =
            [|net| net.waves.truncate(7), |net| net.table.truncate(8), |net| net.layers.truncate(2)];
        for cut in cuts {
            let mut damaged = network.clone();
            cut(&mut damaged);
            assert!(damaged.check(&sample.frame.kinds(), 2).is_err());
        }
        assert!(network.check(&sample.frame.kinds()[..3], 2).is_err());
    }
}
