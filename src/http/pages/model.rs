//! A model's page: how good it is, what it relies on, and ways to use it.

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::layout::{Frame, Tab};
use super::{parts, trial};
use crate::data::Kind;
use crate::http::naming::ModelId;
use crate::http::{Problem, Service};
use crate::model::{InputColumn, Summary};
use crate::report::plot::figure;
use crate::report::sections;
use crate::report::words::{counted, percent, size};
use crate::store::{Id, ModelOverview};

const CONTENTS: [(&str, &str); 6] = [
    ("curves", "Curves"),
    ("errors", "Right and wrong"),
    ("reliance", "What matters"),
    ("members", "Members"),
    ("trial", "Try a row"),
    ("use", "Use it"),
];

pub async fn page(State(service): State<Service>, ModelId(id): ModelId) -> Result<Markup, Problem> {
    let (overview, model) = (service.store.model_overview(id).await?, service.model(id).await?);
    let (summary, mut inputs) = (&model.summary(), model.inputs());
    trial::sort_by_importance(&mut inputs, summary);
    let title = parts::title(overview.name.as_deref(), &summary.target);
    let content = html! {
        (parts::heading("Model", &title, origin(&overview, summary), actions(&overview)))
        (sections::headline(summary))
        (sections::notes(&summary.notes))
        nav.contents aria-label="On this page" { @for (id, name) in CONTENTS { a href={ "#" (id) } { (name) } } }
        (parts::card("curves", "How well it predicts", performance(&overview, summary)))
        (parts::card("errors", "Right and wrong", errors(summary)))
        @if !summary.evaluation.differences.is_empty() {
            (parts::card("baselines", "Would a simpler model do?", html! {
                p.quiet { "This model's score less the other's, on the same rows, with 95% intervals." }
                (sections::baselines(summary))
            }))
        }
        (parts::card("reliance", "What matters", html! { .columns { (sections::importance(summary)) (effect_viewer(id, &inputs)) } }))
        (parts::card("members", "Members", sections::members(summary, true)))
        (parts::card("trial", "Try a row", trial::row_form(id, &inputs)))
        (parts::card("use", "Use it", html! { .columns { (trial::file_form(id)) (trial::command(id, &inputs, service.access.is_open())) } }))
    };
    Ok(Frame::new(&title, Tab::Models).around(&service, content))
}

fn origin(overview: &ModelOverview, summary: &Summary) -> Markup {
    html! {
        (counted(summary.provenance.rows, "row")) @if let Some(dataset) = &overview.dataset_name { " of " (dataset) }
        " · " (counted(summary.features.len(), "predictor"))
        @if let Some(experiment) = overview.experiment_id { " · " a href={ "/experiments/" (experiment) } { "Its search" } }
        " · " (parts::when(overview.created_at))
    }
}

fn actions(overview: &ModelOverview) -> Markup {
    let id = overview.id;
    html! {
        a.button.primary href={ "/v1/models/" (id) "/report" } { "Report" }
        a.button href={ "/v1/models/" (id) "/file" } title={ "The model's file, " (size(overview.bytes)) } { "Download" }
        (parts::delete_button("models", id, "Delete this model? Programs that call it will stop working."))
    }
}

fn performance(overview: &ModelOverview, summary: &Summary) -> Markup {
    html! {
        p.quiet {
            (summary.evaluation.method.describe())
            @if summary.classes.len() > 2 { " Each line is one class of " (summary.target) " against the rest." }
        }
        (sections::curves(summary))
        details { summary { "All scores" } (sections::measures(summary)) }
        @if overview.experiment_id.is_some() {
            p.quiet {
                a href={ "/v1/models/" (overview.id) "/predictions" } download="predictions.csv" { "Download the predictions" }
                " behind these figures, to check them or to draw your own."
            }
        }
    }
}

fn errors(summary: &Summary) -> Markup {
    match slider(summary) {
        Some(slider) => html! { .columns { (sections::confusion(summary)) (slider) } },
        None => sections::confusion(summary),
    }
}

/// It stops only at thresholds whose counts were measured: those of the ROC curve, and the model's own.
fn slider(summary: &Summary) -> Option<Markup> {
    let [found, missed, alarms, cleared] = sections::two_class_counts(summary)?;
    let (own, curves) = (f64::from(summary.threshold?), summary.evaluation.curves.first()?);
    let points = curves.points.iter().rev().filter(|point| (0.0..=1.0).contains(&point.threshold));
    let mut stops: Vec<_> =
        points.map(|point| [point.threshold, point.true_positives, point.false_positives]).collect();
    let at = stops.partition_point(|stop| stop[0] < own);
    stops.insert(at, [own, found, alarms]);
    let counts = json!({"stops": stops, "positives": found + missed, "negatives": alarms + cleared});
    let share = |key, part: f64, other: f64| {
        html! { span data-figure=(key) { @if part + other > 0.0 { (percent(part / (part + other))) } @else { "–" } } }
    };
    Some(html! {
        form #threshold .stack data-counts=(counts.to_string()) autocomplete="off" {
            label.field {
                span {
                    "Say " q { (summary.positive_class.as_deref().unwrap_or_default()) } " from a probability of "
                    strong data-figure="threshold" { (percent(own)) }
                }
                input type="range" min="0" max=(stops.len() - 1) value=(at) aria-valuetext=(percent(own));
                span.ends aria-hidden="true" { small { "Miss fewer" } small { "Fewer false alarms" } }
            }
            (sections::facts([
                ("Sensitivity", share("sensitivity", found, missed)),
                ("Specificity", share("specificity", cleared, alarms)),
                ("PPV", share("ppv", found, alarms)),
                ("NPV", share("npv", cleared, missed)),
            ]))
            p.quiet {
                "The slider only explores: the model keeps its threshold of " (percent(own))
                "; to change it, train with the setting " code { "threshold" } "."
            }
            div { button.link type="reset" { "Back to the model's threshold" } }
        }
    })
}

/// The plot takes many predictions, so the script fetches it after the page has come.
fn effect_viewer(id: Id, inputs: &[InputColumn]) -> Markup {
    let plottable: Vec<_> = inputs.iter().filter(|input| input.kind != Kind::Text).collect();
    let viewer = html! {
        form.stack data-action="effect" data-url={ "/models/" (id) "/effect" } data-eager {
            select aria-label="Column" { @for input in &plottable { option value=(input.name) { (input.name) } } }
            (parts::failure())
            .result {}
        }
    };
    let reading = "The mean prediction as one column varies and the others stay. It describes the model, not a cause.";
    html! { @if !plottable.is_empty() { (figure("Partial dependence", reading, viewer)) } }
}

#[derive(Deserialize)]
pub struct Chosen {
    column: String,
}

pub async fn effect(
    State(service): State<Service>,
    ModelId(id): ModelId,
    Query(Chosen { column }): Query<Chosen>,
) -> Result<Markup, Problem> {
    let model = service.model(id).await?;
    service.compute(move || Ok(sections::dependence(&model.summary(), &model.dependence(&column)?))).await?
}
