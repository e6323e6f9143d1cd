//! A model's scores with their intervals, what each means, and how it compares with simpler models.

use maud::{Markup, html};

use super::{class_name, sides};
use crate::metrics::{Estimate, Metric};
use crate::model::Summary;
use crate::report::words::{Measure, capitalised, signed};

/// A difference that cannot show in a score's three decimals, however certain it is.
const NEGLIGIBLE: f64 = 0.0005;

/// The four scores to read first, after a warning if the model may be no better than a guess.
pub fn headline(summary: &Summary) -> Markup {
    let keys = match sides(summary) {
        Some(_) => ["auc", "sensitivity", "specificity", "ppv"],
        None => ["auc", "accuracy", "balanced_accuracy", "log_loss"],
    };
    html! {
        @if summary.evaluation.metrics.get("auc").is_some_and(|auc| auc.low <= 0.5) {
            p.warning {
                strong { "This model cannot be told apart from guessing." }
                " The interval of its AUC reaches 0.5. More rows, or other columns, may help."
            }
        }
        .tiles {
            @for (measure, estimate) in scored(summary, keys.map(Measure::named)) {
                .tile {
                    .label { (measure.title) }
                    .value { (measure.show(estimate.value)) }
                    .interval { "95% interval " span { (measure.interval(estimate)) } }
                    p { (meaning(summary, measure)) }
                }
            }
        }
    }
}

pub fn measures(summary: &Summary) -> Markup {
    html! {
        table.measures {
            thead { tr { th { "Measure" } th.number { "Estimate" } th.number { "95% interval" } th.meaning { "Meaning" } } }
            tbody {
                @for (measure, estimate) in scored(summary, Measure::ALL) {
                    tr {
                        th scope="row" { (measure.title) }
                        td.number { strong { (measure.show(estimate.value)) } }
                        td.number { (measure.interval(estimate)) }
                        td.meaning { (meaning(summary, measure)) }
                    }
                }
            }
        }
    }
}

fn scored<const N: usize>(summary: &Summary, measures: [Measure; N]) -> impl Iterator<Item = (Measure, &Estimate)> {
    measures.into_iter().filter_map(|measure| Some((measure, summary.evaluation.metrics.get(measure.key)?)))
}

fn meaning(summary: &Summary, measure: Measure) -> Markup {
    let Some((positive, negative)) = sides(summary) else { return html! { (meaning_for_any_classes(measure)) } };
    let (positive, negative) = (class_name(summary, positive), class_name(summary, negative));
    html! {
        @match measure.key {
            "auc" => { "How often a " q { (positive) } " row is ranked above a " q { (negative) } " one. Guessing gives 0.5." }
            "average_precision" => { "Positive predictive value, averaged over all sensitivities." }
            "sensitivity" => { "Of the rows that are " q { (positive) } ", the share that it finds." }
            "specificity" => { "Of the rows that are " q { (negative) } ", the share that it gets right." }
            "ppv" => { "When it says " q { (positive) } ", how often that is right." }
            "npv" => { "When it says " q { (negative) } ", how often that is right." }
            _ => (meaning_for_any_classes(measure)),
        }
    }
}

fn meaning_for_any_classes(measure: Measure) -> &'static str {
    match measure.key {
        "auc" => "How well it ranks each class above the rest, on average. Guessing gives 0.5.",
        "average_precision" => "Positive predictive value, averaged over all sensitivities and classes.",
        "sensitivity" => "The share of a class that it finds, averaged over the classes.",
        "specificity" => "The share of other rows that it keeps out of a class, averaged over the classes.",
        "ppv" => "How often it is right when it names a class, averaged over the classes.",
        "npv" => "How often it is right when it rules a class out, averaged over the classes.",
        "accuracy" => "The share of all rows that get the right class.",
        "balanced_accuracy" => "Accuracy if all classes were equally common.",
        "f1" => "The harmonic mean of sensitivity and positive predictive value.",
        "mcc" => "The correlation of predicted and true classes. Guessing gives 0, and the best is 1.",
        "log_loss" => "The error of the probabilities, which punishes confident mistakes. Lower is better.",
        "brier" => "The mean squared error of the probabilities. Lower is better.",
        _ => "",
    }
}

/// The paired differences from each simpler model.
pub fn baselines(summary: &Summary) -> Markup {
    html! {
        .columns {
            @for (baseline, differences) in &summary.evaluation.differences {
                div {
                    h3 { "Against " @if baseline.starts_with("best") { "the " } (baseline.replace('_', " ")) }
                    table {
                        thead { tr { th { "Measure" } th.number { "Difference" } th { "Verdict" } } }
                        tbody {
                            @for metric in [Metric::Auc, Metric::Mcc, Metric::LogLoss] {
                                @if let Some(difference) = differences.get(metric.name()) { (compared(metric, difference)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn compared(metric: Metric, difference: &Estimate) -> Markup {
    let verdict = verdict(metric, difference);
    html! {
        tr {
            th scope="row" { (Measure::named(metric.name()).title) }
            td.number {
                (signed(difference.value, 4))
                small { (signed(difference.low, 4)) " to " (signed(difference.high, 4)) }
            }
            td { span.badge.(verdict.replace(' ', "-")) { (capitalised(verdict)) } }
        }
    }
}

fn verdict(metric: Metric, difference: &Estimate) -> &'static str {
    match [difference.low, difference.high].map(|end| metric.oriented(end)) {
        [one, other] if one.abs().max(other.abs()) < NEGLIGIBLE => "the same",
        [one, other] if one > 0.0 && other > 0.0 => "better",
        [one, other] if one < 0.0 && other < 0.0 => "worse",
        _ => "no clear difference",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_needs_the_whole_interval_and_knows_which_way_is_better() {
        let between = |low, high| Estimate { value: (low + high) / 2.0, low, high };
        assert_eq!(verdict(Metric::Auc, &between(0.01, 0.03)), "better");
        assert_eq!(verdict(Metric::LogLoss, &between(0.01, 0.03)), "worse");
        assert_eq!(verdict(Metric::LogLoss, &between(-0.03, -0.01)), "better");
        assert_eq!(verdict(Metric::Auc, &between(-0.01, 0.03)), "no clear difference");
        assert_eq!(verdict(Metric::Auc, &between(-2e-6, -1e-6)), "the same");
    }
}
