//! Compares the next best of a sweep with its leader, from their stored predictions. Each pair is worked out once.

use std::sync::Arc;

use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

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

/// `ranked` is best first. Gives a comparison for each of those that follow the leader most closely.
pub async fn compare(service: &Service, metric: Metric, ranked: &[Contender]) -> Result<Vec<Comparison>, Problem> {
    let Some((&(best, leader), rivals)) = ranked.split_first() else { return Ok(Vec::new()) };
    let (leaders_rows, mut comparisons) = (OnceCell::new(), Vec::new());
    for &(score, model) in rivals.iter().take(MOST_COMPARED) {
        let difference = match model.zip(leader) {
            Some(pair) => service
                .differences
                .get(pair, difference(service, metric, pair, &leaders_rows))
                .await
                .map(|known| *known)?,
            None => None,
        };
        comparisons.push(Comparison::new(score, best, difference, rivals.len()));
    }
    Ok(comparisons)
}

async fn difference(
    service: &Service,
    metric: Metric,
    (model, leader): (Id, Id),
    leaders_rows: &OnceCell<Option<Arc<(Method, HeldOut)>>>,
) -> Result<(Option<Estimate>, usize), Problem> {
    let both = scored(service, model).await.zip(leaders_rows.get_or_init(|| scored(service, leader)).await.clone());
    let difference = spawn_blocking(move || {
        let (own, leader) = both.filter(|(own, leader)| own.0 == leader.0)?;
        paired(own.0, metric, &own.1, &leader.1)
    });
    Ok((difference.await?, ENTRY_BYTES))
}

/// How a model was evaluated, and on what. Predictions that cannot be read leave the comparison to the intervals.
async fn scored(service: &Service, model: Id) -> Option<Arc<(Method, HeldOut)>> {
    let summary = service.store.model(model).await.ok()?.summary;
    let method = Method::deserialize(&summary.get("evaluation")?["method"]).ok()?;
    Some(Arc::new((method, service.held_out(model).await.ok()??)))
}
