//! A real worker on a real store, with a failure injected at each commit in turn.

use serde_json::{Value, json};

use super::*;
use crate::store::Status;
use crate::store::tests::{EVERYTHING, Fixture};

async fn submit(fixture: &Fixture) -> Id {
    let settings = json!({
        "preset": "classic", "learners": ["naive_bayes"], "population_size": 4, "folds": 3,
        "generations": 5, "patience": null,
    });
    fixture.submit_with(settings).await
}

/// Runs the experiment with a fault at `point`, and returns its model's file and its history.
async fn run(fixture: &Fixture, id: Id, point: i64) -> (Vec<u8>, Vec<Value>) {
    let (store, shutdown) = (&fixture.store, CancellationToken::new());
    store.faults.fail_at(point);
    let worker = Worker {
        store: store.clone(),
        slots: 1,
        memory: Memory::new(1 << 30, 0, 1),
        limits: Limits::default(),
        lease_term: Duration::from_millis(500),
        shutdown: shutdown.clone(),
    };
    let worker = tokio::spawn(worker.run());
    let mut follower = store.follow(id, 0);
    while follower.next().await.unwrap().is_some() {}
    shutdown.cancel();
    worker.await.unwrap();

    let experiment = store.experiment(id).await.unwrap();
    assert_eq!(experiment.status, Status::Succeeded, "at point {point}: {experiment:?}");
    let timeless = |item: Box<serde_json::value::RawValue>| {
        let mut generation: Value = item.get().parse().unwrap();
        generation["elapsed_s"].take();
        generation
    };
    let history = store.generations(id, &EVERYTHING).await.unwrap().items.into_iter().map(timeless).collect();
    (std::fs::read(store.model_file(experiment.model_id.unwrap()).await.unwrap()).unwrap(), history)
}

#[tokio::test]
async fn a_failure_before_or_after_any_commit_changes_no_result() {
    let fixture = Fixture::new().await;
    let undisturbed = run(&fixture, submit(&fixture).await, 0).await;
    assert_eq!(undisturbed.1.len(), 6);
    for point in 1.. {
        assert!(run(&fixture, submit(&fixture).await, point).await == undisturbed, "at point {point}");
        let models = fixture.store.models(&EVERYTHING).await.unwrap().items.len();
        assert_eq!([models, fixture.files_in("models"), fixture.files_in("predictions")], [1 + point as usize; 3]);
        if !fixture.store.faults.has_failed() {
            // The claim, a report and the success, at the least.
            assert!(point > 6);
            break;
        }
    }
}

#[tokio::test]
async fn an_experiment_whose_checkpoint_is_damaged_or_gone_starts_again_and_says_so() {
    let fixture = Fixture::new().await;
    let id = submit(&fixture).await;
    let undisturbed = run(&fixture, id, 0).await;
    for damage in ["UPDATE checkpoints SET state = substr(state, 2)", "DELETE FROM checkpoints"] {
        fixture.execute(damage).await;
        fixture.execute("UPDATE experiments SET status = 'queued'").await;
        assert!(run(&fixture, id, 0).await == undisturbed);
        assert!(fixture.store.experiment(id).await.unwrap().notes.concat().contains("started again"));
    }
}
