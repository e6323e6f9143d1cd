//! Solves the primal problem on landmarks, for each class against the rest, by conjugate gradients:
//! minimise ½ βᵀGβ + ½ Σ C × max(0, 1 − y k·β)², where G holds the similarities among the landmarks
//! and k those of a row to them. A sample's Hessian preconditions it, so a few passes are enough.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, concatenate, s};

use crate::compute::matrix::{multiply_add, product};
use crate::compute::vector::{LANES, add_scaled, dot};
use crate::compute::{Cholesky, Interrupted, vectorised};
use crate::learners::units::Units;
use crate::learners::{Calibration, Objective, Problem};

pub const BLOCK_ROWS: usize = 512;
/// One of this many parts of the rows calibrates the fit on the others, and then joins them.
const PARTS: usize = 5;
/// With fewer groups one part could agree with its decisions by chance, so each is held out in turn.
const FEW_GROUPS: usize = 2000;
/// Added to G's diagonal, as a share of it, to outweigh the rounding of the similarities.
const JITTER: f32 = 1e-5;
const MOST_STEPS: usize = 30;
/// The descent ends with a step that lowers the objective by less than this share of it.
const TOLERANCE: f32 = 5e-4;

/// The rows are in a random order.
pub struct Task<'a> {
    /// A row of k for each training row, with a last column of ones for the bias.
    pub blocks: Vec<Array2<f32>>,
    pub rows: Vec<u32>,
    pub weights: Vec<f32>,
    pub c: f32,
    pub problem: &'a Problem<'a>,
}

/// Coordinates u in which the Hessian is near the identity. Vectors are rows, with β = u P.
struct Basis {
    /// P.
    to_coefficients: Array2<f32>,
    /// P G Pᵀ.
    penalty: Array2<f32>,
}

/// Each matrix has a row for each output.
struct Descent {
    position: Array2<f32>,
    /// ±1 for each training row.
    signs: Array2<f32>,
    /// 1 − y k·β for each training row.
    slacks: Array2<f32>,
}

impl Task<'_> {
    /// β, with a row for each output and the bias last, and the calibration of its decisions.
    pub fn solve(&self, among_landmarks: ArrayView2<f32>) -> Result<(Array2<f32>, Calibration), Interrupted> {
        let (rows, labels, classes) = (self.rows.len(), self.problem.labels_of(&self.rows), self.problem.classes);
        let outputs = Objective { classes }.outputs();
        let basis = self.basis(among_landmarks)?;
        let sign = |(output, row): (usize, usize)| {
            if labels[row] as usize == classes - outputs + output { 1.0 } else { -1.0 }
        };
        let mut descent = Descent {
            position: Array2::zeros((outputs, basis.penalty.nrows())),
            signs: Array2::from_shape_fn((outputs, rows), sign),
            slacks: Array2::ones((outputs, rows)),
        };
        let costs: Vec<f32> = self.weights.iter().map(|weight| self.c * weight).collect();
        let parts = self.problem.inner_folds_of(&self.rows, PARTS);
        let has_few_groups = self.problem.groups.is_some() && Units::of(self.problem).count() < FEW_GROUPS;
        let (mut unseen, mut held) = (vec![Vec::<f32>::new(); outputs], Vec::new());
        for part in 0..if has_few_groups { PARTS as u32 } else { 1 } {
            let own: Vec<usize> = (0..rows).filter(|&row| parts[row] == part).collect();
            let decisions = self.descend_without(&own, &basis, &costs, &mut descent)?;
            unseen
                .iter_mut()
                .zip(decisions.rows())
                .for_each(|(all, these)| all.extend(own.iter().map(|&row| these[row])));
            held.extend(own);
        }
        let (labels, weights): (Vec<_>, Vec<_>) = held.iter().map(|&row| (labels[row], self.weights[row])).unzip();
        let calibration = Calibration::fit(&unseen.concat(), &labels, &weights, classes);
        self.descend(&basis, &costs, &mut descent)?;
        Ok((product(descent.position.view(), basis.to_coefficients.view()), calibration))
    }

    /// Fits afresh on all rows but the `held` ones, and gives the decisions for every row.
    fn descend_without(
        &self,
        held: &[usize],
        basis: &Basis,
        costs: &[f32],
        descent: &mut Descent,
    ) -> Result<Array2<f32>, Interrupted> {
        // The same cost in all, so that this fit and the whole one are equally smooth and their decisions equally large.
        let raise = costs.len() as f32 / (costs.len() - held.len()).max(1) as f32;
        let mut costs: Vec<f32> = costs.iter().map(|cost| cost * raise).collect();
        held.iter().for_each(|&row| costs[row] = 0.0);
        descent.position.fill(0.0);
        descent.slacks.fill(1.0);
        self.descend(basis, &costs, descent)?;
        // Not from the slacks, whose rounding depends on the label and can pass for a signal.
        self.decisions(product(descent.position.view(), basis.to_coefficients.view()).view())
    }

    /// Whitens G first, because the Hessian in β is too ill-conditioned to sum in `f32`.
    fn basis(&self, among_landmarks: ArrayView2<f32>) -> Result<Basis, Interrupted> {
        let count = among_landmarks.nrows();
        let whitening = self.inverse_factor(count + 1, |i, j| match (j < count, i == j) {
            (true, true) => among_landmarks[(i, i)] + JITTER * (1.0 + among_landmarks[(i, i)].abs()),
            (true, false) => among_landmarks[(i, j)],
            // The bias is all but free.
            (false, is_bias) => 0.01 * f32::from(is_bias),
        })?;
        let sampled = (3 * count).div_ceil(BLOCK_ROWS).max(2).min(self.blocks.len());
        let sums = self.problem.try_map(sampled, |index| {
            let roots = aview1(&self.weights[index * BLOCK_ROWS..][..self.blocks[index].nrows()]).sqrt();
            let whitened = product(self.blocks[index].view(), whitening.t()) * roots.insert_axis(Axis(1));
            Ok(product(whitened.t(), whitened.view()))
        })?;
        let sum = add_up(sums);
        // About half of the rows end inside the margin, where they add to the Hessian.
        let scale = 0.5 * self.c * (self.blocks.len() as f32 / sampled as f32);
        let ridge = |i: usize| 1.0 + JITTER * scale * sum[(i, i)];
        let inner = self.inverse_factor(count + 1, |i, j| scale * sum[(i, j)] + if i == j { ridge(i) } else { 0.0 })?;
        let to_coefficients = product(inner.view(), whitening.view());
        self.problem.stop.check()?;
        Ok(Basis { to_coefficients, penalty: product(inner.view(), inner.t()) })
    }

    fn inverse_factor(&self, size: usize, entry: impl Fn(usize, usize) -> f32) -> Result<Array2<f32>, Interrupted> {
        self.problem.stop.check()?;
        let factor = Cholesky::new(size, f64::from(JITTER) / 2.0, |i, j| entry(i, j).into());
        self.problem.stop.check()?;
        // Products of far smaller values would be subnormal, which is slow.
        Ok(factor.inverse_factor().mapv(|value| if value.abs() < 1e-12 { 0.0 } else { value as f32 }))
    }

    /// Polak and Ribière's conjugate gradients with exact line searches, on all outputs side by side.
    fn descend(&self, basis: &Basis, costs: &[f32], descent: &mut Descent) -> Result<(), Interrupted> {
        let mut direction = Array2::zeros(descent.position.dim());
        let mut previous = direction.clone();
        for _ in 0..MOST_STEPS {
            let pull = product(descent.position.view(), basis.penalty.view());
            let mut gradient = pull.clone();
            multiply_add(self.loss_gradient(costs, descent)?.view(), basis.to_coefficients.t(), gradient.view_mut());
            conjugate(&mut direction, &gradient, &previous);
            let moves =
                self.decisions(product(direction.view(), basis.to_coefficients.view()).view())? * &descent.signs;
            let bends = row_dots(&product(direction.view(), basis.penalty.view()), &direction);
            let (slopes, falls) = (row_dots(&pull, &direction), row_dots(&gradient, &direction));
            let (mut gain, mut objective) = (0.0, row_dots(&pull, &descent.position).sum());
            for (output, (mut slacks, moves)) in descent.slacks.rows_mut().into_iter().zip(moves.rows()).enumerate() {
                let (slacks, moves) = (slacks.as_slice_mut().expect("a row"), moves.to_slice().expect("a row"));
                let (length, loss) = search_line(slacks, moves, costs, slopes[output], bends[output]);
                descent.position.row_mut(output).scaled_add(length, &direction.row(output));
                (gain, objective) = (gain - length * falls[output], objective + loss);
            }
            if gain <= TOLERANCE * objective {
                break;
            }
            previous = gradient;
        }
        Ok(())
    }

    /// With respect to β.
    fn loss_gradient(&self, costs: &[f32], descent: &Descent) -> Result<Array2<f32>, Interrupted> {
        let parts = self.problem.try_map(self.blocks.len(), |index| {
            let span = index * BLOCK_ROWS..index * BLOCK_ROWS + self.blocks[index].nrows();
            let slacks = descent.slacks.slice(s![.., span.clone()]).mapv(|slack| -slack.max(0.0));
            let errors = slacks * descent.signs.slice(s![.., span.clone()]) * aview1(&costs[span]);
            Ok(if errors.nrows() == 1 {
                mix_rows(&errors, &self.blocks[index])
            } else {
                product(errors.view(), self.blocks[index].view())
            })
        })?;
        Ok(add_up(parts))
    }

    /// k·β for each output and training row.
    fn decisions(&self, coefficients: ArrayView2<f32>) -> Result<Array2<f32>, Interrupted> {
        let columns = coefficients.t().as_standard_layout().into_owned();
        let parts = self.problem.try_map(self.blocks.len(), |index| {
            let block = &self.blocks[index];
            Ok(if columns.ncols() == 1 { dot_rows(block, &columns) } else { product(block.view(), columns.view()) })
        })?;
        let by_row =
            concatenate(Axis(0), &parts.iter().map(|part| part.view()).collect::<Vec<_>>()).expect("equally wide");
        Ok(by_row.t().as_standard_layout().into_owned())
    }
}

fn add_up(parts: Vec<Array2<f32>>) -> Array2<f32> {
    parts.into_iter().reduce(|sum, part| sum + part).expect("there is a block")
}

fn row_dots(a: &Array2<f32>, b: &Array2<f32>) -> Array1<f32> {
    (a * b).sum_axis(Axis(1))
}

fn conjugate(direction: &mut Array2<f32>, gradient: &Array2<f32>, previous: &Array2<f32>) {
    let (changes, sizes) = (row_dots(gradient, &(gradient - previous)), row_dots(previous, previous));
    for ((mut direction, change), size) in direction.rows_mut().into_iter().zip(changes).zip(sizes) {
        direction *= if size > 0.0 { (change / size).max(0.0) } else { 0.0 };
    }
    *direction -= gradient;
}

vectorised! {
    /// `scales × block` for one row of scales. It reads the block in order and skips the rows outside the margin.
    fn mix_rows(scales: &Array2<f32>, block: &Array2<f32>) -> Array2<f32> {
        let mut sum = vec![0.0; block.ncols()];
        for (&scale, row) in scales.iter().zip(block.as_slice().expect("standard layout").chunks_exact(block.ncols())) {
            if scale != 0.0 {
                add_scaled(&mut sum, scale, row);
            }
        }
        Array1::from(sum).insert_axis(Axis(0))
    }

    /// `block × column`.
    fn dot_rows(block: &Array2<f32>, column: &Array2<f32>) -> Array2<f32> {
        let (mut dots, column) = (Vec::with_capacity(block.nrows()), column.as_slice().expect("standard layout"));
        for row in block.as_slice().expect("standard layout").chunks_exact(block.ncols()) {
            dots.push(dot(row, column));
        }
        Array1::from(dots).insert_axis(Axis(1))
    }

    /// Takes the best step along a line, by Newton's method. A unit step lowers the slacks by `moves`;
    /// `slope` and `bend` are the penalty's derivatives. Gives the step's length and twice the loss after it.
    fn search_line(slacks: &mut [f32], moves: &[f32], costs: &[f32], slope: f32, bend: f32) -> (f32, f32) {
        let (mut length, mut loss) = (0.0, 0.0);
        for _ in 0..8 {
            let [mut firsts, mut seconds, mut losses] = [[0.0f32; LANES]; 3];
            for ((slacks, moves), costs) in slacks.chunks(LANES).zip(moves.chunks(LANES)).zip(costs.chunks(LANES)) {
                for (lane, ((slack, moved), &cost)) in slacks.iter().zip(moves).zip(costs).enumerate() {
                    let slack = slack - length * moved;
                    let cost = if slack > 0.0 { cost } else { 0.0 };
                    firsts[lane] += cost * slack * moved;
                    seconds[lane] += cost * moved * moved;
                    losses[lane] += cost * slack * slack;
                }
            }
            let change = (firsts.iter().sum::<f32>() - slope - length * bend) / (bend + seconds.iter().sum::<f32>()).max(1e-30);
            (length, loss) = (length + change, losses.iter().sum());
            if change.abs() <= 0.01 * length.abs() {
                break;
            }
        }
        add_scaled(slacks, -length, moves);
        (length, loss)
    }
}
