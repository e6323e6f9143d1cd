//! Metrics, curves, intervals and thresholds against scikit-learn 1.9.1 and against theory.

use rand::RngExt;

use super::*;
use crate::compute::Seed;

/// Probabilities in sixteenths, which tie often and are exact in `f32`.
fn tied_and_weighted(classes: usize) -> Evaluation {
    let labels: Vec<u32> = (0..40).map(|row| (row * row / 3 % classes) as u32).collect();
    let weights = (0..40).map(|row| (row % 4) as f32 / 2.0).collect();
    let mut shares = vec![1.0; 40 * classes];
    for (row, shares) in shares.chunks_mut(classes).enumerate() {
        let hit = (row * 5 % 7 * 2) as f32;
        shares[labels[row] as usize] += hit;
        shares[row % classes] += 16.0 - classes as f32 - hit;
    }
    evaluate(&Truth::new(labels, weights, classes, 1), &Probabilities::from_rows(&shares, classes))
}

fn evaluate(truth: &Truth, predicted: &Probabilities) -> Evaluation {
    let predictions = Predictions::new(predicted.clone(), DecisionRule::Likeliest);
    Evaluation::new(Method::Holdout, truth, &predictions, &[], Seed(1))
}

/// Risks that are the cube of a uniform number, and labels drawn by them.
fn calibrated(rows: usize, seed: u64) -> (Truth, Probabilities) {
    let mut random = Seed(seed).generator();
    let risks: Vec<f32> = (0..rows).map(|_| random.random::<f32>().powi(3)).collect();
    let labels = risks.iter().map(|&risk| u32::from(random.random::<f32>() < risk)).collect();
    let shares: Vec<f32> = risks.iter().flat_map(|&risk| [1.0 - risk, risk]).collect();
    (Truth::new(labels, vec![1.0; rows], 2, 1), Probabilities::from_rows(&shares, 2))
}

fn width(estimate: Estimate) -> f64 {
    estimate.high - estimate.low
}

#[test]
fn metrics_match_scikit_learn_with_ties_and_weights() {
    let expected = [
        ("auc", 0.65072302558, 0.92496515514),
        ("average_precision", 0.62707802677, 0.80500680991),
        ("mcc", 0.17274868196, 0.61115162193),
        ("log_loss", 0.85264783642, 0.57929687896),
        ("brier", 0.28984375, 0.34348958333),
        ("accuracy", 0.58333333333, 0.75),
        ("balanced_accuracy", 0.58565072303, 0.72502334267),
        ("f1", 0.60317460317, 0.70061192113),
        ("sensitivity", 0.65517241379, 0.72502334267),
        ("specificity", 0.51612903226, 0.89371980676),
        ("ppv", 0.55882352941, 0.69607843137),
        ("npv", 0.61538461538, 0.86798214705),
    ];
    let (two, three) = (tied_and_weighted(2), tied_and_weighted(3));
    for (name, of_two, of_three) in expected {
        for (found, expected) in [(two.metrics[name], of_two), (three.metrics[name], of_three)] {
            assert!((found.value - expected).abs() < 1e-9, "{name} is {found:?}");
            assert!(found.low < expected && expected < found.high, "{name} is {found:?}");
        }
    }
    assert_eq!(two.confusion, [[8.0, 7.5], [5.0, 9.5]]);
}

#[test]
fn curves_match_scikit_learn_with_ties_and_weights() {
    let curves = tied_and_weighted(2).curves.remove(0);
    let point = curves.points.iter().find(|point| point.threshold == 0.6875).unwrap();
    assert_eq!((point.sensitivity, point.specificity), (0.586207, 0.645161));
    assert!((curves.calibration.slope.unwrap().value - 0.2823658).abs() < 1e-6);
    assert!((curves.calibration.intercept.unwrap().value + 0.6547639).abs() < 1e-6);
    // At even odds, net benefit is true less false positives over all rows.
    let even = curves.decision[49];
    assert_eq!((even.threshold, even.net_benefit, even.treat_all), (0.5, 0.066667, -0.033333));
}

#[test]
fn intervals_cover_the_truth_about_nineteen_times_in_twenty() {
    let (truth, predicted) = calibrated(200_000, 0);
    let population = evaluate(&truth, &predicted);
    let samples: Vec<_> =
        (1..=200).map(|seed| calibrated(200, seed)).map(|(truth, predicted)| evaluate(&truth, &predicted)).collect();
    let covered = |of: &dyn Fn(&Evaluation) -> Estimate, value: f64| {
        samples.iter().filter(|sample| (of(sample).low..=of(sample).high).contains(&value)).count()
    };
    for (name, estimate) in &population.metrics {
        let count = covered(&|sample| sample.metrics[name], estimate.value);
        assert!((180..=198).contains(&count), "{name}: {count} of 200");
    }
    assert!((180..=198).contains(&covered(&|sample| sample.curves[0].calibration.slope.unwrap(), 1.0)));
    assert!((180..=198).contains(&covered(&|sample| sample.curves[0].calibration.intercept.unwrap(), 0.0)));
    // The population was thinned before it was resampled. Its accuracy is still binomial.
    let accuracy = population.metrics["accuracy"];
    let binomial = 3.92 * (accuracy.value * (1.0 - accuracy.value) / 200_000.0).sqrt();
    assert!((width(accuracy) / binomial - 1.0).abs() < 0.15, "{accuracy:?}");
}

#[test]
fn copies_of_a_row_in_one_group_do_not_narrow_the_intervals() {
    let (truth, predicted) = calibrated(150, 1);
    let copies: Vec<u32> = (0..750).map(|row| row / 5).collect();
    let (apart, predicted_copies) = (truth.select(&copies), predicted.select(&copies));
    let together = apart.clone().grouped(Some(copies.into()));
    let auc_width = |truth: &Truth, predicted| width(evaluate(truth, predicted).metrics["auc"]);
    let plain = auc_width(&truth, &predicted);
    assert!((auc_width(&together, &predicted_copies) / plain - 1.0).abs() < 0.01);
    assert!(auc_width(&apart, &predicted_copies) < 0.6 * plain);
}

#[test]
fn a_gain_counts_once_for_copies_of_a_row_and_in_full_for_large_mixed_groups() {
    let (truth, predicted) = calibrated(2000, 1);
    let (guessed, hits) = (vec![0.5; 10_000], truth.hits(&predicted));
    let plain = truth.gain(&guessed[..2000], &hits);
    assert!((plain - 2000.0 * (2f64.ln() - Metric::LogLoss.score(&truth, &predicted))).abs() < 0.01);
    let copies: Vec<u32> = (0..10_000).map(|row| row / 5).collect();
    let copied = truth.select(&copies).grouped(Some(copies.clone().into()));
    assert!((copied.gain(&guessed, &copied.hits(&predicted.select(&copies))) - plain).abs() < 0.01);
    let sites = truth.grouped(Some((0..2000).map(|row| row % 20).collect()));
    assert!(sites.gain(&guessed[..2000], &hits) > plain / 2.0);
}

#[test]
fn a_perfect_score_has_an_interval_and_an_impossible_one_is_absent() {
    let predicted = Probabilities::from_rows(&[[0.9, 0.1].repeat(30), [0.1, 0.9].repeat(10)].concat(), 2);
    let truth = Truth::new((0..40).map(|row| u32::from(row >= 30)).collect(), vec![1.0; 40], 2, 1);
    // Wilson's lower bound for 10 of 10.
    assert!((evaluate(&truth, &predicted).metrics["sensitivity"].low - 0.72247).abs() < 1e-4);
    let negatives: Vec<u32> = (0..30).collect();
    let one_class = evaluate(&truth.select(&negatives), &predicted.select(&negatives));
    assert!(["auc", "mcc", "sensitivity", "ppv"].iter().all(|name| !one_class.metrics.contains_key(*name)));
    assert!(one_class.curves.is_empty() && one_class.metrics["specificity"].value == 1.0);
}

#[test]
fn a_paired_difference_sees_a_gap_that_the_separate_intervals_hide() {
    let (truth, predicted) = calibrated(1000, 1);
    let blurred = Probabilities::mix([(&predicted, 0.8), (&calibrated(1000, 2).1, 0.2)]);
    let (sharp, blunt) = (evaluate(&truth, &predicted).metrics["auc"], evaluate(&truth, &blurred).metrics["auc"]);
    let [ours, theirs] = [predicted, blurred].map(|predicted| Predictions::new(predicted, DecisionRule::Likeliest));
    let lead = paired_difference(Method::Holdout, Metric::Auc, &truth, &ours, &theirs, Seed(1)).unwrap();
    assert!(sharp.low < blunt.high && lead.low > 0.0 && lead.value == sharp.value - blunt.value, "{lead:?}");
}

#[test]
fn thresholds_land_where_theory_puts_them_for_calibrated_probabilities() {
    let (truth, predicted) = calibrated(4000, 1);
    let best = |metric| Threshold::Best(metric).choose(std::slice::from_ref(&truth), &predicted)[0];
    // Accuracy peaks at one half, and balanced accuracy at the prevalence.
    assert!((best(Metric::Accuracy) - 0.5).abs() < 0.08);
    assert!((best(Metric::BalancedAccuracy) - 0.25).abs() < 0.08);
}

#[test]
fn a_required_rate_is_met_narrowly() {
    let (truth, predicted) = calibrated(400, 1);
    for (requirement, rate) in
        [(Requirement::Sensitivity(0.9), Rate::Sensitivity), (Requirement::Specificity(0.9), Rate::Specificity)]
    {
        let threshold = Threshold::Required(requirement).choose(std::slice::from_ref(&truth), &predicted)[0];
        let card = Scorecard::new(&truth, &predicted, DecisionRule::Threshold { positive: 1, threshold });
        let found = card.measures(&[Measure::Rate(rate)], &truth.weights)[0].unwrap();
        assert!((0.9..0.925).contains(&found), "{rate:?} is {found}");
    }
}

#[test]
fn every_row_is_positive_where_that_is_best() {
    let truth = Truth::new((0..10).map(|row| u32::from(row > 0)).collect(), vec![1.0; 10], 2, 1);
    let predicted = Probabilities::from_rows(&[0.1, 0.9].repeat(10), 2);
    assert_eq!(Threshold::Best(Metric::Accuracy).choose(&[truth], &predicted), [0.5]);
}
