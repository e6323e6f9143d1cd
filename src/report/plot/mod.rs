//! Plots as inline SVG. Positions are percentages of the plot's box and text keeps its size,
//! so one piece of markup is legible on a phone, a desk and paper.

mod axis;
mod chart;
mod grid;
mod rows;

use maud::{Markup, Render, html};

pub use axis::Axis;
pub use chart::Chart;
pub use grid::{Shade, shaded_table};
pub use rows::Rows;

use crate::learners::Family;

/// A colour and a dash pattern, so that hue alone never tells two lines apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pen {
    /// The stylesheet has ten.
    Series(usize),
    /// For what the data is compared with.
    Guide,
    /// For many lines of which only the crowd matters.
    Faint,
}

impl Pen {
    pub const MAIN: Self = Self::Series(0);
    pub const OTHER: Self = Self::Series(1);

    /// Kindred families share a colour. Wherever it is used, the family's name stands beside it.
    pub fn of(family: Family) -> Self {
        Self::Series(match family {
            Family::Gbdt | Family::ObliviousGbdt | Family::Adaboost => 0,
            Family::Logistic | Family::Perceptron => 1,
            Family::RandomForest | Family::ExtraTrees | Family::DecisionTree => 2,
            Family::Mlp => 3,
            Family::Svm | Family::Knn => 4,
            Family::NaiveBayes | Family::Qda => 5,
        })
    }

    fn class(self) -> String {
        match self {
            Self::Series(number) => format!("pen-{}", number % 10),
            Self::Guide => "pen-guide".into(),
            Self::Faint => "pen-faint".into(),
        }
    }
}

/// A plot under its title, with a sentence on how to read it.
pub fn figure(title: impl Render, reading: impl Render, plot: impl Render) -> Markup {
    html! { figure { figcaption { h3 { (title) } p { (reading) } } (plot) } }
}

/// A place along an axis, from 0 to 100, as an SVG length.
fn length(place: f64) -> String {
    format!("{place:.2}%")
}

/// Path data through places, in a box of 100 by 100 whose origin is its lower left corner.
fn path(places: impl IntoIterator<Item = (f64, f64)>) -> String {
    let finite = places.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite());
    let step =
        |(at, (x, y)): (usize, (f64, f64))| format!("{}{x:.2} {:.2}", if at == 0 { 'M' } else { 'L' }, 100.0 - y);
    finite.enumerate().map(step).collect()
}

/// Paths cannot take percentages, so they get a box of their own that stretches and clips.
fn stretched(paths: Markup) -> Markup {
    html! { svg.paths viewBox="0 0 100 100" preserveAspectRatio="none" { (paths) } }
}
