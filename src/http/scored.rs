//! Rows scored by a model a block at a time, and their written forms.
//! The API and `menagerie predict` both answer from here.

use std::io::{self, BufWriter, Write};

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::Problem;
use super::turn::Turn;
use crate::data::{Block, Blocks, DataError, Keep, Limits, ReadOptions, Source, Table, spreadsheet_safe};
use crate::model::{BLOCK_ROWS, Model, Predictions};

/// About the most cells and probabilities, and the most rows, that are in memory at once.
const BLOCK_CELLS: usize = 1 << 21;
const MOST_BLOCK_ROWS: usize = 1 << 13;

pub struct Scored<'a> {
    model: &'a Model,
    blocks: Blocks<'a>,
    kept: &'a [String],
    /// Set by [`Scored::in_company`].
    predictions: Option<Predictions>,
}

impl<'a> Scored<'a> {
    /// Any fault of the file is found here, before a row is written.
    pub fn new(
        model: &'a Model,
        source: Source<'a>,
        options: &'a ReadOptions,
        limits: &'a Limits,
        keep: &'a Keep,
    ) -> Result<Self, DataError> {
        let width = model.schema().columns().len() + keep.names().len() + model.classes().len();
        let block_rows = (BLOCK_CELLS / width).clamp(4 * BLOCK_ROWS, MOST_BLOCK_ROWS).next_multiple_of(BLOCK_ROWS);
        let blocks = Blocks::read(source, options, limits, model.schema(), keep, block_rows)?;
        Ok(Self { model, blocks, kept: keep.names(), predictions: None })
    }

    /// `table` was read with the model's schema.
    pub(super) fn of(model: &'a Model, table: Table) -> Self {
        Self { model, blocks: table.into(), kept: &[], predictions: None }
    }

    /// Rows that are one block are scored now, so that they can share the work with other requests.
    pub(super) async fn in_company(mut self, turn: &Turn<'_>) -> Result<Self, Problem> {
        if let Some(block) = self.blocks.only() {
            self.predictions = Some(turn.predict(&block.table).await?);
        }
        Ok(self)
    }

    /// What was assumed or left out in reading the rows.
    pub fn notes(&self) -> &[String] {
        self.blocks.notes()
    }

    /// `label`, then `probability_CLASS` for each class.
    pub(super) fn headings(model: &Model) -> Vec<String> {
        let probabilities = model.classes().iter().map(|class| format!("probability_{class}"));
        std::iter::once("label".to_owned()).chain(probabilities).collect()
    }

    /// The outer error is the file's.
    fn each_row<E>(&self, mut visit: impl FnMut(Row) -> Result<(), E>) -> io::Result<Result<(), E>> {
        self.blocks.each(|block| {
            let predictions = match &self.predictions {
                Some(predictions) => predictions,
                None => &self.model.predict(&block.table),
            };
            (0..block.table.rows()).try_for_each(|row| visit(Row { scored: self, block, predictions, row }))
        })
    }

    pub fn write_json(&self, output: impl Write) -> io::Result<()> {
        let predictions = Rows { scored: self, headings: None };
        let answer = Answer { classes: self.model.classes(), predictions, notes: self.notes() };
        write_buffered(output, &answer)
    }

    /// JSON with the columns of the CSV form in each row, which is how pandas writes a frame as records.
    pub(super) fn write_records(&self, output: impl Write) -> io::Result<()> {
        let predictions = Rows { scored: self, headings: Some(Self::headings(self.model)) };
        write_buffered(output, &Records { predictions, notes: self.notes() })
    }

    /// The columns are those that are kept, `label`, and `probability_CLASS` for each class.
    pub fn write_csv(&self, output: impl Write) -> csv::Result<()> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(output);
        writer.write_record(self.csv_header())?;
        let labels: Vec<_> = self.model.classes().iter().map(|class| spreadsheet_safe(class)).collect();
        let mut shares = Vec::new();
        self.each_row(|Row { block, predictions, row, .. }| {
            block.kept(row).try_for_each(|cell| writer.write_field(spreadsheet_safe(&cell).as_bytes()))?;
            shares.clear();
            shares.extend(predictions.probabilities.row(row));
            writer.serialize((&labels[predictions.labels[row] as usize], &shares))
        })??;
        Ok(writer.flush()?)
    }

    /// A kept column that has the name of one of ours gets a prefix, so that neither is taken for the other.
    fn csv_header(&self) -> Vec<String> {
        let ours = Self::headings(self.model);
        let heading = |name: &String| {
            let mut heading = name.clone();
            while ours.contains(&heading) || (heading != *name && self.kept.contains(&heading)) {
                heading.insert_str(0, "kept_");
            }
            spreadsheet_safe(&heading).into_owned()
        };
        self.kept.iter().map(heading).chain(ours.iter().cloned()).collect()
    }
}

/// serde_json writes a few bytes at a time.
fn write_buffered(output: impl Write, answer: &impl Serialize) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    serde_json::to_writer(&mut output, answer)?;
    output.flush()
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
#[schema(as = PredictionRecords)]
pub(super) struct Records<'a> {
    /// For each row, in order, `label` and `probability_CLASS`.
    #[schema(value_type = Vec<Object>)]
    predictions: Rows<'a>,
    /// What was assumed or left out in reading the rows.
    notes: &'a [String],
}

#[derive(Serialize, ToSchema)]
struct Prediction<'a> {
    /// The columns named in `keep`, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    kept: Option<Kept<'a>>,
    /// Spelled as in the training data.
    label: &'a str,
    #[schema(value_type = BTreeMap<String, f32>)]
    probabilities: Shares<'a>,
}

#[derive(Serialize)]
struct Record<'a> {
    label: &'a str,
    #[serde(flatten)]
    probabilities: Shares<'a>,
}

/// Predicted as they are written, with nothing allocated for each row. With `headings` they are flat records.
struct Rows<'a> {
    scored: &'a Scored<'a>,
    headings: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    scored: &'a Scored<'a>,
    block: &'a Block,
    predictions: &'a Predictions,
    row: usize,
}

/// A row's probabilities, under these names.
struct Shares<'a>(Row<'a>, &'a [String]);

struct Kept<'a>(Row<'a>);

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut rows, classes) = (serializer.serialize_seq(None)?, self.scored.model.classes());
        let written = self.scored.each_row(|row| {
            let label = &classes[row.predictions.labels[row.row] as usize];
            let kept = (!self.scored.kept.is_empty()).then_some(Kept(row));
            match &self.headings {
                Some(headings) => rows.serialize_element(&Record { label, probabilities: Shares(row, &headings[1..]) }),
                None => rows.serialize_element(&Prediction { kept, label, probabilities: Shares(row, classes) }),
            }
        });
        written.map_err(S::Error::custom)??;
        rows.end()
    }
}

impl Serialize for Shares<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Row { predictions, row, .. }, names) = self;
        serializer.collect_map(names.iter().zip(predictions.probabilities.row(*row)))
    }
}

impl Serialize for Kept<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Row { scored, block, row, .. } = self.0;
        serializer.collect_map(scored.kept.iter().zip(block.kept(row)))
    }
}
