//! Leaves by Newton's method: each minimises its rows' loss plus `l2 × value² / 2`. A linear leaf also
//! has a slope for each term, which is the rank of a number that the tree splits on.

use super::ObliviousGbdt;
use super::shard::{MOST_TERMS, Shard};
use crate::compute::vector::add_scaled;
use crate::compute::{Cholesky, Interrupted, map_parts};
use crate::learners::{Objective, Problem};

/// Where the curvature is tiny, a Newton step overshoots; none is longer than this.
const LONGEST_STEP: f32 = 5.0;
/// Slopes are penalised by this much more than values.
const SLOPE_L2: f32 = 2.0;

/// What the leaves of a tree depend on.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub leaves: usize,
    /// At most [`MOST_TERMS`], each with a value for every row of a column.
    pub terms: &'a [&'a [f32]],
}

/// Finds a tree's coefficients and adds the tree to the shards' scores. The values come first and then
/// each term's slopes, all output by output and leaf by leaf.
pub fn step<const WORDS: usize>(
    settings: &ObliviousGbdt,
    problem: &Problem,
    shards: &mut [Shard<WORDS>],
    layout: Layout,
) -> Result<Vec<f32>, Interrupted> {
    let outputs = Objective { classes: problem.classes }.outputs();
    // Outputs move together, and twice the diagonal bounds the softmax's whole Hessian.
    let newton = Newton { l2: settings.l2, coupling: if outputs > 1 { 2.0 } else { 1.0 } };
    let mut coefficients = vec![0.0; (1 + layout.terms.len()) * outputs * layout.leaves];
    for step in 1..=settings.leaf_steps {
        let sums = sum_over(problem, shards, layout)?;
        let mut moves = match layout.terms.len() {
            0 => newton.constant(&sums, &coefficients),
            terms => newton.linear(&sums, &coefficients, 1 + terms),
        };
        let shrinkage = if step == settings.leaf_steps { settings.learning_rate } else { 1.0 };
        for (coefficient, shift) in coefficients.iter_mut().zip(&mut moves) {
            let next = shrinkage * (*coefficient + shift.clamp(-LONGEST_STEP, LONGEST_STEP));
            *shift = next - std::mem::replace(coefficient, next);
        }
        shift(problem, shards, layout, &moves)?;
    }
    Ok(coefficients)
}

/// Adds a tree to the shards' scores.
pub fn shift<const WORDS: usize>(
    problem: &Problem,
    shards: &mut [Shard<WORDS>],
    layout: Layout,
    coefficients: &[f32],
) -> Result<(), Interrupted> {
    let shift = |shard: &mut Shard<WORDS>| problem.stop.check().map(|()| shard.shift(layout, coefficients));
    map_parts(problem.threads, shards, shift).into_iter().collect()
}

fn sum_over<const WORDS: usize>(
    problem: &Problem,
    shards: &mut [Shard<WORDS>],
    layout: Layout,
) -> Result<Vec<f32>, Interrupted> {
    // A few shards at a time, because a shard's sums can be larger than the shard.
    const SHARDS_AT_ONCE: usize = 32;
    let mut sums = Vec::new();
    for shards in shards.chunks_mut(SHARDS_AT_ONCE) {
        for part in map_parts(problem.threads, shards, |shard| problem.stop.check().map(|()| shard.leaf_sums(layout))) {
            let part = part?;
            sums.resize(part.len(), 0.0);
            add_scaled(&mut sums, 1.0, &part);
        }
    }
    Ok(sums)
}

struct Newton {
    l2: f32,
    coupling: f32,
}

impl Newton {
    fn constant(&self, sums: &[f32], values: &[f32]) -> Vec<f32> {
        let step = |([gradient, hessian], value): (&[f32; 2], &f32)| {
            -(gradient + self.l2 * value) / (self.coupling * hessian + self.l2)
        };
        sums.as_chunks().0.iter().zip(values).map(step).collect()
    }

    /// Solves a ridge regression with `size` coefficients for each output of each leaf.
    fn linear(&self, sums: &[f32], coefficients: &[f32], size: usize) -> Vec<f32> {
        let (mut steps, stride) = (vec![0.0; coefficients.len()], coefficients.len() / size);
        let penalty = |term: usize| if term == 0 { self.l2 } else { self.l2 + SLOPE_L2 };
        for (leaf, lines) in sums.as_chunks::<{ 1 + MOST_TERMS }>().0.chunks(1 + size).enumerate() {
            let (gradient, hessian) = (lines[0], &lines[1..]);
            if hessian[0][0] == 0.0 {
                continue;
            }
            let entry =
                |i: usize, j: usize| f64::from(self.coupling * hessian[i][j] + if i == j { penalty(i) } else { 0.0 });
            let descent =
                (0..size).map(|term| -f64::from(gradient[term] + penalty(term) * coefficients[term * stride + leaf]));
            let solution = Cholesky::new(size, 0.0, entry).solve(descent.collect());
            steps[leaf..].iter_mut().step_by(stride).zip(solution).for_each(|(step, solved)| *step = solved as f32);
        }
        steps
    }
}
