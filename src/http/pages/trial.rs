//! Using a model from its page: one row with the reasons for its prediction, a whole file, or a command to copy.

use std::collections::HashMap;

use axum::extract::State;
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::{home, parts};
use crate::data::{self, Kind, ReadOptions, Source};
use crate::http::extract::JsonBody;
use crate::http::naming::ModelId;
use crate::http::{Problem, Service};
use crate::model::{Cell, Explanations, InputColumn, Summary};
use crate::report::plot::{Axis, Pen, Rows};
use crate::report::sections;
use crate::report::words::{self, chance, counted, percent, short};
use crate::store::Id;

/// How many of the most important columns are not folded away.
const OPEN_FIELDS: usize = 12;
const MOST_LISTED_LEVELS: usize = 100;
const MOST_CLASSES: usize = 6;
/// A row of more columns than this is no use as a command.
const MOST_COMMAND_COLUMNS: usize = 60;

pub fn sort_by_importance(inputs: &mut [InputColumn], summary: &Summary) {
    let ranks: HashMap<_, _> = summary.importance.columns.iter().map(|column| &column.column).zip(0..).collect();
    inputs.sort_by_cached_key(|input| ranks.get(&input.name).copied().unwrap_or(usize::MAX));
}

pub fn row_form(id: Id, inputs: &[InputColumn]) -> Markup {
    let (open, folded) = inputs.split_at(inputs.len().min(OPEN_FIELDS));
    html! {
        form.columns data-action="why" data-url={ "/models/" (id) "/why" } {
            .stack {
                p.quiet { "The fields start at typical values, the most important first. Empty one that is not known." }
                .fields.narrow { @for input in open { (field(input)) } }
                @if !folded.is_empty() {
                    details {
                        summary { (counted(folded.len(), "more column")) }
                        .fields.narrow.folded { @for input in folded { (field(input)) } }
                    }
                }
                div { button.button.primary { "Predict" } }
                (parts::failure())
            }
            .result.stack aria-live="polite" { p.placeholder { "The prediction and its reasons appear here." } }
        }
    }
}

fn field(input: &InputColumn) -> Markup {
    let typical = input.typical.to_string();
    let end = |cell: &Cell| if let Cell::Number(number) = cell { short(*number) } else { cell.to_string() };
    html! {
        label.field {
            span { (input.name) }
            @if input.kind == Kind::Categorical && input.levels.len() <= MOST_LISTED_LEVELS {
                select data-key=(input.name) data-text {
                    option value="" { "(not known)" }
                    @for level in &input.levels { option value=(level) selected[*level == typical] { (level) } }
                }
            } @else if input.kind == Kind::Numeric {
                input type="number" step="any" data-key=(input.name) value=(typical);
            } @else {
                input type="text" data-key=(input.name) data-text value=(typical);
            }
            @if let (Some(low), Some(high)) = (&input.low, &input.high) { small { "Mostly " (end(low)) " to " (end(high)) } }
        }
    }
}

/// Answers a row, as a JSON object, with a piece of the page.
pub async fn why(
    State(service): State<Service>,
    ModelId(id): ModelId,
    JsonBody(row): JsonBody<Map<String, Value>>,
) -> Result<Markup, Problem> {
    let (model, limits) = (service.model(id).await?, service.limits.clone());
    let answer = service.compute(move || {
        let body = json!({"rows": [&row]}).to_string();
        let table = data::read_as(Source::Bytes(body.as_bytes()), &ReadOptions::default(), &limits, model.schema())?;
        Ok(verdict(&model.summary(), &row, &model.explain(&table)?))
    });
    answer.await?
}

fn verdict(summary: &Summary, values: &Map<String, Value>, explanations: &Explanations) -> Markup {
    let first = explanations.rows.first().and_then(|row| Some((row, row.classes.first()?)));
    let Some((row, class)) = first else { return html! { p.placeholder { "Fill in at least one field." } } };
    let label = |column: &str| {
        let value = values.get(column).filter(|value| !value.is_null()).map_or("not known".into(), words::setting);
        html! { (column) span.quiet { " = " (value) } }
    };
    let mut classes = Rows::new(Axis::shares("Probability"));
    for class in row.classes.iter().take(MOST_CLASSES) {
        classes.bar(&class.class, Pen::MAIN, class.probability, None, &chance(class.probability));
    }
    html! {
        .tile.verdict {
            .label { "Predicted " (summary.target) }
            .value { (row.label) }
            @match summary.threshold {
                Some(threshold) => p {
                    "The chance of " q { (class.class) } " is " strong { (chance(class.probability)) }
                    ", and the threshold is " (percent(threshold.into())) "."
                },
                None => figure { (classes) },
            }
        }
        (sections::notes(&explanations.notes))
        (sections::contributions(&explanations.columns, class, label))
    }
}

pub fn file_form(id: Id) -> Markup {
    html! {
        form.stack data-action="score" data-url={ "/v1/models/" (id) "/predict" } {
            div { h3 { "Score a file" } p.quiet { "You get a CSV with a label and probabilities for each row, in the same order." } }
            (parts::file_drop("Drop new rows here, or choose a file", "Columns are matched by name"))
            (parts::failure())
            .result role="status" {}
            (home::reading_options("Score"))
        }
    }
}

pub fn command(id: Id, inputs: &[InputColumn], is_open: bool) -> Markup {
    let body = if inputs.len() <= MOST_COMMAND_COLUMNS {
        let row: Map<_, _> = inputs.iter().map(|input| (input.name.clone(), json!(input.typical))).collect();
        format!("-d {}", shell_quoted(&json!({"rows": [row]}).to_string()))
    } else {
        "-F file=@rows.csv -H 'Accept: text/csv'".into()
    };
    html! {
        .stack {
            div { h3 { "Call it from a program" } p.quiet { "The " a href="/docs/" { "API's description" } " has the details." } }
            pre #command tabindex="0" {
                // The script fills in the origin: behind a proxy only the browser knows it.
                "curl '" span data-origin {} "/v1/models/" (id) "/predict' \\\n  "
                @if !is_open { "-H \"Authorization: Bearer $MENAGERIE_TOKEN\" \\\n  " }
                (body)
            }
            div { button #copy .button type="button" { "Copy" } }
        }
    }
}

/// Within single quotes a shell gives meaning to nothing but the closing quote.
fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
