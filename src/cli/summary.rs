//! A model in a few lines of text: what it is made of, and how well it can be expected to do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::console::printable;
use crate::data::{counted, quoted};
use crate::metrics::{Estimate, Evaluation};
use crate::model::Summary;

/// The others are in the JSON and in the report.
const SHOWN: [&str; 7] = ["auc", "log_loss", "accuracy", "balanced_accuracy", "mcc", "sensitivity", "specificity"];
const MOST_COLUMNS: usize = 5;
const LINE_WIDTH: usize = 80;

pub fn describe(summary: &Summary) -> String {
    let facts = [Some(task(summary)), Some(ensemble(summary)), leading_columns(summary)];
    let facts: String = facts.iter().flatten().map(|fact| wrap(fact)).collect();
    let method =
        format!("Scored on {}. {}", counted(summary.evaluation.rows, "row"), summary.evaluation.method.describe());
    printable(&format!("{facts}\n{}\n{}", scores(&summary.evaluation), wrap(&method)))
}

fn task(summary: &Summary) -> String {
    let target = quoted(&summary.target);
    match summary.positive_class.as_ref().zip(summary.threshold) {
        Some((positive, threshold)) => {
            format!("Predicts {target}: {} from a probability of {threshold:.3}", quoted(positive))
        }
        None => format!("Predicts {target}: the likeliest of {} classes", summary.classes.len()),
    }
}

fn ensemble(summary: &Summary) -> String {
    let mut weights: BTreeMap<String, f32> = BTreeMap::new();
    for member in &summary.members {
        *weights.entry(member.family.name()).or_default() += member.weight;
    }
    let mut shares: Vec<_> = weights.iter().map(|(family, weight)| (family, (100.0 * weight).round() as u32)).collect();
    shares.sort_by_key(|&(_, percent)| Reverse(percent));
    let shares: Vec<_> = shares.iter().map(|(family, percent)| format!("{family} {percent}%")).collect();
    format!("Ensemble of {}: {}. About {:.1} µs a row", summary.members.len(), shares.join(", "), summary.predict_us)
}

/// Only those that the model is shown to depend on.
fn leading_columns(summary: &Summary) -> Option<String> {
    let sure = summary.importance.columns.iter().filter(|column| column.increase.low > 0.0);
    let names: Vec<_> = sure.take(MOST_COLUMNS).map(|column| quoted(&column.column)).collect();
    (!names.is_empty()).then(|| format!("Relies most on {}", names.join(", ")))
}

fn scores(evaluation: &Evaluation) -> String {
    let leads = evaluation.differences.get("logistic_regression");
    let line = |name: &str, score: &str, interval: &str, lead: &str| {
        format!("{name:<17}  {score:>6}  {interval:<16}  {lead}").trim_end().to_owned() + "\n"
    };
    let mut table = line("", "score", "95% interval", if leads.is_some() { "less logistic regression's" } else { "" });
    for name in SHOWN {
        let Some(Estimate { value, low, high }) = evaluation.metrics.get(name) else { continue };
        let lead = leads.and_then(|leads| leads.get(name));
        let lead = lead.map(|Estimate { value, low, high }| format!("{value:+.3} ({low:+.3} to {high:+.3})"));
        table += &line(name, &format!("{value:.3}"), &format!("{low:.3} to {high:.3}"), &lead.unwrap_or_default());
    }
    table
}

fn wrap(text: &str) -> String {
    textwrap::fill(text, LINE_WIDTH) + "\n"
}
