//! Reported scores under groups, times, weights, locked rows and pure noise.

use super::*;
use crate::metrics::{Estimate, Method, Metric, Scorecard};

const QUICK: [&str; 4] = ["logistic", "gbdt", "knn", "extra_trees"];

fn auc(outcome: &Outcome) -> Estimate {
    outcome.model.summary().evaluation.metrics["auc"]
}

/// `csv` with one more column in front.
fn with_column(csv: &str, name: &str, cell: impl Fn(usize) -> String) -> String {
    let line = |(at, line): (usize, &str)| format!("{},{line}\n", if at == 0 { name.to_owned() } else { cell(at - 1) });
    csv.lines().enumerate().map(line).collect()
}

/// `people` with random features and a random label each, on `visits` identical rows.
fn noise(people: usize, visits: usize, seed: u64) -> String {
    let mut random = Seed(seed).generator();
    let person = |_| {
        let [a, b, c, d]: [f64; 4] = random.random();
        format!("{a:.3},{b:.3},{c:.3},{d:.3},{}\n", u8::from(random.random::<bool>())).repeat(visits)
    };
    format!("a,b,c,d,y\n{}", (0..people).map(person).collect::<String>())
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[test]
fn noise_is_reported_as_chance_after_a_short_search_and_a_long_one() {
    for generations in [0, 12] {
        let settings = json!({"generations": generations, "patience": null, "learners": QUICK, "max_fit_ms": 0.5});
        let runs: Vec<_> = (0..12).map(|seed| run(&noise(300, 1, seed), settings.clone())).collect();
        let reported: Vec<_> = runs.iter().map(|(_, outcome)| auc(outcome)).collect();
        assert!((mean(reported.iter().map(|auc| auc.value)) - 0.5).abs() < 0.03, "{reported:?}");
        assert!(reported.iter().filter(|auc| auc.low < 0.5 && 0.5 < auc.high).count() >= 11, "{reported:?}");
    }
}

#[test]
fn repeated_rows_score_at_chance_by_group_and_near_perfectly_without() {
    let spelled = |row: usize| format!("{}{}", ["P", "p"][row % 2], row / 5);
    let scores = |settings: Value| {
        mean((0..4u32).map(|seed| {
            let (_, outcome) = run(&with_column(&noise(50, 5, seed.into()), "patient", spelled), settings.clone());
            assert_eq!(outcome.model.summary().features, ["a", "b", "c", "d"]);
            auc(&outcome).value
        }))
    };
    assert!((scores(json!({"group_column": "patient"})) - 0.5).abs() < 0.1);
    assert!(scores(json!({"ignore_columns": ["patient"]})) > 0.9);
}

#[test]
fn no_split_parts_a_group() {
    let csv = with_column(&noise(60, 5, 1), "patient", |row| (row / 5).to_string());
    let params = resolve(&csv, json!({"group_column": "patient", "holdout_fraction": 0.2, "repeats": 2})).unwrap();
    let task = task::Task::new(labelled_for(&csv, &params), params, &Stop::default()).unwrap();
    let is_whole = |rows: &[u32], file_rows: &[u32]| {
        let patients: Vec<u32> = rows.iter().map(|&row| (file_rows[row as usize] - 1) / 5).collect();
        patients.chunk_by(|a, b| a == b).all(|visits| visits.len() == 5)
    };
    let (split, locked) = (training::Split::new(&task, 0, 2), task.locked.as_ref().unwrap());
    assert!(locked.rows.len() >= 50 && is_whole(&(0..locked.rows.len() as u32).collect::<Vec<_>>(), &locked.rows));
    for fold in &split.folds {
        let inner = crate::features::folds::take_part(&fold.train, fold.inner_parts(&task.truth), 0).0;
        assert!([&fold.held_out, &fold.train, &inner].iter().all(|rows| is_whole(rows, &task.rows)));
    }
    let half = &split.halves(Seed(1))[0];
    let seen: Vec<u32> = split.scored.iter().copied().filter(|&row| half.weights[row as usize] > 0.0).collect();
    assert!(is_whole(&seen, &task.rows));
}

#[test]
fn rows_of_weight_0_change_nothing_under_any_kind_of_split() {
    let clean = with_column(&with_column(&table(240, 2, 1), "day", |row| (row / 3).to_string()), "w", |_| "2".into());
    let flip = |line: &str| match line[1..].strip_suffix("c0") {
        Some(cells) => format!("0{cells}c1\n"),
        None => format!("0{}c0\n", &line[1..line.len() - 2]),
    };
    let spoiled = clean.clone() + &clean.lines().skip(1).map(flip).collect::<String>();
    for (setting, value) in [
        ("folds", json!(3)),
        ("folds", json!(1)),
        ("group_column", json!("day")),
        ("time_column", json!("day")),
        ("holdout_fraction", json!(0.25)),
    ] {
        let settings = json!({"weight_column": "w", "learners": QUICK, "generations": 1, setting: value});
        let [(_, without), (_, with)] = [&clean, &spoiled].map(|csv| run(csv, settings.clone()));
        assert_eq!(with.model.summary().evaluation, without.model.summary().evaluation, "{setting}");
        assert_eq!(predict(&with.model, &clean), predict(&without.model, &clean), "{setting}");
    }
}

#[test]
fn weights_reach_the_learners_and_the_metrics() {
    // Every other row has its label flipped, and counts for a fiftieth of the rest.
    let flip = |(at, line): (usize, &str)| match line.strip_suffix("c0") {
        _ if at % 2 == 0 => format!("{line}\n"),
        Some(cells) => format!("{cells}c1\n"),
        None => format!("{}c0\n", &line[..line.len() - 2]),
    };
    let flipped: String = table(500, 2, 1).lines().enumerate().map(flip).collect();
    let csv = with_column(&flipped, "w", |row| ["1", "50"][row % 2].to_owned());
    let (_, outcome) = run(&csv, json!({"weight_column": "w", "learners": QUICK}));
    assert!(auc(&outcome).value > 0.85 && accuracy_on_new_rows(&outcome.model) > 0.8);
    assert_eq!(outcome.model.summary().evaluation.confusion.iter().flatten().sum::<f64>(), 250.0 * 51.0);
}

#[test]
fn a_split_by_time_sees_through_drift_and_the_model_learns_from_the_last_rows() {
    // The label holds for 20 days at a time, and `level` rises by the day: only neighbours in time give it away.
    let row = |day: usize| format!("{day},{}.5,{}\n", day * 3, day / 20 % 2);
    let csv = format!("day,level,y\n{}", (0..400).rev().map(row).collect::<String>());
    let settings = |setting: &str, value: Value| json!({"learners": ["extra_trees"], "folds": 5, setting: value});
    assert!(auc(&run(&csv, settings("ignore_columns", json!(["day"]))).1).value > 0.9);
    let (_, outcome) = run(&csv, settings("time_column", json!("day")));
    assert!(auc(&outcome).value < 0.65, "{:?}", auc(&outcome));
    assert_eq!(outcome.model.summary().evaluation.method, Method::ForwardValidation);
    assert_eq!(outcome.held_out.rows, (1..=200).collect::<Vec<_>>());
    assert_eq!(predict(&outcome.model, "level\n1110.5\n1170.5\n").labels, [0, 1]);
}

#[test]
fn locked_rows_are_scored_by_the_finished_model_and_do_not_shape_it() {
    let (csv, settings) = (table(400, 2, 1), json!({"holdout_fraction": 0.25, "learners": QUICK}));
    let (_, Outcome { model, held_out, .. }) = run(&csv, settings.clone());
    let (summary, places): (_, Vec<u32>) = (model.summary(), held_out.rows.iter().map(|row| row - 1).collect());
    assert_eq!(
        (summary.evaluation.method, summary.evaluation.rows, summary.provenance.rows),
        (Method::Holdout, 100, 300)
    );
    assert_eq!(held_out.predictions, predict(&model, &csv).select(&places));
    let spoil = |(at, line): (u32, &str)| match held_out.rows.contains(&at) {
        true => format!("9.5{}\n", &line[5..]),
        false => format!("{line}\n"),
    };
    let (_, spoiled) = run(&(0..).zip(csv.lines()).map(spoil).collect::<String>(), settings);
    assert_eq!(predict(&spoiled.model, &csv), predict(&model, &csv));
}

#[test]
fn the_evaluation_scores_the_held_out_predictions_and_compares_with_simpler_models() {
    // An exclusive or, which logistic regression cannot learn.
    let mut random = Seed(1).generator();
    let row = |_| {
        let [a, b]: [f64; 2] = random.random();
        format!("{a:.3},{b:.3},{}\n", u8::from((a < 0.5) != (b < 0.5)))
    };
    let csv = format!("a,b,y\n{}", (0..300).map(row).collect::<String>());
    for settings in [json!({}), json!({"preset": "svm"}), json!({"preset": "classic", "learners": ["knn"]})] {
        let (_, Outcome { model, held_out, .. }) = run(&csv, settings);
        let (evaluation, card) = (model.summary().evaluation, Scorecard::of(&held_out.truth, &held_out.predictions));
        assert!(
            Metric::ALL.iter().all(|&metric| {
                card.score(metric, &held_out.truth.weights) == evaluation.metrics[metric.name()].value
            })
        );
        assert!(evaluation.differences["logistic_regression"]["auc"].low > 0.2);
        assert!(evaluation.differences["best_single_learner"]["auc"].value.abs() < 0.05);
    }
}

#[test]
fn a_required_sensitivity_holds_on_new_rows() {
    let (_, outcome) = run(&table(600, 2, 1), json!({"threshold": {"sensitivity": 0.95}, "learners": QUICK}));
    assert!(outcome.model.summary().evaluation.metrics["sensitivity"].value >= 0.95);
    let (csv, positive) = (table(3000, 2, 2), outcome.held_out.truth.positive as u32);
    let given = predict(&outcome.model, &csv).labels.into_iter().zip(labelled(&csv).labels);
    let found: Vec<f64> = given.filter(|pair| pair.1 == positive).map(|pair| f64::from(pair.0 == positive)).collect();
    assert!((0.91..0.99).contains(&mean(found.into_iter())));
}

#[test]
fn roles_that_cannot_work_are_refused_by_name() {
    let csv = with_column(&table(100, 2, 1), "w", |row| (row as i32 % 7 - 1).to_string());
    for (setting, value, cause) in [
        ("weight_column", "w", "negative"),
        ("weight_column", "colour", "numbers"),
        ("time_column", "colour", "dates or numbers"),
        ("group_column", "y", "target"),
        ("group_column", "color", "colour"),
    ] {
        let error = resolve(&csv, json!({setting: value})).unwrap_err();
        assert!(error.setting == setting && error.problem.contains(cause), "{error}");
    }
    assert_eq!(resolve(&csv, json!({"group_column": "colour"})).unwrap().folds, 3);
    assert_eq!(resolve(&csv, json!({"group_column": "colour", "folds": 5})).unwrap_err().setting, "group_column");
}
