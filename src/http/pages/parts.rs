//! Small pieces that many pages share.
//!
//! A form's `data-action` names its handler in the script, `data-url` is the route that it calls,
//! and `data-then` is the page to open afterwards, with `{id}` for the id in the answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, Render, html};

use crate::metrics::Estimate;
use crate::report::words::{Measure, capitalised};
use crate::store::{ExperimentOverview, Id, Status};

pub fn heading(eyebrow: impl Render, title: impl Render, lead: impl Render, actions: Markup) -> Markup {
    html! {
        header.heading {
            div { p.eyebrow { (eyebrow) } h1 { (title) } p.lead { (lead) } }
            .actions { (actions) }
        }
    }
}

pub fn card(id: &str, title: &str, content: Markup) -> Markup {
    html! { section.card id=(id) { h2 { (title) } (content) } }
}

pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { section.card.empty { h2 { (title) } (advice) } }
}

pub fn badge(status: Status) -> Markup {
    html! { span.badge.(status.name()) { (capitalised(status.name())) } }
}

/// The script rewrites it in the reader's time zone.
pub fn when(time: Timestamp) -> Markup {
    html! { time datetime=(time) { (time.strftime("%-d %b %Y, %H:%M UTC")) } }
}

/// A metric over its interval.
pub fn score(scores: &BTreeMap<String, Estimate>, key: &'static str) -> Markup {
    let measure = Measure::named(key);
    html! { @if let Some(estimate) = scores.get(key) { (measure.show(estimate.value)) small { (measure.interval(estimate)) } } }
}

/// Where the script says why a form failed.
pub fn failure() -> Markup {
    html! { p.warning.failure role="alert" hidden {} }
}

/// A button that posts to the API and then shows the page afresh. It asks `question` first, if there is one.
pub fn post_button(label: &str, url: &str, question: Option<&str>) -> Markup {
    html! { form data-action="call" data-url=(url) data-confirm=[question] { button.button { (label) } (failure()) } }
}

/// `collection` is the record's place in both the API and the pages.
pub fn delete_button(collection: &str, id: Id, question: &str) -> Markup {
    html! {
        form data-action="call" data-method="DELETE" data-url={ "/v1/" (collection) "/" (id) }
            data-then={ "/" (collection) } data-confirm=(question) {
            button.button.danger { "Delete" }
            (failure())
        }
    }
}

/// A place to drop a file, which submits its form as soon as it has one.
pub fn file_drop(title: &str, hint: &str) -> Markup {
    html! {
        label.drop {
            input type="file" required;
            svg viewBox="0 0 24 24" width="32" height="32" aria-hidden="true" { path d="M12 16V4m-5 5 5-5 5 5M4 15v5h16v-5" {} }
            strong { (title) }
            small { (hint) }
            span.status role="status" {}
        }
    }
}

pub fn experiment_title(overview: &ExperimentOverview) -> String {
    title(overview.settings["name"].as_str(), overview.settings["target"].as_str().unwrap_or_default())
}

/// What the user named an experiment, or else what it predicts.
pub fn title(name: Option<&str>, target: &str) -> String {
    name.filter(|name| !name.is_empty()).map_or_else(|| format!("Predicting {target}"), str::to_owned)
}
