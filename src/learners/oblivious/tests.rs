use rand::RngExt;
use serde_json::json;

use super::model::Model;
use super::*;
use crate::compute::Seed;
use crate::features::{Feature, FeatureKind};
use crate::learners::Predictor;
use crate::learners::testing::Sample;

/// One tree with nothing left to chance.
fn one_exact_tree(depth: usize) -> ObliviousGbdt {
    ObliviousGbdt {
        rounds: 1,
        learning_rate: 1.0,
        depth,
        split_score: SplitScore::Gradient,
        split_noise: 0.0,
        row_fraction: 1.0,
        one_hot_levels: 8,
        ..ObliviousGbdt::default()
    }
}

fn test_loss(model: &Model, sample: &Sample) -> f32 {
    let predicted = model.predict(sample.frame.matrix(&sample.test).view());
    let hits = sample.test.iter().enumerate().map(|(at, &row)| predicted.get(at, sample.labels[row as usize] as usize));
    -hits.map(f32::ln).sum::<f32>() / sample.test.len() as f32
}

fn random_levels(seed: u64, rows: usize, levels: u32) -> Vec<u32> {
    let mut random = Seed(seed).generator();
    (0..rows).map(|_| random.random_range(0..levels)).collect()
}

fn category(values: &[u32], levels: u32) -> Feature {
    Feature::new(FeatureKind::Categorical { levels }, values.iter().map(|&level| level as f32).collect())
}

/// Weighted rows whose class depends on a number, on high gaps, on one level and on two of 30 flags.
fn mixed(rows: usize, classes: usize) -> Sample {
    let draws = |seed, levels| random_levels(seed, rows, levels);
    let number = |seed, levels, value: fn(u32) -> f32| {
        Feature::new(FeatureKind::Numeric, draws(seed, levels).into_iter().map(value).collect())
    };
    let mut features = vec![
        number(0, 20, |draw| draw as f32),
        number(1, 12, |draw| if draw >= 10 { f32::NAN } else { draw as f32 }),
        category(&draws(2, 5), 5),
        number(3, 4, |draw| f32::from(draw > 0)),
    ];
    features.extend((4..33).map(|seed| number(seed, 4, |draw| f32::from(draw == 0))));
    let causes = [draws(0, 20), draws(1, 12), draws(2, 5), draws(3, 4), draws(4, 4), draws(99, 3)];
    let label = |row: usize| {
        let [number, gappy, level, common, rare, noise] = causes.each_ref().map(|cause| cause[row]);
        let signs = [number > 7, gappy > 5, level == 3, common == 0, rare == 0];
        (signs.into_iter().map(usize::from).sum::<usize>() * 2 + noise as usize) * classes / 9
    };
    let mut sample = Sample::new(features, (0..rows).map(|row| label(row).min(classes - 1) as u32).collect(), classes);
    sample.weights = draws(98, 100).into_iter().map(|draw| 0.5 + draw as f32 / 100.0).collect();
    sample
}

/// The side of each training row, for every split that there is.
fn every_split(sample: &Sample) -> Vec<Vec<bool>> {
    let mut splits = Vec::new();
    for feature in sample.frame.features() {
        let values = &feature.values()[..sample.train.len()];
        for pivot in 0..=values.iter().fold(0.0f32, |top, &value| top.max(value)) as u32 {
            let pivot = pivot as f32;
            if feature.kind() == FeatureKind::Numeric {
                splits.push(values.iter().map(|&value| value > pivot).collect());
                splits.push(values.iter().map(|&value| value > pivot || value.is_nan()).collect());
            } else {
                splits.push(values.iter().map(|&value| value == pivot).collect());
            }
        }
    }
    splits
}

/// The first tree's probabilities for each training row, found by trying every split.
fn exhaustive_tree(sample: &Sample, depth: usize, l2: f64) -> Vec<Vec<f64>> {
    let priors: Vec<f64> = sample.problem().priors().into_iter().map(f64::from).collect();
    // For each leaf, its weight and each class's residual.
    let sums = |leaves: &[usize]| {
        let mut sums = vec![(0.0, vec![0.0; sample.classes]); 1 << depth];
        for ((&leaf, &label), &weight) in leaves.iter().zip(&sample.labels).zip(&sample.weights) {
            sums[leaf].0 += f64::from(weight);
            for (class, prior) in priors.iter().enumerate() {
                sums[leaf].1[class] += f64::from(weight) * (f64::from(class == label as usize) - prior);
            }
        }
        sums
    };
    let gain = |leaves: &[usize]| -> f64 {
        sums(leaves)
            .iter()
            .map(|(weight, residuals)| residuals.iter().map(|r| r * r).sum::<f64>() / (weight + l2))
            .sum()
    };
    let (mut leaves, splits) = (vec![0; sample.train.len()], every_split(sample));
    for _ in 0..depth {
        let deeper =
            splits.iter().map(|sides| leaves.iter().zip(sides).map(|(leaf, &side)| 2 * leaf + usize::from(side)));
        let scored = deeper.map(Vec::from_iter).map(|leaves| (gain(&leaves), leaves));
        leaves = scored.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1;
    }
    let sums = sums(&leaves);
    let probabilities = |leaf: usize| {
        let (weight, residuals) = &sums[leaf];
        let odds = priors.iter().zip(residuals).map(|(prior, residual)| {
            let curvature = weight * prior * (1.0 - prior);
            // One logistic output is the same as half of its step for each of the two classes.
            let step = residual / (2.0 * curvature + if sample.classes == 2 { 2.0 * l2 } else { l2 });
            prior * step.exp()
        });
        let total: f64 = odds.clone().sum();
        odds.map(|odds| odds / total).collect()
    };
    leaves.into_iter().map(probabilities).collect()
}

#[test]
fn a_tree_matches_an_exhaustive_search_with_closed_form_leaves() {
    for (rows, classes) in [(6600, 2), (900, 3), (900, 6)] {
        let (sample, settings) = (mixed(rows, classes), one_exact_tree(5));
        let predicted = settings.fit(&sample.problem()).unwrap().predict(sample.frame.matrix(&sample.train).view());
        for (row, expected) in exhaustive_tree(&sample, 5, settings.l2.into()).into_iter().enumerate() {
            let agrees = predicted.row(row).zip(expected).all(|(ours, exact)| (f64::from(ours) - exact).abs() < 1e-4);
            assert!(agrees, "row {row} with {classes} classes");
        }
    }
}

#[test]
fn repeated_leaf_steps_reach_the_class_shares_of_a_leaf() {
    for classes in [2, 3] {
        let values = (0..600).map(|row| (row % 2) as f32).collect();
        let labels = (0..600).map(|row| if row % 2 == 0 && row % 20 > 0 { 0 } else { row / 20 % classes }).collect();
        let sample = Sample::new(vec![Feature::new(FeatureKind::Numeric, values)], labels, classes as usize);
        let settings = ObliviousGbdt { leaf_steps: 40, l2: 0.0, ..one_exact_tree(1) };
        let predicted = settings.fit(&sample.problem()).unwrap().predict(sample.frame.matrix(&[0]).view());
        let share = sample.labels[..400].iter().step_by(2).filter(|&&label| label == 0).count() as f32 / 200.0;
        assert!((predicted.get(0, 0) - share).abs() < 1e-3);
    }
}

#[test]
fn linear_leaves_recover_log_odds_that_are_linear_in_a_number() {
    let chance = |value: u32| 1.0 / (1.0 + ((10.0 - value as f32) / 4.0).exp());
    let values = (0..28_500).map(|row| (row % 19) as f32).collect();
    let labels = (0..28_500).map(|row| u32::from((row / 19 % 500) as f32 + 0.5 < 500.0 * chance(row % 19))).collect();
    let sample = Sample::new(vec![Feature::new(FeatureKind::Numeric, values)], labels, 2);
    let worst_error = |linear_leaves| {
        let settings = ObliviousGbdt { leaf_steps: 8, linear_leaves, ..one_exact_tree(1) };
        let predicted =
            settings.fit(&sample.problem()).unwrap().predict(sample.frame.matrix(&sample.train[..19]).view());
        (0..19).map(|value| (predicted.get(value as usize, 1) - chance(value)).abs()).fold(0.0, f32::max)
    };
    assert!(worst_error(true) < 0.01 && worst_error(false) > 0.1, "{}", worst_error(true));
}

#[test]
fn the_curve_is_the_loss_of_the_model_cut_at_that_round() {
    let mut flagged = mixed(900, 2);
    flagged.weights.fill(1.0);
    for sample in [Sample::awkward(900, 2), Sample::awkward(900, 5), Sample::awkward(900, 12), flagged] {
        let settings =
            ObliviousGbdt { rounds: 20, max_bins: 12, linear_leaves: sample.classes < 10, ..ObliviousGbdt::default() };
        let mut model = settings.fit(&Problem { watch: &sample.test, ..sample.problem() }).unwrap();
        let curve = model.curve().to_vec();
        for rounds in [20, 7, 1] {
            let bytes = model.bytes();
            model.truncate(rounds);
            model.check(&sample.frame.kinds(), sample.classes).unwrap();
            assert!(model.bytes() < bytes);
            assert!((test_loss(&model, &sample) - curve[rounds - 1]).abs() < 1e-4);
        }
    }
}

#[test]
fn watched_labels_do_not_shape_the_model() {
    let mut sample = Sample::awkward(600, 2);
    let predict = |sample: &Sample| {
        let settings = ObliviousGbdt { rounds: 10, ..ObliviousGbdt::default() };
        let model = settings.fit(&Problem { watch: &sample.test, ..sample.problem() }).unwrap();
        model.predict(sample.frame.matrix(&sample.test).view())
    };
    let expected = predict(&sample);
    sample.labels[400..].fill(0);
    assert!(predict(&sample) == expected);
}

#[test]
fn a_category_of_noise_does_not_leak_the_labels() {
    let sample = Sample::new(vec![category(&random_levels(1, 6000, 2000), 2000)], random_levels(2, 6000, 2), 2);
    let loss = test_loss(&ObliviousGbdt::default().fit(&sample.problem()).unwrap(), &sample);
    assert!(loss < 2f32.ln() + 0.02, "{loss}");
}

#[test]
fn a_class_that_only_a_pair_of_categories_tells_needs_their_combination() {
    let columns: Vec<Vec<u32>> = (0..4).map(|seed| random_levels(seed, 6000, 20)).collect();
    let labels = columns[1].iter().zip(&columns[3]).map(|(a, b)| (a + b) % 2).collect();
    let sample = Sample::new(columns.iter().map(|column| category(column, 20)).collect(), labels, 2);
    let loss = |combination_size| {
        let settings = ObliviousGbdt { rounds: 80, combination_size, ..ObliviousGbdt::default() };
        test_loss(&settings.fit(&sample.problem()).unwrap(), &sample)
    };
    assert!(loss(2) < 0.1 && loss(1) > 0.3, "{} and {}", loss(2), loss(1));
}

#[test]
fn many_classes_are_told_by_a_category_of_many_levels() {
    let levels = random_levels(1, 6000, 300);
    let sample = Sample::new(vec![category(&levels, 300)], levels.iter().map(|level| level % 30).collect(), 30);
    let model = ObliviousGbdt { rounds: 30, ..ObliviousGbdt::default() }.fit(&sample.problem()).unwrap();
    assert!(sample.test_accuracy(&model) > 0.95);
}

#[test]
fn many_rows_give_the_same_model_on_any_threads() {
    let sample = Sample::awkward(15_000, 3);
    let settings = ObliviousGbdt { rounds: 6, feature_fraction: 0.7, linear_leaves: true, ..ObliviousGbdt::default() };
    let saved = |threads| {
        rmp_serde::to_vec(&settings.fit(&Problem { threads, watch: &sample.test, ..sample.problem() }).unwrap())
            .unwrap()
    };
    assert!(saved(1) == saved(2));
}

#[test]
fn a_rate_that_makes_the_leaves_diverge_fails() {
    let settings = ObliviousGbdt { learning_rate: 1e30, ..ObliviousGbdt::default() };
    assert!(matches!(settings.fit(&Sample::blobs(90, 2, 2).problem()), Err(FitError::Failed(_))));
}

#[test]
fn a_damaged_model_is_refused() {
    let sample = Sample::awkward(600, 2);
    let model =
        ObliviousGbdt { rounds: 30, linear_leaves: true, ..ObliviousGbdt::default() }.fit(&sample.problem()).unwrap();
    let damage = [
        ("/baseline", json!([])),
        ("/depths/0", json!(200)),
        ("/split_inputs/0", json!(9999)),
        ("/thresholds", json!([])),
        ("/term_counts/0", json!(9)),
        ("/inputs/scalers", json!({})),
        ("/leaves/0", json!(1e38)),
        ("/inputs/list/0", json!({"other_than": {"feature": 99, "level": 0}})),
        ("/inputs/tables/0/codes", json!([])),
        ("/inputs/tables/0/digits/features/0", json!(99)),
        ("/inputs/tables/0/digits/levels", json!([u32::MAX, u32::MAX, 1])),
    ];
    for (path, value) in damage {
        let mut stored = serde_json::to_value(&model).unwrap();
        *stored.pointer_mut(path).unwrap() = value;
        assert!(serde_json::from_value::<Model>(stored).unwrap().check(&sample.frame.kinds(), 2).is_err(), "{path}");
    }
}
