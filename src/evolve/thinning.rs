//! Which of its fold models each member of the winner serves with. A light member gains next to nothing from more
//! than one, and each costs as much as a heavy member's.

use std::time::Duration;

use super::assembly;
use crate::model::{FoldModel, Member};

/// How much variance the thinned ensemble may have beyond the whole one's, where a lone fold model has 1.
pub const TOLERATED_VARIANCE: f64 = 0.04;

/// The members with as few folds as leave at most the `tolerated` variance, or with as many as `budget` buys.
/// Their first folds are within it.
pub fn thin(members: &[Member], weights: &[f32], tolerated: f64, budget: Duration) -> Vec<Member> {
    let counts = fold_counts(members, weights, tolerated, budget);
    let cost =
        |at: usize, folds: &[usize]| FoldModel::joint_row_cost(folds.iter().map(|&fold| &members[at].folds[fold]));
    let mut taken: Vec<Vec<usize>> = counts.iter().map(|&count| (0..count).collect()).collect();
    let mut spent: Duration = taken.iter().enumerate().map(|(at, folds)| cost(at, folds)).sum();
    let mut heaviest_first: Vec<usize> = (0..members.len()).collect();
    heaviest_first.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    // Each member takes the folds that carry the least weight so far, so that all training rows count about equally.
    let mut loads = vec![0.0_f32; members[0].folds.len()];
    for at in heaviest_first {
        let mut lightest: Vec<usize> = (0..loads.len()).collect();
        lightest.sort_by(|&a, &b| loads[a].total_cmp(&loads[b]));
        lightest.truncate(counts[at]);
        lightest.sort_unstable();
        // Folds differ a little in cost, and the counts were paid for with the first ones.
        let instead = spent - cost(at, &taken[at]) + cost(at, &lightest);
        if instead <= budget {
            (taken[at], spent) = (lightest, instead);
        }
        taken[at].iter().for_each(|&fold| loads[fold] += weights[at] / counts[at] as f32);
    }
    members.iter().zip(taken).map(|(member, folds)| assembly::with_folds(member, &folds)).collect()
}

/// The mean of k of a member's K folds adds a variance of weight² × (1/k − 1/K), so the next fold goes to the member
/// for which it takes most off that for its cost.
fn fold_counts(members: &[Member], weights: &[f32], tolerated: f64, budget: Duration) -> Vec<usize> {
    let variance = |at: usize, count: usize| {
        f64::from(weights[at]).powi(2) * (1.0 / count as f64 - 1.0 / members[at].folds.len() as f64)
    };
    let mut counts = vec![1; members.len()];
    let mut left = budget.saturating_sub(members.iter().map(|member| member.folds[0].row_cost()).sum());
    while counts.iter().enumerate().map(|(at, &count)| variance(at, count)).sum::<f64>() > tolerated {
        let offer = |(at, &count): (usize, &usize)| {
            let cost = members[at].folds.get(count)?.further_row_cost();
            let worth = (variance(at, count) - variance(at, count + 1)) / (cost.as_nanos() + 1) as f64;
            (cost <= left).then_some((at, cost, worth))
        };
        let best = counts.iter().enumerate().filter_map(offer).max_by(|a, b| a.2.total_cmp(&b.2));
        let Some((at, cost, _)) = best else { break };
        (counts[at], left) = (counts[at] + 1, left - cost);
    }
    counts
}
