//! A request's tensors as the columns of a table. A shape or a size is only ever compared with what has arrived.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::datatype::Datatype;
use super::response::{Output, Wanted};
use crate::data::{Gathered, Given, ReadOptions, Table, counted, quoted, quoted_list};
use crate::http::Problem;
use crate::http::python_json::each_item;
use crate::http::turn::Turn;
use crate::model::Model;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InferenceRequest<'a> {
    /// Repeated in the answer.
    pub id: Option<String>,
    parameters: Option<InferenceParameters>,
    #[serde(borrow)]
    inputs: Vec<InputTensor<'a>>,
    /// By default `label` and `probabilities`, or for a pandas frame `label` and `probability_CLASS` for each class.
    outputs: Option<Vec<RequestedOutput>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct InputTensor<'a> {
    /// The column.
    name: String,
    shape: Vec<i64>,
    datatype: Datatype,
    parameters: Option<InferenceParameters>,
    /// Null is a gap.
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<serde_json::Value>>)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RequestedOutput {
    name: String,
    parameters: Option<InferenceParameters>,
}

/// Any others are ignored, as the protocol has it.
#[derive(Deserialize, ToSchema)]
struct InferenceParameters {
    /// mlserver's name for what was encoded: `pd` on a request; `np`, `str`, `datetime` or `pd_json` on an input.
    content_type: Option<String>,
    /// On an input: its bytes after the JSON, in place of `data`.
    binary_data_size: Option<usize>,
    /// On a request: whether outputs are binary.
    binary_data_output: Option<bool>,
    /// On an output: whether it is binary.
    binary_data: Option<bool>,
    /// On an output: Triton's list of the likeliest classes, which is refused.
    classification: Option<u64>,
}

impl InferenceRequest<'_> {
    pub fn is_frame(&self) -> bool {
        self.parameters.as_ref().and_then(|given| given.content_type.as_deref()) == Some("pd")
    }

    pub fn wanted_outputs(&self, model: &Model) -> Result<Vec<Wanted>, Problem> {
        let is_binary = self.parameters.as_ref().and_then(|given| given.binary_data_output).unwrap_or(false);
        let mut all: Vec<_> = Output::all(model).map(|(name, output)| Wanted { name, output, is_binary }).collect();
        let Some(requested) = self.outputs.as_ref().filter(|requested| !requested.is_empty()) else {
            // A frame has room only for outputs of one column.
            let is_usual = |output| output == Output::Label || (output == Output::Probabilities) != self.is_frame();
            all.retain(|wanted| is_usual(wanted.output));
            return Ok(all);
        };
        let mut chosen = Vec::new();
        for RequestedOutput { name, parameters } in requested {
            let Some(position) = all.iter().position(|wanted| wanted.name == *name) else {
                let names: Vec<_> = Output::all(model).map(|(name, _)| name).collect();
                let (name, names) = (quoted(name), quoted_list(&names));
                return Err(Problem::unprocessable(format!("the output {name} is repeated, or is not among {names}")));
            };
            if parameters.as_ref().is_some_and(|given| given.classification.is_some()) {
                return Err(Problem::unprocessable("`classification` is not supported; ask for the output `label`"));
            }
            let is_binary = parameters.as_ref().and_then(|given| given.binary_data).unwrap_or(is_binary);
            chosen.push(Wanted { is_binary, ..all.swap_remove(position) });
        }
        Ok(chosen)
    }

    /// `binary` is what follows the JSON.
    pub fn read(&self, mut binary: &[u8], turn: &Turn) -> Result<Table, Problem> {
        let first_rows = self.inputs.first().map_or(Ok(0), InputTensor::rows)?;
        let names: Vec<&str> = self.inputs.iter().map(|input| input.name.as_str()).collect();
        let options = ReadOptions::default();
        let mut gathered = Gathered::new(&names, &options, &turn.limits, turn.model.schema())?;
        for (position, input) in self.inputs.iter().enumerate() {
            let rows = input.rows()?;
            if rows != first_rows {
                return Err(input.fault(format!("has {}, and the first input {first_rows}", counted(rows, "row"))));
            }
            let found = input.read(&mut binary, &mut |cell| Ok(gathered.push(position, cell)?))?;
            if found != rows {
                return Err(input.fault(format!("has {}, and its shape says {rows}", counted(found, "element"))));
            }
        }
        if !binary.is_empty() {
            let spare = counted(binary.len(), "byte");
            return Err(Problem::bad_request(format!(
                "the body has {spare} that no input's `binary_data_size` covers"
            )));
        }
        Ok(gathered.finish()?)
    }
}

type Push<'a> = dyn FnMut(Given<'_>) -> Result<(), Problem> + 'a;

impl InputTensor<'_> {
    fn fault(&self, what: impl Display) -> Problem {
        Problem::unprocessable(format!("the input {} {what}", quoted(&self.name)))
    }

    fn rows(&self) -> Result<usize, Problem> {
        let rows = if let [rows] | [rows, 1] = self.shape[..] { usize::try_from(rows).ok() } else { None };
        rows.ok_or_else(|| {
            self.fault("must have the shape [rows] or [rows, 1]; send one input for each column, by name")
        })
    }

    /// Gives the number of elements.
    fn read(&self, binary: &mut &[u8], push: &mut Push) -> Result<usize, Problem> {
        let holds_json = match self.parameters.as_ref().and_then(|given| given.content_type.as_deref()) {
            None | Some("np" | "str" | "datetime") => false,
            Some("pd_json") if self.datatype == Datatype::Bytes => true,
            Some(other) => return Err(self.fault(format!("has the content type {}, which is not read", quoted(other)))),
        };
        // mlserver writes each cell of a column of mixed types as JSON inside a string.
        let mut push = |cell: Given<'_>| match cell {
            Given::Text(json) if holds_json => {
                let value = serde_json::from_str(json).map_err(|_| self.fault("has an element that is not JSON"))?;
                push(Given::Json(value))
            }
            cell => push(cell),
        };
        match (self.data, self.parameters.as_ref().and_then(|given| given.binary_data_size)) {
            (Some(data), None) => self.read_json(data, &mut push),
            (None, Some(size)) => {
                let cut_short = || self.fault("has a `binary_data_size` that runs past the end of the body");
                self.read_binary(binary.split_off(..size).ok_or_else(cut_short)?, &mut push)
            }
            _ => Err(self.fault("must have one of `data` and `parameters.binary_data_size`")),
        }
    }

    fn read_json(&self, data: &RawValue, push: &mut Push) -> Result<usize, Problem> {
        let count = each_item(data, |index, item| {
            let wrong = || self.fault(format!("has an element, number {}, that is not of its datatype", index + 1));
            // Data may be nested as its shape is.
            let is_nested = item.get().starts_with('[');
            let [value] = if is_nested { serde_json::from_str(item.get()).map_err(|_| wrong())? } else { [item] };
            if !self.datatype.admits(value.get()) {
                return Err(wrong());
            }
            if value.get().starts_with('"') {
                return push(Given::Text(&serde_json::from_str::<String>(value.get()).map_err(|_| wrong())?));
            }
            push(Given::Json(value))
        });
        count?.ok_or_else(|| self.fault("must have an array as its `data`"))
    }

    fn read_binary(&self, mut bytes: &[u8], push: &mut Push) -> Result<usize, Problem> {
        let (mut count, mut text) = (0, String::new());
        while !bytes.is_empty() {
            count += 1;
            let element = self.datatype.take(&mut bytes, &mut text);
            push(element.map_err(|cause| self.fault(format!("has an element, number {count}, that {cause}")))?)?;
        }
        Ok(count)
    }
}
