//! A sweep's page: its ranking, and the plots of what the settings did.

use axum::extract::State;
use maud::{Markup, html};

use super::layout::{Frame, Tab};
use super::sweep_plots::Results;
use super::{history, parts};
use crate::http::api::sweeps::{Entry, RankedSweep, ranked};
use crate::http::extract::PathId;
use crate::http::{Problem, Service};
use crate::report::plot::Pen;
use crate::report::sections;
use crate::report::words::{self, Measure, capitalised, count, counted, duration, prose};
use crate::store::Sweep;

const MOST_RANKED: usize = 25;
/// How many of the leaders' searches are plotted, and how many of those are named.
const PLOTTED_SEARCHES: usize = 12;
const NAMED_SEARCHES: usize = 3;
const PLOTTED_GENERATIONS: u32 = 30;

pub fn title(sweep: &Sweep) -> String {
    parts::title(
        sweep.design.name.as_deref(),
        sweep.design.base.get("target").and_then(|name| name.as_str()).unwrap_or_default(),
    )
}

pub fn varied(sweep: &Sweep) -> String {
    format!("Varies {}", sweep.design.grid.keys().map(String::as_str).collect::<Vec<_>>().join(", "))
}

pub async fn page(State(service): State<Service>, PathId(id): PathId) -> Result<Markup, Problem> {
    let ranked = ranked(&service, id).await?;
    let (sweep, results) = (&ranked.sweep, Results::new(&ranked));
    let mut searches = Vec::new();
    for (at, entry) in
        ranked.experiments.iter().filter(|entry| entry.score.is_some()).take(PLOTTED_SEARCHES).enumerate()
    {
        let pen = if at < NAMED_SEARCHES { Pen::Series(at) } else { Pen::Faint };
        searches.push((
            pen,
            format!("Rank {}", at + 1),
            service.store.sampled_generations(entry.id, PLOTTED_GENERATIONS).await?,
        ));
    }
    let first = service.store.experiment_overview(ranked.experiments[0].id).await?;
    let is_one_metric = !["metric", "preset"].iter().any(|setting| sweep.design.grid.contains_key(*setting));
    let metric = is_one_metric.then(|| history::metric_of(&first.settings));
    let lead = html! { (varied(sweep)) " · " (parts::when(sweep.created_at)) };
    let (title, is_live) = (title(sweep), !sweep.status.has_ended());
    let content = html! {
        (parts::heading("Sweep", &title, lead, actions(sweep)))
        section #ranking .card data-part { (progress(sweep)) (sections::notes(&sweep.design.notes)) (ranking(&ranked)) }
        #plots .stack data-part {
            @if !searches.is_empty() {
                (parts::card("effects", "What the settings did", html! { (results.effects()) (results.interactions()) }))
                (parts::card("costs", "What the scores cost", html! { .columns {
                    (results.against_time()) (results.against_size()) (history::convergence(&searches, metric))
                } }))
                (parts::card("makeup", "What the models share", html! { .columns {
                    (results.families()) (results.stability()) (results.co_occurrence())
                } }))
            }
        }
    };
    let stage = if is_live { "active" } else { "ended" };
    Ok(Frame { is_live, stage, ..Frame::new(&title, Tab::Sweeps) }.around(&service, content))
}

fn actions(sweep: &Sweep) -> Markup {
    let url = format!("/v1/sweeps/{}", sweep.id);
    html! {
        form data-action="download" data-url=(url) data-file="sweep.csv" { button.button { "Download CSV" } (parts::failure()) }
        @if sweep.status.has_ended() {
            (parts::delete_button("sweeps", sweep.id, "Delete this sweep and its experiments? Their models stay."))
        } @else {
            (parts::post_button("Cancel", &format!("{url}/cancel"), Some("Cancel the experiments that have not ended?")))
        }
    }
}

fn progress(sweep: &Sweep) -> Markup {
    let (ended, total) = (sweep.counts.ended(), sweep.counts.total());
    html! {
        .card-head {
            h2 { @if ended < total { (count(ended)) " of " (counted(total, "experiment")) " ended" } @else { "Ranking" } }
            (parts::badge(sweep.status))
        }
        @if ended < total { progress aria-label="Progress" value=(ended) max=(total) {} }
    }
}

fn ranking(ranked: &RankedSweep) -> Markup {
    let design = &ranked.sweep.design;
    html! {
        @if let Some(verdict) = &ranked.verdict { p { (prose(verdict)) } }
        .scroll tabindex="0" role="region" aria-label="Ranking" {
            table.list.ranking {
                thead {
                    tr {
                        th { "Rank" }
                        th.number { (Measure::named(design.metric.name()).title) }
                        @for setting in design.grid.keys() { th.number { (setting) } }
                        th.number { "Time" }
                        td {}
                    }
                }
                tbody { @for entry in ranked.experiments.iter().take(MOST_RANKED) { (row(&ranked.sweep, entry)) } }
            }
        }
        @if ranked.experiments.len() > MOST_RANKED {
            p.quiet { "The first " (MOST_RANKED) " of " (count(ranked.experiments.len())) ". The CSV has them all." }
        }
    }
}

fn row(sweep: &Sweep, entry: &Entry) -> Markup {
    html! {
        tr {
            th scope="row" {
                @match entry.rank { Some(rank) => (rank), None => (parts::badge(entry.status)) }
                @if entry.against_leader.is_some_and(|comparison| comparison.tied) { span.quiet { " (tied)" } }
                @if let Some(error) = &entry.error { small { (prose(&capitalised(error))) } }
            }
            td.number { (parts::score(&entry.metrics, sweep.design.metric.name())) }
            @for setting in sweep.design.grid.keys() { td.number { (entry.settings.get(setting).map(words::setting).unwrap_or_default()) } }
            td.number { (entry.elapsed_s.map(duration).unwrap_or_default()) }
            td.number {
                @if let Some(model) = entry.model_id { a href={ "/models/" (model) } { "Model" } " · " }
                a href={ "/experiments/" (entry.id) } { "Search" }
            }
        }
    }
}
