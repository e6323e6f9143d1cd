//! The factor L of a symmetric matrix A = L Lᵀ, and the solves that it gives. A direction in
//! which A is not positive is left out, so singular and indefinite matrices give finite answers.

use std::ops::Range;

use ndarray::Array2;

use super::vectorised;

#[derive(Debug)]
pub struct Cholesky {
    /// Lᵀ, row by row. Only the part above the diagonal is read.
    upper: Vec<f64>,
    /// 1 / Lᵢᵢ, or 0 for a direction that was left out.
    inverse_pivots: Vec<f64>,
}

impl Cholesky {
    /// Reads `entry(i, j)` for i ≤ j. A direction is left out when what remains of its diagonal
    /// entry is not above `floor`.
    pub fn new(size: usize, floor: f64, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut upper = vec![0.0; size * size];
        for row in 0..size {
            for (column, cell) in (row..).zip(&mut upper[row * size + row..(row + 1) * size]) {
                *cell = entry(row, column);
            }
        }
        let mut inverse_pivots = vec![0.0; size];
        factorise(&mut upper, &mut inverse_pivots, floor);
        Self { upper, inverse_pivots }
    }

    /// Of the directions that were kept.
    pub fn ln_determinant(&self) -> f64 {
        self.inverse_pivots.iter().filter(|&&inverse| inverse > 0.0).map(|inverse| -2.0 * inverse.ln()).sum()
    }

    /// L⁻¹ B.
    pub fn forward(&self, mut right: Array2<f64>) -> Array2<f64> {
        let width = right.ncols();
        forward(self, right.as_slice_mut().expect("standard layout"), width, false);
        right
    }

    /// L⁻¹: it turns vectors of covariance A into vectors of covariance I.
    pub fn inverse_factor(&self) -> Array2<f64> {
        let size = self.inverse_pivots.len();
        let mut inverse = Array2::eye(size);
        forward(self, inverse.as_slice_mut().expect("standard layout"), size, true);
        inverse
    }

    /// A⁻¹ b.
    pub fn solve(&self, mut right: Vec<f64>) -> Vec<f64> {
        let size = right.len();
        forward(self, &mut right, 1, false);
        for row in (0..size).rev() {
            let known: f64 = (row + 1..size).map(|column| self.upper[row * size + column] * right[column]).sum();
            right[row] = (right[row] - known) * self.inverse_pivots[row];
        }
        right
    }
}

vectorised! {
    fn factorise(upper: &mut [f64], inverse_pivots: &mut [f64], floor: f64) {
        let size = inverse_pivots.len();
        for (row, inverse) in inverse_pivots.iter_mut().enumerate() {
            let (done, rest) = upper.split_at_mut(row * size);
            let target = &mut rest[row..size];
            eliminate(target, row, |above| done[above * size + row], |above| &done[above * size..][row..size]);
            *inverse = if target[0] > floor { target[0].sqrt().recip() } else { 0.0 };
            for cell in target {
                *cell *= *inverse;
            }
        }
    }

    fn forward(factor: &Cholesky, right: &mut [f64], width: usize, is_lower_triangular: bool) {
        let size = factor.inverse_pivots.len();
        for (row, inverse) in factor.inverse_pivots.iter().enumerate() {
            let columns: Range<usize> = 0..if is_lower_triangular { row + 1 } else { width };
            let (done, rest) = right.split_at_mut(row * width);
            let target = &mut rest[columns.clone()];
            eliminate(target, row, |above| factor.upper[above * size + row], |above| &done[above * width..][columns.clone()]);
            for cell in target {
                *cell *= inverse;
            }
        }
    }
}

/// `target −= Σ scale(k) × row(k)` over k < `count`, four rows to each pass over `target`.
#[inline(always)]
fn eliminate<'a>(target: &mut [f64], count: usize, scale: impl Fn(usize) -> f64, row: impl Fn(usize) -> &'a [f64]) {
    let whole = count - count % 4;
    for k in (0..whole).step_by(4) {
        let scales = [-scale(k), -scale(k + 1), -scale(k + 2), -scale(k + 3)];
        for ((((cell, a), b), c), d) in target.iter_mut().zip(row(k)).zip(row(k + 1)).zip(row(k + 2)).zip(row(k + 3)) {
            *cell = d.mul_add(scales[3], c.mul_add(scales[2], b.mul_add(scales[1], a.mul_add(scales[0], *cell))));
        }
    }
    for k in whole..count {
        let scale = -scale(k);
        for (cell, value) in target.iter_mut().zip(row(k)) {
            *cell = value.mul_add(scale, *cell);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;

    #[test]
    fn the_factor_whitens_and_solves_at_every_size() {
        for size in 1..20 {
            let root = Array2::from_shape_fn((size, size), |(i, j)| ((i * 7 + j * j) as f64).sin());
            let matrix = root.dot(&root.t()) + Array2::<f64>::eye(size);
            let factor = Cholesky::new(size, 0.0, |i, j| matrix[(i, j)]);
            let whitened = factor.forward(matrix.clone()).dot(&factor.inverse_factor().t());
            assert!((whitened - Array2::<f64>::eye(size)).iter().all(|error| error.abs() < 1e-10));
            let answer = Array1::from_shape_fn(size, |i| i as f64 - 3.0);
            let found = factor.solve(matrix.dot(&answer).to_vec());
            assert!(found.iter().zip(&answer).all(|(a, b)| (a - b).abs() < 1e-9));
        }
    }

    #[test]
    fn a_repeated_direction_is_left_out() {
        let matrix = [[4.0, 4.0, 0.0], [4.0, 4.0, 0.0], [0.0, 0.0, 16.0]];
        let factor = Cholesky::new(3, 1e-12, |i, j| matrix[i][j]);
        assert_eq!(factor.solve(vec![8.0, 8.0, 16.0]), [2.0, 0.0, 1.0]);
        assert!((factor.ln_determinant() - 64f64.ln()).abs() < 1e-12);
    }
}
