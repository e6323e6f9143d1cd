//! A table scored by a model, and its two written forms. The API and `menagerie predict` both predict through here.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use crate::data::{self, DataError, Limits, ReadOptions, Source, spreadsheet_safe};
use crate::model::{Model, Predictions};

pub struct Scored<'a> {
    classes: &'a [String],
    predictions: Predictions,
    notes: Vec<String>,
}

impl<'a> Scored<'a> {
    pub fn new(
        model: &'a Model,
        source: Source<'_>,
        options: &ReadOptions,
        limits: &Limits,
    ) -> Result<Self, DataError> {
        let table = data::read_as(source, options, limits, model.schema())?;
        Ok(Self { classes: model.classes(), predictions: model.predict(&table), notes: table.notes().to_vec() })
    }

    /// What was assumed or left out in reading the table.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn write_json(&self, output: impl Write) -> io::Result<()> {
        let answer = Answer { classes: self.classes, predictions: Rows(self), notes: &self.notes };
        Ok(serde_json::to_writer(output, &answer)?)
    }

    /// The columns are `label`, then `probability_CLASS` for each class.
    pub fn write_csv(&self, output: impl Write) -> csv::Result<()> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(output);
        let headings: Vec<_> = self.classes.iter().map(|class| format!("probability_{class}")).collect();
        writer.serialize(("label", headings))?;
        let labels: Vec<_> = self.classes.iter().map(|class| spreadsheet_safe(class)).collect();
        let mut shares = Vec::new();
        for (row, &label) in self.predictions.labels.iter().enumerate() {
            shares.clear();
            shares.extend(self.predictions.probabilities.row(row));
            writer.serialize((&labels[label as usize], &shares))?;
        }
        Ok(writer.flush()?)
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Predictions)]
pub(super) struct Answer<'a> {
    classes: &'a [String],
    /// One for each row, in order.
    #[schema(value_type = Vec<Prediction>)]
    predictions: Rows<'a>,
    /// What was assumed or left out in reading the rows.
    notes: &'a [String],
}

#[derive(Serialize, ToSchema)]
struct Prediction<'a> {
    /// Spelled as in the training data.
    label: &'a str,
    #[schema(value_type = BTreeMap<String, f32>)]
    probabilities: Shares<'a>,
}

/// Written straight from the matrix, with nothing allocated for each row.
struct Rows<'a>(&'a Scored<'a>);

struct Shares<'a>(&'a Scored<'a>, usize);

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let scored = self.0;
        serializer.collect_seq(scored.predictions.labels.iter().enumerate().map(|(row, &label)| Prediction {
            label: &scored.classes[label as usize],
            probabilities: Shares(scored, row),
        }))
    }
}

impl Serialize for Shares<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(scored, row) = self;
        serializer.collect_map(scored.classes.iter().zip(scored.predictions.probabilities.row(*row)))
    }
}
