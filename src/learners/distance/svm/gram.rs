//! The kernel matrix of the training rows, filled a row at a time as the solver asks. On a small
//! frame the dot products beneath it are shared by all folds and all settings of the kernel.

use std::sync::{Arc, OnceLock};

use ndarray::{Array2, Axis, s};

use super::MOST_POINT_CELLS;
use super::kernel::Kernel;
use crate::compute::Interrupted;
use crate::features::{PointEncoder, PointSettings};
use crate::learners::Problem;
use crate::learners::distance::references::{Queries, References};

/// The dot products of this many rows take 64 MB.
const MOST_SHARED_ROWS: usize = 4096;
/// Points with more coordinates than this in all outgrow the cache, and are best read for many queries at once.
const CACHED_CELLS: usize = 1 << 20;

/// Points and their dot products. None of it depends on the target or on the kernel.
#[derive(Debug)]
struct Geometry {
    points: Array2<f32>,
    /// Laid out in a step of its own, so that a stop is heeded between the two.
    references: OnceLock<References>,
    /// Blocks of `block_rows` rows of dot products, made on first use. Empty when none are kept.
    blocks: Vec<OnceLock<Vec<f32>>>,
    block_rows: usize,
}

impl Geometry {
    fn new(points: Array2<f32>, is_shared: bool) -> Self {
        let block_rows = if points.len() > CACHED_CELLS { 48 } else { 1 };
        let blocks = if is_shared || block_rows > 1 { points.nrows().div_ceil(block_rows) } else { 0 };
        Self { references: OnceLock::new(), points, blocks: vec![OnceLock::new(); blocks], block_rows }
    }

    fn references(&self) -> &References {
        self.references.get_or_init(|| References::new(self.points.view()))
    }

    fn block(&self, index: usize) -> Vec<f32> {
        let (count, first) = (self.points.nrows(), index * self.block_rows);
        let queries = self.points.slice(s![first..count.min(first + self.block_rows), ..]);
        let mut dots = vec![0.0; queries.nrows() * count];
        self.references().dots(&Queries::new(queries), 0..count, &mut dots, count);
        dots
    }

    /// The dot products of one point with those at `places`, which are all points in order unless blocks are kept.
    fn dots(&self, point: usize, places: &[u32]) -> Vec<f32> {
        let (index, count) = (point / self.block_rows, self.points.nrows());
        let Some(block) = self.blocks.get(index) else { return self.block(point) };
        let dots = &block.get_or_init(|| self.block(index))[point % self.block_rows * count..][..count];
        places.iter().map(|&place| dots[place as usize]).collect()
    }
}

#[derive(Debug)]
pub struct Gram {
    geometry: Arc<Geometry>,
    /// Where each training row is among the geometry's points.
    places: Vec<u32>,
    kernel: Kernel,
    squares: Vec<f32>,
    pub diagonal: Vec<f32>,
    rows: Vec<OnceLock<Vec<f32>>>,
}

impl Gram {
    /// The matrix of `rows` in their order. `encoder` is the frame's shared one for `settings`.
    pub fn new(
        problem: &Problem,
        rows: &[u32],
        settings: PointSettings,
        encoder: &PointEncoder,
        kernel: Kernel,
    ) -> Result<Self, Interrupted> {
        let frame = problem.frame;
        let (all, width) = (frame.rows(), encoder.width());
        let in_order = |count: usize| (0..count as u32).collect::<Vec<_>>();
        let most_rows = MOST_SHARED_ROWS.min(MOST_POINT_CELLS / width);
        // The products of many narrow points are made again faster than they are fetched from memory.
        let (geometry, places) = if all <= most_rows.min(2 * rows.len()).min(1024 + 64 * width) {
            let make = || Geometry::new(encoder.encode_frame(frame, &in_order(all)), true);
            (frame.memo().get(settings.key(), size_of::<f32>() * all * (all + 2 * width), make), rows.to_vec())
        } else {
            (Arc::new(Geometry::new(encoder.encode_frame(frame, rows), false)), in_order(rows.len()))
        };
        problem.stop.check()?;
        let squares: Vec<f32> = places.iter().map(|&place| geometry.references().squares()[place as usize]).collect();
        Ok(Self {
            diagonal: kernel.diagonal(&squares),
            rows: vec![OnceLock::new(); rows.len()],
            geometry,
            places,
            kernel,
            squares,
        })
    }

    pub fn row(&self, row: usize) -> &[f32] {
        self.rows[row].get_or_init(|| {
            let mut values = self.geometry.dots(self.places[row] as usize, &self.places);
            self.kernel.apply(self.squares[row], &self.squares, &mut values);
            values
        })
    }

    /// Whether `row` costs nothing any more.
    pub fn has_row(&self, row: usize) -> bool {
        self.rows[row].get().is_some()
    }

    /// The coordinates of some of the rows.
    pub fn points(&self, rows: &[usize]) -> Array2<f32> {
        let mut points = Array2::zeros((rows.len(), self.geometry.points.ncols()));
        for (mut point, &row) in points.axis_iter_mut(Axis(0)).zip(rows) {
            point.assign(&self.geometry.points.row(self.places[row] as usize));
        }
        points
    }
}
