//! Everything that is reported of one set of held-out predictions: scores with intervals, the
//! confusion matrix, curves, and differences from simpler models.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::interval::Figure;
use super::resampling::Resampling;
use super::{Curves, Estimate, Measure, Method, Metric, Predictions, Rate, Scorecard, Truth};
use crate::compute::Seed;

/// Curves are drawn for this many classes, the commonest.
const MOST_CURVES: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Evaluation {
    pub method: Method,
    /// How many rows were scored.
    pub rows: usize,
    /// How many of them have each class.
    pub class_rows: Vec<usize>,
    /// One that the rows cannot give, such as the AUC of a single class, is absent.
    pub metrics: BTreeMap<String, Estimate>,
    /// By actual and then by predicted class. Each row counts by its weight.
    pub confusion: Vec<Vec<f64>>,
    /// For the positive class; with more classes, for each of the ten commonest against the rest.
    pub curves: Vec<Curves>,
    /// This model's metrics less those of `logistic_regression` and `best_single_learner`, on the same rows.
    pub differences: BTreeMap<String, BTreeMap<String, Estimate>>,
}

impl Evaluation {
    /// Each of `comparisons` is a baseline's name, our predictions and theirs.
    pub fn new(
        method: Method,
        truth: &Truth,
        predictions: &Predictions,
        comparisons: &[(&str, &Predictions, &Predictions)],
        seed: Seed,
    ) -> Self {
        let resampling = Resampling::new(truth, seed);
        let metrics = || {
            let widening = method.widening(truth, predictions);
            named(figures(&Measure::ALL, truth, predictions, None, &resampling), |measure, figure| {
                interval(measure, Figure { variance: widening * figure.variance, ..figure }, truth, &predictions.labels)
            })
        };
        let difference = |&(name, ours, theirs): &(&str, _, _)| {
            let figures = figures(&Measure::ALL, truth, ours, Some(theirs), &resampling);
            (name.to_owned(), named(figures, |_, figure| method.difference(figure)))
        };
        let rest = || rayon::join(|| curves(truth, predictions), || comparisons.par_iter().map(difference).collect());
        let (metrics, (curves, differences)) = rayon::join(metrics, rest);
        let (class_rows, confusion) = (truth.class_rows(), confusion(truth, &predictions.labels));
        Self { method, rows: truth.rows(), class_rows, metrics, confusion, curves, differences }
    }
}

/// `ours` less `theirs`, on the same rows.
pub fn paired_difference(
    method: Method,
    metric: Metric,
    truth: &Truth,
    ours: &Predictions,
    theirs: &Predictions,
    seed: Seed,
) -> Option<Estimate> {
    let figure = figures(&[Measure::Metric(metric)], truth, ours, Some(theirs), &Resampling::new(truth, seed))[0]?;
    Some(method.difference(figure))
}

/// The measures of `ours`, less those of `theirs` if there are any.
fn figures(
    measures: &[Measure],
    truth: &Truth,
    ours: &Predictions,
    theirs: Option<&Predictions>,
    resampling: &Resampling,
) -> Vec<Option<Figure>> {
    let scores = |ours: &Scorecard, theirs: &Option<Scorecard>, weights: &[f32]| {
        let theirs = theirs.as_ref().map_or(vec![Some(0.0); measures.len()], |card| card.measures(measures, weights));
        ours.measures(measures, weights).into_iter().zip(theirs).map(|(ours, theirs)| Some(ours? - theirs?)).collect()
    };
    let values: Vec<_> =
        scores(&Scorecard::of(truth, ours), &theirs.map(|all| Scorecard::of(truth, all)), &truth.weights);
    let (ours, theirs) = (ours.select(&resampling.rows), theirs.map(|all| all.select(&resampling.rows)));
    let card = |thinned| Scorecard::of(&resampling.truth, thinned);
    let (ours, theirs) = (card(&ours), theirs.as_ref().map(card));
    let variances = resampling.variances(|weights| scores(&ours, &theirs, weights));
    values.into_iter().zip(variances).map(|(value, variance)| Some(Figure { value: value?, variance })).collect()
}

fn named(figures: Vec<Option<Figure>>, estimate: impl Fn(Measure, Figure) -> Estimate) -> BTreeMap<String, Estimate> {
    let entry = |(measure, figure): (Measure, Option<_>)| Some((measure.name().to_owned(), estimate(measure, figure?)));
    Measure::ALL.into_iter().zip(figures).filter_map(entry).collect()
}

fn interval(measure: Measure, Figure { value, variance }: Figure, truth: &Truth, given: &[u32]) -> Estimate {
    let class_rows = truth.class_rows();
    let rarest = (0..truth.classes).filter(|&class| class_rows[class] > 0).min_by_key(|&class| class_rows[class]);
    let rarest = rarest.unwrap_or(0);
    // The observations that a perfect score rests on.
    let count = || {
        let (labels, class) = match measure {
            Measure::Metric(Metric::Accuracy) => return truth.observations(),
            Measure::Rate(Rate::Sensitivity) if truth.classes == 2 => (&truth.labels[..], truth.positive),
            Measure::Rate(Rate::Specificity) if truth.classes == 2 => (&truth.labels[..], 1 - truth.positive),
            Measure::Rate(Rate::Ppv) if truth.classes == 2 => (given, truth.positive),
            Measure::Rate(Rate::Npv) if truth.classes == 2 => (given, 1 - truth.positive),
            _ => (&truth.labels[..], rarest),
        };
        truth.masked(|row| labels[row] as usize == class).observations()
    };
    match measure {
        Measure::Metric(Metric::LogLoss | Metric::Brier) => Estimate::positive(value, variance),
        Measure::Metric(Metric::Mcc) => Estimate::correlation(value, variance, count),
        // Resamples cannot show how a class of one or two rows varies. At chance a row is worth three counts.
        Measure::Metric(Metric::Auc | Metric::AveragePrecision) if truth.classes == 2 && class_rows[rarest] < 5 => {
            Estimate::share(value, variance.max(value * (1.0 - value) / (3 * class_rows[rarest]) as f64), count)
        }
        _ => Estimate::share(value, variance, count),
    }
}

fn confusion(truth: &Truth, labels: &[u32]) -> Vec<Vec<f64>> {
    let mut cells = vec![vec![0.0; truth.classes]; truth.classes];
    for ((&actual, &given), &weight) in truth.labels.iter().zip(labels).zip(&truth.weights) {
        cells[actual as usize][given as usize] += f64::from(weight);
    }
    cells
}

fn curves(truth: &Truth, predictions: &Predictions) -> Vec<Curves> {
    let (mut classes, class_rows): (Vec<usize>, _) = (truth.scored_classes().collect(), truth.class_rows());
    classes.sort_by_key(|&class| Reverse(class_rows[class]));
    classes.truncate(MOST_CURVES);
    classes.sort_unstable();
    classes
        .into_par_iter()
        .filter_map(|class| Curves::new(truth, predictions.probabilities.class(class), class))
        .collect()
}
