//! Each setting that changes the algorithm, alone and in random company.

use rand::seq::IndexedRandom;

use super::*;
use crate::learners::Family;
use crate::model::Combiner;

#[test]
fn the_fitted_combiner_is_saved_with_the_model() {
    let csv = table(240, 2, 1);
    let model = |method| {
        run(
            &csv,
            json!({"preset": "classic", "ensemble_weighting_method": method, "ensemble_size": {"min": 3, "max": 3}}),
        )
        .1
        .model
    };
    let (de, ann) = (model("de"), model("ann"));
    assert!(de.summary().members.iter().any(|member| (member.weight * 3.0).fract() > 0.01));
    assert!(matches!(ann.combiner, Combiner::Network(_)));
    assert!(accuracy_on_new_rows(&de) > 0.82 && accuracy_on_new_rows(&ann) > 0.82);
}

#[test]
fn resampled_probabilities_are_corrected_back() {
    let csv: String = table(2400, 4, 1).replace("c1", "c0").replace("c2", "c0");
    let share = csv.matches("c3").count() as f32 / 2400.0;
    assert!(share < 0.15);
    for resample in ["under", "over"] {
        let settings = json!({"preset": "classic", "generations": 0, "population_size": 2, "learners": ["logistic"], "resample": resample, "metric": "log_loss"});
        let mut model = run(&csv, settings).1.model;
        model.calibration = Default::default();
        let mean = predict(&model, &csv).probabilities.class(1).iter().sum::<f32>() / 2400.0;
        assert!((mean - share).abs() < 0.02, "{mean} against {share} after {resample}");
    }
}

#[test]
fn supervised_selection_passes_over_noise() {
    for method in ["anova", "importance", "markov_blanket"] {
        let (history, _) = run(
            &table(900, 2, 1),
            json!({"preset": "classic", "generations": 0, "feature_selection": method, "ignore_columns": ["twin"]}),
        );
        let share = |name: &str| history[0].features[name];
        assert!(share("a").min(share("b")) > 1.5 * share("noise"), "{method}: {:?}", history[0].features);
    }
}

#[test]
fn filters_leave_out_repeated_and_empty_columns_and_say_so() {
    let (_, outcome) = run(
        &table(100, 2, 1),
        json!({"generations": 0, "max_correlation": 0.9, "max_missing": 0.5, "ignore_columns": ["noise"]}),
    );
    assert_eq!(outcome.model.summary().features, ["a", "b", "colour"]);
    assert!(["twin", "sparse"].iter().all(|column| outcome.notes.iter().any(|note| note.contains(column))));
}

#[test]
fn every_learner_keeps_to_the_families_and_ranges_given() {
    let space = json!({"gbdt": {"learning_rate": {"min": 0.1, "max": 0.12}, "max_depth": [2, 3]}});
    for preset in ["auto", "classic"] {
        let (_, outcome) =
            run(&table(200, 2, 1), json!({"preset": preset, "learners": ["gbdt"], "search_space": space}));
        for trial in outcome.learners {
            assert_eq!(trial.family, Family::Gbdt);
            assert!((0.1..=0.12).contains(&trial.params["learning_rate"].as_f64().unwrap()));
            assert!([json!(2), json!(3)].contains(&trial.params["max_depth"]));
        }
    }
}

#[test]
fn a_list_of_values_that_are_all_too_dear_still_ends() {
    let space = json!({"random_forest": {"trees": [200, 150]}});
    let settings = json!({"preset": "classic", "generations": 0, "population_size": 2, "learners": ["random_forest"], "search_space": space, "max_fit_ms": 0.1});
    assert!(run(&table(60, 2, 1), settings).1.learners.iter().all(|trial| trial.params["trees"] == 150));
}

#[test]
fn the_diversity_penalty_costs_a_repeated_learner_in_full() {
    let settings = |penalty| {
        json!({"preset": "classic", "generations": 0, "learners": ["naive_bayes"], "feature_selection": "none", "diversity_penalty": penalty,
               "search_space": {"naive_bayes": {"variance_smoothing": [0.1], "level_smoothing": [1], "tempering": [0.1]}}})
    };
    let [free, penalised] = [0.0, 0.25].map(|penalty| run(&table(100, 2, 1), settings(penalty)).0[0].best);
    assert!((free - penalised - 0.25).abs() < 1e-4);
}

#[test]
fn a_fixed_threshold_and_a_chosen_positive_class_decide_the_labels() {
    let csv = table(100, 2, 1);
    let model = run(&csv, json!({"generations": 0, "positive_class": "c0", "threshold": 0.9})).1.model;
    let predicted = predict(&model, &csv);
    assert!(
        predicted.labels.iter().zip(predicted.probabilities.class(0)).all(|(&label, &p)| (label == 0) == (p >= 0.9))
    );
    assert_eq!(model.summary().positive_class.as_deref(), Some("c0"));
}

#[test]
fn settings_combine_freely_or_are_refused_with_a_reason() {
    let choices = json!({
        "preset": ["auto", "classic", "svm"], "metric": ["auc", "f1", "brier", "mcc", "log_loss"],
        "crossover": ["two_point", "diagonal"], "mutation": ["guided", "swap", "fixed_rate"], "elitism": [0, 2],
        "ensemble_weighting_method": ["de", "ann"], "resplit": ["never", "rows", "folds"], "folds": [1, 2], "repeats": [2],
        "ensemble_size": [{"min": 1, "max": 1}, {"min": 3, "max": 4}], "greedy": [true, false], "racing": [true, false],
        "portfolio": [true, false], "derived_features": [true], "resample": ["under", "over"], "diversity_penalty": [0.1],
        "feature_selection": ["none", "anova", "importance", "markov_blanket"], "learners": [["knn"], ["qda", "gbdt"]],
    });
    let (mut random, mut ran) = (Seed(1).generator(), 0);
    for case in 0..60 {
        let mut settings = short(json!({"generations": 2, "population_size": 4, "max_fit_ms": 1}));
        for (name, options) in choices.as_object().unwrap() {
            if random.random_bool(0.5) {
                settings[name] = options.as_array().unwrap().choose(&mut random).unwrap().clone();
            }
        }
        let csv = table([12, 70][case % 2], 2 + case % 3, 1);
        let Ok(params) = resolve(&csv, settings.clone()) else { continue };
        let (history, outcome) = run_on(&csv, settings.clone(), 2);
        assert!(history.len() == 3 && history.iter().all(|each| each.best.is_finite()), "{settings}");
        assert!(outcome.learners.iter().all(|trial| trial.error.is_none()), "{settings}");
        assert!(outcome.model.members.len() <= params.ensemble_size.max, "{settings}");
        assert!(predict(&outcome.model, &csv).probabilities.values().iter().all(|p| p.is_finite()), "{settings}");
        ran += 1;
    }
    assert!(ran > 30);
}
