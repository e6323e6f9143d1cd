//! Where a prediction runs: a few cheap rows on their connection's own task, more on a thread, and a batch on a pool
//! of its own. None of the three waits for a larger one.
//!
//! A small compressed body can hold a vast table, so only reading it tells its size. The work is tried under the limits
//! of the first place that it may fit, and again in the next if it passes them.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;

use super::naming::MODEL_ID;
use super::{Problem, Service};
use crate::data::{Limits, Table};
use crate::model::{Model, Predictions};
use crate::store::Id;

/// Handing work to a thread and back costs tens of microseconds. Work within these bounds does without that,
/// and holds up other connections for about a millisecond each.
const BRIEF: Bulk = Bulk { bytes: 128 << 10, cells: 4096 };
const BRIEF_TIME: Duration = Duration::from_millis(1);
const BRIEF_ROWS: usize = 32;

/// A table that is larger than this, or that has more probabilities than these cells, is a batch.
const SMALL: Bulk = Bulk { bytes: 16 << 20, cells: 1_000_000 };
/// So is one whose rows would take longer than this one by one. In blocks they take about a sixth as long.
const SMALL_TIME: Duration = Duration::from_secs(2);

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

/// A request for predictions, in one of the protocols.
pub trait Question: Send + Sync + 'static {
    fn bulk(&self) -> Bulk;

    /// It may wait for [`Turn::predict`], and for nothing else.
    fn answer(&self, turn: &Turn<'_>) -> impl Future<Output = Result<Response, Problem>> + Send;
}

/// What a prediction has to work with.
pub struct Turn<'a> {
    pub service: &'a Service,
    pub id: Id,
    pub model: &'a Model,
    pub limits: Limits,
    is_brief: bool,
}

impl<'a> Turn<'a> {
    /// On a connection's own task, the rows are scored together with those of other requests.
    pub async fn predict(&self, table: &Table) -> Result<Predictions, Problem> {
        // The probabilities are a table too.
        self.limits.check_cells(table.rows(), self.model.classes().len())?;
        if self.is_brief && table.rows() > 0 {
            return self.service.gatherings.predict(self.id, self.model, table).await;
        }
        Ok(self.model.predict(table))
    }
}

/// Answers with the model that `name` stands for, and says in a header which that was.
pub async fn in_turn(service: &Service, name: &str, question: impl Question) -> Result<Response, Problem> {
    let (id, model) = service.named_model(name).await?;
    let brief = match brief_limits(&service.limits, model.row_cost()).filter(|_| question.bulk().is_within(BRIEF)) {
        Some(limits) => Some(question.answer(&Turn { service, id, model: &model, limits, is_brief: true }).await),
        None => None,
    };
    let answer = match brief.filter(has_fitted) {
        Some(answer) => answer,
        None => on_threads(service, id, model, question).await,
    };
    Ok(([(MODEL_ID, id.to_string())], answer?).into_response())
}

async fn on_threads(
    service: &Service,
    id: Id,
    model: Arc<Model>,
    question: impl Question,
) -> Result<Response, Problem> {
    let (owned, bulk, limits) = (service.clone(), question.bulk(), service.limits.clone());
    let small = small_limits(&limits, model.row_cost(), model.classes().len());
    let attempt = Arc::new(move |limits| {
        let turn = Turn { service: &owned, id, model: &model, limits, is_brief: false };
        question.answer(&turn).now_or_never().expect("only a brief turn waits")
    });
    if bulk.is_within(SMALL) {
        let attempt = attempt.clone();
        let answer = service.compute(move || attempt(small)).await?;
        if has_fitted(&answer) {
            return answer;
        }
    }
    service.compute_batch(move || attempt(limits)).await?
}

/// None if even one row takes too long.
fn brief_limits(limits: &Limits, row_cost: Duration) -> Option<Limits> {
    let rows = (BRIEF_TIME.div_duration_f32(row_cost) as usize).min(BRIEF_ROWS);
    (rows > 0).then(|| Limits { max_rows: limits.max_rows.min(rows), ..BRIEF.narrow(limits) })
}

fn small_limits(limits: &Limits, row_cost: Duration, classes: usize) -> Limits {
    let rows = (SMALL_TIME.div_duration_f32(row_cost) as usize).max(BRIEF_ROWS).min(SMALL.cells / classes);
    Limits { max_rows: limits.max_rows.min(rows), ..SMALL.narrow(limits) }
}

/// Whether it was within the limits of the turn.
fn has_fitted(answer: &Result<Response, Problem>) -> bool {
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

    #[test]
    fn fewer_rows_of_a_costlier_model_make_a_batch() {
        let rows = |millis| small_limits(&Limits::default(), Duration::from_millis(millis), 4).max_rows;
        assert_eq!([0, 1000].map(rows), [250_000, BRIEF_ROWS]);
        assert!((1999..=2000).contains(&rows(1)));
    }
}
