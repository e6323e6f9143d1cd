//! The fit for large data, by Nyström's method: decisions are sums over a fixed number of
//! landmarks, which smartcore's k-means finds in a bounded sample.

use ndarray::{Array2, ArrayView2, Axis, s};
use rand::RngExt;
use smartcore::cluster::kmeans::{KMeans, KMeansParameters};
use smartcore::error::Failed;
use smartcore::linalg::basic::matrix::DenseMatrix;

use super::kernel::{Kernel, KernelKind};
use super::model::{Group, Solution};
use super::squared_hinge::{self, BLOCK_ROWS};
use super::{Svm, cells};
use crate::compute::Seed;
use crate::compute::matrix::product;
use crate::features::PointEncoder;
use crate::learners::distance::references::{Queries, References};
use crate::learners::strata::Strata;
use crate::learners::{FitError, Problem};

const ROWS_A_LANDMARK: usize = 4;
/// smartcore cannot be interrupted, so it gets one cell of at most this many rows at a time.
const CELL_ROWS: usize = 64;
/// Wider points are clustered by a random projection to this many coordinates.
const SKETCH_WIDTH: usize = 24;

/// More rows are thinned to this many, whose similarities to the landmarks and decisions take about 128 MB.
pub fn most_rows(landmarks: usize, classes: usize) -> usize {
    (1 << 25) / (landmarks.max(128) + 8 * classes)
}

pub fn fit(settings: &Svm, kernel: Kernel, encoder: &PointEncoder, problem: &Problem) -> Result<Solution, FitError> {
    let count = settings.landmarks();
    let (rows, weights) =
        Strata::of(problem).thinned(most_rows(count, problem.classes)).shuffled(problem.seed.named("order"));
    let points = if kernel.kind == KernelKind::Linear && encoder.width() <= count {
        // The axes span every linear function, so nothing is approximated.
        Array2::eye(encoder.width()) / kernel.gamma.sqrt()
    } else {
        choose(encoder.encode_frame(problem.frame, &rows[..rows.len().min(ROWS_A_LANDMARK * count)]).view(), problem)?
    };
    let landmarks = References::new(points.view());
    let chunks: Vec<&[u32]> = rows.chunks(BLOCK_ROWS).collect();
    let blocks = problem.try_map(chunks.len(), |index| {
        Ok(similarities(encoder.encode_frame(problem.frame, chunks[index]).view(), &landmarks, kernel))
    })?;
    let among_landmarks = similarities(points.view(), &landmarks, kernel);
    let task = squared_hinge::Task { blocks, rows, weights, c: settings.c, problem };
    let (coefficients, calibration) = task.solve(among_landmarks.view())?;
    let (biases, coefficients) = (coefficients.column(landmarks.len()), coefficients.slice(s![.., ..-1]));
    let group = Group {
        outputs: (0..biases.len() as u32).collect(),
        coefficients: coefficients.as_standard_layout().into_owned(),
    };
    Ok(Solution {
        points,
        groups: vec![group],
        biases: biases.to_vec(),
        is_pairwise: false,
        calibration: Some(calibration),
    })
}

/// A row for each point: its similarity to each landmark, and a 1 for the bias.
fn similarities(points: ArrayView2<f32>, landmarks: &References, kernel: Kernel) -> Array2<f32> {
    let (queries, count) = (Queries::new(points), landmarks.len());
    let mut block = Array2::ones((points.nrows(), count + 1));
    let cells = block.as_slice_mut().expect("standard layout");
    landmarks.dots(&queries, 0..count, cells, count + 1);
    for (row, &square) in cells.chunks_exact_mut(count + 1).zip(&queries.squares) {
        kernel.apply(square, landmarks.squares(), &mut row[..count]);
    }
    block
}

/// The means of clusters of about [`ROWS_A_LANDMARK`] rows of `sample`.
fn choose(sample: ArrayView2<f32>, problem: &Problem) -> Result<Array2<f32>, FitError> {
    let seed = problem.seed.named("landmarks");
    let sketch = sketch(sample, seed);
    let (values, width) = (sketch.as_slice().expect("standard layout"), sketch.ncols());
    let distance = |a: usize, b: usize| {
        values[a * width..][..width].iter().zip(&values[b * width..]).map(|(a, b)| (a - b) * (a - b)).sum()
    };
    let cells = cells::split((0..sample.nrows()).collect(), |cell| cell.len() <= CELL_ROWS, distance);
    let clusterings =
        problem.try_map(cells.len(), |index| Ok(cluster(sketch.view(), &cells[index], seed.at(index as u64))))?;
    let mut means = Array2::zeros((0, sample.ncols()));
    for clusters in clusterings {
        for members in clusters.map_err(|error| FitError::Failed(error.to_string()))? {
            if let Some(mean) = sample.select(Axis(0), &members).mean_axis(Axis(0)) {
                means.push_row(mean.view()).expect("as wide as the sample");
            }
        }
    }
    Ok(means)
}

fn sketch(sample: ArrayView2<f32>, seed: Seed) -> Array2<f32> {
    if sample.ncols() <= SKETCH_WIDTH {
        return sample.to_owned();
    }
    let mut random = seed.generator();
    product(
        sample,
        Array2::from_shape_simple_fn((sample.ncols(), SKETCH_WIDTH), || random.random_range(-1.0..1.0)).view(),
    )
}

/// The rows of `cell`, cluster by cluster. A cluster may be empty.
fn cluster(sketch: ArrayView2<f32>, cell: &[usize], seed: Seed) -> Result<Vec<Vec<usize>>, Failed> {
    let k = (cell.len() / ROWS_A_LANDMARK).max(2);
    let values = cell.iter().flat_map(|&row| sketch.row(row)).map(|&value| f64::from(value)).collect();
    let matrix = DenseMatrix::new(cell.len(), sketch.ncols(), values, false)?;
    let fitted =
        KMeans::<f64, u32, _, Vec<u32>>::fit(&matrix, KMeansParameters { k, max_iter: 2, seed: Some(seed.0) })?;
    let mut clusters = vec![Vec::new(); k];
    for (&row, cluster) in cell.iter().zip(fitted.predict(&matrix)?) {
        clusters[cluster as usize].push(row);
    }
    Ok(clusters)
}
