//! Why a model predicts what it does, in terms of the table's own columns: their importance,
//! how the prediction depends on one of them, and what each contributes to one row.

mod background;
mod contributions;
mod dependence;
mod importance;
mod inputs;
mod shapley;

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

pub use background::Background;
pub use contributions::{ClassExplanation, Explanations, RowExplanation};
pub use dependence::{Dependence, DependencePoint};
pub use importance::{ColumnImportance, Importance};
pub use inputs::{Cell, InputColumn};

use super::BLOCK_ROWS;
use crate::data::quoted;
use crate::metrics::Probabilities;

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error("the model has no column {}; its `features` lists those that it has", quoted(.0))]
    UnknownColumn(String),
    #[error("the column {} holds free text, which has no scale or levels to follow", quoted(.0))]
    FreeText(String),
    #[error("this model explains at most {0} rows in a request; send them in parts")]
    TooManyRows(usize),
}

/// Predicts `count` rows of `width` features, each written by `fill` from its number, a block at a time.
fn predict_made_up(
    predict: impl Fn(ArrayView2<f32>) -> Probabilities + Sync,
    (count, width): (usize, usize),
    fill: impl Fn(usize, &mut [f32]) + Sync,
) -> Probabilities {
    let predict_block = |start: usize| {
        let mut cells = vec![0.0; BLOCK_ROWS.min(count - start) * width];
        cells.chunks_mut(width).zip(start..).for_each(|(row, number)| fill(number, row));
        predict(Array2::from_shape_vec((cells.len() / width, width), cells).expect("whole rows").view())
    };
    let blocks: Vec<_> = (0..count).into_par_iter().step_by(BLOCK_ROWS).map(predict_block).collect();
    Probabilities::concatenate(&blocks, blocks[0].classes())
}
