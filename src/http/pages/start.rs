//! The form that starts an experiment, or a sweep of them, on a dataset.

use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::fields::{Control, Field, SETTINGS};
use super::parts;
use crate::data::{ColumnProfile, Kind, Limits};
use crate::evolve::{Params, Preset};
use crate::report::words::{self, counted};
use crate::store::{Dataset, Id};

/// Each label, with its `time_limit_s`.
const BUDGETS: [(&str, &str); 5] =
    [("10 s", "10"), ("1 min", "60"), ("10 min", "600"), ("1 hour", "3600"), ("No limit", "null")];
const USUAL_BUDGET: &str = "60";

/// The settings that have a place of their own on the form.
const PLACED: [&str; 3] = ["dataset_id", "target", "preset"];

/// The settings about the data and the outcome, in the order shown. All others are about the search.
const ABOUT_DATA: [&str; 13] = [
    "name",
    "positive_class",
    "threshold",
    "group_column",
    "time_column",
    "weight_column",
    "holdout_fraction",
    "test_dataset_id",
    "resample",
    "max_missing",
    "max_correlation",
    "ignore_columns",
    "column_kinds",
];

/// The settings whose default follows from the data or from other settings.
const DERIVED: [&str; 7] = ["folds", "repeats", "max_fit_ms", "threshold", "positive_class", "search_space", "parents"];

const SWEPT_SETTINGS: usize = 3;

/// `others` are the datasets that could be a test set.
pub fn form(dataset: &Dataset, others: &[(Id, String)], limits: &Limits) -> Markup {
    let profile = &dataset.profile;
    let could_be_target =
        |column: &&ColumnProfile| column.kind != Kind::Identifier && profile.check_classes_of(column, limits).is_ok();
    let targets: Vec<_> = profile.columns.iter().filter(could_be_target).collect();
    let Some(last) = targets.last() else {
        let advice = html! { p { "Menagerie predicts classes, so it needs a column with a few values that repeat, such as yes and no." } };
        return parts::empty("No column here can be predicted", advice);
    };
    // Tables mostly keep their outcome last. Anywhere else a guess would be more often wrong than right.
    let likely = profile.columns.last().filter(|column| column.name == last.name);
    html! {
        form #start .card.stack data-action="start" {
            h2 { "Train a model" }
            input type="hidden" data-key="dataset_id" data-text value=(dataset.id);
            .essentials { (target_choice(&targets, likely)) (budget_choice()) button.button.primary { "Start" } }
            (parts::failure())
            details { summary { "Advanced settings" } (advanced(dataset, others, &last.name)) }
            details { summary { "Compare several values of a setting" } (sweep()) }
        }
    }
}

fn target_choice(targets: &[&ColumnProfile], likely: Option<&ColumnProfile>) -> Markup {
    html! {
        label.field {
            span { "Column to predict" }
            select data-key="target" data-text required {
                option value="" { "Choose a column" }
                @for column in targets {
                    option value=(column.name) selected[likely.is_some_and(|likely| likely.name == column.name)] {
                        (column.name) " (" (counted(column.distinct, "value")) ")"
                    }
                }
            }
        }
    }
}

fn budget_choice() -> Markup {
    html! {
        fieldset.field {
            legend { "Longest time to search" }
            .segments {
                @for (label, seconds) in BUDGETS {
                    label {
                        input type="radio" name="budget" data-key="time_limit_s" value=(seconds) checked[seconds == USUAL_BUDGET];
                        span { (label) }
                    }
                }
            }
        }
    }
}

fn named(name: &str) -> Option<&'static Field> {
    SETTINGS.iter().find(|field| field.name == name)
}

fn about_search() -> impl Iterator<Item = &'static Field> {
    let rest = SETTINGS.iter().filter(|field| !PLACED.iter().chain(&ABOUT_DATA).any(|name| *name == field.name));
    // Boxes to tick take a whole line, so they come last.
    let (boxes, others): (Vec<_>, Vec<_>) = rest.partition(|field| matches!(field.control, Control::SomeOf(_)));
    others.into_iter().chain(boxes)
}

fn advanced(dataset: &Dataset, others: &[(Id, String)], target: &str) -> Markup {
    let presets = presets(dataset, target);
    let input = |field: &Field| match field.name.as_str() {
        "test_dataset_id" => field.picker(others.iter().map(|(id, name)| (id.to_string(), name.as_str()))),
        name if name.ends_with("_column") => {
            field.picker(dataset.profile.columns.iter().map(|column| (column.name.clone(), column.name.as_str())))
        }
        name => {
            let defaults = presets.iter().map(|params| (words::setting(&params["preset"]), default_text(name, params)));
            field.input(&defaults.collect::<Vec<_>>())
        }
    };
    html! {
        .stack {
            p.quiet { "An empty field keeps the default shown in it. The names are those of the API." }
            h3 { "The data and the outcome" }
            .fields { @for field in ABOUT_DATA.into_iter().filter_map(named) { (input(field)) } }
            h3 { "The search" }
            .fields { @for field in named("preset").into_iter().chain(about_search()) { (input(field)) } }
            div { button.button.primary { "Start" } }
        }
    }
}

/// Every setting under each preset.
fn presets(dataset: &Dataset, target: &str) -> Vec<Value> {
    let resolved = |preset: Preset| {
        let request = [("dataset_id", json!(dataset.id)), ("target", json!(target)), ("preset", json!(preset))];
        let request: Map<_, _> = request.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Params::resolve(request, &dataset.profile).ok().map(|params| json!(params))
    };
    [Preset::Auto, Preset::Classic, Preset::Svm].into_iter().filter_map(resolved).collect()
}

fn default_text(name: &str, params: &Value) -> String {
    match (name, &params[name]) {
        ("time_limit_s", _) => "as chosen above".into(),
        ("preset", _) => words::setting(&json!(Preset::default())),
        _ if DERIVED.contains(&name) => "automatic".into(),
        (_, structure @ (Value::Object(_) | Value::Array(_))) => structure.to_string(),
        (_, value) => words::setting(value),
    }
}

fn sweep() -> Markup {
    let varied = || named("preset").into_iter().chain(about_search()).chain(named("resample"));
    html! {
        .stack {
            p.quiet { "This starts a sweep: an experiment for each combination of the values, each with the time above." }
            @for _ in 0..SWEPT_SETTINGS {
                .fields.swept {
                    label.field {
                        span { "Setting" }
                        select {
                            option value="" { "none" }
                            @for field in varied() { option data-example=(example(field)) { (field.name) } }
                        }
                    }
                    label.field { span { "Values, with commas between" } input type="text" autocomplete="off" autocapitalize="off"; }
                }
            }
            div { button.button.primary { "Start" } }
        }
    }
}

fn example(field: &Field) -> String {
    match &field.control {
        Control::OneOf(choices) => words::setting(&json!(choices)),
        Control::SomeOf(choices) => {
            choices.iter().take(2).map(|choice| format!("[{choice}]")).collect::<Vec<_>>().join(", ")
        }
        Control::Text | Control::Free => String::new(),
    }
}
