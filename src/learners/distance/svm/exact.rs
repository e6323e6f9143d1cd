//! The exact fit: a machine for each pair of classes, each calibrated on decisions for rows
//! that it has not seen, and for more than two classes a last calibration of their coupled scores.

use ndarray::Array2;

use super::Svm;
use super::gram::Gram;
use super::kernel::Kernel;
use super::model::{Group, Solution, class_pairs, couple, finish_coupling};
use super::smo::{PARTS, Pair, Solver};
use crate::compute::vector::add_scaled;
use crate::compute::{Interrupted, vectorised};
use crate::features::PointEncoder;
use crate::learners::strata::Strata;
use crate::learners::{Calibration, Problem};

pub fn fit(settings: &Svm, kernel: Kernel, encoder: &PointEncoder, problem: &Problem) -> Result<Solution, Interrupted> {
    let strata = Strata::of(problem);
    let gram = Gram::new(problem, &strata.rows, settings.inputs(), encoder, kernel)?;
    let pairs: Vec<Pair> = class_pairs(problem.classes)
        .map(|classes| Pair { gram: &gram, spans: classes.map(|class| strata.span(class)) })
        .collect();
    let parts = problem.inner_folds_of(&strata.rows, PARTS);
    let machines = problem.try_map(pairs.len(), |index| {
        let pair = &pairs[index];
        calibrated_machine(pair, &pair.select(&strata.weights), &pair.select(&parts), settings.c, problem)
    })?;
    let calibration =
        (problem.classes > 2).then(|| calibrate_coupling(&pairs, &machines, &strata, problem)).transpose()?;
    let (vectors, groups) = group_by_class(&machines, &strata);
    let biases = machines.iter().map(|machine| machine.bias).collect();
    Ok(Solution { points: gram.points(&vectors), groups, biases, is_pairwise: problem.classes > 2, calibration })
}

/// Outputs the log odds of a pair's second class.
#[derive(Debug)]
struct Machine {
    coefficients: Vec<f32>,
    bias: f32,
    /// For each row of the pair, as if it had not been seen.
    decisions: Vec<f32>,
}

fn calibrated_machine(
    pair: &Pair,
    weights: &[f32],
    parts: &[u32],
    c: f32,
    problem: &Problem,
) -> Result<Machine, Interrupted> {
    let solver = Solver::solve(pair, weights.iter().map(|weight| c * weight).collect(), problem.stop)?;
    let (mut decisions, mut bias) = (solver.unseen_decisions(parts, problem.stop)?, [solver.bias()]);
    let labels: Vec<u32> = (0..pair.len()).map(|at| u32::from(pair.label(at) > 0.0)).collect();
    let platt = Calibration::fit(&decisions, &labels, weights, 2);
    platt.rescale(&mut decisions);
    platt.rescale(&mut bias);
    let coefficients = solver.coefficients.iter().map(|coefficient| coefficient * platt.slope()).collect();
    Ok(Machine { coefficients, bias: bias[0], decisions })
}

fn calibrate_coupling(
    pairs: &[Pair],
    machines: &[Machine],
    strata: &Strata,
    problem: &Problem,
) -> Result<Calibration, Interrupted> {
    let rows = strata.rows.len();
    let mut scores = vec![0.0; problem.classes * rows];
    for ((pair, machine), classes) in pairs.iter().zip(machines).zip(class_pairs(problem.classes)) {
        problem.stop.check()?;
        couple(&unseen_decisions(pair, machine, rows), classes, &mut scores);
    }
    finish_coupling(&mut scores);
    Ok(Calibration::fit(&scores, &strata.labels(), &strata.weights, problem.classes))
}

vectorised! {
    /// A decision for every training row, from a machine that has not seen that row.
    fn unseen_decisions(pair: &Pair, machine: &Machine, rows: usize) -> Vec<f32> {
        let mut decisions = vec![machine.bias; rows];
        for (at, &coefficient) in machine.coefficients.iter().enumerate() {
            if coefficient != 0.0 {
                add_scaled(&mut decisions, coefficient, pair.gram.row(pair.row(at)));
            }
        }
        for (at, &decision) in machine.decisions.iter().enumerate() {
            decisions[pair.row(at)] = decision;
        }
        decisions
    }
}

/// The rows that any machine rests on, and for each class their coefficients in its machines.
fn group_by_class(machines: &[Machine], strata: &Strata) -> (Vec<usize>, Vec<Group>) {
    let mut shares: Vec<Vec<(u32, &[f32])>> = vec![Vec::new(); strata.classes()];
    for ((output, machine), [first, second]) in (0..).zip(machines).zip(class_pairs(strata.classes())) {
        let (of_first, of_second) = machine.coefficients.split_at(strata.span(first).len());
        shares[first].push((output, of_first));
        shares[second].push((output, of_second));
    }
    let mut vectors = Vec::new();
    let groups = shares.iter().enumerate().map(|(class, shares)| {
        let span = strata.span(class);
        let kept: Vec<usize> = (0..span.len()).filter(|&at| shares.iter().any(|share| share.1[at] != 0.0)).collect();
        vectors.extend(kept.iter().map(|at| span.start + at));
        Group {
            outputs: shares.iter().map(|share| share.0).collect(),
            coefficients: Array2::from_shape_fn((shares.len(), kept.len()), |(share, at)| shares[share].1[kept[at]]),
        }
    });
    let groups = groups.collect();
    (vectors, groups)
}
