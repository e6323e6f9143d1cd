//! What a model relies on: the importance of columns, the effect of one, and the reasons for one prediction.

use maud::{Markup, Render, html};

use super::{MOST_CLASSES, sides};
use crate::data::Kind;
use crate::model::{Cell, ClassExplanation, Dependence, DependencePoint, Summary};
use crate::report::plot::{Axis, Chart, Pen, Rows, Shade, figure, shaded_table};
use crate::report::words::{chance, counted, decimal, percent, short, signed, whole_percent};

const MOST_COLUMNS: usize = 15;
const MOST_REASONS: usize = 10;

pub fn importance(summary: &Summary) -> Markup {
    let (all, unmeasured) = (&summary.importance.columns, summary.importance.unmeasured.len());
    if all.is_empty() {
        return figure("Importance", "The search was too short to measure it. A longer one will.", "");
    }
    let shown = &all[..all.len().min(MOST_COLUMNS)];
    let reach = shown.iter().flat_map(|column| [0.0, column.increase.value, column.increase.high]);
    let mut rows = Rows::new(Axis::covering("Rise in log loss when the column is shuffled", reach));
    let places = if shown[0].increase.value < 0.02 { 4 } else { 3 };
    for column in shown {
        let increase = &column.increase;
        rows.bar(&column.column, Pen::MAIN, increase.value, Some(increase), &decimal(increase.value, places));
    }
    let reading = html! {
        "How much worse the predictions get without each column, with 95% intervals. Columns that say the same thing share the credit."
        @if shown.len() < all.len() { " The first " (shown.len()) " of " (counted(all.len(), "column")) "." }
        @if unmeasured > 0 { " The search was too short to measure " (counted(unmeasured, "other column")) "." }
    };
    figure("Importance", reading, rows)
}

/// The mean prediction as one column varies.
pub fn dependence(summary: &Summary, dependence: &Dependence) -> Markup {
    let classes: Vec<usize> = match sides(summary) {
        Some((positive, _)) => vec![positive],
        None => summary.evaluation.curves.iter().map(|curves| curves.class).take(MOST_CLASSES).collect(),
    };
    let effect = Effect { dependence, classes };
    match (dependence.points.iter().any(|point| point.position.is_some()), &effect.classes[..]) {
        (true, _) => effect.lines(),
        (false, [class]) => effect.bars(*class),
        (false, _) => effect.table(),
    }
}

struct Effect<'a> {
    dependence: &'a Dependence,
    /// Those that are drawn.
    classes: Vec<usize>,
}

fn probability(point: &DependencePoint, class: usize) -> f64 {
    point.probabilities.get(class).map_or(f64::NAN, |probability| f64::from(*probability))
}

fn cell_text(cell: &Cell) -> String {
    match cell {
        Cell::Number(number) => short(*number),
        Cell::Text(text) => text.clone(),
        Cell::Gap => "(empty)".into(),
    }
}

impl Effect<'_> {
    fn name(&self, class: usize) -> &str {
        self.dependence.classes.get(class).map_or("?", String::as_str)
    }

    fn axis(&self) -> Axis {
        let title = match self.classes[..] {
            [class] => format!("Mean probability of “{}”", self.name(class)),
            _ => "Mean probability".into(),
        };
        let points = self.dependence.points.iter();
        let values = points.flat_map(|point| self.classes.iter().map(|&class| probability(point, class)));
        Axis::covering(title, values.chain([0.0])).in_percent()
    }

    fn lines(&self) -> Markup {
        let Dependence { column, kind, points, .. } = self.dependence;
        let positions = points.iter().filter_map(|point| point.position);
        let x =
            if *kind == Kind::Datetime { Axis::dates(column, positions) } else { Axis::spanning(column, positions) };
        let mut chart = Chart::new(x, self.axis());
        for (at, &class) in self.classes.iter().enumerate() {
            let placed = points.iter().filter_map(|point| Some((point, (point.position?, probability(point, class)))));
            chart.line(Pen::Series(at), placed.clone().map(|(_, place)| place));
            if self.classes.len() > 1 {
                chart.key(Pen::Series(at), self.name(class));
                continue;
            }
            for (point, place) in placed {
                chart.dot(Pen::MAIN, place, &format!("{}: {}", cell_text(&point.value), percent(place.1)));
            }
        }
        html! {
            (chart)
            @if let (Some(gap), [class]) = (points.iter().find(|point| point.position.is_none()), &self.classes[..]) {
                p.quiet { "When it is empty: " (percent(probability(gap, *class))) "." }
            }
        }
    }

    fn bars(&self, class: usize) -> Markup {
        let mut rows = Rows::new(self.axis());
        for point in &self.dependence.points {
            let probability = probability(point, class);
            rows.bar(cell_text(&point.value), Pen::MAIN, probability, None, &percent(probability));
        }
        rows.render()
    }

    fn table(&self) -> Markup {
        let Dependence { column, points, .. } = self.dependence;
        let levels: Vec<_> = points.iter().map(|point| cell_text(&point.value)).collect();
        let names: Vec<_> = self.classes.iter().map(|&class| self.name(class).to_owned()).collect();
        shaded_table((column, &levels), ("Mean probability of", &names), |level, class| {
            let depth = probability(&points[level], self.classes[class]);
            Shade { text: whole_percent(depth), depth }
        })
    }
}

/// What moved one row's probability of a class away from the usual one. `label` writes a column with its value.
pub fn contributions(columns: &[String], class: &ClassExplanation, label: impl Fn(&str) -> Markup) -> Markup {
    let points = class.contributions.iter().map(|contribution| 100.0 * contribution);
    let mut parts: Vec<_> = columns.iter().zip(points).collect();
    parts.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let rest = parts.split_off(if parts.len() > MOST_REASONS + 1 { MOST_REASONS } else { parts.len() });
    let mut bars: Vec<_> = parts.into_iter().map(|(column, points)| (label(column), points)).collect();
    if !rest.is_empty() {
        bars.push((html! { em { (counted(rest.len(), "other column")) } }, rest.iter().map(|part| part.1).sum()));
    }
    let mut rows = Rows::new(Axis::covering("Percentage points", bars.iter().flat_map(|bar| [0.0, bar.1])));
    let places = if bars.first().is_some_and(|largest| largest.1.abs() < 1.0) { 2 } else { 1 };
    for (name, points) in bars {
        rows.bar(name, if points > 0.0 { Pen::OTHER } else { Pen::MAIN }, points, None, &signed(points, places));
    }
    let reading = html! {
        "An average row has a " (chance(class.base)) " chance of " q { (class.class) }
        ". These values move that to " (chance(class.probability)) "."
    };
    figure("Why", reading, rows)
}
