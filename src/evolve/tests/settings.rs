//! Presets, and the refusal of settings that cannot work.

use super::*;

#[test]
fn echoed_settings_can_be_posted_again() {
    for (preset, classes) in [("auto", 2), ("classic", 3), ("svm", 2)] {
        let csv = table(100, classes, 1);
        let params = resolve(&csv, json!({"preset": preset})).unwrap();
        assert_eq!(resolve(&csv, json!(params)), Ok(params));
    }
}

#[test]
fn a_field_overrides_its_preset_under_either_name() {
    let params =
        resolve(&table(100, 2, 1), json!({"preset": "classic", "g_params": 7, "t_size": 4, "patience": null})).unwrap();
    assert_eq!(
        (params.generations, params.tournament_size, params.patience, params.population_size),
        (Some(7), 4, None, 32)
    );
}

#[test]
fn a_refusal_names_the_setting_at_fault() {
    let cases = [
        (json!({"target": "z"}), "target"),
        (json!({"populaton_size": 4}), "populaton_size"),
        (json!({"preset": "fast"}), "preset"),
        (json!({"cxpb": 1.5}), "cxpb"),
        (json!({"population_size": "many"}), "population_size"),
        (json!({"time_limit_s": 0}), "time_limit_s"),
        (json!({"time_limit_s": null, "patience": null}), "time_limit_s"),
        (json!({"g_params": 1, "generations": 2}), "g_params"),
        (json!({"ensemble_size": {"min": 3, "max": 2}}), "ensemble_size.min"),
        (json!({"parents": 3}), "parents"),
        (json!({"preset": "svm", "ensemble_weighting_method": "de"}), "ensemble_weighting_method"),
        (json!({"chromosome": "bits"}), "chromosome"),
        (json!({"folds": 1, "repeats": 2}), "repeats"),
        (json!({"learners": []}), "learners"),
        (json!({"learners": ["xgboost"]}), "learners[0]"),
        (json!({"search_space": {"gbdt": {"depth": [1]}}}), "search_space.gbdt.depth"),
        (json!({"search_space": {"gbdt": {"l2": {"min": 1, "max": 1e9}}}}), "search_space.gbdt.l2"),
        (json!({"ignore_columns": ["z"]}), "ignore_columns"),
        (json!({"ignore_columns": ["a", "b", "colour", "noise", "twin", "sparse"]}), "target"),
        (json!({"positive_class": "c9"}), "positive_class"),
        (json!({"threshold": "auc"}), "threshold"),
    ];
    let csv = table(100, 2, 1);
    for (settings, name) in cases {
        assert_eq!(resolve(&csv, settings).unwrap_err().setting, name);
    }
}
