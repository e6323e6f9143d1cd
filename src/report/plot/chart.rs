//! A plot with two axes, and the lines, bands and dots on it.

use maud::{Markup, Render, html};

use super::{Axis, Pen, length, path, stretched};
use crate::metrics::Estimate;

#[derive(Debug)]
pub struct Chart {
    x: Axis,
    y: Axis,
    paths: Vec<Markup>,
    marks: Vec<Markup>,
    legend: Vec<Markup>,
}

impl Chart {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, paths: Vec::new(), marks: Vec::new(), legend: Vec::new() }
    }

    fn path(&self, points: impl IntoIterator<Item = (f64, f64)>) -> String {
        path(points.into_iter().map(|(x, y)| (self.x.place(x), self.y.place(y))))
    }

    pub fn line(&mut self, pen: Pen, points: impl IntoIterator<Item = (f64, f64)>) -> &mut Self {
        self.paths.push(html! { path.line.(pen.class()) d=(self.path(points)) {} });
        self
    }

    /// A thin line that belongs to the line of the same pen.
    pub fn hairline(&mut self, pen: Pen, points: impl IntoIterator<Item = (f64, f64)>) -> &mut Self {
        self.paths.push(html! { path.line.hair.(pen.class()) d=(self.path(points)) {} });
        self
    }

    /// The area between a lower and an upper value at each x.
    pub fn band(&mut self, pen: Pen, points: &[(f64, f64, f64)]) -> &mut Self {
        let lower = points.iter().map(|&(x, low, _)| (x, low));
        let outline = lower.chain(points.iter().rev().map(|&(x, _, high)| (x, high)));
        self.paths.push(html! { path.band.(pen.class()) d=(self.path(outline)) {} });
        self
    }

    /// `hint` shows under the pointer.
    pub fn dot(&mut self, pen: Pen, (x, y): (f64, f64), hint: &str) -> &mut Self {
        let (x, y) = (length(self.x.place_within(x)), self.height(y));
        self.marks.push(html! { circle.dot.(pen.class()) cx=(x) cy=(y) r="4" { title { (hint) } } });
        self
    }

    pub fn whisker(&mut self, pen: Pen, x: f64, estimate: &Estimate) -> &mut Self {
        let (x, low, high) = (length(self.x.place_within(x)), self.height(estimate.low), self.height(estimate.high));
        self.marks.push(html! { line.whisker.(pen.class()) x1=(x) x2=(x) y1=(low) y2=(high) {} });
        self
    }

    /// Adds a line to the legend.
    pub fn key(&mut self, pen: Pen, label: impl Render) -> &mut Self {
        self.keyed(html! { line.line.(pen.class()) x1="0" x2="100%" y1="50%" y2="50%" {} }, label)
    }

    pub fn dot_key(&mut self, pen: Pen, label: impl Render) -> &mut Self {
        self.keyed(html! { circle.dot.(pen.class()) cx="50%" cy="50%" r="4" {} }, label)
    }

    fn keyed(&mut self, sample: Markup, label: impl Render) -> &mut Self {
        self.legend.push(html! { li { svg aria-hidden="true" { (sample) } span { (label) } } });
        self
    }

    fn height(&self, y: f64) -> String {
        length(100.0 - self.y.place_within(y))
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        html! {
            .chart {
                .y-title { (self.y.title) }
                svg.canvas role="img" aria-label={ (self.y.title) " against " (self.x.title) } {
                    @for (place, label) in self.y.ticks() {
                        @let y = length(100.0 - place);
                        line.rule x1="0" x2="100%" y1=(y) y2=(y) {}
                        text.y-tick x="-8" y=(y) dy="0.32em" { (label) }
                    }
                    @for (place, label) in self.x.spaced_ticks() {
                        @let x = length(place);
                        line.rule x1=(x) x2=(x) y1="0" y2="100%" {}
                        text.x-tick x=(x) y="100%" dy="1.5em" { (label) }
                    }
                    line.base x1="0" x2="100%" y1="100%" y2="100%" {}
                    (stretched(html! { @for path in &self.paths { (path) } }))
                    @for mark in &self.marks { (mark) }
                }
                .x-title { (self.x.title) }
                @if !self.legend.is_empty() { ul.legend { @for key in &self.legend { (key) } } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_land_where_the_axes_say_and_gaps_are_skipped() {
        let mut chart = Chart::new(Axis::counting("x", 10.0), Axis::shares("y"));
        chart.line(Pen::MAIN, [(0.0, 0.0), (1.0, f64::NAN), (5.0, 0.75)]).dot(Pen::MAIN, (10.0, 1.0), "<");
        let markup = chart.render().into_string();
        assert!(markup.contains(r#"d="M0.00 100.00L50.00 25.00""#), "{markup}");
        assert!(markup.contains(r#"cx="100.00%" cy="0.00%" r="4"><title>&lt;</title>"#), "{markup}");
    }
}
