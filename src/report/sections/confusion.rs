//! The confusion matrix: which classes are taken for which.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{class_name, sides};
use crate::model::Summary;
use crate::report::plot::{Shade, shaded_table};
use crate::report::words::weight;

const MOST_CLASSES: usize = 12;

fn cell(summary: &Summary, actual: usize, predicted: usize) -> f64 {
    summary.evaluation.confusion.get(actual).and_then(|row| row.get(predicted)).copied().unwrap_or_default()
}

/// True positives, false negatives, false positives and true negatives, if there are two classes.
pub fn two_class_counts(summary: &Summary) -> Option<[f64; 4]> {
    let (yes, no) = sides(summary)?;
    Some([(yes, yes), (yes, no), (no, yes), (no, no)].map(|(actual, predicted)| cell(summary, actual, predicted)))
}

pub fn confusion(summary: &Summary) -> Markup {
    match sides(summary).zip(two_class_counts(summary)) {
        Some(((yes, no), counts)) => of_two(class_name(summary, yes), class_name(summary, no), counts),
        None => of_many(summary),
    }
}

fn of_two(positive: &str, negative: &str, [found, missed, alarms, cleared]: [f64; 4]) -> Markup {
    let cell = |depth, key, count, name| html! { td.(depth) { strong data-figure=(key) { (weight(count)) } small { (name) } } };
    html! {
        table.shaded.outcomes {
            thead {
                tr { td {} th.side colspan="2" scope="colgroup" { "Predicted" } }
                tr { th.side scope="col" { "True class" } th scope="col" { (positive) } th scope="col" { (negative) } }
            }
            tbody {
                tr {
                    th scope="row" { (positive) }
                    (cell("depth-2", "found", found, "found")) (cell("wrong", "missed", missed, "missed"))
                }
                tr {
                    th scope="row" { (negative) }
                    (cell("wrong", "alarms", alarms, "false alarms")) (cell("depth-2", "cleared", cleared, "rightly cleared"))
                }
            }
        }
    }
}

fn of_many(summary: &Summary) -> Markup {
    let mut shown: Vec<usize> = (0..summary.classes.len()).collect();
    shown.sort_by_key(|&class| Reverse(summary.evaluation.class_rows.get(class)));
    shown.truncate(MOST_CLASSES);
    shown.sort_unstable();
    let names: Vec<_> = shown.iter().map(|&class| summary.classes[class].clone()).collect();
    let shade = |row: usize, column: usize| {
        let total: f64 = summary.evaluation.confusion.get(shown[row]).into_iter().flatten().sum();
        let count = cell(summary, shown[row], shown[column]);
        Shade { text: weight(count), depth: count / total }
    };
    html! {
        (shaded_table(("True class", &names), ("Predicted", &names), shade))
        p.quiet {
            "Each row gets its likeliest class. The diagonal is right; a stronger blue is a larger share of the true class."
            @if shown.len() < summary.classes.len() { " Only the " (shown.len()) " commonest classes are shown." }
        }
    }
}
