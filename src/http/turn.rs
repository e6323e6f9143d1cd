//! Where a prediction runs: a few cheap rows on their connection's own task, more on a thread, and a batch on a pool
//! of its own. None of the three waits for a larger one.
//!
//! A small compressed body can hold a vast table, so only reading it tells its size. The work is tried under the limits
//! of the first place that it may fit, and again in the next if it passes them.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderName, StatusCode};

use super::naming::MODEL_ID;
use super::{Problem, Service};
use crate::data::Limits;
use crate::model::Model;
use crate::store::Id;

/// Handing work to a thread and back costs tens of microseconds. Work within these bounds does without that,
/// and holds up other connections for about a millisecond each.
const BRIEF: Bulk = Bulk { bytes: 128 << 10, cells: 4096 };
const BRIEF_TIME: Duration = Duration::from_millis(1);
const BRIEF_ROWS: usize = 32;

/// A table that is larger than this, or that has more probabilities than these cells, is a batch.
const SMALL: Bulk = Bulk { bytes: 16 << 20, cells: 1_000_000 };

/// The size of a body. Its cells are a guess, which only saves trying it where it will not fit.
#[derive(Clone, Copy, Default)]
pub struct Bulk {
    bytes: usize,
    cells: usize,
}

impl Bulk {
    pub fn of(body: &[u8]) -> Self {
        Self::default().with(body)
    }

    /// CSV and JSON both have about a comma to a cell.
    pub fn with(self, piece: &[u8]) -> Self {
        Self { bytes: self.bytes + piece.len(), cells: self.cells + memchr::memchr_iter(b',', piece).count() }
    }

    fn is_within(self, most: Self) -> bool {
        self.bytes <= most.bytes && self.cells <= most.cells
    }

    fn narrow(self, limits: &Limits) -> Limits {
        let (max_bytes, max_cells) = (limits.max_bytes.min(self.bytes as u64), limits.max_cells.min(self.cells));
        Limits { max_bytes, max_cells, ..limits.clone() }
    }
}

/// What a prediction has to work with.
pub struct Turn<'a> {
    pub service: &'a Service,
    pub id: Id,
    pub model: &'a Model,
    pub limits: Limits,
}

impl<'a> Turn<'a> {
    fn new(service: &'a Service, id: Id, model: &'a Model, mut limits: Limits) -> Self {
        // The probabilities are a table too.
        limits.max_rows = limits.max_rows.min(limits.max_cells / model.classes().len());
        Self { service, id, model, limits }
    }
}

/// The header that says which model answered.
pub type Answerer = [(HeaderName, String); 1];

/// The model that a request names, and the size of its body.
pub struct Call<'a> {
    service: &'a Service,
    id: Id,
    model: Arc<Model>,
    bulk: Bulk,
}

impl<'a> Call<'a> {
    pub async fn new(service: &'a Service, name: &str, bulk: Bulk) -> Result<Self, Problem> {
        let (id, model) = service.named_model(name).await?;
        Ok(Self { service, id, model, bulk })
    }

    pub fn answerer(&self) -> Answerer {
        [(MODEL_ID, self.id.to_string())]
    }

    /// The turn on its connection's own task, if the body may fit that.
    pub fn brief(&self) -> Option<Turn<'_>> {
        let limits =
            brief_limits(&self.service.limits, self.model.row_cost()).filter(|_| self.bulk.is_within(BRIEF))?;
        Some(Turn::new(self.service, self.id, &self.model, limits))
    }

    pub async fn on_threads<T, F>(self, work: F) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Fn(&Turn<'_>) -> Result<T, Problem> + Send + Sync + 'static,
    {
        let (owned, Self { service, id, model, bulk }) = (self.service.clone(), self);
        let attempt = Arc::new(move |limits: Limits| work(&Turn::new(&owned, id, &model, limits)));
        let limits = service.limits.clone();
        if bulk.is_within(SMALL) {
            let (attempt, limits) = (attempt.clone(), SMALL.narrow(&limits));
            let answer = service.compute(move || attempt(limits)).await?;
            if has_fitted(&answer) {
                return answer;
            }
        }
        service.compute_batch(move || attempt(limits)).await?
    }
}

/// Runs `work` on a body of this `bulk`, with the model that `name` stands for.
pub async fn in_turn<T, F>(service: &Service, name: &str, bulk: Bulk, work: F) -> Result<(Answerer, T), Problem>
where
    T: Send + 'static,
    F: Fn(&Turn<'_>) -> Result<T, Problem> + Send + Sync + 'static,
{
    let call = Call::new(service, name, bulk).await?;
    let (answerer, brief) = (call.answerer(), call.brief().map(|turn| work(&turn)).filter(has_fitted));
    match brief {
        Some(answer) => Ok((answerer, answer?)),
        None => Ok((answerer, call.on_threads(work).await?)),
    }
}

/// None if even one row takes too long.
fn brief_limits(limits: &Limits, row_cost: Duration) -> Option<Limits> {
    let rows = (BRIEF_TIME.div_duration_f32(row_cost) as usize).min(BRIEF_ROWS);
    (rows > 0).then(|| Limits { max_rows: limits.max_rows.min(rows), ..BRIEF.narrow(limits) })
}

/// Whether it was within the limits of the turn.
pub fn has_fitted<T>(answer: &Result<T, Problem>) -> bool {
    !answer.as_ref().is_err_and(|problem| problem.status() == StatusCode::PAYLOAD_TOO_LARGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_takes_fewer_rows_of_a_costlier_model_and_none_past_the_limits() {
        let limits = Limits { max_rows: 20, ..Limits::default() };
        let rows = |micros| brief_limits(&limits, Duration::from_micros(micros)).map(|brief| brief.max_rows);
        assert_eq!([0, 300, 2000].map(rows), [Some(20), Some(3), None]);
    }
}
