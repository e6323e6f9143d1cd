//! A search gives the same result whether or not it was resumed from checkpoints, or short of memory.

use std::collections::BTreeMap;
use std::time::Duration;

use super::*;
use crate::evolve::genes::{Draft, Subset};
use crate::evolve::training::{self, Ending};
use crate::learners::{Family, Hyperparameters};

#[derive(Default)]
struct Shelf {
    files: BTreeMap<String, Vec<u8>>,
    trained_again: usize,
}

impl Stash for Shelf {
    fn fetch(&mut self, name: &str) -> Option<Vec<u8>> {
        self.files.get(name).cloned()
    }

    fn offer(&mut self, learner: Learner) {
        self.trained_again += 1;
        self.files.insert(learner.name(), learner.to_bytes());
    }
}

/// All of a result but its timings.
fn result(mut history: Vec<Generation>, mut outcome: Outcome) -> impl PartialEq {
    history.iter_mut().for_each(|generation| generation.elapsed_s = 0.0);
    outcome.learners.iter_mut().for_each(|trial| trial.cost_s = 0.0);
    let front = (outcome.front.points, outcome.front.kit.as_ref().map(Kit::to_bytes));
    (outcome.model.to_bytes(), front, history, outcome.learners, outcome.hall_of_fame, outcome.stop_reason)
}

fn presets() -> [Value; 5] {
    [
        json!({"preset": "auto", "generations": 5}),
        json!({"preset": "classic", "mutpb": 0.6, "generations": 40, "patience": 2, "feature_selection": "anova"}),
        json!({"preset": "auto", "max_predict_us": 3}),
        json!({"preset": "svm", "mutpb": 0.2}),
        json!({"preset": "classic", "folds": 1, "holdout_fraction": 0.2, "ensemble_weighting_method": "de"}),
    ]
    .map(short)
}

#[test]
fn a_search_resumed_after_every_generation_ends_as_an_undisturbed_one() {
    let csv = table(200, 2, 1);
    for settings in presets() {
        let (mut saved, mut shelf, mut history) = (SavedSearch::default(), Shelf::default(), Vec::new());
        let mut search = start(&csv, settings.clone(), 1, &Stop::default());
        let mut known = 0;
        while let Some(generation) = search.step().unwrap() {
            history.push(generation);
            let later = search.checkpoint(std::mem::replace(&mut known, search.trials())).encode();
            saved = SavedSearch { trials: [saved.trials, later.trials].concat(), state: later.state };
            shelf.files.values_mut().take(1).for_each(|file| file[20] ^= 1);
            search = start(&csv, settings.clone(), 2, &Stop::default());
            search.resume(&saved, &mut shelf).unwrap();
        }
        let (undisturbed, outcome) = run_on(&csv, settings.clone(), 2);
        assert!(undisturbed.len() > 2);
        assert!(result(history, search.finish().unwrap()) == result(undisturbed, outcome), "{settings}");
    }
}

#[test]
fn a_search_with_no_memory_to_spare_ends_as_one_with_plenty() {
    let csv = table(200, 3, 2);
    for settings in presets() {
        let [(short, held), (ample, all)] = [0, usize::MAX].map(|spare| {
            let mut search = start(&csv, settings.clone(), 2, &Stop::default());
            search.keep_within(spare);
            let history = std::iter::from_fn(|| search.step().unwrap()).collect();
            let held = search.model_bytes();
            (result(history, search.finish().unwrap()), held)
        });
        assert!(short == ample && held < all, "{settings}");
    }
}

#[test]
fn resuming_keeps_the_time_spent_and_trains_only_what_is_not_stashed() {
    let (csv, stop) = (table(200, 2, 3), Stop::default());
    let settings = short(json!({"preset": "classic", "time_limit_s": 1000, "learners": ["naive_bayes"]}));
    let mut search = start(&csv, settings.clone(), 1, &stop);
    stop.set_clock(Instant::now() + Duration::from_secs(600));
    search.step().unwrap();
    let (saved, mut shelf) = (search.checkpoint(0).encode(), Shelf::default());
    for _ in 0..2 {
        let mut resumed = start(&csv, settings.clone(), 1, &Stop::default());
        resumed.resume(&saved, &mut shelf).unwrap();
        assert!((600.0..660.0).contains(&resumed.step().unwrap().unwrap().elapsed_s));
        assert_eq!(shelf.trained_again, search.lab.archive.entries().count());
    }
}

#[test]
fn a_checkpoint_that_cannot_be_used_leaves_the_search_new() {
    let (csv, settings) = (table(200, 2, 4), short(json!({"preset": "classic", "learners": ["naive_bayes"]})));
    let saved_of = |csv: &str| {
        let mut search = start(csv, settings.clone(), 1, &Stop::default());
        search.step().unwrap();
        search.checkpoint(0).encode()
    };
    let (mut damaged, mut search) = (saved_of(&csv), start(&csv, settings.clone(), 1, &Stop::default()));
    damaged.state[30] ^= 1;
    for saved in [damaged, SavedSearch { trials: Vec::new(), ..saved_of(&csv) }, saved_of(&table(150, 2, 4))] {
        assert_eq!(search.resume(&saved, &mut Shelf::default()), Err(Unusable));
    }
    let history = std::iter::from_fn(|| search.step().unwrap()).collect();
    let (undisturbed, outcome) = run_on(&csv, settings, 1);
    assert!(result(history, search.finish().unwrap()) == result(undisturbed, outcome));
}

#[test]
fn a_panic_in_one_learner_fails_only_that_learner() {
    let mut search = start(&table(200, 2, 5), short(json!({"learners": ["naive_bayes"]})), 2, &Stop::default());
    let sound = Draft::new(Family::Logistic, Hyperparameters::new());
    let out_of_bounds = Draft { subset: Subset::Listed(vec![999]), ..sound.clone() };
    let (lab, genes) = (&mut search.lab, [out_of_bounds.seal(), sound.seal()]);
    let reports = training::train(&genes, &lab.task, &mut lab.archive, None, &lab.pool, &Stop::default(), 0);
    assert!(matches!(&reports[0].ending, Ending::Failed(reason) if reason.contains("fault")));
    assert_eq!(reports[1].ending, Ending::Trained);
    assert!(accuracy_on_new_rows(&search.finish().unwrap().model) > 0.7);
}

#[test]
fn an_abandoned_search_does_not_go_on_to_a_last_resort() {
    let (csv, stop) = (table(200, 2, 6), Stop::default());
    stop.abandon();
    let mut search = start(&csv, short(json!({"max_correlation": 0.9})), 1, &stop);
    assert!(search.notes().iter().any(|note| note.contains("no time to apply `max_correlation`")));
    assert!(matches!(search.step(), Err(SearchError::NoLearner(_))));
}
