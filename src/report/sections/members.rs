//! The learners of an ensemble and their weights.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::model::{MemberSummary, Summary};
use crate::report::plot::{Axis, Pen, Rows, figure};
use crate::report::words::{self, count, counted, percent, short};

const MOST_DERIVED: usize = 4;

/// The weight of each family, then a table of the members, which `folded` hides until it is asked for.
pub fn members(summary: &Summary, folded: bool) -> Markup {
    let mut members: Vec<_> = summary.members.iter().collect();
    members.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    html! {
        (families(summary))
        details open[!folded] {
            summary { "Each member and its hyperparameters" }
            table.members {
                thead { tr { th { "Learner" } th.number { "Weight" } th.number { "Columns" } } }
                tbody { @for member in members { (row(member)) } }
            }
        }
    }
}

fn families(summary: &Summary) -> Markup {
    let mut totals = BTreeMap::new();
    for member in &summary.members {
        let (learners, weight) = totals.entry(member.family).or_insert((0, 0.0));
        *learners += 1;
        *weight += f64::from(member.weight);
    }
    let mut totals: Vec<_> =
        totals.into_iter().map(|(family, (learners, weight))| (family, learners, weight)).collect();
    totals.sort_by(|a, b| b.2.total_cmp(&a.2));
    let mut rows = Rows::new(Axis::covering("Weight", totals.iter().flat_map(|total| [0.0, total.2])).in_percent());
    for (family, learners, weight) in totals {
        let name = html! { (words::family(family)) @if learners > 1 { span.quiet { " × " (learners) } } };
        rows.bar(name, Pen::of(family), weight, None, &percent(weight));
    }
    let (learners, time) = (counted(summary.members.len(), "learner"), words::latency(summary.predict_us));
    let reading = format!("A prediction combines the probabilities of {learners}, and takes about {time}.");
    figure("Weight by family", reading, rows)
}

fn row(member: &MemberSummary) -> Markup {
    let written = |(name, value): (&String, &serde_json::Value)| match value.as_f64() {
        Some(number) => format!("{name} {}", short(number)),
        None => format!("{name} {}", words::setting(value)),
    };
    let (derived, more) = member.derived_features.split_at(member.derived_features.len().min(MOST_DERIVED));
    html! {
        tr {
            td {
                strong { (words::family(member.family)) }
                small { (member.params.iter().map(written).collect::<Vec<_>>().join(" · ")) }
                @if !derived.is_empty() {
                    small { "Also makes " (derived.join("; ")) @if !more.is_empty() { "; and " (more.len()) " more" } }
                }
            }
            td.number { (percent(member.weight.into())) }
            td.number { (count(member.features.len())) }
        }
    }
}
