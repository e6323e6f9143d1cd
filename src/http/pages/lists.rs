//! The lists of datasets, experiments, sweeps and models, newest first.

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{Frame, Tab};
use super::{parts, sweep};
use crate::http::{Problem, Service};
use crate::report::words::{count, duration, setting, size, whole_percent};
use crate::store::{ExperimentOverview, Page, PageRequest, Status};

const PAGE: usize = 20;

#[derive(Debug, Deserialize)]
pub struct Cursor {
    after: Option<String>,
}

impl Cursor {
    fn request(&self) -> PageRequest {
        PageRequest { limit: PAGE, after: self.after.clone() }
    }

    /// A list under its heading, or `advice` on how to get a first item.
    fn list<T>(&self, tab: Tab, page: &Page<T>, table: Markup, actions: Markup, advice: &str) -> Markup {
        html! {
            header.heading { h1 { (tab.name()) } .actions { (actions) } }
            @if page.items.is_empty() && self.after.is_none() {
                (parts::empty(&format!("No {} yet", tab.name().to_lowercase()), html! {
                    p { (advice) }
                    a.button.primary href="/" { "Upload a table" }
                }))
            } @else {
                section.card {
                    (table)
                    @if self.after.is_some() || page.next.is_some() {
                        nav.pager aria-label="Pages" {
                            @if self.after.is_some() { a.button href=(tab.path()) { "Newest" } }
                            @if let Some(next) = &page.next { a.button href={ "?after=" (next) } { "Older" } }
                        }
                    }
                }
            }
        }
    }
}

pub async fn datasets(State(service): State<Service>, Query(cursor): Query<Cursor>) -> Result<Markup, Problem> {
    let page = service.store.dataset_overviews(&cursor.request()).await?;
    let table = html! {
        table.list {
            thead {
                tr { th { "Name" } th.number { "Rows" } th.number { "Columns" } th.number.minor { "Size" } th.number.minor { "Uploaded" } }
            }
            tbody {
                @for dataset in &page.items {
                    tr {
                        th scope="row" { a href={ "/datasets/" (dataset.id) } { (dataset.name) } }
                        td.number { (count(dataset.rows)) }
                        td.number { (count(dataset.columns)) }
                        td.number.minor { (size(dataset.bytes)) }
                        td.number.minor { (parts::when(dataset.created_at)) }
                    }
                }
            }
        }
    };
    let upload = html! { @if !page.items.is_empty() { a.button.primary href="/" { "Upload a table" } } };
    let content = cursor.list(Tab::Datasets, &page, table, upload, "A dataset is a table with one row for each case.");
    Ok(Frame::new("Datasets", Tab::Datasets).around(&service, content))
}

pub async fn experiments(State(service): State<Service>, Query(cursor): Query<Cursor>) -> Result<Markup, Problem> {
    let page = service.store.experiment_overviews(&cursor.request()).await?;
    let compare = html! { @if !page.items.is_empty() { form #compare action="/compare" { button.button { "Compare the ticked" } } } };
    let advice = "An experiment searches for the best model of one column. Start one from a dataset's page.";
    let content = cursor.list(Tab::Experiments, &page, experiment_table(&page.items, true), compare, advice);
    let frame = Frame { is_live: any_active(&page.items), ..Frame::new("Experiments", Tab::Experiments) };
    Ok(frame.around(&service, content))
}

pub fn any_active(experiments: &[ExperimentOverview]) -> bool {
    experiments.iter().any(|overview| !overview.experiment.status.has_ended())
}

/// With `ticks`, each row has a box that belongs to the form `compare`.
pub fn experiment_table(experiments: &[ExperimentOverview], ticks: bool) -> Markup {
    html! {
        table.list.experiments {
            thead {
                tr {
                    @if ticks { td {} }
                    th { "Experiment" } th { "Status" } th.number { "AUC" } th.number.minor { "Time" } th.number.minor { "Started" }
                }
            }
            tbody { @for overview in experiments { (experiment_row(overview, ticks)) } }
        }
    }
}

fn experiment_row(overview: &ExperimentOverview, tick: bool) -> Markup {
    let (experiment, title) = (&overview.experiment, parts::experiment_title(overview));
    let (id, progress) = (experiment.id, &experiment.progress);
    html! {
        tr {
            @if tick { td.tick { input type="checkbox" form="compare" name="id" value=(id) aria-label={ "Compare " (title) }; } }
            th scope="row" {
                a href={ "/experiments/" (id) } { (title) }
                small {
                    (overview.dataset_name.as_deref().unwrap_or("Dataset deleted"))
                    @if let Some(point) = &overview.sweep_point { " · in a sweep, with " (setting(point)) }
                }
            }
            td id={ "status-" (id) } data-part {
                (parts::badge(experiment.status))
                @if experiment.status == Status::Running && progress.fraction > 0.0 {
                    span.quiet.minor { " " (whole_percent(progress.fraction)) }
                }
            }
            td.number id={ "score-" (id) } data-part { (parts::score(&overview.scores, "auc")) }
            td.number.minor id={ "time-" (id) } data-part { @if progress.generation.is_some() { (duration(progress.elapsed_s)) } }
            td.number.minor { (parts::when(experiment.created_at)) }
        }
    }
}

pub async fn sweeps(State(service): State<Service>, Query(cursor): Query<Cursor>) -> Result<Markup, Problem> {
    let page = service.store.sweeps(&cursor.request()).await?;
    let table = html! {
        table.list {
            thead { tr { th { "Sweep" } th { "Status" } th.number { "Ended" } th.number.minor { "Started" } } }
            tbody {
                @for sweep in &page.items {
                    tr id={ "sweep-" (sweep.id) } data-part {
                        th scope="row" { a href={ "/sweeps/" (sweep.id) } { (sweep::title(sweep)) } small { (sweep::varied(sweep)) } }
                        td { (parts::badge(sweep.status)) }
                        td.number { (count(sweep.counts.ended())) " of " (count(sweep.counts.total())) }
                        td.number.minor { (parts::when(sweep.created_at)) }
                    }
                }
            }
        }
    };
    let advice = "A sweep tries several values of some settings and ranks the results. \
                  Start one from a dataset's page, under “Compare several values of a setting”.";
    let content = cursor.list(Tab::Sweeps, &page, table, html! {}, advice);
    let is_live = page.items.iter().any(|sweep| !sweep.status.has_ended());
    Ok(Frame { is_live, ..Frame::new("Sweeps", Tab::Sweeps) }.around(&service, content))
}

pub async fn models(State(service): State<Service>, Query(cursor): Query<Cursor>) -> Result<Markup, Problem> {
    let page = service.store.model_overviews(&cursor.request()).await?;
    let table = html! {
        table.list {
            thead {
                tr { th { "Model" } th.number { "AUC" } th.number.minor { "MCC" } th.number.minor { "Size" } th.number.minor { "Saved" } }
            }
            tbody {
                @for model in &page.items {
                    tr {
                        th scope="row" {
                            a href={ "/models/" (model.id) } { (parts::title(model.name.as_deref(), &model.target)) }
                            @if let Some(dataset) = &model.dataset_name { small { (dataset) } }
                        }
                        td.number { (parts::score(&model.scores, "auc")) }
                        td.number.minor { (parts::score(&model.scores, "mcc")) }
                        td.number.minor { (size(model.bytes)) }
                        td.number.minor { (parts::when(model.created_at)) }
                    }
                }
            }
        }
    };
    let import = html! {
        form data-action="upload" data-url="/v1/models" data-then="/models/{id}" {
            label.button.picker { input type="file" required; "Import a model file" }
            (parts::failure())
        }
    };
    let content =
        cursor.list(Tab::Models, &page, table, import, "Each experiment that succeeds saves its best model here.");
    Ok(Frame::new("Models", Tab::Models).around(&service, content))
}
