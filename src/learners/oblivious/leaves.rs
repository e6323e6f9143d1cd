//! Leaf values by Newton's method: each leaf minimises its rows' loss plus `l2 × value² / 2`.

use super::shard::Shard;
use super::{ObliviousGbdt, each};
use crate::compute::Interrupted;
use crate::learners::{Objective, Problem};

/// Where the curvature is tiny, a Newton step overshoots; none is longer than this.
const LONGEST_STEP: f32 = 5.0;

/// Finds the leaf values of a tree, output by output, and adds them to the shards' scores.
pub fn step<const WORDS: usize>(
    settings: &ObliviousGbdt,
    problem: &Problem,
    shards: &mut [Shard<WORDS>],
    depth: usize,
) -> Result<Vec<f32>, Interrupted> {
    let parallel = problem.threads > 1;
    let outputs = Objective { classes: problem.classes }.outputs();
    // Outputs move together, and twice the diagonal bounds the softmax's whole Hessian.
    let coupling = if outputs > 1 { 2.0 } else { 1.0 };
    let mut values = vec![0.0; outputs << depth];
    for step in 1..=settings.leaf_steps {
        let mut sums = vec![[0.0; 2]; values.len()];
        for part in each(parallel, shards, |shard| problem.stop.check().map(|()| shard.leaf_sums(1 << depth))) {
            sums.iter_mut().zip(part?).for_each(|(sum, part)| *sum = [sum[0] + part[0], sum[1] + part[1]]);
        }
        let shrinkage = if step == settings.leaf_steps { settings.learning_rate } else { 1.0 };
        let advance = |(value, [gradient, hessian]): (&mut f32, [f32; 2])| {
            let newton = -(gradient + settings.l2 * *value) / (coupling * hessian + settings.l2);
            let next = shrinkage * (*value + newton.clamp(-LONGEST_STEP, LONGEST_STEP));
            next - std::mem::replace(value, next)
        };
        let moves: Vec<f32> = values.iter_mut().zip(sums).map(advance).collect();
        each(parallel, shards, |shard| shard.shift(&moves));
    }
    Ok(values)
}
