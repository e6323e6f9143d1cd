//! Partial dependence: the mean prediction for the background rows, with one column set to each of its values.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Cell, ExplainError, predict_made_up};
use crate::data::Kind;
use crate::features::RowBlock;
use crate::model::Model;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Dependence {
    pub column: String,
    pub kind: Kind,
    pub classes: Vec<String>,
    /// Up to 20 rising numbers or dates, or the 30 commonest levels; then a gap, if the column had them.
    pub points: Vec<DependencePoint>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DependencePoint {
    pub value: Cell,
    /// Its place on an axis: the number, or a date's seconds since 1970. Null for a level or a gap.
    pub position: Option<f64>,
    /// In the order of `classes`.
    pub probabilities: Vec<f32>,
}

impl Model {
    /// It uses the current rayon pool.
    pub fn dependence(&self, name: &str) -> Result<Dependence, ExplainError> {
        let found = self.schema().columns().enumerate().find(|(_, (column, _))| *column == name);
        let (column, (_, kind)) = found.ok_or_else(|| ExplainError::UnknownColumn(name.to_owned()))?;
        if kind == Kind::Text {
            return Err(ExplainError::FreeText(name.to_owned()));
        }
        let spread = self.background.spread(column);
        let mut values: Vec<f64> = spread.points.iter().map(|&first| self.encoder.value_of(column, first)).collect();
        values.retain(|value| !value.is_nan());
        values.dedup();
        if spread.has_gaps || values.is_empty() {
            values.push(f64::NAN);
        }
        let point = |(&value, probabilities): (&f64, Vec<f32>)| DependencePoint {
            value: self.cell(column, kind, value),
            position: Some(value).filter(|value| kind != Kind::Categorical && !value.is_nan()),
            probabilities,
        };
        let points = values.iter().zip(self.mean_predictions(column, &values)).map(point).collect();
        Ok(Dependence { column: name.to_owned(), kind, classes: self.classes.clone(), points })
    }

    /// For each of `values`, the mean probability of each class.
    fn mean_predictions(&self, column: usize, values: &[f64]) -> Vec<Vec<f32>> {
        let (width, span) = (self.encoder.origins().len(), self.encoder.spans().swap_remove(column));
        let rows = self.background.rows(width);
        let features: Vec<Vec<f32>> = values.iter().map(|&value| self.encoder.features_of(column, value)).collect();
        let fill = |number: usize, row: &mut [f32]| {
            row.copy_from_slice(rows[number % rows.len()]);
            row[span.clone()].copy_from_slice(&features[number / rows.len()]);
        };
        let predicted =
            predict_made_up(|block| self.predict_block(RowBlock::of(block)), (values.len() * rows.len(), width), fill);
        let mean = |at: usize, class| {
            predicted.class(class)[at * rows.len()..][..rows.len()].iter().sum::<f32>() / rows.len() as f32
        };
        (0..values.len()).map(|at| (0..self.classes.len()).map(|class| mean(at, class)).collect()).collect()
    }
}
