//! The ROC, precision-recall, calibration and decision curves. With more than two classes,
//! each plot has a line for each class against the rest.

use maud::{Markup, html};

use super::{MOST_CLASSES, class_name, two_class_counts};
use crate::metrics::{Curves, Estimate};
use crate::model::Summary;
use crate::report::plot::{Axis, Chart, Pen, figure};
use crate::report::words::{counted, decimal, percent};

const DIAGONAL: [(f64, f64); 2] = [(0.0, 0.0), (1.0, 1.0)];

pub fn curves(summary: &Summary) -> Markup {
    html! { .columns { #roc { (roc(summary)) } (precision_recall(summary)) (calibration(summary)) (decision(summary)) } }
}

/// The curves of the positive class, if there are only two classes.
fn only(summary: &Summary) -> Option<&Curves> {
    summary.evaluation.curves.first().filter(|_| summary.classes.len() == 2)
}

fn draw_classes(summary: &Summary, chart: &mut Chart, draw: impl Fn(&mut Chart, Pen, &Curves)) {
    for (at, curves) in summary.evaluation.curves.iter().take(MOST_CLASSES).enumerate() {
        draw(chart, Pen::Series(at), curves);
        chart.key(
            Pen::Series(at),
            if only(summary).is_some() { "This model" } else { class_name(summary, curves.class) },
        );
    }
}

fn roc(summary: &Summary) -> Markup {
    let mut chart = Chart::new(Axis::shares("False alarms (1 − specificity)"), Axis::shares("Sensitivity"));
    chart.line(Pen::Guide, DIAGONAL);
    draw_classes(summary, &mut chart, |chart, pen, curves| {
        let points = curves.points.iter().map(|point| (1.0 - point.specificity, point.sensitivity));
        chart.line(pen, [DIAGONAL[0]].into_iter().chain(points).chain([DIAGONAL[1]]));
    });
    chart.key(Pen::Guide, "Guessing");
    if let Some([found, missed, alarms, cleared]) = two_class_counts(summary) {
        let point = (alarms / (alarms + cleared), found / (found + missed));
        chart.dot(Pen::OTHER, point, "At the threshold").dot_key(Pen::OTHER, "At the threshold");
    }
    figure("ROC curve", "What finding more cases costs in false alarms. Nearer the top left is better.", chart)
}

fn precision_recall(summary: &Summary) -> Markup {
    let mut chart =
        Chart::new(Axis::shares("Sensitivity (recall)"), Axis::shares("Positive predictive value (precision)"));
    draw_classes(summary, &mut chart, |chart, pen, curves| {
        let points = curves.points.iter().filter(|point| point.true_positives + point.false_positives > 0.0);
        // Each precision holds from the sensitivity before it, as in average precision.
        let steps = points.scan(0.0, |before, point| {
            let from = std::mem::replace(before, point.sensitivity);
            Some([(from, point.precision), (point.sensitivity, point.precision)])
        });
        chart.line(pen, steps.flatten());
    });
    if let Some(prevalence) = only(summary).map(prevalence) {
        chart.line(Pen::Guide, [(0.0, prevalence), (1.0, prevalence)]).key(Pen::Guide, "Guessing");
    }
    figure("Precision and recall", "How often an alarm is right as more cases are found. Higher is better.", chart)
}

fn prevalence(curves: &Curves) -> f64 {
    curves.positives / (curves.positives + curves.negatives)
}

fn calibration(summary: &Summary) -> Markup {
    let bins = summary.evaluation.curves.iter().flat_map(|curves| &curves.calibration.bins);
    // A rare class has only small probabilities, which a full square would crowd into its corner.
    let reach: Vec<_> = bins.flat_map(|bin| [0.0, bin.predicted, bin.observed.high]).collect();
    let axis = |title| Axis::covering(title, reach.iter().copied()).in_percent();
    let mut chart = Chart::new(axis("Predicted probability"), axis("Observed share"));
    chart.line(Pen::Guide, DIAGONAL);
    draw_classes(summary, &mut chart, |chart, pen, curves| {
        let bins = &curves.calibration.bins;
        chart.line(pen, bins.iter().map(|bin| (bin.predicted, bin.observed.value)));
        for bin in bins.iter().filter(|_| only(summary).is_some()) {
            let (rows, predicted, observed) = (counted(bin.rows, "row"), bin.predicted, bin.observed.value);
            let hint = format!("{rows}: {} predicted, {} observed", percent(predicted), percent(observed));
            chart.whisker(pen, predicted, &bin.observed).dot(pen, (predicted, observed), &hint);
        }
    });
    chart.key(Pen::Guide, "Perfect");
    html! {
        div {
            (figure("Calibration", "Whether a predicted 30% comes true 30% of the time. Nearer the diagonal is better.", chart))
            (calibration_lines(summary))
        }
    }
}

fn calibration_lines(summary: &Summary) -> Markup {
    let cell = |estimate: &Option<Estimate>| {
        html! {
            td.number {
                @match estimate {
                    Some(Estimate { value, low, high }) => {
                        (decimal(*value, 2)) " " span.quiet { "(" (decimal(*low, 2)) " to " (decimal(*high, 2)) ")" }
                    }
                    None => "not estimable",
                }
            }
        }
    };
    html! {
        table.compact {
            thead { tr { th { "Class" } th.number { "Slope (ideal 1)" } th.number { "Intercept (ideal 0)" } } }
            tbody {
                @for Curves { class, calibration, .. } in summary.evaluation.curves.iter().take(MOST_CLASSES) {
                    tr { th scope="row" { (class_name(summary, *class)) } (cell(&calibration.slope)) (cell(&calibration.intercept)) }
                }
            }
        }
    }
}

fn decision(summary: &Summary) -> Markup {
    // No rule gains more than the prevalence, and only the start of a loss is of interest.
    let most = summary.evaluation.curves.iter().map(prevalence).fold(0.0, f64::max);
    let benefit = Axis::spanning("Net benefit", [-0.15 * most, 1.1 * most]);
    let mut chart = Chart::new(Axis::shares("Risk at which you would act"), benefit);
    chart.line(Pen::Guide, [(0.0, 0.0), (1.0, 0.0)]);
    draw_classes(summary, &mut chart, |chart, pen, curves| {
        let on_all = curves.decision.iter().map(|point| (point.threshold, point.treat_all));
        if only(summary).is_some() {
            chart.line(Pen::OTHER, on_all)
        } else {
            chart.hairline(pen, on_all)
        };
        chart.line(pen, curves.decision.iter().map(|point| (point.threshold, point.net_benefit)));
    });
    let mut reading = "The model is worth using where its line is above acting on all and acting on none.".to_owned();
    if only(summary).is_some() {
        chart.key(Pen::OTHER, "Act on all");
    } else {
        reading += " Thin lines act on all.";
    }
    chart.key(Pen::Guide, "Act on none");
    figure("Decision curve", reading, chart)
}
