//! A front's points rise in cost and score, and each becomes a model that is what the list said.

use super::*;
use crate::metrics::{Method, Metric};
use crate::model::HeldOut;

fn saved(front: &Front, number: usize, dataset: Option<&str>) -> (Model, HeldOut) {
    let kit = Kit::from_bytes(&front.kit.as_ref().unwrap().to_bytes()).unwrap();
    let (options, limits) = (ReadOptions::default(), Limits::default());
    kit.model(number, dataset.map(|csv| (Source::Bytes(csv.as_bytes()), &options, &limits))).unwrap().unwrap()
}

#[test]
fn every_point_becomes_a_model_with_the_listed_cost_and_scores() {
    // Rows without a label, or with nothing in them, shift the places of those that are scored.
    let unlabelled =
        |csv: String| csv.replacen("y\n", &format!("y\n{},,,,,,\n", "0.5,0.5,red,0.5,1.0,,\n".repeat(7)), 1);
    let variants = [
        (2, json!({"threshold": {"sensitivity": 0.9}})),
        (3, json!({"repeats": 2, "generations": 1})),
        (2, json!({"preset": "classic", "ensemble_weighting_method": "de", "generations": 0, "population_size": 2})),
        (2, json!({"time_column": "noise", "generations": 1})),
    ];
    for (classes, mut settings) in variants {
        settings["learners"] = json!(["logistic", "naive_bayes", "decision_tree", "knn"]);
        let csv = unlabelled(table(240, classes, 1));
        let (_, Outcome { model, front, .. }) = run(&csv, settings.clone());
        let metric = resolve(&csv, short(settings.clone())).unwrap().metric;
        let (own, cheaper) = front.points.split_last().unwrap();
        assert!(!cheaper.is_empty() && own.predict_us == model.summary().predict_us, "{settings}");
        assert!(front.points.is_sorted_by(|a, b| a.predict_us < b.predict_us));
        assert!(cheaper.iter().map(|point| metric.oriented(point.scores[metric.name()])).is_sorted_by(|a, b| a < b));
        for (number, point) in front.points.iter().enumerate() {
            let model = if point == own { model.clone() } else { saved(&front, number, Some(&csv)).0 };
            let summary = model.summary();
            assert_eq!((summary.predict_us, summary.members.len()), (point.predict_us, point.members.len()));
            for (name, score) in &point.scores {
                assert!((summary.evaluation.metrics[name].value - score).abs() < 1e-6, "{settings}: {name}");
            }
            assert!(accuracy_on_new_rows(&model) > 0.6, "{settings}");
            let leading = &summary.importance.columns[0];
            assert!(leading.column != "noise" && leading.increase.value > 0.03, "{settings}: {leading:?}");
        }
    }
}

#[test]
fn a_test_set_scores_a_saved_point_but_not_the_list() {
    let csv = table(400, 2, 2);
    let (_, Outcome { front, held_out: own, .. }) =
        run(&csv, json!({"holdout_fraction": 0.25, "generations": 0, "learners": ["logistic", "qda"]}));
    let (model, held_out) = saved(&front, 0, None);
    let (summary, predicted) = (model.summary(), predict(&model, &csv));
    assert_eq!((summary.evaluation.method, &held_out.rows), (Method::Holdout, &own.rows));
    let tested = predicted.select(&held_out.rows.iter().map(|row| row - 1).collect::<Vec<_>>());
    let loss = Metric::LogLoss.score(&held_out.truth, &tested.probabilities);
    assert!((summary.evaluation.metrics["log_loss"].value - loss).abs() < 1e-5);
    assert!((front.points[0].scores["log_loss"] - loss).abs() > 1e-4);
    assert!(summary.notes.iter().any(|note| note.contains("same test rows")));
    assert!(summary.importance.columns.is_empty() && summary.importance.unmeasured == summary.features);
}

#[test]
fn a_cheap_choice_gets_no_credit_for_the_blind_mean() {
    use crate::evolve::estimate::{Blind, Replay, Scoring};

    let settings = json!({"learners": ["decision_tree", "logistic"], "generations": 0});
    let mut search = start(&table(120, 2, 3), short(settings), 2, &Stop::default());
    search.step().unwrap();
    let (task, archive) = (&search.lab.task, &search.lab.archive);
    let (scoring, ranked) = (Scoring::new(task, &archive.split), archive.best_first().collect::<Vec<_>>());
    let [best, worst] = [ranked[0], ranked[ranked.len() - 1]].map(|gene| archive.entry(gene).predictions.clone());
    let blind = Blind::new(&scoring.truth, best, 1000);
    let loss = |is_capped| {
        let replay = Replay { probabilities: worst.clone(), is_capped };
        Metric::LogLoss.score(&scoring.truth, &blind.discount(&scoring, &replay))
    };
    let own = Metric::LogLoss.score(&scoring.truth, &worst);
    assert!(loss(false) < own && loss(true) == own);
}

#[test]
fn a_damaged_kit_is_refused() {
    let (_, Outcome { front, .. }) = run(&table(120, 2, 4), json!({"learners": ["logistic"], "generations": 0}));
    let mut bytes = front.kit.unwrap().to_bytes();
    bytes[100] ^= 1;
    assert!(Kit::from_bytes(&bytes).is_none());
}
