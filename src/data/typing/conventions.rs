//! Settles `1,234` and `01/02/2024` by the cells that can be read only one way: those of the same column,
//! then those of the whole file, then the training file's. What is still in doubt is refused.

use super::Surveyed;
use crate::data::DateOrder::{DayFirst, MonthFirst};
use crate::data::DecimalMark::{Comma, Point};
use crate::data::cell::{DateForm, Meaning, NumberForm};
use crate::data::notes::quoted;
use crate::data::{DataError, DateOrder, DecimalMark, Delimiter, Kind, ReadOptions, Result};

pub struct Conventions<'a> {
    options: &'a ReadOptions,
    delimiter: Option<Delimiter>,
    /// What the file as a whole proves.
    decimal: Option<DecimalMark>,
    order: Option<DateOrder>,
}

/// The one of two that has nearly all of the proofs. A rare slip of the keyboard proves nothing about many doubtful cells.
fn proven<T: Copy>(choices: [T; 2], proofs: [usize; 2], doubtful: usize) -> Option<T> {
    let (winner, loser) = if proofs[0] >= proofs[1] { (0, 1) } else { (1, 0) };
    (proofs[winner] > 10 * proofs[loser] && 50 * proofs[winner] >= doubtful).then_some(choices[winner])
}

impl<'a> Conventions<'a> {
    pub fn new<'b>(
        columns: impl Iterator<Item = (&'b Surveyed<'b>, Kind)>,
        options: &'a ReadOptions,
        delimiter: Option<Delimiter>,
    ) -> Self {
        let (mut marks, mut orders, mut doubtful_points) = ([0; 2], [0; 2], 0);
        let add = |sum: &mut [usize; 2], more: [usize; 2]| *sum = [sum[0] + more[0], sum[1] + more[1]];
        for (column, kind) in columns {
            if kind == Kind::Numeric {
                add(&mut marks, column.survey.proven_marks);
                doubtful_points += column.survey.doubtful_marks[Point as usize];
            } else if kind == Kind::Datetime {
                add(&mut orders, column.survey.proven_orders);
            }
        }
        let decimal = proven([Point, Comma], marks, if marks[0] < marks[1] { doubtful_points } else { 0 });
        Self { options, delimiter, decimal, order: proven([DayFirst, MonthFirst], orders, 0) }
    }

    /// `trained` is the decimal mark and the delimiter of the training file, when predicting.
    pub fn decimal(
        &self,
        column: &Surveyed,
        trained: Option<(DecimalMark, Option<Delimiter>)>,
        notes: &mut Vec<String>,
    ) -> Result<DecimalMark> {
        let [points, commas] = column.survey.doubtful_marks;
        let shown = proven([Point, Comma], column.survey.proven_marks, points).or(self.decimal);
        if let Some(mark) = self.options.decimal.or((points + commas == 0).then(|| shown.unwrap_or(Point))) {
            return Ok(mark);
        }
        let by_machine = matches!(self.delimiter, None | Some(Delimiter::Comma));
        let settled = match (trained, shown) {
            // One row's comma must not turn another row's 1.234 into 1234.
            (Some((Point, _)), Some(Comma))
                if points > 0 && by_machine && column.survey.proven_marks[Comma as usize] < 3 =>
            {
                None
            }
            (_, Some(mark)) => Some(mark),
            (Some((mark, delimiter)), None)
                if delimiter == self.delimiter && (mark == Point || commas > 0 || !by_machine) =>
            {
                Some(mark)
            }
            (Some((Comma, _)), None) if points == 0 && self.delimiter != Some(Delimiter::Comma) => Some(Comma),
            (Some((Comma, delimiter)), None) => {
                (commas == 0 && self.delimiter == Some(Delimiter::Comma) && delimiter != self.delimiter)
                    .then_some(Point)
            }
            // Those who separate with semicolons mostly write 2.050 for two thousand and fifty.
            (_, None) if self.delimiter == Some(Delimiter::Semicolon) => None,
            (_, None) => (commas == 0 || self.delimiter == Some(Delimiter::Comma)).then_some(Point),
        };
        let example = |mark: DecimalMark| {
            let doubtful =
                |meaning| matches!(meaning, Meaning::Number(number) if number.form == NumberForm::Either(mark));
            column.locate(doubtful).next().unwrap_or_default()
        };
        let Some(decimal) = settled else {
            let (row, cell) = example(if commas > 0 { Comma } else { Point });
            return Err(DataError::AmbiguousNumber { column: column.cells.name.clone(), row, cell });
        };
        let grouping = if decimal == Point { Comma } else { Point };
        if column.survey.doubtful_marks[grouping as usize] > 0 {
            let (name, cell) = (quoted(&column.cells.name), quoted(&example(grouping).1));
            notes.push(format!(
                "In {name}, the mark in {cell} was taken to separate thousands; set decimal to change that."
            ));
        }
        Ok(decimal)
    }

    /// `trained` is the order of the training file, when predicting.
    pub fn date_order(
        &self,
        column: &Surveyed,
        trained: Option<DateOrder>,
        notes: &mut Vec<String>,
    ) -> Result<Option<DateOrder>> {
        let survey = &column.survey;
        let mixed = survey.proven_orders.iter().all(|&proofs| proofs > 0);
        let shown = proven([DayFirst, MonthFirst], survey.proven_orders, 0).or(self.order.filter(|_| !mixed));
        if self.options.date_order.is_some() || survey.doubtful_dates == 0 {
            return Ok(self.options.date_order.or(shown));
        }
        let dotted = (survey.dotted_dates == survey.doubtful_dates).then_some(DayFirst);
        let settled = match (trained, shown) {
            (Some(trained), Some(shown)) if trained != shown => dotted.filter(|&order| order == shown),
            _ => shown.or(dotted.or(trained).filter(|_| !mixed)),
        };
        let Some(order) = settled else {
            let doubtful =
                |meaning| matches!(meaning, Meaning::Date(moment) if matches!(moment.form, DateForm::Either { .. }));
            let (row, cell) = column.locate(doubtful).next().unwrap_or_default();
            return Err(DataError::AmbiguousDate { column: column.cells.name.clone(), row, cell });
        };
        if trained != settled {
            let (name, first) = (quoted(&column.cells.name), if order == DayFirst { "day" } else { "month" });
            notes.push(format!("In {name}, dates were read with the {first} first; set date_order to change that."));
        }
        Ok(settled)
    }
}
