//! A few experiments side by side: their scores, their searches, and the settings in which they differ.

use axum::extract::{Query, State};
use maud::{Markup, html};

use super::layout::{Frame, Tab};
use super::{history, parts};
use crate::http::{Problem, Service};
use crate::metrics::Metric;
use crate::report::plot::{Axis, Pen, Rows, figure};
use crate::report::words::{self, Measure, duration};
use crate::store::{ExperimentOverview, Id};

/// As many as there are pens.
const MOST: usize = 10;
const PLOTTED_GENERATIONS: u32 = 60;

pub async fn page(State(service): State<Service>, Query(query): Query<Vec<(String, Id)>>) -> Result<Markup, Problem> {
    let frame = Frame::new("Comparison", Tab::Experiments);
    if !(2..=MOST).contains(&query.len()) {
        let advice = html! {
            p { "Tick from 2 to " (MOST) " experiments in the list, and then compare them." }
            a.button.primary href="/experiments" { "Go to the experiments" }
        };
        return Ok(frame.around(&service, parts::empty("Choose what to compare", advice)));
    }
    let (mut compared, mut searches) = (Vec::new(), Vec::new());
    for (at, (_, id)) in query.into_iter().enumerate() {
        let overview = service.store.experiment_overview(id).await?;
        searches.push((
            Pen::Series(at),
            name(at, &overview),
            service.store.sampled_generations(id, PLOTTED_GENERATIONS).await?,
        ));
        compared.push(overview);
    }
    let metric = (!differ(&compared, "metric")).then(|| history::metric_of(&compared[0].settings));
    let content = html! {
        (parts::heading("Experiments", "Comparison", "Where two intervals overlap widely, the difference may be chance.", html! {}))
        @if differ(&compared, "dataset_id") || differ(&compared, "target") {
            p.warning { "These experiments differ in their dataset or target, so a higher score need not mean a better method." }
        }
        section.card {
            .columns {
                @for metric in [Metric::Auc, Metric::Mcc, Metric::LogLoss] { (intervals(&compared, metric)) }
                (history::convergence(&searches, metric))
            }
        }
        (parts::card("table", "Side by side", table(&compared)))
    };
    Ok(frame.around(&service, content))
}

/// Experiments often share a title, so each gets a letter.
fn name(at: usize, overview: &ExperimentOverview) -> String {
    format!("{}: {}", char::from(b'A' + at as u8), parts::experiment_title(overview))
}

fn differ(compared: &[ExperimentOverview], setting: &str) -> bool {
    compared.iter().any(|overview| overview.settings[setting] != compared[0].settings[setting])
}

fn intervals(compared: &[ExperimentOverview], metric: Metric) -> Markup {
    let measure = Measure::named(metric.name());
    let scored = compared.iter().enumerate().filter_map(|(at, one)| Some((at, one, one.scores.get(measure.key)?)));
    let ends = scored.clone().flat_map(|(_, _, estimate)| [estimate.low, estimate.high]);
    let mut rows = Rows::new(Axis::covering(history::axis_title(metric), ends));
    for (at, overview, estimate) in scored {
        rows.point(name(at, overview), Pen::Series(at), estimate.value, Some(estimate), &measure.show(estimate.value));
    }
    figure(measure.title, "Expected on new rows, with 95% intervals.", rows)
}

fn table(compared: &[ExperimentOverview]) -> Markup {
    let row = |title: &str, cell: &dyn Fn(&ExperimentOverview) -> Markup| {
        html! { tr { th scope="row" { (title) } @for overview in compared { td { (cell(overview)) } } } }
    };
    let settings = compared[0].settings.as_object().into_iter().flat_map(|settings| settings.keys());
    let differing = settings.filter(|name| !matches!(name.as_str(), "name" | "dataset_id") && differ(compared, name));
    let differing: Vec<_> = differing.collect();
    html! {
        .scroll tabindex="0" role="region" aria-label="Side by side" {
            table.sides {
                thead {
                    tr {
                        td {}
                        @for (at, one) in compared.iter().enumerate() {
                            th scope="col" { a href={ "/experiments/" (one.experiment.id) } { (name(at, one)) } }
                        }
                    }
                }
                tbody {
                    (row("Status", &|one| parts::badge(one.experiment.status)))
                    (row("Dataset", &|one| html! { (one.dataset_name.as_deref().unwrap_or("deleted")) }))
                    (row("Time", &|one| html! { (duration(one.experiment.progress.elapsed_s)) }))
                    (row("Members", &|one| html! { @if let Some(makeup) = &one.makeup { (makeup.members) } }))
                    @for measure in Measure::ALL { (row(measure.title, &|one| parts::score(&one.scores, measure.key))) }
                    tr.divider {
                        th colspan=(compared.len() + 1) {
                            @if differing.is_empty() { "Their settings are the same" } @else { "Settings that differ" }
                        }
                    }
                    @for name in differing { (row(name, &|one| html! { (words::setting(&one.settings[name])) })) }
                }
            }
        }
    }
}
