//! The first page: a place to drop a file, and the latest experiments.

use axum::extract::State;
use maud::{Markup, html};

use super::layout::Frame;
use super::{fields, lists, parts};
use crate::http::{Problem, Service};
use crate::store::PageRequest;

const LATEST: usize = 5;

const STEPS: [(&str, &str); 3] = [
    ("Upload a table", "One row for each case. Gaps, categories, dates and free text are all fine as they are."),
    (
        "Pick what to predict",
        "Menagerie tries many kinds of model and breeds the best mix, in the time that you give it.",
    ),
    (
        "Read the result",
        "Scores with intervals, the columns that matter, a report to print, and predictions for new rows.",
    ),
];

pub async fn page(State(service): State<Service>) -> Result<Markup, Problem> {
    let latest = service.store.experiment_overviews(&PageRequest { limit: LATEST, after: None }).await?.items;
    let content = html! {
        header.welcome {
            h1 { "From a spreadsheet to a tested prediction model" }
            p.lead { "Your file stays on this server." }
        }
        (upload())
        @if latest.is_empty() {
            ol.steps { @for (title, text) in STEPS { li { h3 { (title) } p.quiet { (text) } } } }
        } @else {
            (parts::card("latest", "Latest experiments", lists::experiment_table(&latest, false)))
        }
    };
    Ok(Frame { title: "Start", is_live: lists::any_active(&latest), ..Frame::default() }.around(&service, content))
}

fn upload() -> Markup {
    html! {
        form.card.stack data-action="upload" data-url="/v1/datasets" data-then="/datasets/{id}" {
            (parts::file_drop("Drop a table here, or choose a file", "CSV, Excel, Parquet, ARFF or JSON"))
            (parts::failure())
            (reading_options("Upload"))
        }
    }
}

/// The overrides of what is assumed about a file, with a button to send it again.
pub fn reading_options(button: &str) -> Markup {
    html! {
        details {
            summary { "How to read the file" }
            .stack {
                p.quiet { "Menagerie works these out itself. Set one if it asks you to, or if a file was read wrongly." }
                .fields { @for field in fields::READING.iter() { (field.input(&[])) } }
                div { button.button { (button) } }
            }
        }
    }
}
