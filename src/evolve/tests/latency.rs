//! `max_predict_us` holds under every preset, steers the training, and buys folds with what is left.

use std::time::Duration;

use super::*;
use crate::evolve::thinning::thin;
use crate::model::Member;

fn with(mut settings: Value, name: &str, value: impl Into<Value>) -> Value {
    settings[name] = value.into();
    settings
}

/// The figure that the refusal of a hopeless limit names.
fn least_possible(csv: &str, settings: &Value) -> f64 {
    let params = resolve(csv, with(short(settings.clone()), "max_predict_us", 0.001)).unwrap();
    let run = Run { pool: TrainingPool::new(Some(2)).unwrap(), stop: Stop::default(), started: Instant::now() };
    let Err(SearchError::Settings(error)) = Search::new(labelled_for(csv, &params), params, run) else {
        panic!("{settings} met a nanosecond");
    };
    assert_eq!(error.setting, "max_predict_us");
    error.problem.split(' ').find_map(|word| word.parse().ok()).unwrap()
}

#[test]
fn the_least_possible_limit_and_any_above_it_are_met_under_every_preset() {
    let csv = table(100, 2, 1);
    let variants = [
        json!({"preset": "auto"}),
        json!({"preset": "auto", "generations": 1, "metric": "mcc", "repeats": 2, "learners": ["gbdt", "logistic"]}),
        json!({"preset": "classic", "mutpb": 0.6, "folds": 1, "population_size": 4}),
        json!({"preset": "classic", "ensemble_weighting_method": "ann", "population_size": 3, "generations": 0}),
        json!({"preset": "classic", "resplit": "folds", "population_size": 3, "learners": ["random_forest", "naive_bayes"]}),
        json!({"preset": "svm", "mutpb": 0.2}),
    ];
    for settings in variants {
        let least = least_possible(&csv, &settings);
        for limit in [least, 2.5 * least] {
            let (_, Outcome { model, front, .. }) = run(&csv, with(settings.clone(), "max_predict_us", limit));
            let cost = Model::from_bytes(&model.to_bytes()).unwrap().summary().predict_us;
            assert!(cost <= limit, "{settings}: {cost} > {limit}");
            assert_eq!(front.points.last().unwrap().predict_us, cost);
        }
    }
}

#[test]
fn boosters_are_sized_for_the_limit_and_every_champion_is_within_it() {
    let (csv, settings) = (table(300, 2, 2), json!({"learners": ["gbdt"], "max_fit_ms": 20, "generations": 2}));
    let (_, free) = run(&csv, settings.clone());
    let cheapest = free.learners.iter().filter_map(|trial| trial.predict_us).fold(f64::INFINITY, f64::min);
    let limit = least_possible(&csv, &settings) + cheapest / 2.0;
    let (_, Outcome { model, learners, hall_of_fame, .. }) = run(&csv, with(settings, "max_predict_us", limit));
    assert!(learners.iter().all(|trial| trial.status != TrialStatus::TooSlow));
    let price = |id: &str| learners.iter().find(|trial| trial.id == id).unwrap().predict_us.unwrap();
    for champion in hall_of_fame {
        assert!(champion.members.iter().map(|member| price(&member.id)).sum::<f64>() < limit);
    }
    assert!(accuracy_on_new_rows(&model) > accuracy_on_new_rows(&free.model) - 0.05);
}

#[test]
fn a_learner_that_cannot_fit_is_given_up_after_its_first_fold() {
    let csv = table(300, 2, 3);
    let settings = json!({"preset": "classic", "learners": ["knn", "logistic"], "generations": 0});
    let limit = 1.05 * least_possible(&csv, &settings);
    let mut search = start(&csv, short(with(settings, "max_predict_us", limit)), 2, &Stop::default());
    let (lab, knn) = (&mut search.lab, genes::Draft::new(crate::learners::Family::Knn, Default::default()).seal());
    let reports = training::train(&[knn], &lab.task, &mut lab.archive, None, &lab.pool, &Stop::default(), 0);
    assert_eq!((&reports[0].ending, reports[0].fold_share), (&training::Ending::TooSlow, 1.0 / 3.0));
}

#[test]
fn folds_go_to_the_weightier_member_first_and_are_shared_out_evenly() {
    let (_, Outcome { model, .. }) =
        run(&table(200, 2, 4), json!({"learners": ["naive_bayes"], "ensemble_size": {"min": 1, "max": 1}}));
    let member = &model.members[0];
    let thinned = |weights: &[f32], tolerated: f64, budget: Duration| {
        let members = thin(&vec![member.clone(); weights.len()], weights, tolerated, budget);
        assert!(members.iter().map(Member::row_cost).sum::<Duration>() <= budget);
        let place =
            |fold| member.folds.iter().position(|own| rmp_serde::to_vec(own).ok() == rmp_serde::to_vec(fold).ok());
        members.iter().map(|member| member.folds.iter().filter_map(place).collect()).collect::<Vec<Vec<_>>>()
    };
    let (firsts, further) = (2 * member.folds[0].row_cost(), member.folds[1].further_row_cost());
    assert_eq!(thinned(&[0.2, 0.8], 0.0, firsts), [[1], [0]]);
    assert_eq!(thinned(&[0.2, 0.8], 0.0, firsts + further.mul_f64(1.5)), [vec![2], vec![0, 1]]);
    assert_eq!(thinned(&[0.2, 0.8], 0.0, Duration::MAX), [[0, 1, 2], [0, 1, 2]]);
    // 0.1² × (1 − 1/3) is within what is tolerated, and 0.9² × (1/2 − 1/3) is not.
    assert_eq!(thinned(&[0.1, 0.9], 0.02, Duration::MAX), [vec![0], vec![0, 1, 2]]);
}
