//! The parts that describe a model. Its page and its report arrange the same ones.

mod confusion;
mod curves;
mod explanation;
mod members;
mod provenance;
mod scores;

use maud::{Markup, html};

pub use confusion::{confusion, two_class_counts};
pub use curves::curves;
pub use explanation::{contributions, dependence, importance};
pub use members::members;
pub use provenance::{data, predictor_list, predictors, settings};
pub use scores::{baselines, headline, measures};

use super::words::prose;
use crate::model::Summary;

/// The most lines in a plot of classes, whatever an imported model lists.
const MOST_CLASSES: usize = 10;

/// How many notes are shown before the rest are folded away.
const OPEN_NOTES: usize = 4;

pub fn notes(notes: &[String]) -> Markup {
    let (first, rest) = notes.split_at(notes.len().min(OPEN_NOTES));
    html! {
        @if !notes.is_empty() {
            aside.notes aria-label="Notes" {
                (note_list(first))
                @if !rest.is_empty() { details { summary { (rest.len()) " more" } (note_list(rest)) } }
            }
        }
    }
}

pub(super) fn note_list(notes: &[String]) -> Markup {
    html! { ul { @for note in notes { li { (prose(note)) } } } }
}

/// A list of names and values.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } } }
}

/// An imported model's evaluation may name a class that it does not have.
fn class_name(summary: &Summary, class: usize) -> &str {
    summary.classes.get(class).map_or("?", String::as_str)
}

/// Of two classes, the numbers of the positive one and of the other.
fn sides(summary: &Summary) -> Option<(usize, usize)> {
    let positive = summary.classes.iter().position(|class| Some(class) == summary.positive_class.as_ref())?;
    Some((positive, 1 - positive.min(1)))
}
