//! Requests for a few rows that reach a model at the same moment are scored as one block, in which a row costs about a
//! sixth as much. None waits for company: it only lets the requests that have already arrived catch up.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::Problem;
use crate::data::Table;
use crate::features::RowBlock;
use crate::model::{Model, Predictions};
use crate::store::Id;

/// A block goes at once when it has this many rows, or as many as would take this long one by one.
const MOST_ROWS: usize = 64;
const MOST_TIME: Duration = Duration::from_millis(8);

#[derive(Default)]
pub struct Gatherings(Mutex<HashMap<Id, Gathering>>);

#[derive(Default)]
struct Gathering {
    rows: usize,
    blocks: Vec<RowBlock>,
    answers: Vec<oneshot::Sender<Predictions>>,
}

impl Gatherings {
    /// The same as `model.predict(table)`, since a row scores the same in any block.
    pub async fn predict(&self, id: Id, model: &Model, table: &Table) -> Result<Predictions, Problem> {
        let (answer, answered) = oneshot::channel();
        let rows = self.join(id, model.encode(table), answer);
        if rows < MOST_ROWS && model.row_cost().saturating_mul(rows as u32) < MOST_TIME {
            tokio::task::yield_now().await;
        }
        // Whoever comes back first scores for all, and cannot be dropped before it has answered them.
        let gathering = if answered.is_empty() { self.by_model().remove(&id) } else { None };
        if let Some(Gathering { blocks, answers, .. }) = gathering {
            for (answer, predictions) in answers.into_iter().zip(model.predict_together(blocks)) {
                // Its client may have hung up.
                let _ = answer.send(predictions);
            }
        }
        answered.await.map_err(|_| Problem::crashed())
    }

    /// Gives how many rows are now waiting.
    fn join(&self, id: Id, block: RowBlock, answer: oneshot::Sender<Predictions>) -> usize {
        let mut by_model = self.by_model();
        // A request whose client hung up while it waited has left its rows behind.
        by_model.retain(|_, gathering| gathering.answers.iter().any(|answer| !answer.is_closed()));
        let gathering = by_model.entry(id).or_default();
        gathering.rows += block.rows();
        gathering.blocks.push(block);
        gathering.answers.push(answer);
        gathering.rows
    }

    fn by_model(&self) -> MutexGuard<'_, HashMap<Id, Gathering>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
