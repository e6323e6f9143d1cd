//! Support vector machines: solved exactly while the kernel matrix is affordable, and on a basis of
//! landmarks above that. This file holds the settings, their space and their cost.

mod cells;
mod exact;
mod gram;
mod kernel;
mod landmarks;
mod model;
mod smo;
mod squared_hinge;

use serde::{Deserialize, Serialize};

use self::kernel::{Kernel, KernelKind};
use self::model::SvmModel;
use crate::features::{PointSettings, Scaling};
use crate::learners::{Dimension, FitError, Learner, Objective, Problem, Shape, Work, inputs};

/// Factorising their similarities cannot be interrupted, and takes about 30 ms at this size.
const MOST_LANDMARKS: usize = 768;
/// The exact fit holds at most this many coordinates, which take 32 MB.
const MOST_POINT_CELLS: usize = 1 << 23;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Svm {
    /// How two rows are compared.
    pub kernel: KernelKind,
    /// The price of a row inside the margin, which its weight multiplies.
    pub c: f32,
    /// How narrow the kernel is, as a multiple of 1 / the total variance of the inputs.
    pub gamma: f32,
    /// The degree of the polynomial and mixed kernels, from 1 to 8.
    pub degree: u32,
    /// The RBF kernel's share of the mixed one, from 0 to 1. The rest is polynomial.
    pub mix: f32,
    /// The size of the basis on data too large to solve exactly, up to 768.
    pub landmarks: usize,
    /// How numbers are scaled.
    pub scaling: Scaling,
    /// How many principal components to compare rows in, up to 48. With 0, all columns.
    pub components: usize,
}

impl Default for Svm {
    fn default() -> Self {
        Self {
            kernel: KernelKind::Rbf,
            c: 2.0,
            gamma: 1.0,
            degree: 3,
            mix: 0.5,
            landmarks: 384,
            scaling: Scaling::Standard,
            components: 0,
        }
    }
}

impl Svm {
    fn inputs(&self) -> PointSettings {
        PointSettings { scaling: self.scaling, components: self.components }
    }

    fn landmarks(&self) -> usize {
        self.landmarks.clamp(2, MOST_LANDMARKS)
    }
}

/// The kernel matrix takes at most 150 MB.
fn is_exact(shape: &Shape) -> bool {
    shape.rows <= 6144 && shape.rows * inputs::dense_width(shape) <= MOST_POINT_CELLS
}

impl Learner for Svm {
    type Model = SvmModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        use KernelKind::{Linear, Mixed, Polynomial, Rbf, Sigmoid};
        // In many dimensions all distances are alike, and a narrow kernel sees no neighbours.
        let narrowest = (120.0 / shape.features() as f64).clamp(3.0, 24.0);
        let mut space = vec![
            Dimension::options("kernel", [Rbf, Rbf, Rbf, Rbf, Rbf, Mixed, Mixed, Polynomial, Linear, Sigmoid]),
            Dimension::real("c", 0.2, if shape.rows < 2000 { 300.0 } else { 50.0 }).log(),
            Dimension::real("gamma", 0.05, narrowest).log(),
            Dimension::whole("degree", 2, 4),
            Dimension::real("mix", 0.0, 1.0),
        ];
        space.extend(inputs::space(shape));
        if !is_exact(shape) {
            space.push(Dimension::whole("landmarks", 128, MOST_LANDMARKS).log());
        }
        space
    }

    fn canonical(self) -> Self {
        let (default, kernel) = (Self::default(), self.kernel);
        Self {
            gamma: if kernel == KernelKind::Linear { default.gamma } else { self.gamma },
            degree: if matches!(kernel, KernelKind::Polynomial | KernelKind::Mixed) {
                self.degree
            } else {
                default.degree
            },
            mix: if kernel == KernelKind::Mixed { self.mix } else { default.mix },
            ..self
        }
    }

    fn cost(&self, shape: &Shape) -> Work {
        let points = inputs::Outline::new(shape, self.inputs());
        let per_kernel = 0.8 + points.filled / 25.0;
        let (rows, classes) = (shape.rows as f64, shape.classes as f64);
        let (fit, vectors, sums) = if is_exact(shape) {
            let per_entry = 1.5 + points.filled / 16.0 + 0.15 * f64::from(self.c).sqrt() + classes / 12.0;
            (rows * rows * per_entry + 1e4 * classes * classes, rows / 2.0, classes - 1.0)
        } else {
            let most = if self.kernel == KernelKind::Linear { points.width } else { f64::INFINITY };
            let (basis, outputs) =
                (most.min(self.landmarks() as f64), Objective { classes: shape.classes }.outputs() as f64);
            let rows = rows.min(landmarks::most_rows(self.landmarks(), shape.classes) as f64);
            (rows * basis * (per_kernel + 10.0 + 3.0 * outputs) + 0.4 * basis.powi(3) + 3e4 * basis, basis, outputs)
        };
        let vectors = if self.kernel == KernelKind::Linear { vectors.min(classes * classes) } else { vectors };
        Work {
            fit: points.fit + fit + rows.min(1e5) * (100.0 + points.encode_row),
            predict_row: points.encode_row
                + vectors * (per_kernel + sums / 8.0)
                + if is_exact(shape) { 12.0 * classes * sums } else { 12.0 * classes },
        }
    }

    fn fit(&self, problem: &Problem) -> Result<SvmModel, FitError> {
        if !(self.c > 0.0 && self.gamma > 0.0) {
            return Err(FitError::Failed("c and gamma must be positive".into()));
        }
        let encoder = inputs::encoder(problem, self.inputs())?;
        let kernel = Kernel::new(self, &encoder);
        let solution = if is_exact(&problem.shape()) {
            exact::fit(self, kernel, &encoder, problem)?
        } else {
            landmarks::fit(self, kernel, &encoder, problem)?
        };
        SvmModel::new(encoder, kernel, solution, problem.classes)
    }
}

#[cfg(test)]
mod tests;
