//! Compares the next best of a sweep with its leader, from their stored predictions. Each pair is worked out once.

use std::sync::Arc;

use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::evolve::sweep::{Comparison, paired};
use crate::http::{Problem, Service};
use crate::metrics::{Estimate, Method, Metric};
use crate::model::HeldOut;
use crate::store::Id;

const MOST_COMPARED: usize = 20;
/// What a remembered difference counts for in its cache.
const ENTRY_BYTES: usize = 256;

/// An experiment's score, and its model unless that was deleted.
pub type Contender = (Estimate, Option<Id>);

/// A model's held-out predictions, if it has them.
type Scored = Option<Arc<(Method, HeldOut)>>;

/// `ranked` is best first. Gives a comparison for each of those that follow the leader most closely.
pub async fn compare(service: &Service, metric: Metric, ranked: &[Contender]) -> Vec<Comparison> {
    let Some((&(best, leader), rivals)) = ranked.split_first() else { return Vec::new() };
    let (leaders_rows, mut comparisons) = (Arc::new(OnceCell::new()), Vec::new());
    for &(score, model) in rivals.iter().take(MOST_COMPARED) {
        // Without the predictions the intervals will do. A failure is not remembered, since it may pass.
        let difference = match model.zip(leader) {
            Some(pair) => {
                let load = || difference(service.clone(), metric, pair, leaders_rows.clone());
                service.differences.get(pair, load).await.ok()
            }
            None => None,
        };
        comparisons.push(Comparison::new(score, best, difference.and_then(|known| *known), rivals.len()));
    }
    comparisons
}

async fn difference(
    service: Service,
    metric: Metric,
    (model, leader): (Id, Id),
    leaders_rows: Arc<OnceCell<Scored>>,
) -> Result<(Option<Estimate>, usize), Problem> {
    let leader = leaders_rows.get_or_try_init(|| scored(&service, leader)).await?.clone();
    let both = scored(&service, model).await?.zip(leader);
    let difference = service.compute(move || {
        let (own, leader) = both.filter(|(own, leader)| own.0 == leader.0)?;
        paired(own.0, metric, &own.1, &leader.1)
    });
    Ok((difference.await?, ENTRY_BYTES))
}

/// How a model was evaluated, and on what.
async fn scored(service: &Service, model: Id) -> Result<Scored, Problem> {
    let summary = service.store.model(model).await?.summary;
    let method = summary.get("evaluation").and_then(|evaluation| Method::deserialize(&evaluation["method"]).ok());
    Ok(method.zip(service.held_out(model).await?).map(Arc::new))
}
