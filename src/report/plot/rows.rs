//! Named rows over one shared axis: bars, intervals, or a small area plot each.
//! A row's name and figure are plain text, so they wrap, and a screen reader reads them.

use std::collections::BTreeSet;

use maud::{Markup, Render, html};

use super::{Axis, Pen, length, path, stretched};
use crate::metrics::Estimate;

#[derive(Debug)]
pub struct Rows {
    axis: Axis,
    rows: Vec<Markup>,
}

impl Rows {
    pub fn new(axis: Axis) -> Self {
        Self { axis, rows: Vec::new() }
    }

    fn length(&self, value: f64) -> String {
        length(self.axis.place_within(value))
    }

    /// From zero to `value`, with a line over its interval if it has one.
    pub fn bar(&mut self, name: impl Render, pen: Pen, value: f64, interval: Option<&Estimate>, figure: &str) {
        let (zero, end) = (self.axis.place_within(0.0), self.axis.place_within(value));
        let marks = html! {
            rect.bar x=(length(zero.min(end))) width=(length((end - zero).abs())) y="20%" height="60%" rx="2" {}
            @if let Some(interval) = interval { g.over { (self.whisker(interval)) } }
        };
        self.push(name, pen, marks, figure);
    }

    /// A dot at `value`, on a line over its interval if it has one.
    pub fn point(&mut self, name: impl Render, pen: Pen, value: f64, interval: Option<&Estimate>, figure: &str) {
        let marks = html! { @if let Some(interval) = interval { (self.whisker(interval)) } (self.dot(value)) };
        self.push(name, pen, marks, figure);
    }

    /// A dot at `mean`, over a tick for each of `values`.
    pub fn spread(&mut self, name: impl Render, values: &[f64], mean: f64, figure: &str) {
        // Ticks within half a percent of each other would be drawn as one.
        let halves: BTreeSet<_> =
            values.iter().map(|value| (2.0 * self.axis.place_within(*value)).round() as u8).collect();
        let ticks: String = halves.into_iter().map(|half| format!("M{} 20v60", f32::from(half) / 2.0)).collect();
        let marks = html! {
            (stretched(html! { path.rug d=(ticks) {} }))
            (self.dot(mean))
        };
        self.push(name, Pen::MAIN, marks, figure);
    }

    /// Each point is a value of the axis, and a height from 0 to 1.
    pub fn area(&mut self, name: impl Render, pen: Pen, points: &[(f64, f64)], figure: &str) {
        let top = points.iter().map(|&(x, height)| (self.axis.place(x), 92.0 * height));
        let floor = points.last().into_iter().chain(points.first()).map(|&(x, _)| (self.axis.place(x), 0.0));
        let marks = html! {
            line.rule x1="0" x2="100%" y1="100%" y2="100%" {}
            (stretched(html! { path.area d=(path(top.chain(floor))) {} }))
        };
        self.push(name, pen, marks, figure);
    }

    fn dot(&self, value: f64) -> Markup {
        html! { circle.dot cx=(self.length(value)) cy="50%" r="5" {} }
    }

    fn whisker(&self, interval: &Estimate) -> Markup {
        html! { line.whisker x1=(self.length(interval.low)) x2=(self.length(interval.high)) y1="50%" y2="50%" {} }
    }

    fn push(&mut self, name: impl Render, pen: Pen, marks: Markup, figure: &str) {
        self.rows.push(html! {
            li {
                span.name { (name) }
                svg.(pen.class()) aria-hidden="true" {
                    @for (place, label) in self.axis.ticks() {
                        @let kind = if matches!(label, "0" | "0%") { "base" } else { "rule" };
                        line.(kind) x1=(length(place)) x2=(length(place)) y1="0" y2="100%" {}
                    }
                    (marks)
                }
                span.figure { (figure) }
            }
        });
    }
}

impl Render for Rows {
    fn render(&self) -> Markup {
        html! {
            ul.rows {
                @for row in &self.rows { (row) }
                li.scale {
                    svg aria-hidden="true" {
                        @for (place, label) in self.axis.spaced_ticks() { text.x-tick x=(length(place)) y="16" { (label) } }
                    }
                    span.x-title { (self.axis.title) }
                }
            }
        }
    }
}
