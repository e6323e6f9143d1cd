//! An experiment's page, live while it runs. All of it comes from the store, so a reload or a restart loses nothing.

use axum::extract::State;
use maud::{Markup, html};

use super::layout::{Frame, Tab};
use super::{front, history, parts};
use crate::evolve::{Generation, StopReason};
use crate::http::extract::PathId;
use crate::http::{Problem, Service};
use crate::report::sections;
use crate::report::words::{Measure, capitalised, count, counted, duration, prose, setting};
use crate::store::{Experiment, ExperimentOverview, PageRequest, Status};

/// About one for every two pixels of a plot.
const PLOTTED_GENERATIONS: u32 = 200;
const MOST_POINTS: usize = 20;

pub async fn page(State(service): State<Service>, PathId(id): PathId) -> Result<Markup, Problem> {
    let overview = service.store.experiment_overview(id).await?;
    let generations = service.store.sampled_generations(id, PLOTTED_GENERATIONS).await?;
    let front = service.store.front(id, &PageRequest { limit: MOST_POINTS, after: None }).await?.items;
    let (experiment, title) = (&overview.experiment, parts::experiment_title(&overview));
    let is_live = !experiment.status.has_ended();
    let content = html! {
        (parts::heading("Experiment", &title, origin(&overview), actions(&overview)))
        section #progress .card data-part { @if is_live { (progress(&overview)) } @else { (outcome(&overview)) } }
        @if !is_live && experiment.sweep_id.is_none() && overview.dataset_name.is_some() { (continuation(&overview)) }
        #notes data-part hidden[notes(experiment).is_empty()] { (sections::notes(&notes(experiment))) }
        @if !is_live { (front::card(&front, history::metric_of(&overview.settings))) }
        section #history .card data-part hidden[generations.is_empty()] { (plots(&overview, &generations)) }
        section.card { details { summary { "Settings" } (sections::settings(&overview.settings)) } }
    };
    let stage = if is_live { "active" } else { "ended" };
    Ok(Frame { is_live, stage, ..Frame::new(&title, Tab::Experiments) }.around(&service, content))
}

fn origin(overview: &ExperimentOverview) -> Markup {
    html! {
        @match &overview.dataset_name {
            Some(name) => a href={ "/datasets/" (overview.dataset_id) } { (name) },
            None => "Its dataset was deleted",
        }
        @if let Some(sweep) = overview.experiment.sweep_id { " · " a href={ "/sweeps/" (sweep) } { "Part of a sweep" } }
        @if let Some(point) = &overview.sweep_point { ", with " (setting(point)) }
        " · " (parts::when(overview.experiment.created_at))
    }
}

fn actions(overview: &ExperimentOverview) -> Markup {
    let Experiment { id, status, sweep_id, .. } = overview.experiment;
    html! {
        @if !status.has_ended() {
            (parts::post_button("Finish now", &format!("/v1/experiments/{id}/finish"), None))
            (parts::post_button("Cancel", &format!("/v1/experiments/{id}/cancel"), Some("Stop this experiment and keep no model?")))
        } @else if sweep_id.is_none() {
            (parts::delete_button("experiments", id, "Delete this experiment, its history and the faster models that are not saved? Saved models stay."))
        }
    }
}

fn progress(overview: &ExperimentOverview) -> Markup {
    let (experiment, elapsed_s) = (&overview.experiment, overview.experiment.progress.elapsed_s);
    let fraction = Some(experiment.progress.fraction).filter(|fraction| *fraction > 0.0);
    let outlook = match (experiment.status, fraction) {
        (Status::Queued, _) => "Waiting for its turn".into(),
        _ if experiment.progress.generation.is_none() => "Training the first learners".into(),
        _ if overview.is_finishing => "Saving the best so far".into(),
        (_, Some(1.0..)) => "Searching".into(),
        (_, Some(fraction)) => {
            let bound = if overview.settings["patience"].is_null() { "About" } else { "At most about" };
            format!("{bound} {} left", duration(elapsed_s * (1.0 - fraction) / fraction))
        }
        (_, None) => "Searching until it stops improving".into(),
    };
    html! {
        .card-head { h2 { (outlook) } (parts::badge(experiment.status)) }
        progress aria-label="Progress" value=[fraction.map(|fraction| format!("{fraction:.3}"))] {}
        (figures(overview))
        p.quiet { "You can close this page: the search goes on. “Finish now” keeps the best model so far." }
    }
}

fn figures(overview: &ExperimentOverview) -> Markup {
    let (progress, measure) =
        (&overview.experiment.progress, Measure::named(history::metric_of(&overview.settings).name()));
    let best = format!("Best fitness: {}", measure.title);
    sections::facts([
        ("Generation", html! { (progress.generation.map_or("–".into(), |generation| count(generation as usize))) }),
        ("Time spent", html! { (duration(progress.elapsed_s)) }),
        (&best, html! { (progress.best_ever.map_or("–".into(), |best| measure.show(best))) }),
    ])
}

fn outcome(overview: &ExperimentOverview) -> Markup {
    let experiment = &overview.experiment;
    let title = match (experiment.status, experiment.model_id) {
        (Status::Succeeded, Some(_)) => "The model is ready",
        (Status::Succeeded, None) => "Its model was deleted",
        (Status::Cancelled, _) => "It was cancelled",
        _ => "It could not make a model",
    };
    html! {
        .card-head { h2 { (title) } (parts::badge(experiment.status)) }
        @if let Some(error) = &experiment.error { p.warning { (prose(&capitalised(error))) } }
        @if let Some(reason) = experiment.stop_reason.filter(|_| experiment.status == Status::Succeeded) {
            p {
                "The search ran for " (duration(experiment.progress.elapsed_s)) " and stopped " (stopped(reason)) "."
                @if let Some(auc) = overview.scores.get("auc") {
                    @let measure = Measure::named("auc");
                    " Expect an AUC of " strong { (measure.show(auc.value)) } " on new rows (95% interval " (measure.interval(auc)) ")."
                }
            }
        }
        @if let Some(model) = experiment.model_id {
            div { a.button.primary href={ "/models/" (model) } { "Open the model" } }
        } @else if overview.dataset_name.is_some() {
            div { a.button href={ "/datasets/" (overview.dataset_id) } { "Back to the dataset" } }
        }
    }
}

fn stopped(reason: StopReason) -> &'static str {
    match reason {
        StopReason::Generations => "after its last generation",
        StopReason::Patience => "when it no longer improved",
        StopReason::TimeLimit => "at its time limit",
        StopReason::Finished => "when it was asked to finish",
    }
}

/// The API's limits count from the experiment's start. The clock alone ends the further search.
fn continuation(overview: &ExperimentOverview) -> Markup {
    let experiment = &overview.experiment;
    let limit =
        overview.settings["time_limit_s"].as_f64().filter(|_| experiment.stop_reason == Some(StopReason::TimeLimit));
    let spent = limit.unwrap_or(experiment.progress.elapsed_s).ceil();
    html! {
        form.card.essentials data-action="call" data-url={ "/v1/experiments/" (experiment.id) "/continue" } {
            @for lifted in ["generations", "patience"] { input type="hidden" data-key=(lifted) value="null"; }
            label.field {
                span { "Search on from where it stopped" }
                select data-key="time_limit_s" {
                    @for more in [10.0, 60.0, 600.0, 3600.0] { option value=(spent + more) { "For " (duration(more)) " more" } }
                }
            }
            button.button { "Continue" }
            (parts::failure())
        }
    }
}

fn notes(experiment: &Experiment) -> Vec<String> {
    let reasons = experiment.failed_fits.reasons.iter();
    let failed =
        reasons.map(|(reason, count)| format!("{} could not be fitted: {reason}.", counted(*count, "learner")));
    experiment.notes.iter().cloned().chain(failed).collect()
}

fn plots(overview: &ExperimentOverview, generations: &[Generation]) -> Markup {
    html! {
        @if let Some(latest) = generations.last() {
            .columns { (history::fitness(generations, history::metric_of(&overview.settings))) (history::champion(latest)) }
            (history::families(generations))
        }
    }
}
