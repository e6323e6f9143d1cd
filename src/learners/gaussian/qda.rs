//! Quadratic discriminant analysis, regularised as by Friedman (1989): each class's covariance is
//! drawn towards the pooled one, which at the limit is linear analysis, and towards its diagonal.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1};
use serde::{Deserialize, Serialize};

use super::tempering::Tempering;
use crate::compute::matrix::product;
use crate::compute::vector::sum_pairs;
use crate::compute::{Cholesky, Interrupted, vectorised};
use crate::features::{BlockView, Components, FeatureKind, PointEncoder, PointSettings, Scaling};
use crate::learners::strata::Strata;
use crate::learners::{Damaged, Dimension, FitError, Learner, Predictor, Problem, Shape, Work, inputs};
use crate::metrics::Probabilities;

/// Sums run in `f32` over this many rows, and in `f64` from there on.
const BLOCK_ROWS: usize = 512;
/// No column is shrunk towards less than this share of the mean variance, however constant it is.
const LEAST_VARIANCE: f64 = 0.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Qda {
    /// The pooled covariance's share in that of each class: 0 is quadratic analysis and 1 is linear.
    pub pooling: f32,
    /// The share of the pooled covariance's diagonal in the result.
    pub shrinkage: f32,
    /// How strongly large gaps in likelihood are reined in before they are calibrated.
    pub tempering: f32,
    /// How numbers are scaled.
    pub scaling: Scaling,
    /// How many principal components to model, up to 48. With 0, all columns, or 48 components of very wide data.
    pub components: usize,
}

impl Default for Qda {
    fn default() -> Self {
        Self { pooling: 0.7, shrinkage: 0.02, tempering: 0.2, scaling: Scaling::Standard, components: 0 }
    }
}

impl Qda {
    fn inputs(&self, shape: &Shape) -> PointSettings {
        let is_too_wide = inputs::dense_width(shape).pow(2) * shape.classes.max(8) > 1 << 21;
        let components = if self.components == 0 && is_too_wide { Components::MOST } else { self.components };
        PointSettings { scaling: self.scaling, components }
    }
}

fn most_rows(width: usize) -> usize {
    (10_000_000_000 / (width * width)).min(1 << 20)
}

fn calibration_rows(shape: &Shape, width: usize) -> usize {
    ((1 << 26) / (width * width * shape.classes + 32 * shape.features())).clamp(512, 4096)
}

impl Learner for Qda {
    type Model = QdaModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let mut space = vec![
            Dimension::options("pooling", [0.0, 0.03, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 1.0]),
            Dimension::real("shrinkage", 1e-3, 0.8).log(),
            Tempering::dimension(),
        ];
        space.extend(inputs::space(shape));
        space
    }

    fn cost(&self, shape: &Shape) -> Work {
        let points = inputs::Outline::new(shape, self.inputs(shape));
        let (width, classes) = (points.width as usize, shape.classes as f64);
        let per_class = 10.0 + points.width * (1.0 + points.width / 35.0);
        let predict_row = points.encode_row + classes * per_class;
        let scatter = shape.rows.min(most_rows(width)) as f64 * (points.encode_row + per_class);
        let calibration = shape.rows.min(calibration_rows(shape, width)) as f64 * (predict_row + 60.0 * classes);
        Work {
            fit: points.fit + scatter + calibration + classes * points.width.powi(2) * (15.0 + points.width / 12.0),
            predict_row,
        }
    }

    fn fit(&self, problem: &Problem) -> Result<QdaModel, FitError> {
        let encoder = inputs::encoder(problem, self.inputs(&problem.shape()))?;
        let Estimate { strata, scatters, pooled, classes } = Estimate::new(self, problem, &encoder)?;
        let limit = calibration_rows(&problem.shape(), encoder.width());
        let tempering = if problem.groups.is_some() {
            Tempering::across_groups(self.tempering, problem, limit, |rest, rows| {
                let classes = Estimate::new(self, rest, &encoder)?.classes;
                Ok(likelihoods(&classes, encoder.encode_frame(problem.frame, rows).view()))
            })?
        } else {
            let rows = strata.thinned(limit);
            let points = encoder.encode_frame(problem.frame, &rows.rows);
            let left_out =
                LeftOut { pooled, scatters: &scatters, rows: &rows, weights: problem.weights_of(&rows.rows) };
            let likelihoods = problem
                .try_map(problem.classes, |class| Ok(left_out.likelihoods(&classes[class], class, points.view())))?;
            Tempering::fit(self.tempering, likelihoods.concat(), &rows)
        };
        Ok(QdaModel { encoder, classes, tempering })
    }
}

/// A Gaussian for each class, with the rows and the sums behind them.
struct Estimate {
    strata: Strata,
    scatters: Vec<Scatter>,
    pooled: Pooled,
    classes: Vec<Gaussian>,
}

impl Estimate {
    fn new(settings: &Qda, problem: &Problem, encoder: &PointEncoder) -> Result<Self, Interrupted> {
        let strata = Strata::of(problem).thinned(most_rows(encoder.width()));
        let scatters = problem.try_map(problem.classes, |class| Scatter::new(problem, encoder, &strata, class))?;
        let (pooled, priors) = (Pooled::new(settings, &scatters), problem.priors());
        let classes = problem.try_map(problem.classes, |class| Ok(pooled.gaussian(&scatters[class], priors[class])))?;
        Ok(Self { strata, scatters, pooled, classes })
    }
}

/// One class's weight, mean and Σ weight × (x − mean)(x − mean)ᵀ.
#[derive(Debug)]
struct Scatter {
    weight: f64,
    mean: Array1<f32>,
    products: Array2<f64>,
}

impl Scatter {
    fn new(problem: &Problem, encoder: &PointEncoder, strata: &Strata, class: usize) -> Result<Self, Interrupted> {
        let (rows, weights, width) =
            (&strata.rows[strata.span(class)], &strata.weights[strata.span(class)], encoder.width());
        let (mut sum, mut products) = (Array1::<f64>::zeros(width), Array2::<f64>::zeros((width, width)));
        for (rows, weights) in rows.chunks(BLOCK_ROWS).zip(weights.chunks(BLOCK_ROWS)) {
            problem.stop.check()?;
            let points = encoder.encode_frame(problem.frame, rows);
            let weighted = &points * &aview1(weights).insert_axis(Axis(1));
            sum.zip_mut_with(&weighted.sum_axis(Axis(0)), |total, &part| *total += f64::from(part));
            products.zip_mut_with(&product(weighted.t(), points.view()), |total, &part| *total += f64::from(part));
        }
        let weight: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
        let mean = &sum / weight.max(1e-30);
        for (mut row, &mean) in products.rows_mut().into_iter().zip(&mean) {
            row.scaled_add(-mean, &sum);
        }
        Ok(Self { weight, mean: mean.mapv(|mean| mean as f32), products })
    }
}

/// What all classes' covariances are drawn towards, and how far.
#[derive(Debug)]
struct Pooled {
    weight: f64,
    products: Array2<f64>,
    /// The shrinkage's part of the diagonal.
    ridge: Array1<f64>,
    pooling: f64,
    shrinkage: f64,
}

impl Pooled {
    fn new(settings: &Qda, scatters: &[Scatter]) -> Self {
        let weight: f64 = scatters.iter().map(|scatter| scatter.weight).sum();
        let products =
            scatters.iter().fold(Array2::zeros(scatters[0].products.dim()), |sum, scatter| sum + &scatter.products);
        let variances: Array1<f64> = &products.diag() / weight;
        let least = LEAST_VARIANCE * variances.mean().unwrap_or(0.0).max(1e-3);
        let (pooling, shrinkage) =
            (f64::from(settings.pooling.clamp(0.0, 1.0)), f64::from(settings.shrinkage.clamp(1e-4, 1.0)));
        Self { weight, products, ridge: variances.mapv(|variance| shrinkage * variance.max(least)), pooling, shrinkage }
    }

    /// What a class's own products and the pooled products are multiplied by in its covariance.
    /// The class gets one more row's worth of the pooled covariance, which is all that an absent class has.
    fn factors(&self, class: &Scatter) -> (f64, f64) {
        let own = (1.0 - self.pooling) / (class.weight + 1.0);
        ((1.0 - self.shrinkage) * own, (1.0 - self.shrinkage) * (self.pooling + own) / self.weight)
    }

    fn gaussian(&self, class: &Scatter, prior: f32) -> Gaussian {
        let (own, pooled) = self.factors(class);
        let ridge = |i: usize, j: usize| if i == j { self.ridge[i] } else { 0.0 };
        let factor = Cholesky::new(self.ridge.len(), 1e-9, |i, j| {
            own * class.products[(i, j)] + pooled * self.products[(i, j)] + ridge(i, j)
        });
        let whitening = factor.inverse_factor().t().as_standard_layout().mapv(|value| value as f32);
        let centre = whiten(&class.mean, &whitening);
        Gaussian { whitening, centre, offset: prior.ln() - 0.5 * factor.ln_determinant() as f32 }
    }
}

fn whiten(point: &Array1<f32>, whitening: &Array2<f32>) -> Vec<f32> {
    product(point.view().insert_axis(Axis(0)), whitening.view()).row(0).to_vec()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Gaussian {
    /// A point times this has the identity as its covariance.
    whitening: Array2<f32>,
    /// The whitened mean.
    centre: Vec<f32>,
    /// ln prior − ½ ln det covariance.
    offset: f32,
}

vectorised! {
    fn squared_distances(points: &[f32], centre: &[f32]) -> Vec<f32> {
        let mut distances = Vec::with_capacity(points.len() / centre.len());
        for point in points.chunks_exact(centre.len()) {
            distances.push(sum_pairs(point, centre, |value, centre| (value - centre) * (value - centre)));
        }
        distances
    }
}

/// Training rows, each to be scored as if it had not been counted.
struct LeftOut<'a> {
    pooled: Pooled,
    scatters: &'a [Scatter],
    rows: &'a Strata,
    weights: Vec<f32>,
}

impl LeftOut<'_> {
    /// Without a row, its class's mean moves away from it, and a covariance loses a·u uᵀ, where u
    /// leads from that mean to the row. With v leading from the scored class's mean and both
    /// whitened, Sherman and Morrison's formula gives the distance |v|² + a (u·v)² / (1 − a |u|²).
    fn likelihoods(&self, gaussian: &Gaussian, class: usize, points: ArrayView2<f32>) -> Vec<f32> {
        let whitened = product(points, gaussian.whitening.view());
        let (whitened, width) = (whitened.as_slice().expect("standard layout"), points.ncols());
        let (own_factor, pooled_factor) = self.pooled.factors(&self.scatters[class]);
        let mut likelihoods = Vec::with_capacity(points.nrows());
        for (label, scatter) in self.scatters.iter().enumerate() {
            let (span, home) = (self.rows.span(label), whiten(&scatter.mean, &gaussian.whitening));
            let whitened = &whitened[span.start * width..span.end * width];
            let apart = squared_distances(&home, &gaussian.centre)[0];
            let factor = (pooled_factor + if label == class { own_factor } else { 0.0 }) as f32;
            let lengths =
                squared_distances(whitened, &home).into_iter().zip(squared_distances(whitened, &gaussian.centre));
            likelihoods.extend(lengths.zip(&self.weights[span]).map(|((uu, vv), weight)| {
                let stretch = scatter.weight as f32 / (scatter.weight as f32 - weight).max(0.1 * scatter.weight as f32);
                let (a, uv) = (factor * weight * stretch, 0.5 * (uu + vv - apart));
                let remaining = (1.0 - a * uu).max(1e-3);
                let distance = (vv + a * uv * uv / remaining) * if label == class { stretch * stretch } else { 1.0 };
                gaussian.offset - 0.5 * (distance + remaining.ln())
            }));
        }
        likelihoods
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QdaModel {
    encoder: Arc<PointEncoder>,
    classes: Vec<Gaussian>,
    tempering: Tempering,
}

/// The log of prior × likelihood, class by class.
fn likelihoods(classes: &[Gaussian], points: ArrayView2<f32>) -> Vec<f32> {
    let of_class = |gaussian: &Gaussian| {
        let (whitened, offset) = (product(points, gaussian.whitening.view()), gaussian.offset);
        let distances = squared_distances(whitened.as_slice().expect("standard layout"), &gaussian.centre);
        distances.into_iter().map(move |distance| offset - 0.5 * distance)
    };
    classes.iter().flat_map(of_class).collect()
}

impl Predictor for QdaModel {
    fn score(&self, rows: BlockView) -> Probabilities {
        self.tempering.probabilities(likelihoods(&self.classes, self.encoder.encode(rows).view()))
    }

    fn row_cost(&self) -> f64 {
        self.encoder.row_cost() + self.classes.len() as f64 * (150.0 + 0.12 * self.encoder.width().pow(2) as f64)
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        let width = self.encoder.width();
        let is_sound = |class: &Gaussian| class.whitening.dim() == (width, width) && class.centre.len() == width;
        Damaged::unless(
            self.encoder.fits(features.len()) && self.classes.iter().all(is_sound),
            "covariances and features",
        )?;
        Damaged::unless(self.classes.len() == classes, "covariances and classes")?;
        self.tempering.check(classes)
    }

    fn bytes(&self) -> usize {
        self.encoder.bytes() + size_of::<f32>() * self.classes.len() * (self.encoder.width() + 1).pow(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learners::testing::Sample;

    #[test]
    fn likelihoods_match_the_closed_form_in_two_dimensions() {
        let sample = Sample::blobs(900, 2, 2);
        let model = Qda { pooling: 0.25, shrinkage: 0.1, ..Qda::default() }.fit(&sample.problem()).unwrap();
        let of_class = |class: u32| {
            let rows: Vec<u32> =
                sample.train.iter().copied().filter(|&row| sample.labels[row as usize] == class).collect();
            let points = model.encoder.encode_frame(&sample.frame, &rows);
            let mean = points.mean_axis(Axis(0)).unwrap();
            (rows.len() as f32, (&points - &mean).t().dot(&(&points - &mean)), mean)
        };
        let pooled = (of_class(0).1 + of_class(1).1) / 600.0;
        let (count, products, mean) = of_class(1);
        let mixed = (products + &pooled) / (count + 1.0) * 0.75 + &pooled * 0.25;
        let c = mixed * 0.9 + Array2::from_diag(&pooled.diag()) * 0.1;
        let determinant = c[(0, 0)] * c[(1, 1)] - c[(0, 1)].powi(2);
        let found = likelihoods(&model.classes, model.encoder.encode_frame(&sample.frame, &sample.test).view());
        for (x, found) in
            (model.encoder.encode_frame(&sample.frame, &sample.test) - mean).rows().into_iter().zip(&found[300..])
        {
            let distance =
                (x[0] * x[0] * c[(1, 1)] - 2.0 * x[0] * x[1] * c[(0, 1)] + x[1] * x[1] * c[(0, 0)]) / determinant;
            assert!((found - ((count / 600.0).ln() - 0.5 * (determinant.ln() + distance))).abs() < 1e-3);
        }
    }

    #[test]
    fn memorised_noise_gives_no_confidence() {
        let mut sample = Sample::blobs(450, 60, 2);
        sample.labels.rotate_left(1);
        for pooling in [0.0, 0.5, 1.0] {
            let model = Qda { pooling, shrinkage: 0.0, ..Qda::default() }.fit(&sample.problem()).unwrap();
            let predicted = model.predict(sample.frame.matrix(&sample.test).view());
            assert!(predicted.class(0).iter().map(|p| (p - 0.5).abs()).sum::<f32>() / 150.0 < 0.08, "{pooling}");
        }
    }
}
