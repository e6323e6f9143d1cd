//! A dataset's columns and first rows, a window at a time, so that a wide table stays light.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::data::{ColumnProfile, Kind, Profile};
use crate::report::words::{self, count, counted, short, whole_percent};

const WINDOW: usize = 25;
const LEVELS_NAMED: usize = 3;

const KINDS: [(Kind, &str); 5] = [
    (Kind::Numeric, "Number"),
    (Kind::Categorical, "Category"),
    (Kind::Datetime, "Date"),
    (Kind::Text, "Free text"),
    (Kind::Identifier, "Identifier"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Window {
    /// Part of a column's name.
    find: String,
    from: usize,
}

pub fn cards(profile: &Profile, window: &Window) -> Markup {
    let wanted = window.find.to_lowercase();
    let found = profile.columns.iter().enumerate().filter(|(_, column)| column.name.to_lowercase().contains(&wanted));
    let found: Vec<_> = found.collect();
    let from = window.from.min(found.len());
    let shown = &found[from..found.len().min(from + WINDOW)];
    html! {
        section.card {
            .card-head {
                div {
                    h2 { "Columns" }
                    p.quiet { "If a kind is wrong, correct it here before you start. Identifiers are left out." }
                }
                @if profile.columns.len() > WINDOW {
                    input #find type="search" value=(window.find) placeholder="Find a column" aria-label="Find a column";
                }
            }
            #columns .stack data-part {
                @if shown.is_empty() { p { "No column's name has " q { (window.find) } " in it." } } @else { (table(profile, shown)) }
                @if found.len() > WINDOW { (pager(from, shown.len(), found.len())) }
            }
        }
        section #preview .card data-part hidden[shown.is_empty()] { h2 { "First rows, as they were read" } (preview(profile, shown)) }
    }
}

fn pager(from: usize, shown: usize, found: usize) -> Markup {
    html! {
        .pager {
            span.quiet { (count(from + 1)) " to " (count(from + shown)) " of " (counted(found, "column")) }
            button #earlier .button type="button" data-from=(from.saturating_sub(WINDOW)) disabled[from == 0] { "Previous" }
            button #later .button type="button" data-from=(from + shown) disabled[from + shown == found] { "Next" }
        }
    }
}

fn table(profile: &Profile, shown: &[(usize, &ColumnProfile)]) -> Markup {
    html! {
        table.profile {
            thead { tr { th { "Name" } th { "Kind" } th.number { "Gaps" } th.number { "Distinct" } th colspan="2" { "Values" } } }
            tbody {
                @for (_, column) in shown {
                    tr {
                        th scope="row" { (column.name) }
                        td { (kind_choice(column)) }
                        td.number data-label="Gaps" { (gaps(column.missing, profile.rows)) }
                        td.number data-label="Distinct" { (count(column.distinct)) }
                        td.spark { (spark(column)) }
                        td.values { (values(column, profile.rows)) }
                    }
                }
            }
        }
    }
}

fn kind_choice(column: &ColumnProfile) -> Markup {
    let value = |kind: Kind| words::setting(&json!(kind));
    html! {
        select data-kind-of=(column.name) data-read-as=(value(column.kind)) aria-label={ "Kind of " (column.name) } {
            @for (kind, label) in KINDS { option value=(value(kind)) selected[kind == column.kind] { (label) } }
            option value="ignored" { "Leave out" }
        }
    }
}

fn gaps(missing: usize, rows: usize) -> Markup {
    html! {
        @if missing == 0 { span.quiet { "none" } } @else {
            (count(missing)) span.quiet { " (" (whole_percent(missing as f64 / rows as f64)) ")" }
        }
    }
}

/// A histogram, or the counts of the commonest levels.
fn spark(column: &ColumnProfile) -> Markup {
    let bins = column.histogram.iter().map(|bin| bin.count);
    let counts: Vec<_> = bins.chain(column.top_levels.iter().map(|level| level.count)).collect();
    let most = counts.iter().copied().max().unwrap_or(1) as f64;
    let bar = |(at, count): (usize, &usize)| format!("M{at} 1h.85v-{:.2}h-.85z", (*count as f64 / most).max(0.04));
    let bars: String = counts.iter().enumerate().filter(|(_, count)| **count > 0).map(bar).collect();
    html! {
        svg.(if column.histogram.is_empty() { "pen-2" } else { "pen-0" }) viewBox={ "0 0 " (counts.len().max(6)) " 1" }
            preserveAspectRatio="none" aria-hidden="true" { path.bar d=(bars) {} }
    }
}

fn values(column: &ColumnProfile, rows: usize) -> Markup {
    let end = |value: &Value| value.as_f64().map_or_else(|| words::setting(value), short);
    html! {
        @if let (Some(min), Some(max)) = (&column.min, &column.max) { (end(min)) " to " (end(max)) }
        @for (at, level) in column.top_levels.iter().take(LEVELS_NAMED).enumerate() {
            @if at > 0 { ", " }
            (level.level) span.quiet { "\u{a0}(" (whole_percent(level.count as f64 / rows as f64)) ")" }
        }
        @if column.top_levels.len() > LEVELS_NAMED { ", …" }
    }
}

fn preview(profile: &Profile, shown: &[(usize, &ColumnProfile)]) -> Markup {
    let is_number = |column: &ColumnProfile| column.kind == Kind::Numeric;
    html! {
        .scroll tabindex="0" role="region" aria-label="First rows" {
            table.compact.preview {
                thead { tr { @for (_, column) in shown { th.number[is_number(column)] { (column.name) } } } }
                tbody {
                    @for row in &profile.preview {
                        tr {
                            @for (at, column) in shown {
                                td.number[is_number(column)] {
                                    @if row[*at].is_null() { em.quiet { "empty" } } @else { (words::setting(&row[*at])) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
