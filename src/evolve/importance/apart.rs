//! Importance away from a search, for a cheap model and rows that none of its members was trained on.

use std::ops::Range;

use rayon::prelude::*;

use super::draws::{Draw, Draws};
use super::probes::losses;
use super::{Column, FIRST_PROBES, report};
use crate::compute::Seed;
use crate::features::{Frame, RowBlock};
use crate::metrics::Truth;
use crate::model::{BLOCK_ROWS, Importance, Model};

/// For all columns together, in counted nanoseconds.
const WORK: f64 = 1e9;

/// `truth` is for the rows of `frame`.
pub fn measure_apart(model: &Model, frame: &Frame, truth: &Truth, widening: f64, seed: Seed) -> Importance {
    let (draws, spans) = (Draws::new(truth, widening, seed.named("importance")), model.encoder.spans());
    let mut is_read = vec![false; frame.features().len()];
    let folds = model.members.iter().flat_map(|member| member.folds.iter());
    folds.flat_map(|fold| fold.inputs.sources()).for_each(|feature| is_read[feature as usize] = true);
    let cost = model.row_cost().as_nanos() as f64;
    let probes = ((WORK / (2.0 * cost * spans.len() as f64)) as usize).max(FIRST_PROBES);
    let measure = |features: Range<usize>| {
        if !is_read[features.clone()].contains(&true) {
            return Column { features, cost: 0.0, reached: 0, rises: Vec::new(), estimate: None };
        }
        let values = |row: u32| features.clone().map(move |at| frame.features()[at].values()[row as usize].to_bits());
        let changes = |&draw: &u32| values(draws.get(draw).place).ne(values(draws.get(draw).donor));
        let changed: Vec<u32> = (0..draws.len() as u32).filter(changes).take(probes).collect();
        let reached = changed.get(probes - 1).map_or(draws.len(), |&last| last as usize + 1);
        let rises_of = |block: &[u32]| {
            rises(model, frame, truth, &features, &block.iter().map(|&draw| draws.get(draw)).collect::<Vec<_>>())
        };
        let rises: Vec<_> = changed.iter().copied().zip(changed.chunks(BLOCK_ROWS).flat_map(rises_of)).collect();
        Column { estimate: draws.mean(reached, &rises), features, cost, reached, rises }
    };
    report(&spans.into_par_iter().map(measure).collect::<Vec<_>>(), &draws, model)
}

/// How much each draw's loss rises when its `features` take its donor's values.
fn rises(model: &Model, frame: &Frame, truth: &Truth, features: &Range<usize>, draws: &[Draw]) -> Vec<f32> {
    let places: Vec<u32> = draws.iter().map(|draw| draw.place).collect();
    let mut matrix = frame.matrix(&places);
    let before = losses(&model.predict_block(RowBlock::of(matrix.view())), truth, &places);
    for (mut row, draw) in matrix.rows_mut().into_iter().zip(draws) {
        features.clone().for_each(|at| row[at] = frame.features()[at].values()[draw.donor as usize]);
    }
    let after = losses(&model.predict_block(RowBlock::of(matrix.view())), truth, &places);
    after.into_iter().zip(before).map(|(after, before)| after - before).collect()
}
