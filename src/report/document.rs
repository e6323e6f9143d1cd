//! The report: one printable HTML file with what a write-up of a prediction model needs from the software.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::words::{self, counted, percent};
use super::{STYLE, sections};
use crate::model::{Model, Summary};

/// The report has its own styles, runs nothing and fetches nothing, wherever it is opened.
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'";

/// How many of the most important columns get a plot of their effect.
const EFFECTS: usize = 4;

/// Predicts on a sample of rows to draw the effects of columns, so it belongs on a blocking thread.
pub fn html(model: &Model) -> String {
    let summary = &model.summary();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Model report: " (summary.target) }
                style { (PreEscaped(STYLE)) }
            }
            body.report { main { (opening(summary)) (methods(summary)) (results(model, summary)) (closing(summary)) } }
        }
    };
    page.into_string()
}

fn opening(summary: &Summary) -> Markup {
    html! {
        header {
            p.eyebrow { "Model report" }
            h1 { "Predicting " (summary.target) }
            p.lead {
                "An ensemble of " (counted(summary.members.len(), "learner")) ", developed on "
                (counted(summary.provenance.rows, "row")) " with " (counted(summary.features.len(), "predictor")) "."
            }
        }
        (sections::headline(summary))
        @if !summary.notes.is_empty() { aside.notes { h3 { "Notes" } (sections::note_list(&summary.notes)) } }
    }
}

fn methods(summary: &Summary) -> Markup {
    html! {
        section { h2 { "Rows and outcome" } (sections::data(summary)) }
        section { h2 { "Predictors and missing data" } (sections::predictors(summary)) }
        section {
            h2 { "Development and validation" }
            p {
                "A genetic algorithm chose the ensemble's learners, their hyperparameters and their features, "
                "with the settings listed at the end. The score that guided it is not reported, because a search flatters its winner."
            }
            p { (summary.evaluation.method.describe()) " The evaluation covers " (counted(summary.evaluation.rows, "row")) "." }
        }
    }
}

fn results(model: &Model, summary: &Summary) -> Markup {
    let columns = summary.importance.columns.iter();
    let effects: Vec<_> = columns.filter_map(|column| model.dependence(&column.column).ok()).take(EFFECTS).collect();
    html! {
        section { h2 { "Performance" } (sections::measures(summary)) }
        section { h2 { "Discrimination, calibration and net benefit" } (sections::curves(summary)) }
        section { h2 { "Classification" } (threshold(summary)) (sections::confusion(summary)) }
        @if !summary.evaluation.differences.is_empty() {
            section {
                h2 { "Comparison with simpler models" }
                p { "This model's score less the other's, on the same rows, with 95% intervals." }
                (sections::baselines(summary))
            }
        }
        section {
            h2 { "What the model relies on" }
            (sections::importance(summary))
            @if !effects.is_empty() {
                h3 { "Partial dependence" }
                p.quiet { "The mean prediction as one column varies and the others stay. It describes the model, not a cause." }
                .columns { @for effect in &effects { figure { h4 { (effect.column) } (sections::dependence(summary, effect)) } } }
            }
        }
        section { h2 { "The ensemble" } (sections::members(summary, false)) }
    }
}

fn threshold(summary: &Summary) -> Markup {
    html! {
        @if let Some((positive, threshold)) = summary.positive_class.as_ref().zip(summary.threshold) {
            p {
                "A row is labelled " q { (positive) } " when that probability is at least "
                strong { (percent(threshold.into())) } ". The setting " code { "threshold" } " was "
                code { (words::setting(&summary.provenance.settings["threshold"])) } "."
            }
        }
    }
}

fn closing(summary: &Summary) -> Markup {
    let provenance = &summary.provenance;
    html! {
        section {
            h2 { "Reproducing it" }
            (sections::facts([
                ("Software", html! { "Menagerie " (provenance.version) }),
                ("Seed", html! { (words::setting(&provenance.settings["seed"])) }),
                ("SHA-256 of the data file", html! { code { (provenance.data_sha256) } }),
            ]))
            @if !provenance.settings["time_limit_s"].is_null() {
                p { "The search had a time limit, so the same settings may give a slightly different model." }
            }
            h3 { "Settings" }
            (sections::settings(&provenance.settings))
        }
        @if let Some(list) = sections::predictor_list(summary) { section { h2 { "All predictors" } (list) } }
        footer {
            "This report gives what the software knows of the items that TRIPOD+AI asks for. It is not a statement of compliance: "
            "the source of the data, the participants, the intended use, fairness and external validation are the authors' to describe."
        }
    }
}
