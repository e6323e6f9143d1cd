//! What each column contributes to the prediction for a row.

use std::ops::Range;
use std::time::Duration;

use ndarray::ArrayView2;
use rayon::prelude::*;
use serde::Serialize;
use utoipa::ToSchema;

use super::ExplainError;
use super::shapley::Game;
use crate::data::Table;
use crate::features::RowBlock;
use crate::model::Model;

const MOST_ROWS: usize = 100;
/// Rows × the model's `row_cost`, for one request.
const MOST_WORK: Duration = Duration::from_millis(60);
const MOST_CLASSES: usize = 10;
/// Predictions × the model's `row_cost`, for one row. In blocks they take about a seventh of that.
const WORK: Duration = Duration::from_millis(400);

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Explanations {
    pub columns: Vec<String>,
    /// Whether every order of the columns was counted for every row, rather than a sample of them.
    pub exact: bool,
    /// One for each row, in order.
    pub rows: Vec<RowExplanation>,
    /// What was assumed or left out in reading the rows.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RowExplanation {
    /// As a prediction gives it.
    pub label: String,
    /// Of two classes, the positive one; of more, the ten likeliest, from the likeliest.
    pub classes: Vec<ClassExplanation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ClassExplanation {
    pub class: String,
    pub probability: f64,
    /// The mean probability of the model's background rows.
    pub base: f64,
    /// Shapley values in the order of `columns`. They add up to `probability` less `base`.
    pub contributions: Vec<f64>,
}

impl Model {
    /// At once. A large model takes longer over each.
    pub fn most_explained_rows(&self) -> usize {
        self.rows_within(MOST_WORK).clamp(1, MOST_ROWS)
    }

    /// `table` was read with this model's schema. It uses the current rayon pool.
    pub fn explain(&self, table: &Table) -> Result<Explanations, ExplainError> {
        if table.rows() > self.most_explained_rows() {
            return Err(ExplainError::TooManyRows(self.most_explained_rows()));
        }
        let (frame, predictions, spans) = (self.encoder.encode(table), self.predict(table), self.spans_read());
        let predict = |block: ArrayView2<f32>| self.predict_block(RowBlock::of(block));
        let game = Game::new(&predict, self.background.rows(frame.features().len()), &spans, self.rows_within(WORK));
        let explain = |row: usize| {
            let features: Vec<f32> = frame.features().iter().map(|feature| feature.values()[row]).collect();
            let predicted: Vec<f64> = predictions.probabilities.row(row).map(f64::from).collect();
            let (values, is_exact) = game.values(&features, &predicted);
            let of_class = |class: usize| ClassExplanation {
                class: self.classes[class].clone(),
                probability: predicted[class],
                base: game.base(class),
                contributions: values.column(class).to_vec(),
            };
            let label = self.classes[predictions.labels[row] as usize].clone();
            let classes = self.explained_classes(&predicted).into_iter().map(of_class).collect();
            (RowExplanation { label, classes }, is_exact)
        };
        let (rows, exact): (_, Vec<bool>) = (0..table.rows()).into_par_iter().map(explain).unzip();
        let columns = self.schema().columns().map(|(name, _)| name.to_owned()).collect();
        Ok(Explanations { columns, exact: !exact.contains(&false), rows, notes: table.notes().to_vec() })
    }

    fn rows_within(&self, work: Duration) -> usize {
        work.div_duration_f64(self.row_cost()) as usize
    }

    /// The features of each column, or none if no member reads it.
    fn spans_read(&self) -> Vec<Range<usize>> {
        let mut is_read = vec![false; self.encoder.origins().len()];
        let folds = self.members.iter().flat_map(|member| member.folds.iter());
        folds.flat_map(|fold| fold.inputs.sources()).for_each(|feature| is_read[feature as usize] = true);
        let if_read = |span: Range<usize>| if is_read[span.clone()].contains(&true) { span } else { 0..0 };
        self.encoder.spans().into_iter().map(if_read).collect()
    }

    fn explained_classes(&self, predicted: &[f64]) -> Vec<usize> {
        let mut classes: Vec<usize> = (0..predicted.len()).collect();
        classes.sort_by(|&a, &b| predicted[b].total_cmp(&predicted[a]));
        classes.truncate(MOST_CLASSES);
        self.cutoff.map_or(classes, |cutoff| vec![cutoff.positive])
    }
}
