//! What holds for the loop under every preset.

use super::*;
use crate::model::ModelFileError;

const PRESETS: [&str; 3] = ["auto", "classic", "svm"];

#[test]
fn every_preset_learns_and_gives_the_same_bits_on_one_and_two_threads() {
    for (preset, classes, floor) in PRESETS.into_iter().flat_map(|preset| [(preset, 2, 0.83), (preset, 3, 0.74)]) {
        let csv = table(240, classes, 1);
        let [one, two] = [1, 2].map(|threads| run_on(&csv, short(json!({"preset": preset})), threads));
        assert!(one.1.model.to_bytes() == two.1.model.to_bytes(), "{preset}");
        let timeless = |history: Vec<Generation>| {
            history.into_iter().map(|each| Generation { elapsed_s: 0.0, ..each }).collect::<Vec<_>>()
        };
        assert_eq!(timeless(one.0), timeless(two.0));
        let accuracy = accuracy_on_new_rows(&one.1.model);
        assert!(accuracy > floor, "{accuracy} from {preset} on {classes} classes");
    }
}

#[test]
fn another_seed_gives_another_model() {
    let csv = table(120, 2, 1);
    let [first, second] = [1, 2].map(|seed| run(&csv, json!({"preset": "classic", "seed": seed})).1.model.to_bytes());
    assert!(first != second);
}

#[test]
fn the_best_ever_is_kept_and_each_learner_is_trained_once() {
    let (history, outcome) =
        run(&table(200, 2, 1), json!({"preset": "classic", "generations": 8, "patience": null, "mutpb": 0.6}));
    assert_eq!(history.iter().map(|each| each.generation).collect::<Vec<_>>(), Vec::from_iter(0..=8));
    assert_eq!(outcome.stop_reason, StopReason::Generations);
    let mut best = f64::MIN;
    for generation in &history {
        best = best.max(generation.best);
        assert_eq!((generation.best_ever, generation.mcc), (best, generation.best));
        assert!((generation.families.values().sum::<f32>() - 1.0).abs() < 1e-4);
    }
    assert_eq!(outcome.hall_of_fame[0].fitness, best);
    assert!(history[8].learners_reused > 0 && history[8].diversity < history[0].diversity);
    let distinct: std::collections::BTreeSet<_> = outcome.learners.iter().map(|trial| &trial.id).collect();
    assert_eq!(distinct.len(), history.iter().map(|each| each.learners_trained).sum::<usize>());
    assert!(outcome.hall_of_fame.iter().all(|champion| champion.members.len() <= 8));
}

#[test]
fn patience_counts_generations_without_a_new_best() {
    let (history, outcome) = run(&table(120, 2, 1), json!({"preset": "classic", "generations": 100, "patience": 2}));
    assert_eq!(outcome.stop_reason, StopReason::Patience);
    let best = |back: usize| history.iter().rev().nth(back).map(|each| each.best_ever);
    assert!(best(0) == best(2) && best(3) < best(2));
}

#[test]
fn a_new_split_each_generation_reuses_nothing() {
    let (history, outcome) = run(&table(150, 2, 1), json!({"preset": "svm", "generations": 5}));
    assert!(
        history
            .iter()
            .all(|each| each.learners_reused == 0 && each.learners_trained > 0 && each.best_ever >= each.best)
    );
    let members = outcome.model.summary().members;
    assert_eq!((members.len(), &members[0].params["kernel"]), (1, &json!("mixed")));
}

#[test]
fn a_search_that_is_stopped_at_once_still_gives_a_whole_model() {
    for preset in PRESETS {
        let stop = Stop::default();
        let mut search = start(&table(300, 2, 1), json!({"preset": preset}), 2, &stop);
        stop.request();
        assert!(search.step().unwrap().is_some() && search.step().unwrap().is_none());
        let outcome = search.finish().unwrap();
        assert_eq!((outcome.stop_reason, outcome.model.summary().evaluation.rows), (StopReason::Finished, 300));
        assert!(accuracy_on_new_rows(&outcome.model) > 0.7, "{preset}");
    }
}

#[test]
fn a_deadline_leaves_only_learners_that_have_all_of_their_folds() {
    for preset in PRESETS {
        let settings =
            json!({"preset": preset, "time_limit_s": 0.15, "generations": null, "patience": null, "folds": 5});
        let mut search = start(&table(1500, 2, 1), settings, 2, &Stop::default());
        while search.step().unwrap().is_some() {}
        // The winner is thinned, so its own members would not show it.
        let judge = search.lab.judge();
        let folds: Vec<_> = judge.archive.entries().map(|entry| entry.models(&judge).unwrap().folds.len()).collect();
        assert!(!folds.is_empty() && folds.iter().all(|&count| count == 5), "{preset}: {folds:?}");
        assert_eq!(search.finish().unwrap().stop_reason, StopReason::TimeLimit);
    }
}

#[test]
fn a_class_of_one_row_is_kept_and_named() {
    let csv = table(40, 2, 1) + "0.5,0.5,red,0.5,1.0,,lonely\n";
    for preset in PRESETS {
        let (_, outcome) = run(&csv, json!({"preset": preset}));
        assert_eq!(outcome.model.classes(), ["c0", "c1", "lonely"]);
        assert!(outcome.notes.iter().any(|note| note.contains("lonely")));
        assert!(outcome.learners.iter().all(|trial| trial.error.is_none()), "{:?}", outcome.learners);
    }
}

#[test]
fn a_damaged_model_file_is_refused() {
    let bytes = run(&table(60, 2, 1), json!({"learners": ["logistic"]})).1.model.to_bytes();
    let with = |at: usize| {
        let mut changed = bytes.clone();
        changed[at] ^= 2;
        Model::from_bytes(&changed).unwrap_err()
    };
    assert!(matches!(with(0), ModelFileError::NotAModel));
    assert!(matches!(with(12), ModelFileError::Version(3)));
    assert!(matches!(with(bytes.len() / 2), ModelFileError::Checksum));
    assert!(matches!(Model::from_bytes(&bytes[..bytes.len() - 1]), Err(ModelFileError::Checksum)));
    let mut model = Model::from_bytes(&bytes).unwrap();
    model.members.push(model.members[0].clone());
    assert!(matches!(Model::from_bytes(&model.to_bytes()), Err(ModelFileError::Damaged(_))));
}
