//! Importance, dependence and contributions of models from whole searches.

use super::*;
use crate::data::Kind;
use crate::metrics::Estimate;
use crate::model::{Cell, ExplainError};

fn increase(model: &Model, column: &str) -> Estimate {
    model.summary().importance.columns.into_iter().find(|found| found.column == column).unwrap().increase
}

/// By way of the model file.
fn model_of(csv: &str, settings: Value) -> Model {
    Model::from_bytes(&run(csv, settings).1.model.to_bytes()).unwrap()
}

fn read(model: &Model, csv: &str) -> data::Table {
    data::read_as(Source::Bytes(csv.as_bytes()), &ReadOptions::default(), &Limits::default(), model.schema()).unwrap()
}

/// The log odds are 4 × `signal` − 2, and the `width` other columns are noise.
fn one_signal(rows: usize, width: usize) -> String {
    let mut random = Seed(5).generator();
    let row = |_| {
        let (signal, luck): (f64, f64) = random.random();
        let noise: String = (0..width).map(|_| format!("{:.3},", random.random::<f64>())).collect();
        format!("{noise}{signal:.3},{}\n", luck < (1.0 + (2.0 - 4.0 * signal).exp()).recip())
    };
    let names: String = (0..width).map(|at| format!("noise{at},")).collect();
    format!("{names}signal,y\n{}", (0..rows).map(row).collect::<String>())
}

#[test]
fn importance_is_what_theory_gives_for_a_known_signal_under_every_kind_of_split() {
    // Shuffling adds Cov(y, log odds) to the log loss: the integral of (4s − 2) / (1 + exp(2 − 4s)) over 0 < s < 1.
    const EXPECTED: f64 = 0.281;
    for (folds, repeats) in [(3, 1), (3, 2), (1, 1)] {
        let settings = json!({"learners": ["logistic"], "folds": folds, "repeats": repeats, "generations": 1});
        let model = model_of(&one_signal(4000, 2), settings);
        let signal = increase(&model, "signal");
        assert!((signal.value - EXPECTED).abs() < signal.high - signal.low && signal.low > 0.1, "{signal:?}");
        assert!(increase(&model, "noise0").value.abs() < 0.01);
    }
}

#[test]
fn a_learner_that_memorises_its_rows_gives_noise_no_importance() {
    let settings = json!({
        "learners": ["extra_trees"], "ignore_columns": ["signal"], "generations": 1, "derived_features": false,
    });
    let importance = model_of(&one_signal(600, 3), settings).summary().importance;
    assert!(importance.columns.len() == 3 && importance.columns[0].increase.value < 0.03, "{importance:?}");
}

#[test]
fn a_wide_table_has_its_likeliest_columns_measured_and_the_others_listed() {
    let settings = json!({"learners": ["naive_bayes"], "generations": 0, "population_size": 2});
    let importance = model_of(&one_signal(600, 500), settings).summary().importance;
    assert_eq!(importance.columns[0].column, "signal");
    assert!(!importance.unmeasured.is_empty());
    assert_eq!(importance.columns.len() + importance.unmeasured.len(), 501);
}

#[test]
fn contributions_add_up_to_the_prediction_and_are_the_same_alone_and_in_a_batch() {
    for (csv, classes) in [(table(400, 2, 1), 1), (table(400, 3, 1), 3), (one_signal(300, 12), 1)] {
        let model = model_of(&csv, json!({}));
        let lines: Vec<&str> = csv.lines().collect();
        let (batch, alone) = (read(&model, &lines[..4].join("\n")), read(&model, &[lines[0], lines[3]].join("\n")));
        let (explained, predicted) = (model.explain(&batch).unwrap(), model.predict(&batch));
        assert_eq!(explained.exact, explained.columns.len() <= 7);
        assert_eq!(explained.rows[2], model.explain(&alone).unwrap().rows[0]);
        for (row, explanation) in explained.rows.iter().enumerate() {
            assert_eq!(explanation.classes.len(), classes);
            for part in &explanation.classes {
                let class = model.classes().iter().position(|class| *class == part.class).unwrap();
                let total = part.base + part.contributions.iter().sum::<f64>();
                assert!((total - f64::from(predicted.probabilities.get(row, class))).abs() < 1e-9);
            }
        }
        assert!(matches!(model.explain(&read(&model, &csv)), Err(ExplainError::TooManyRows(100))));
    }
}

#[test]
fn dependence_and_inputs_are_in_the_spelling_of_the_data() {
    let mut random = Seed(1).generator();
    let row = |_| {
        let (dose, year, ward) =
            (random.random_range(0..4), random.random_range(1950..2020), random.random_range(0..3));
        let risk =
            f64::from(dose) / 3.0 + f64::from(year - 1950) / 70.0 + f64::from(ward == 1) + random.random::<f64>();
        let (dose, ward) = (["0.1", "0.2", "0.3", "0.4"][dose as usize], ["East", "West", ""][ward]);
        format!("{dose},{year}-03-0{},{ward},{}\n", random.random_range(1..9), if risk > 1.8 { "ill" } else { "well" })
    };
    let csv = format!("dose,seen,ward,y\n{}", (0..600).map(row).collect::<String>());
    let model = model_of(&csv, json!({"learners": ["logistic"]}));
    let curve = |column| -> (Vec<String>, Vec<f32>) {
        let points = model.dependence(column).unwrap().points;
        points.iter().map(|point| (point.value.to_string(), point.probabilities[0])).unzip()
    };
    let (doses, risks) = curve("dose");
    assert!(doses == ["0.1", "0.2", "0.3", "0.4"] && risks.is_sorted() && risks[3] > risks[0] + 0.3, "{risks:?}");
    let (wards, risks) = curve("ward");
    assert!(wards == ["East", "West", ""] && risks[1] > risks[0].max(risks[2]) + 0.3, "{risks:?}");
    let (dates, risks) = curve("seen");
    assert!(
        dates.len() == 20 && dates.iter().all(|date| csv.contains(date)) && risks[19] > risks[0] + 0.3,
        "{dates:?}"
    );
    assert!(matches!(model.dependence("y"), Err(ExplainError::UnknownColumn(_))));

    let [dose, seen, ward] = model.inputs().try_into().unwrap();
    assert_eq!((dose.low, dose.high), (Some(Cell::Number(0.1)), Some(Cell::Number(0.4))));
    assert!(seen.kind == Kind::Datetime && seen.typical.to_string().starts_with("198"), "{seen:?}");
    assert!(ward.levels == ["East", "West"] && ward.low.is_none());
}
