//! How a time limit is shared between the generations and what follows them: the final, the evaluation,
//! importance and saving.

use std::sync::Arc;
use std::time::Duration;

use super::baselines::LOGISTIC_SHARE;
use super::genes::Gene;
use super::genome::Genome;
use super::lab::Lab;
use super::settings::Resplit;
use super::{Params, importance};
use crate::learners::Family;

/// When the generations must end, and when the final between champions must. `cells` is rows × classes.
pub fn seconds_to_search(params: &Params, cells: usize) -> Option<[Duration; 2]> {
    let limit = params.time_limit_s?;
    let to_conclude = 0.03 + 4e-7 * cells as f64 / if params.folds == 1 { 10.0 } else { 1.0 };
    let has_logistic = params.portfolio && params.learners.contains(&Family::Logistic);
    let last = 0.98 - importance::SHARE - if has_logistic { 0.0 } else { LOGISTIC_SHARE };
    let for_final = if params.resplit == Resplit::Folds { 0.18 } else { 0.0 };
    Some([last - for_final, last].map(|share| Duration::from_secs_f64((share * limit - to_conclude).max(0.0))))
}

/// When the search must end for the learners of `population` to have time to predict the locked rows.
pub fn seconds_before_test<'a>(lab: &Lab, population: impl Iterator<Item = &'a Genome>) -> Option<Duration> {
    let Lab { task, budget, archive, .. } = lab;
    let (rows, limit) = (task.locked.as_ref()?.rows.len(), task.params.time_limit_s?);
    let seconds = |(gene, _): &(Arc<Gene>, f32)| budget.predicting(gene, archive.split.serving_models(), rows);
    let mut shares = Genome::mean_shares(population);
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    // The two baselines predict them too.
    let needed: f64 = shares.iter().take(task.params.ensemble_size.max + 2).map(seconds).sum();
    Some(Duration::from_secs_f64(((0.9 - importance::SHARE) * limit - needed).max(0.0)))
}
