//! An experiment's latency front: a plot of score against time, and a table from which a point is saved.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{history, parts};
use crate::evolve::Point;
use crate::metrics::Metric;
use crate::report::plot::{Axis, Chart, Pen, figure};
use crate::report::words::{self, Measure, counted, latency};
use crate::store::FrontPoint;

/// Nothing unless there is a choice.
pub fn card(points: &[FrontPoint], metric: Metric) -> Markup {
    let other = if metric == Metric::Auc { Metric::LogLoss } else { Metric::Auc };
    let measures = [metric, other].map(|metric| Measure::named(metric.name()));
    let content = html! {
        (plot(points, metric))
        .scroll tabindex="0" role="region" aria-label="Faster models" {
            table.list {
                thead {
                    tr {
                        th { "Members" }
                        th.number { "One row" }
                        @for measure in measures { th.number { (measure.title) } }
                        td {}
                    }
                }
                tbody { @for point in points { (row(point, measures)) } }
            }
        }
    };
    html! { @if points.len() > 1 { (parts::card("front", "Faster models", content)) } }
}

fn plot(points: &[FrontPoint], metric: Metric) -> Markup {
    let place =
        |FrontPoint { point, .. }: &FrontPoint| Some((point.predict_us.log10(), *point.scores.get(metric.name())?));
    let places = || points.iter().filter_map(place);
    let x = Axis::powers_of_ten("Microseconds for one row", places().map(|(x, _)| x));
    let mut chart = Chart::new(x, Axis::covering(history::axis_title(metric), places().map(|(_, y)| y)));
    chart.line(Pen::Faint, places());
    for (point, at) in points.iter().filter_map(|point| Some((point, place(point)?))) {
        let hint = format!("{}: {}", latency(point.point.predict_us), Measure::named(metric.name()).show(at.1));
        chart.dot(if point.is_winner { Pen::OTHER } else { Pen::MAIN }, at, &hint);
    }
    chart.dot_key(Pen::MAIN, "A faster model").dot_key(Pen::OTHER, "The experiment's model");
    let reading = "Scores are estimated out of fold, and small differences may be chance: a saved model has intervals. \
                   They cannot show the little that averaging more fits of the same members adds.";
    figure("Score against time", reading, chart)
}

fn row(
    FrontPoint { id, model_id, is_winner, point, experiment_id, .. }: &FrontPoint,
    measures: [Measure; 2],
) -> Markup {
    let Point { predict_us, members, fold_models, scores } = point;
    let families: BTreeSet<_> = members.iter().map(|seat| words::family(seat.family)).collect();
    html! {
        tr {
            td {
                strong { (counted(members.len(), "learner")) ", " (counted(*fold_models, "fit")) }
                small { @if *is_winner { "The experiment's model" } @else { (Vec::from_iter(families).join(" · ")) } }
            }
            td.number { (latency(*predict_us)) }
            @for measure in measures { td.number { (scores.get(measure.key).map_or("–".into(), |&score| measure.show(score))) } }
            td.number {
                @if let Some(model) = model_id {
                    a.button href={ "/models/" (model) } { "Open" }
                } @else if *is_winner {
                    span.quiet { "Deleted" }
                } @else {
                    form data-action="call" data-url={ "/v1/experiments/" (experiment_id) "/front/" (id) } data-then="/models/{id}" {
                        button.button { "Save" }
                        (parts::failure())
                    }
                }
            }
        }
    }
}
