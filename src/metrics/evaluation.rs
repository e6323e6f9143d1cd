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
    pub fn new(
        method: Method,
        truth: &Truth,
        predictions: &Predictions,
        baselines: &[(&str, Predictions)],
        seed: Seed,
    ) -> Self {
        let models: Vec<_> = [predictions].into_iter().chain(baselines.iter().map(|(_, other)| other)).collect();
        let (mut figures, curves) =
            rayon::join(|| compare(&Measure::ALL, truth, &models, seed), || curves(truth, predictions));
        let differences = figures.split_off(1).into_iter().zip(baselines).map(|(differences, (name, _))| {
            ((*name).to_owned(), named(differences, |_, figure| method.difference(figure)))
        });
        let (counts, widening) = (Counts::new(truth, &predictions.labels), method.widening(truth, predictions));
        Self {
            method,
            rows: truth.rows(),
            class_rows: truth.class_rows(),
            differences: differences.collect(),
            metrics: named(figures.remove(0), |measure, figure| {
                counts.interval(measure, Figure { variance: widening * figure.variance, ..figure })
            }),
            confusion: confusion(truth, &predictions.labels),
            curves,
        }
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
    let figure = compare(&[Measure::Metric(metric)], truth, &[ours, theirs], seed)[1][0]?;
    Some(method.difference(figure))
}

/// The measures of the first model, and then its lead over each of the others.
fn compare(measures: &[Measure], truth: &Truth, models: &[&Predictions], seed: Seed) -> Vec<Vec<Option<Figure>>> {
    let scores = |cards: &[Scorecard], weights: &[f32]| {
        let own = cards[0].measures(measures, weights);
        let lead = |card: &Scorecard| {
            card.measures(measures, weights).into_iter().zip(&own).map(|(theirs, &own)| Some(own? - theirs?))
        };
        own.iter().copied().chain(cards[1..].iter().flat_map(lead)).collect::<Vec<_>>()
    };
    let values = || scores(&models.iter().map(|model| Scorecard::of(truth, model)).collect::<Vec<_>>(), &truth.weights);
    let variances = || {
        let resampling = Resampling::new(truth, seed);
        let thinned: Vec<_> = models.iter().map(|model| model.select(&resampling.rows)).collect();
        let cards: Vec<_> = thinned.iter().map(|model| Scorecard::of(&resampling.truth, model)).collect();
        resampling.variances(|weights| scores(&cards, weights))
    };
    let (values, variances) = rayon::join(values, variances);
    let figure = |(value, variance): (Option<f64>, f64)| Some(Figure { value: value?, variance });
    let figures: Vec<_> = values.into_iter().zip(variances).map(figure).collect();
    figures.chunks(measures.len()).map(<[_]>::to_vec).collect()
}

fn named(figures: Vec<Option<Figure>>, estimate: impl Fn(Measure, Figure) -> Estimate) -> BTreeMap<String, Estimate> {
    let entry = |(measure, figure): (Measure, Option<_>)| Some((measure.name().to_owned(), estimate(measure, figure?)));
    Measure::ALL.into_iter().zip(figures).filter_map(entry).collect()
}

/// How many rows a perfect score rests on.
struct Counts {
    rows: usize,
    rarest: usize,
    /// For two classes, how many rows have the positive one and how many were given it.
    positives: Option<(usize, usize)>,
}

impl Counts {
    fn new(truth: &Truth, labels: &[u32]) -> Self {
        let class_rows = truth.class_rows();
        let given = labels.iter().filter(|&&label| label as usize == truth.positive).count();
        Self {
            rows: truth.rows(),
            rarest: class_rows.iter().copied().filter(|&rows| rows > 0).min().unwrap_or(0),
            positives: (truth.classes == 2).then(|| (class_rows[truth.positive], given)),
        }
    }

    fn interval(&self, measure: Measure, Figure { value, variance }: Figure) -> Estimate {
        let count = match (measure, self.positives) {
            (Measure::Metric(Metric::Accuracy), _) => self.rows,
            (Measure::Rate(Rate::Sensitivity), Some((actual, _))) => actual,
            (Measure::Rate(Rate::Specificity), Some((actual, _))) => self.rows - actual,
            (Measure::Rate(Rate::Ppv), Some((_, given))) => given,
            (Measure::Rate(Rate::Npv), Some((_, given))) => self.rows - given,
            _ => self.rarest,
        };
        match measure {
            Measure::Metric(Metric::LogLoss | Metric::Brier) => Estimate::positive(value, variance),
            Measure::Metric(Metric::Mcc) => Estimate::correlation(value, variance, count),
            _ => Estimate::share(value, variance, count),
        }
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
