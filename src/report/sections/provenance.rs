//! Where a model came from: its rows, its predictors and the settings of its search.

use maud::{Markup, html};
use serde_json::Value;

use crate::model::{ColumnFacts, Summary};
use crate::report::words::{self, count, counted, percent};

/// Beyond this, a table of predictors would be most of the report.
const MOST_TABLED: usize = 60;

/// The rows of each class, in development and in the evaluation.
pub fn data(summary: &Summary) -> Markup {
    let (provenance, evaluation) = (&summary.provenance, &summary.evaluation);
    let sets = [(provenance.rows, &provenance.class_rows), (evaluation.rows, &evaluation.class_rows)];
    html! {
        table.named {
            thead { tr { th { (summary.target) } th.number { "Development" } th.number { "Evaluation" } } }
            tbody {
                @for (class, name) in summary.classes.iter().enumerate() {
                    tr {
                        th scope="row" {
                            (name) @if summary.positive_class.as_ref() == Some(name) { span.quiet { " (the event)" } }
                        }
                        @for (total, rows) in sets { (share_cell(rows.get(class).copied().unwrap_or_default(), total)) }
                    }
                }
                tr { th scope="row" { "All rows" } @for (total, _) in sets { td.number { strong { (count(total)) } } } }
            }
        }
    }
}

fn share_cell(rows: usize, total: usize) -> Markup {
    html! { td.number { (count(rows)) span.quiet { " (" (percent(rows as f64 / total.max(1) as f64)) ")" } } }
}

pub fn predictors(summary: &Summary) -> Markup {
    let (columns, rows) = (&summary.provenance.columns, summary.provenance.rows);
    let with_gaps = columns.iter().filter(|column| column.missing > 0).count();
    html! {
        p {
            "The model takes " (counted(columns.len(), "predictor")) ". "
            @if with_gaps == 0 { "None has gaps." } @else {
                (count(with_gaps)) @if with_gaps == 1 { " has" } @else { " have" }
                " gaps. No row was left out for a gap in a predictor: each learner routes or fills gaps itself."
            }
        }
        @if columns.len() <= MOST_TABLED {
            table.compact.named {
                thead { tr { th { "Predictor" } th { "Kind" } th.number { "Gaps" } } }
                tbody {
                    @for column in columns {
                        tr { th scope="row" { (column.name) } td { (kind(column)) } (share_cell(column.missing, rows)) }
                    }
                }
            }
        } @else {
            p { "They are listed at the end." }
        }
    }
}

fn kind(column: &ColumnFacts) -> String {
    words::setting(&serde_json::json!(column.kind))
}

/// The predictors by kind, if they are too many for a table.
pub fn predictor_list(summary: &Summary) -> Option<Markup> {
    let columns = Some(&summary.provenance.columns).filter(|columns| columns.len() > MOST_TABLED)?;
    let mut kinds = std::collections::BTreeMap::<_, Vec<_>>::new();
    for column in columns {
        let gaps = if column.missing > 0 { format!(" ({})", counted(column.missing, "gap")) } else { String::new() };
        kinds.entry(kind(column)).or_default().push(format!("{}{gaps}", column.name));
    }
    Some(html! {
        @for (kind, names) in kinds {
            p.fine { strong { (words::capitalised(&kind)) " (" (count(names.len())) "): " } (names.join(", ")) }
        }
    })
}

/// Every setting that has a value, under its name in the API.
pub fn settings(settings: &Value) -> Markup {
    let given = settings.as_object().into_iter().flatten().map(|(name, value)| (name, words::setting(value), value));
    html! {
        dl.settings {
            @for (name, text, _) in given.filter(|(_, text, value)| value.is_string() || text != "none") {
                div { dt { (name) } dd { (text) } }
            }
        }
    }
}
