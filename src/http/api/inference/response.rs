//! Predictions as tensors, each in JSON or in binary after it.

use std::io::{self, Write};

use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::JSON_LENGTH;
use super::datatype::Datatype;
use super::request::InferenceRequest;
use crate::data::Table;
use crate::http::Problem;
use crate::http::extract::Format;
use crate::http::scored::Scored;
use crate::http::spool::Reply;
use crate::http::turn::Turn;
use crate::model::{Model, Predictions};
use crate::store::Id;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Label,
    /// Of one class.
    Probability(usize),
    Probabilities,
}

impl Output {
    pub fn all(model: &Model) -> impl Iterator<Item = (String, Self)> {
        let columns = std::iter::once(Self::Label).chain((0..).map(Self::Probability));
        Scored::headings(model).into_iter().zip(columns).chain([("probabilities".to_owned(), Self::Probabilities)])
    }

    pub fn datatype(self) -> Datatype {
        if self == Self::Label { Datatype::Bytes } else { Datatype::Fp32 }
    }

    pub fn width(self, model: &Model) -> usize {
        if self == Self::Probabilities { model.classes().len() } else { 1 }
    }
}

pub struct Wanted {
    pub name: String,
    pub output: Output,
    pub is_binary: bool,
}

#[derive(Serialize, ToSchema)]
pub struct InferenceResponse<'a> {
    /// As in the path.
    model_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    parameters: ResponseParameters<'a>,
    outputs: Vec<OutputTensor<'a>>,
}

#[derive(Serialize, ToSchema)]
struct ResponseParameters<'a> {
    model_id: Id,
    /// `pd`, if the request's was.
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    /// What was assumed in reading the inputs, a note to a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    notes: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct OutputTensor<'a> {
    name: &'a str,
    datatype: Datatype,
    shape: Vec<usize>,
    parameters: OutputParameters<'a>,
    /// Row by row. Absent if the output is binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<serde_json::Value>>)]
    data: Option<Elements<'a>>,
}

#[derive(Serialize, ToSchema)]
struct OutputParameters<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_data_size: Option<usize>,
}

#[derive(Clone, Copy)]
struct Elements<'a> {
    output: Output,
    classes: &'a [String],
    predictions: &'a Predictions,
}

impl<'a> Elements<'a> {
    fn labels(self) -> impl Iterator<Item = &'a String> {
        self.predictions.labels.iter().map(move |&label| &self.classes[label as usize])
    }

    fn shares(self) -> impl Iterator<Item = f32> {
        let classes =
            if let Output::Probability(class) = self.output { class..class + 1 } else { 0..self.classes.len() };
        let probabilities = &self.predictions.probabilities;
        (0..probabilities.rows()).flat_map(move |row| classes.clone().map(move |class| probabilities.get(row, class)))
    }

    /// A label has its length before it, in four bytes.
    fn write_binary(self, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if self.output != Output::Label {
            return self.shares().try_for_each(|share| write(&share.to_le_bytes()));
        }
        self.labels().try_for_each(|label| {
            write(&(label.len() as u32).to_le_bytes())?;
            write(label.as_bytes())
        })
    }

    fn binary_bytes(self) -> usize {
        match self.output {
            Output::Label => self.labels().map(|label| 4 + label.len()).sum(),
            _ => 4 * self.shares().count(),
        }
    }
}

impl Serialize for Elements<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.output {
            Output::Label => serializer.collect_seq(self.labels()),
            _ => serializer.collect_seq(self.shares()),
        }
    }
}

pub fn write(
    turn: &Turn,
    model_name: &str,
    request: &InferenceRequest,
    wanted: &[Wanted],
    table: &Table,
    predictions: &Predictions,
) -> Result<Response, Problem> {
    let elements = |output| Elements { output, classes: turn.model.classes(), predictions };
    let outputs = wanted.iter().map(|&Wanted { ref name, output, is_binary }| OutputTensor {
        name,
        datatype: output.datatype(),
        shape: vec![table.rows(), output.width(turn.model)],
        parameters: OutputParameters {
            content_type: (output == Output::Label).then_some("str"),
            binary_data_size: is_binary.then(|| elements(output).binary_bytes()),
        },
        data: (!is_binary).then(|| elements(output)),
    });
    let notes = (!table.notes().is_empty()).then(|| table.notes().join("\n"));
    let parameters = ResponseParameters { model_id: turn.id, content_type: request.is_frame().then_some("pd"), notes };
    let response = InferenceResponse { model_name, id: request.id.as_deref(), parameters, outputs: outputs.collect() };
    let mut json_bytes = 0;
    let reply = Reply::written(turn.service, 0, |reply| {
        serde_json::to_writer(&mut *reply, &response)?;
        json_bytes = reply.bytes();
        let mut binary = wanted.iter().filter(|wanted| wanted.is_binary);
        binary.try_for_each(|wanted| elements(wanted.output).write_binary(|bytes| reply.write_all(bytes)))
    })?;
    Ok(if json_bytes < reply.bytes() {
        ([(header::CONTENT_TYPE, "application/octet-stream")], [(JSON_LENGTH, json_bytes)], reply).into_response()
    } else {
        ([(header::CONTENT_TYPE, Format::Json.media_type())], reply).into_response()
    })
}
