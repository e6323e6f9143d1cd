//! Principal components of a dense matrix, by smartcore. It cannot be interrupted, so it gets a
//! bounded sample, and wide data is first narrowed to the subspace that holds its variance.

use ndarray::{Array2, ArrayView2, Axis, aview1, s};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use smartcore::decomposition::pca::{PCA, PCAParameters};
use smartcore::error::Failed;
use smartcore::linalg::basic::arrays::Array as _;
use smartcore::linalg::basic::matrix::DenseMatrix;

use crate::compute::matrix::product;
use crate::compute::vector::{add_scaled, dot};
use crate::compute::{Seed, vectorised};

/// The subspace has this many more directions than are wanted, so that the last ones are found too.
const SPARE: usize = 8;
const POWER_STEPS: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Components {
    /// One unit vector a column, by falling variance.
    axes: Array2<f32>,
    /// Where the mean lies on each axis.
    centres: Vec<f32>,
}

impl Components {
    /// No fit gives more components.
    pub const MOST: usize = 48;

    /// How many rows a fit reads of data this wide. Callers need encode no more.
    pub fn sample_rows(width: usize) -> usize {
        ((1 << 20) / width.max(1)).clamp(64, 1024)
    }

    /// At most `count` components of `dense`, which has at least one row and one column.
    pub fn fit(dense: ArrayView2<f32>, count: usize) -> Result<Self, Failed> {
        let stride = dense.nrows().div_ceil(Self::sample_rows(dense.ncols()));
        let sample = dense.slice(s![..;stride, ..]);
        let mean = sample.sum_axis(Axis(0)) / sample.nrows() as f32;
        let centred = &sample - &mean;
        let count = count.clamp(1, Self::MOST).min(dense.ncols());
        let axes = if dense.ncols() <= count + SPARE {
            principal_axes(centred.view(), count)?
        } else {
            let basis = leading_subspace(centred.view(), count + SPARE);
            product(principal_axes(product(centred.view(), basis.t()).view(), count)?.view(), basis.view())
        };
        let axes = axes.t().as_standard_layout().into_owned();
        Ok(Self { centres: product(mean.view().insert_axis(Axis(0)), axes.view()).row(0).to_vec(), axes })
    }

    /// How many columns it writes.
    pub fn count(&self) -> usize {
        self.centres.len()
    }

    /// Whether `project` is safe on rows of this width.
    pub fn fits(&self, width: usize) -> bool {
        width > 0 && self.count() > 0 && self.axes.dim() == (width, self.count())
    }

    pub fn bytes(&self) -> usize {
        size_of::<f32>() * (self.axes.len() + self.centres.len())
    }

    pub fn project(&self, dense: ArrayView2<f32>) -> Array2<f32> {
        product(dense, self.axes.view()) - aview1(&self.centres)
    }
}

fn principal_axes(centred: ArrayView2<f32>, count: usize) -> Result<Array2<f32>, Failed> {
    let (rows, width) = centred.dim();
    let by_column = centred.t().iter().map(|&value| f64::from(value)).collect();
    let fitted =
        PCA::fit(&DenseMatrix::new(rows, width, by_column, true)?, PCAParameters::default().with_n_components(count))?;
    Ok(Array2::from_shape_fn((count, width), |(axis, column)| *fitted.components().get((column, axis)) as f32))
}

/// Orthonormal rows that nearly span the leading axes: subspace iteration from random mixes of the data.
fn leading_subspace(centred: ArrayView2<f32>, size: usize) -> Array2<f32> {
    let mut random = Seed(0).named("components").generator();
    let mixes = Array2::from_shape_simple_fn((size, centred.nrows()), || random.random_range(-1.0..1.0));
    let span = |mixes: Array2<f32>| {
        let mut basis = product(mixes.view(), centred);
        orthonormalise(basis.as_slice_mut().expect("standard layout"), centred.ncols());
        basis
    };
    (0..POWER_STEPS).fold(span(mixes), |basis, _| span(product(centred, basis.t()).reversed_axes()))
}

vectorised! {
    /// Gram–Schmidt, twice over for accuracy. A row that adds no direction becomes 0.
    fn orthonormalise(rows: &mut [f32], width: usize) {
        for start in (0..rows.len()).step_by(width) {
            let (done, rest) = rows.split_at_mut(start);
            let row = &mut rest[..width];
            let before = dot(row, row);
            for other in done.chunks_exact(width).chain(done.chunks_exact(width)) {
                add_scaled(row, -dot(row, other), other);
            }
            let after = dot(row, row);
            let scale = if after > 1e-10 * before { after.sqrt().recip() } else { 0.0 };
            row.iter_mut().for_each(|value| *value *= scale);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand_distr::StandardNormal;

    use super::*;

    #[test]
    fn planted_axes_are_found_in_narrow_and_wide_data() {
        for width in [6, 300] {
            let mut random = Seed(1).generator();
            let mut normal = || random.sample::<f32, _>(StandardNormal);
            let hidden = Array2::from_shape_fn((3000, 2), |(_, axis)| normal() * [9.0, 3.0][axis]);
            let sign = |axis: usize, column: usize| if axis == 1 && column % 2 == 1 { -1.0 } else { 1.0 };
            let planted =
                Array2::from_shape_fn((2, width), |(axis, column)| sign(axis, column) / (width as f32).sqrt());
            let dense = hidden.dot(&planted).mapv(|value| 5.0 + value + 0.1 * normal());
            let components = Components::fit(dense.view(), 2).unwrap();
            assert!(components.fits(width) && !components.fits(width + 1));
            let projected = components.project(dense.view());
            for axis in 0..2 {
                let (found, wanted) = (projected.column(axis), hidden.column(axis));
                assert!((found.dot(&wanted).abs() / wanted.dot(&wanted) - 1.0).abs() < 0.02);
                assert!(found.mean().unwrap().abs() < 0.6);
            }
        }
    }

    #[test]
    fn one_row_or_constant_columns_project_to_zero() {
        for shape in [(1, 3), (1, 40), (50, 3), (50, 40)] {
            let dense = Array2::from_elem(shape, 2.0);
            let projected = Components::fit(dense.view(), 5).unwrap().project(dense.view());
            assert!(projected.iter().all(|value| value.abs() < 1e-5));
        }
    }
}
