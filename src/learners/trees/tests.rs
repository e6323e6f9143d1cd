//! The tree families against independent answers: brute force, closed forms and smartcore.

use ndarray::{ArrayView1, array};
use rand::RngExt;
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::tree::decision_tree_classifier::{DecisionTreeClassifier, DecisionTreeClassifierParameters};

use super::{Adaboost, DecisionTree, ExtraTrees, Gbdt, RandomForest};
use crate::compute::Seed;
use crate::features::{Feature, FeatureKind, Frame};
use crate::learners::testing::Sample;
use crate::learners::{Learner, Predictor, Problem};

fn one_tree(leaves: usize) -> Gbdt {
    let (learning_rate, row_share, feature_share) = (0.5, 1.0, 1.0);
    Gbdt { rounds: 1, leaves, learning_rate, min_leaf_rows: 1, row_share, feature_share, ..Gbdt::default() }
}

fn one_split() -> DecisionTree {
    DecisionTree { max_depth: 1, min_leaf_rows: 1, smoothing: 0.0, ..DecisionTree::default() }
}

/// Whole numbers with uneven weights: four dense features, two of them with gaps, then sparse ones.
fn whole_numbers(rows: usize, sparse: usize) -> Sample {
    let mut random = Seed(5).generator();
    let labels: Vec<u32> = (0..rows).map(|_| random.random_range(0..2)).collect();
    let features = (0..4 + sparse).map(|feature| {
        let value = |&label: &u32| match (feature, random.random_range(0..20 + 2 * label)) {
            (0 | 1, 18..) => f32::NAN,
            (0..4, draw) => (draw / 2) as f32,
            (_, 19..) => [1.0, -1.0, 2.0][random.random_range(0..1 + feature % 3)],
            _ => 0.0,
        };
        Feature::new(FeatureKind::Numeric, labels.iter().map(value).collect())
    });
    let mut sample = Sample::new(features.collect(), labels, 2);
    sample.weights.iter_mut().for_each(|weight| *weight = random.random_range(0.5..1.5));
    sample
}

fn test_loss(model: &impl Predictor, sample: &Sample) -> f32 {
    let predicted = model.predict(sample.frame.matrix(&sample.test).view());
    let losses =
        sample.test.iter().enumerate().map(|(at, &row)| -predicted.get(at, sample.labels[row as usize] as usize).ln());
    losses.sum::<f32>() / sample.test.len() as f32
}

/// Every way to divide `rows` by a threshold of [`whole_numbers`] and a side for gaps.
fn divisions<'a>(sample: &'a Sample, rows: &'a [u32]) -> impl Iterator<Item = (Vec<u32>, Vec<u32>)> {
    sample.frame.features().iter().flat_map(move |feature| {
        (-2..11).flat_map(|limit| [(limit as f32, false), (limit as f32, true)]).map(move |(limit, gap_side)| {
            let value = |row: u32| feature.values()[row as usize];
            rows.iter().partition(|&&row| if value(row).is_nan() { gap_side } else { value(row) > limit })
        })
    })
}

#[test]
fn a_boosted_tree_is_the_one_that_brute_force_grows() {
    for sparse in [0, 40] {
        let sample = whole_numbers(900, sparse);
        let settings = Gbdt { l1: 0.5, l2: 3.0, ..one_tree(9) };
        let prior = f64::from(sample.problem().priors()[1]);
        let step_and_worth = |rows: &[u32]| {
            let weight = |row: &u32| f64::from(sample.weights[*row as usize]);
            let gradient: f64 =
                rows.iter().map(|row| weight(row) * (prior - f64::from(sample.labels[*row as usize]))).sum();
            let curvature = 3.0 + rows.iter().map(weight).sum::<f64>() * prior * (1.0 - prior);
            let shrunk = (gradient.abs() - 0.5).max(0.0).copysign(gradient);
            (-shrunk / curvature, shrunk * shrunk / curvature)
        };
        let mut leaves = vec![sample.train.clone()];
        while leaves.len() < settings.leaves {
            let worth = |rows: &[u32]| step_and_worth(rows).1;
            let splits = leaves.iter().enumerate().flat_map(|(leaf, rows)| {
                divisions(&sample, rows).map(move |(a, b)| (worth(&a) + worth(&b) - worth(rows), leaf, a, b))
            });
            let (_, leaf, left, right) = splits.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            leaves[leaf] = left;
            leaves.push(right);
        }
        let model = settings.fit(&sample.problem()).unwrap();
        for rows in &leaves {
            let expected = 1.0 / (1.0 + (1.0 - prior) / prior * (-0.5 * step_and_worth(rows).0).exp());
            let predicted = model.predict(sample.frame.matrix(rows).view());
            assert!(predicted.class(1).iter().all(|&p| (f64::from(p) - expected).abs() < 1e-4));
        }
    }
}

#[test]
fn a_tree_too_wide_to_keep_its_histograms_is_the_tree_of_its_one_repeated_feature() {
    let narrow = whole_numbers(1500, 0);
    let predict = |copies: usize| {
        let feature = |_| Feature::new(FeatureKind::Numeric, (0..1500).map(|row| (row * 7 % 250) as f32).collect());
        let mut sample = Sample::new((0..copies).map(feature).collect(), narrow.labels.clone(), 2);
        sample.weights.clone_from(&narrow.weights);
        Gbdt { l2: 0.0, ..one_tree(300) }
            .fit(&sample.problem())
            .unwrap()
            .predict(sample.frame.matrix(&sample.train).view())
    };
    assert!(predict(1).values().iter().zip(predict(400).values()).all(|(a, b)| (a - b).abs() < 1e-4));
}

#[test]
fn a_weighted_split_with_gaps_is_the_one_that_brute_force_finds() {
    for (rows, first_feature) in [(90, 0), (900, 0), (900, 4)] {
        let mut sample = whole_numbers(rows, 6);
        sample.frame = Frame::new(rows, sample.frame.features()[first_feature..].to_vec());
        let weights = |rows: &[u32]| {
            [0, 1].map(|class| {
                rows.iter()
                    .filter(|&&row| sample.labels[row as usize] == class)
                    .map(|&row| sample.weights[row as usize])
                    .sum::<f32>()
            })
        };
        let impurity =
            |rows: &[u32]| weights(rows).iter().product::<f32>() / (weights(rows).iter().sum::<f32>() + 1e-9);
        let cost = |(a, b): &(Vec<u32>, Vec<u32>)| impurity(a) + impurity(b);
        let (left, right) = divisions(&sample, &sample.train).min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap();
        let model = one_split().fit(&sample.problem()).unwrap();
        for rows in [left, right] {
            let [first, second] = weights(&rows);
            let predicted = model.predict(sample.frame.matrix(&rows).view());
            assert!(predicted.class(1).iter().all(|p| (p - second / (first + second)).abs() < 1e-4));
        }
    }
}

#[test]
fn a_tree_classifies_as_smartcores_does() {
    for classes in [2, 3, 4, 6] {
        let sample = Sample::blobs(255, 6, classes);
        let rows = sample.frame.matrix(&sample.train);
        let row_of = |row: ArrayView1<f32>| row.to_vec();
        let matrix = DenseMatrix::from_2d_vec(&rows.outer_iter().map(row_of).collect::<Vec<_>>()).unwrap();
        // smartcore counts the leaves as a level.
        let parameters = DecisionTreeClassifierParameters::default().with_max_depth(3);
        let peer =
            DecisionTreeClassifier::fit(&matrix, &sample.problem().labels_of(&sample.train), parameters).unwrap();
        let ours = DecisionTree { max_depth: 2, ..one_split() }.fit(&sample.problem()).unwrap().predict(rows.view());
        for (row, &class) in peer.predict(&matrix).unwrap().iter().enumerate() {
            assert!(ours.row(row).all(|p| p <= ours.get(row, class as usize)), "row {row} of {classes} classes");
        }
    }
}

#[test]
fn one_split_separates_two_scattered_groups_of_levels() {
    let levels = (0..1800u32).map(|row| row * 7 % 30);
    let labels = levels.clone().map(|level| u32::from(level * level % 7 < 2)).collect();
    let feature = Feature::new(FeatureKind::Categorical { levels: 30 }, levels.map(|level| level as f32).collect());
    let sample = Sample::new(vec![feature], labels, 2);
    assert_eq!(sample.test_accuracy(&one_tree(2).fit(&sample.problem()).unwrap()), 1.0);
    assert_eq!(sample.test_accuracy(&one_split().fit(&sample.problem()).unwrap()), 1.0);
}

#[test]
fn adaboost_reaches_the_class_shares_on_either_side_of_a_flag() {
    // A quarter of the rows at 0 are of class 1, and three quarters of those at 1.
    let feature = Feature::new(FeatureKind::Numeric, (0..2400).map(|row| (row % 2) as f32).collect());
    let sample = Sample::new(vec![feature], (0..2400).map(|row| (row % 2) ^ u32::from(row % 8 < 2)).collect(), 2);
    for (rounds, learning_rate) in [(1, 1.0), (40, 0.3)] {
        let model = Adaboost { rounds, learning_rate, ..Adaboost::default() }.fit(&sample.problem()).unwrap();
        let predicted = model.predict(array![[0.0], [1.0]].view());
        assert!((predicted.get(0, 1) - 0.25).abs() < 1e-3 && (predicted.get(1, 1) - 0.75).abs() < 1e-3);
    }
}

#[test]
fn a_boosters_curve_is_the_loss_of_the_model_cut_at_that_round() {
    fn check(settings: &impl Learner) {
        for classes in [2, 3] {
            let mut sample = Sample::awkward(600, classes);
            sample.train.retain(|row| row % 7 != 0);
            let mut model = settings.fit(&Problem { watch: &sample.test, ..sample.problem() }).unwrap();
            let curve = model.curve().to_vec();
            assert!(curve.len() < 5000, "it stops early");
            for rounds in [curve.len(), 3] {
                model.truncate(rounds);
                assert!((test_loss(&model, &sample) - curve[rounds - 1]).abs() < 1e-4);
            }
        }
    }
    check(&Gbdt { rounds: 5000, ..Gbdt::default() });
    check(&Adaboost { rounds: 5000, ..Adaboost::default() });
}

#[test]
fn boosting_that_is_large_enough_to_share_out_is_the_same_on_any_threads() {
    let sample = whole_numbers(75_000, 30);
    let fit = |threads| {
        let problem = Problem { threads, watch: &sample.test, ..sample.problem() };
        rmp_serde::to_vec(&Gbdt { rounds: 3, ..Gbdt::default() }.fit(&problem).unwrap()).unwrap()
    };
    assert!(fit(1) == fit(2) && fit(1) == fit(3));
}

#[test]
fn forests_come_close_to_the_true_probabilities() {
    let sample = Sample::blobs(3000, 4, 2);
    // The classes are unit Gaussians, so the true logit is linear.
    let true_loss = |&row: &u32| {
        let value = |feature: usize| sample.frame.features()[feature].values()[row as usize];
        let logit = 1.5 * (value(1) + value(3) - value(0) - value(2));
        (logit * (1.0 - 2.0 * sample.labels[row as usize] as f32)).exp().ln_1p()
    };
    let best = sample.test.iter().map(true_loss).sum::<f32>() / sample.test.len() as f32;
    for model in [RandomForest::default().fit(&sample.problem()), ExtraTrees::default().fit(&sample.problem())] {
        let loss = test_loss(&model.unwrap(), &sample);
        assert!(loss < best + 0.05, "{loss} against {best}");
    }
}
