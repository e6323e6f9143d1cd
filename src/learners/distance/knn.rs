//! Nearest neighbours by brute force. Votes are weighted by row and by distance, and smoothed
//! towards the class shares so that no probability is 0.

use std::sync::Arc;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::references::{Queries, References, TILE};
use crate::compute::vector::{exp, ln};
use crate::compute::vectorised;
use crate::features::{FeatureKind, PointEncoder, PointSettings, Scaling};
use crate::learners::strata::Strata;
use crate::learners::{Damaged, Dimension, FitError, Learner, Predictor, Problem, Shape, Work, inputs};
use crate::metrics::Probabilities;

/// Distances are computed and scanned for this many stored points at a time, within the cache.
const STRIP: usize = 4 * TILE;
/// Added to each squared distance, as a share of the farthest neighbour's, so that an exact match does not take every vote.
const SOFTENING: f32 = 0.02;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Knn {
    /// How many of the nearest rows vote.
    pub neighbours: usize,
    /// A vote counts 1 / distance to this power. With 0 all count the same.
    pub distance_power: f32,
    /// How many more votes are cast in the shares of the classes.
    pub smoothing: f32,
    /// How numbers are scaled.
    pub scaling: Scaling,
    /// How many principal components to measure distances in, up to 48. With 0, all columns.
    pub components: usize,
}

impl Default for Knn {
    fn default() -> Self {
        Self { neighbours: 25, distance_power: 2.0, smoothing: 1.0, scaling: Scaling::Standard, components: 0 }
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

impl Learner for Knn {
    type Model = KnnModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let most = (4 * shape.rows.isqrt()).clamp(5, 300);
        let mut space = vec![
            Dimension::whole("neighbours", (most / 20).max(5), most).log(),
            Dimension::real("distance_power", 0.0, 6.0),
            Dimension::real("smoothing", 0.1, 3.0).log(),
        ];
        space.extend(inputs::space(shape));
        space
    }

    fn cost(&self, shape: &Shape) -> Work {
        let points = inputs::Outline::new(shape, self.inputs());
        let stored = shape.rows.min(most_rows(points.width as usize)) as f64;
        let selection = 60.0 * (self.neighbours as f64).min(stored) + 500.0;
        Work {
            fit: points.fit + 5.0 * shape.rows as f64 + stored * (15.0 + points.encode_row + 1.5 * points.width),
            predict_row: points.encode_row + selection + stored * (0.2 + points.filled / 30.0),
        }
    }

    fn fit(&self, problem: &Problem) -> Result<KnnModel, FitError> {
        let encoder = inputs::encoder(problem, self.inputs())?;
        // Of equally near rows the first ones vote, so their order must not follow the class.
        let (rows, weights) = Strata::of(problem).thinned(most_rows(encoder.width())).shuffled(problem.seed);
        let mut points = References::default();
        for rows in rows.chunks(STRIP) {
            problem.stop.check()?;
            points.extend(encoder.encode_frame(problem.frame, rows).view());
        }
        Ok(KnnModel {
            neighbours: self.neighbours.clamp(1, rows.len()),
            distance_power: self.distance_power.max(0.0),
            prior_votes: problem.priors().iter().map(|prior| prior * self.smoothing.max(1e-3)).collect(),
            labels: problem.labels_of(&rows),
            weights,
            points,
            encoder,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnnModel {
    encoder: Arc<PointEncoder>,
    points: References,
    labels: Vec<u32>,
    weights: Vec<f32>,
    neighbours: usize,
    distance_power: f32,
    prior_votes: Vec<f32>,
}

impl Predictor for KnnModel {
    fn predict(&self, rows: ArrayView2<f32>) -> Probabilities {
        let points = self.encoder.encode(rows);
        let queries = Queries::new(points.view());
        let mut nearest: Vec<Nearest> = (0..rows.nrows()).map(|_| Nearest::new(self.neighbours)).collect();
        let mut dots = vec![0.0; rows.nrows() * STRIP];
        for start in (0..self.points.len()).step_by(STRIP) {
            let span = start..self.points.len().min(start + STRIP);
            self.points.dots(&queries, span.clone(), &mut dots, STRIP);
            scan(&mut dots, &queries.squares, &self.points.squares()[span], start, &mut nearest);
        }
        let classes = self.prior_votes.len();
        let mut votes = vec![0.0; rows.nrows() * classes];
        for (nearest, votes) in nearest.iter_mut().zip(votes.chunks_exact_mut(classes)) {
            nearest.prune();
            vote(self, nearest, votes);
        }
        Probabilities::from_rows(&votes, classes)
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        Damaged::unless(
            self.encoder.fits(features.len()) && self.points.fits(self.encoder.width()),
            "points and features",
        )?;
        let count = self.points.len();
        Damaged::unless(self.labels.len() == count && self.weights.len() == count, "points and labels")?;
        Damaged::unless((1..=count).contains(&self.neighbours), "points and neighbours")?;
        let is_known = |&label: &u32| (label as usize) < classes;
        Damaged::unless(self.prior_votes.len() == classes && self.labels.iter().all(is_known), "labels and classes")
    }

    fn bytes(&self) -> usize {
        self.encoder.bytes() + self.points.bytes() + 8 * self.labels.len()
    }
}

/// The nearest points so far, and some that have since been overtaken.
#[derive(Debug)]
struct Nearest {
    wanted: usize,
    /// A squared distance's bits above a point's index: they sort by distance, and then by index.
    keys: Vec<u64>,
    /// The squared distance that a point must beat.
    bar: f32,
}

impl Nearest {
    fn new(wanted: usize) -> Self {
        Self { wanted, keys: Vec::with_capacity(2 * wanted + TILE), bar: f32::INFINITY }
    }

    fn prune(&mut self) {
        if self.keys.len() >= self.wanted {
            self.bar = distance_of(*self.keys.select_nth_unstable(self.wanted - 1).1);
            self.keys.truncate(self.wanted);
        }
    }
}

#[inline(always)]
fn distance_of(key: u64) -> f32 {
    f32::from_bits((key >> 32) as u32)
}

vectorised! {
    /// Offers each query the points of one strip, the first of which has index `first`.
    fn scan(dots: &mut [f32], query_squares: &[f32], squares: &[f32], first: usize, nearest: &mut [Nearest]) {
        const GROUP: usize = 32;
        for ((distances, query_square), nearest) in dots.chunks_exact_mut(STRIP).zip(query_squares).zip(nearest) {
            for (distance, square) in distances.iter_mut().zip(squares) {
                *distance = distance.mul_add(-2.0, square + query_square).abs();
            }
            distances[squares.len()..].fill(f32::INFINITY);
            for (index, group) in distances.as_chunks::<GROUP>().0.iter().enumerate() {
                let mut hits = 0u32;
                for (lane, &distance) in group.iter().enumerate() {
                    hits |= u32::from(distance < nearest.bar) << lane;
                }
                while hits != 0 {
                    let lane = hits.trailing_zeros() as usize;
                    nearest.keys.push(u64::from(group[lane].to_bits()) << 32 | (first + index * GROUP + lane) as u64);
                    hits &= hits - 1;
                }
                if nearest.keys.len() >= 2 * nearest.wanted {
                    nearest.prune();
                }
            }
        }
    }

    /// The neighbours' votes are scaled to add up to their number, before the prior's are added.
    fn vote(model: &KnnModel, nearest: &Nearest, votes: &mut [f32]) {
        let mut pulls: Vec<f32> = nearest.keys.iter().map(|&key| distance_of(key)).collect();
        let softening = SOFTENING * nearest.bar + 1e-12;
        let closest = pulls.iter().copied().fold(nearest.bar, f32::min) + softening;
        for pull in &mut pulls {
            *pull = exp(-0.5 * model.distance_power * ln((*pull + softening) / closest));
        }
        for (&key, pull) in nearest.keys.iter().zip(pulls) {
            let point = key as u32 as usize;
            votes[model.labels[point] as usize] += pull * model.weights[point];
        }
        let scale = nearest.keys.len() as f32 / votes.iter().sum::<f32>().max(1e-30);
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
    use crate::learners::testing::Sample;

    #[test]
    fn equal_votes_choose_the_class_that_smartcore_does() {
        let sample = Sample::blobs(900, 5, 2);
        let model = Knn { neighbours: 7, distance_power: 0.0, smoothing: 0.0, ..Knn::default() }
            .fit(&sample.problem())
            .unwrap();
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
        let settings = Knn { neighbours: 12, distance_power: 3.0, smoothing: 2.0, ..Knn::default() };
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
