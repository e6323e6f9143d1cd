//! Nearest neighbours by brute force. Votes are weighted by row and by distance, and smoothed
//! towards the class shares so that no probability is 0.

use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, aview1};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::nearest::{Neighbour, nearest};
use super::references::{References, TILE};
use crate::compute::vector::{exp, ln};
use crate::compute::{Interrupted, Seed, vectorised};
use crate::features::{BlockView, FeatureKind, PointEncoder, PointSettings, Scaling};
use crate::learners::strata::Strata;
use crate::learners::{Calibration, Damaged, Dimension, FitError, Learner, Predictor, Problem, Shape, Work, inputs};
use crate::metrics::Probabilities;

const BLOCK_ROWS: usize = 2 * TILE;
/// Added to each squared distance, as a share of the farthest neighbour's, so that an exact match
/// does not take every vote.
const SOFTENING: f32 = 0.05;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Knn {
    /// How many of the nearest rows vote.
    pub neighbours: usize,
    /// A vote counts 1 / distance to this power. With 0 all count the same.
    pub distance_power: f32,
    /// How many more votes are cast in the shares of the classes.
    pub smoothing: f32,
    /// Each column is stretched by the spread of its class means, to this power. With 0 all count the same.
    pub relevance: f32,
    /// Whether the shares of the votes are calibrated, on training rows without their own or their group's votes.
    pub calibrated: bool,
    /// How numbers are scaled.
    pub scaling: Scaling,
    /// How many principal components to measure distances in, up to 48. With 0, all columns.
    pub components: usize,
}

impl Default for Knn {
    fn default() -> Self {
        Self {
            neighbours: 25,
            distance_power: 2.0,
            smoothing: 1.0,
            relevance: 0.5,
            calibrated: true,
            scaling: Scaling::Standard,
            components: 0,
        }
    }
}

impl Knn {
    fn inputs(&self) -> PointSettings {
        PointSettings { scaling: self.scaling, components: self.components }
    }
}

/// More rows are thinned to this many, which holds a batch of predictions to about 30 ms.
fn most_rows(width: usize) -> usize {
    (5_000_000 / (width + 24)).min(65_536)
}

fn calibration_rows(classes: usize) -> usize {
    (24 * classes).max(512)
}

impl Learner for Knn {
    type Model = KnnModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let most = (4 * shape.rows.isqrt()).clamp(5, 300);
        let mut space = vec![
            Dimension::whole("neighbours", (most / 20).max(5), most).log(),
            Dimension::real("distance_power", 0.0, 6.0),
            Dimension::real("smoothing", 0.1, 3.0).log(),
            Dimension::options("relevance", [0.0, 0.25, 0.5, 0.75, 1.0]),
        ];
        space.extend(inputs::space(shape));
        space
    }

    fn cost(&self, shape: &Shape) -> Work {
        let points = inputs::Outline::new(shape, self.inputs());
        let stored = shape.rows.min(most_rows(points.width as usize)) as f64;
        let selection = 80.0 * (self.neighbours as f64).min(stored) + 500.0;
        let predict_row = points.encode_row + selection + stored * (0.3 + points.filled / 30.0);
        let calibration =
            if self.calibrated { stored.min(calibration_rows(shape.classes) as f64) * predict_row } else { 0.0 };
        Work {
            fit: points.fit + calibration + 5.0 * shape.rows as f64 + stored * (40.0 + 2.0 * points.encode_row),
            predict_row,
        }
    }

    fn fit(&self, problem: &Problem) -> Result<KnnModel, FitError> {
        let encoder = inputs::encoder(problem, self.inputs())?;
        let strata = Strata::of(problem).thinned(most_rows(encoder.width()));
        let (rows, weights) = in_shuffled_runs(&strata, problem.seed);
        let mut model = KnnModel {
            stretches: stretches(problem, &encoder, strata, self.relevance)?,
            points: References::with_room(rows.len(), encoder.width()),
            labels: problem.labels_of(&rows),
            weights,
            neighbours: self.neighbours.clamp(1, rows.len()),
            distance_power: self.distance_power.max(0.0),
            prior_votes: problem.priors().iter().map(|prior| prior * self.smoothing.max(1e-3)).collect(),
            calibration: None,
            encoder,
        };
        for rows in rows.chunks(BLOCK_ROWS) {
            problem.stop.check()?;
            model.points.extend(model.stretch(model.encoder.encode_frame(problem.frame, rows)).view());
        }
        model.calibration = self.calibrated.then(|| model.calibrate(problem, &rows)).transpose()?;
        Ok(model)
    }
}

/// Of equally near rows the first ones vote, so their order must follow neither the class nor
/// the file. Short runs stay together, because they are read much faster.
fn in_shuffled_runs(strata: &Strata, seed: Seed) -> (Vec<u32>, Vec<f32>) {
    let mut rows: Vec<(u32, f32)> = strata.rows.iter().copied().zip(strata.weights.iter().copied()).collect();
    rows.sort_by_key(|&(row, _)| row);
    let mut runs: Vec<&[(u32, f32)]> = rows.chunks(16).collect();
    runs.shuffle(&mut seed.generator());
    runs.concat().into_iter().unzip()
}

/// What each coordinate is multiplied by: at most 1, and never 0.
fn stretches(
    problem: &Problem,
    encoder: &PointEncoder,
    strata: Strata,
    relevance: f32,
) -> Result<Vec<f32>, Interrupted> {
    if relevance <= 0.0 {
        return Ok(vec![1.0; encoder.width()]);
    }
    let strata = strata.thinned((1 << 22) / problem.frame.features().len().max(encoder.width()));
    let sums = problem.try_map(problem.classes, |class| {
        let (points, weights) = (
            encoder.encode_frame(problem.frame, &strata.rows[strata.span(class)]),
            &strata.weights[strata.span(class)],
        );
        let mut sum = Array1::zeros(encoder.width());
        points.rows().into_iter().zip(weights).for_each(|(point, &weight)| sum.scaled_add(weight, &point));
        Ok((sum, weights.iter().sum::<f32>().max(1e-30)))
    })?;
    let zeros = Array1::<f32>::zeros(encoder.width());
    let mean = sums.iter().fold(zeros.clone(), |total, (sum, _)| total + sum) / strata.weights.iter().sum::<f32>();
    let variances = sums.iter().fold(zeros, |total, (sum, weight)| total + (sum / *weight - &mean).pow2() * *weight);
    let largest = variances.iter().copied().fold(1e-30, f32::max);
    Ok(variances.iter().map(|variance| (0.99 * variance / largest + 0.01).powf(relevance / 2.0)).collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnnModel {
    encoder: Arc<PointEncoder>,
    stretches: Vec<f32>,
    points: References,
    labels: Vec<u32>,
    weights: Vec<f32>,
    neighbours: usize,
    distance_power: f32,
    prior_votes: Vec<f32>,
    calibration: Option<Calibration>,
}

impl KnnModel {
    fn stretch(&self, points: Array2<f32>) -> Array2<f32> {
        points * aview1(&self.stretches).insert_axis(Axis(0))
    }

    fn shares(&self, neighbourhoods: &[Vec<Neighbour>]) -> Probabilities {
        let classes = self.prior_votes.len();
        let mut votes = vec![0.0; neighbourhoods.len() * classes];
        for (neighbours, votes) in neighbourhoods.iter().zip(votes.chunks_exact_mut(classes)) {
            vote(self, neighbours, votes);
        }
        Probabilities::from_rows(&votes, classes)
    }

    /// `rows` are the frame's rows behind the stored points.
    fn calibrate(&self, problem: &Problem, rows: &[u32]) -> Result<Calibration, Interrupted> {
        let every_point: Vec<u32> = (0..rows.len() as u32).collect();
        let sample = Strata::new(&every_point, &self.labels, &self.weights, problem.classes)
            .thinned(calibration_rows(problem.classes));
        let blocks: Vec<&[u32]> = sample.rows.chunks(BLOCK_ROWS).collect();
        let unit = |row: u32| problem.groups.map_or(row, |groups| groups[row as usize]);
        let neighbourhoods = problem.try_map(blocks.len(), |index| {
            let own: Vec<u32> = blocks[index].iter().map(|&point| rows[point as usize]).collect();
            let points = self.stretch(self.encoder.encode_frame(problem.frame, &own));
            let is_stranger = |point: usize, stored: usize| unit(own[point]) != unit(rows[stored]);
            Ok(nearest(&self.points, points.view(), self.neighbours, is_stranger))
        })?;
        Ok(Calibration::fit(
            &logits(&self.shares(&neighbourhoods.concat())),
            &sample.labels(),
            &sample.weights,
            problem.classes,
        ))
    }
}

impl Predictor for KnnModel {
    fn score(&self, rows: BlockView) -> Probabilities {
        let points = self.stretch(self.encoder.encode(rows));
        let shares = self.shares(&nearest(&self.points, points.view(), self.neighbours, |_, _| true));
        match &self.calibration {
            Some(calibration) => calibration.probabilities(logits(&shares)),
            None => shares,
        }
    }

    fn row_cost(&self) -> f64 {
        self.encoder.row_cost()
            + self.points.row_cost()
            + 500.0
            + 0.4 * self.points.len() as f64
            + 80.0 * self.neighbours as f64
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        let (count, width) = (self.points.len(), self.encoder.width());
        let is_as_wide = self.points.width() == width && self.stretches.len() == width;
        Damaged::unless(self.encoder.fits(features.len()) && is_as_wide, "points and features")?;
        Damaged::unless(self.labels.len() == count && self.weights.len() == count, "points and labels")?;
        Damaged::unless((1..=count).contains(&self.neighbours), "points and neighbours")?;
        let is_known = |&label: &u32| (label as usize) < classes;
        Damaged::unless(self.prior_votes.len() == classes && self.labels.iter().all(is_known), "labels and classes")?;
        self.calibration.as_ref().map_or(Ok(()), |calibration| calibration.check(classes))
    }

    fn bytes(&self) -> usize {
        self.encoder.bytes() + self.points.bytes() + size_of::<f32>() * (2 * self.labels.len() + self.stretches.len())
    }
}

/// The scores that give these probabilities.
fn logits(shares: &Probabilities) -> Vec<f32> {
    if shares.classes() > 2 {
        return shares.values().iter().map(|share| share.ln()).collect();
    }
    shares.class(1).iter().zip(shares.class(0)).map(|(second, first)| (second / first).ln()).collect()
}

vectorised! {
    /// The neighbours' votes are scaled to add up to their number, before the prior's are added.
    fn vote(model: &KnnModel, neighbours: &[Neighbour], votes: &mut [f32]) {
        let mut pulls: Vec<f32> = neighbours.iter().map(|neighbour| neighbour.squared_distance()).collect();
        let softening = SOFTENING * neighbours.iter().max().map_or(0.0, |farthest| farthest.squared_distance()) + 1e-12;
        let closest = softening + neighbours.iter().min().map_or(0.0, |closest| closest.squared_distance());
        for pull in &mut pulls {
            *pull = exp(-0.5 * model.distance_power * ln((*pull + softening) / closest));
        }
        for (neighbour, pull) in neighbours.iter().zip(pulls) {
            votes[model.labels[neighbour.index()] as usize] += pull * model.weights[neighbour.index()];
        }
        let scale = neighbours.len() as f32 / votes.iter().sum::<f32>().max(1e-30);
        for (vote, prior) in votes.iter_mut().zip(&model.prior_votes) {
            *vote = *vote * scale + prior;
        }
    }
}

#[cfg(test)]
mod tests {
    use smartcore::linalg::basic::matrix::DenseMatrix;
    use smartcore::neighbors::knn_classifier::{KNNClassifier, KNNClassifierParameters};

    use super::*;
    use crate::features::Feature;
    use crate::learners::testing::Sample;

    fn plain() -> Knn {
        Knn { relevance: 0.0, calibrated: false, ..Knn::default() }
    }

    #[test]
    fn relevance_finds_one_telling_column_among_many() {
        let blobs = Sample::blobs(900, 60, 2);
        let columns = blobs.frame.features().iter().enumerate().map(|(index, feature)| {
            let mut values = feature.values().to_vec();
            values.rotate_left(index);
            Feature::new(FeatureKind::Numeric, values)
        });
        let sample = Sample::new(columns.collect(), blobs.labels.clone(), 2);
        let accuracy = |relevance| sample.test_accuracy(&Knn { relevance, ..plain() }.fit(&sample.problem()).unwrap());
        assert!(accuracy(1.0) > accuracy(0.0) + 0.03, "{} against {}", accuracy(1.0), accuracy(0.0));
    }

    #[test]
    fn memorised_noise_gives_no_confidence() {
        let mut sample = Sample::blobs(900, 4, 2);
        sample.labels.rotate_left(1);
        let model = Knn { neighbours: 3, ..Knn::default() }.fit(&sample.problem()).unwrap();
        assert!(model.predict(sample.frame.matrix(&sample.test).view()).values().iter().all(|p| (p - 0.5).abs() < 0.1));
    }

    #[test]
    fn equal_votes_choose_the_class_that_smartcore_does() {
        let sample = Sample::blobs(900, 5, 2);
        let model =
            Knn { neighbours: 7, distance_power: 0.0, smoothing: 0.0, ..plain() }.fit(&sample.problem()).unwrap();
        let matrix = |rows: &[u32]| {
            let cells = model.encoder.encode_frame(&sample.frame, rows).into_iter().collect();
            DenseMatrix::<f32>::new(rows.len(), 5, cells, false).unwrap()
        };
        let labels = sample.problem().labels_of(&sample.train);
        let rival = KNNClassifier::fit(&matrix(&sample.train), &labels, KNNClassifierParameters::default().with_k(7));
        let found = model.predict(sample.frame.matrix(&sample.test).view());
        let chosen: Vec<u32> = found.class(1).iter().map(|&p| u32::from(p > 0.5)).collect();
        assert_eq!(chosen, rival.unwrap().predict(&matrix(&sample.test)).unwrap());
    }

    #[test]
    fn weighted_votes_match_a_plain_sort() {
        let mut sample = Sample::blobs(900, 3, 3);
        sample.weights = (0..900).map(|row| 0.5 + (row % 3) as f32 / 2.0).collect();
        let settings = Knn { neighbours: 12, distance_power: 3.0, smoothing: 2.0, ..plain() };
        let model = settings.fit(&sample.problem()).unwrap();
        let points = model.encoder.encode_frame(&sample.frame, &(0..900).collect::<Vec<_>>());
        let found = model.predict(sample.frame.matrix(&sample.test[..40]).view());
        for at in 0..40 {
            let distance = |row| (&points.row(row) - &points.row(600 + at)).pow2().sum();
            let mut near: Vec<(f32, usize)> = (0..600).map(|row| (distance(row), row)).collect();
            near.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut votes = [0.0; 3];
            for &(distance, row) in &near[..12] {
                votes[sample.labels[row] as usize] +=
                    sample.weights[row] * (distance + SOFTENING * near[11].0).powf(-1.5);
            }
            for (class, prior) in sample.problem().priors().iter().enumerate() {
                let wanted = (12.0 * votes[class] / votes.iter().sum::<f32>() + 2.0 * prior) / 14.0;
                assert!((found.get(at, class) - wanted).abs() < 1e-3);
            }
        }
    }
}
