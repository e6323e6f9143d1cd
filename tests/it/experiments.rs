//! An experiment's life: checks, history, events, and the ways to stop it.

use serde_json::{Value, json};

use crate::server::{BIOPSIES, BIOPSY, Expect, Server, UNKNOWN_ID, endless, quick, with};

#[test]
fn the_stream_and_the_history_tell_the_same_story() {
    let server = Server::start();
    let path = server.submit(&quick(&server.upload(BIOPSIES)));
    let events: Vec<_> = server.events(&path, None).collect();
    let data = |kind| events.iter().filter(move |event| event.kind == kind).map(|event| event.data.clone());
    assert_eq!(Vec::from_iter(data("status").map(|data| data["status"].clone())), ["queued", "running", "succeeded"]);

    let history = server.list(&format!("{path}/generations"), 3);
    assert_eq!(history, Vec::from_iter(data("generation")));
    assert_eq!(Vec::from_iter(history.iter().map(|item| item["generation"].clone())), [0, 1, 2, 3]);
    assert!(history[3]["auc"].as_f64().unwrap() > 0.95);

    let experiment = server.get(&path).answer(200);
    assert_eq!(experiment["model_id"], events.last().unwrap().data["model_id"]);
    assert_eq!((&experiment["progress"]["generation"], &experiment["progress"]["fraction"]), (&json!(3), &json!(1.0)));
    assert_eq!(experiment["stop_reason"], "generations");
    assert_eq!(experiment["failed_fits"]["count"], 0);
    for listing in ["hall-of-fame", "learners"] {
        let items = server.list(&format!("{path}/{listing}"), 1000);
        assert!(!items.is_empty());
        assert_eq!(server.list(&format!("{path}/{listing}"), 2), items);
    }
}

#[test]
fn a_stream_resumes_after_any_event() {
    let server = Server::start();
    let path = server.submit(&quick(&server.upload(BIOPSIES)));
    let events: Vec<_> = server.events(&path, None).collect();
    let (last, earlier) = events.split_last().unwrap();
    for (at, event) in earlier.iter().enumerate() {
        assert_eq!(Vec::from_iter(server.events(&path, Some(event.id))), events[at + 1..]);
    }
    server.get(&format!("{path}/events")).header("last-event-id", last.id).expect(204);
    server.get(&format!("{path}/events")).header("last-event-id", "latest").problem(400, "Last-Event-ID");
}

#[test]
fn echoed_settings_give_the_same_model_again() {
    let server = Server::with(&["--workers", "2"]);
    let first = server.submit(&quick(&server.upload(BIOPSIES)));
    let second = server.submit(&server.get(&first).answer(200)["params"]);
    let [first, second] = [first, second].map(|path| server.predict(&server.model_of(&path), BIOPSIES).answer(200));
    assert_eq!(first, second);
}

#[test]
fn bad_settings_are_refused_before_they_queue() {
    let server = Server::start();
    let settings = quick(&server.upload(BIOPSIES));
    let one_class = server.upload(&BIOPSIES.replace("malignant", "benign"));
    for (change, cause) in [
        (json!({"target": "Diagnosis"}), "Diagnosis"),
        (json!({"dataset_id": one_class}), "Class"),
        (json!({"dataset_id": UNKNOWN_ID}), "dataset_id"),
        (json!({"dataset_id": null}), "dataset_id"),
        (json!({"populaton_size": 8}), "populaton_size"),
        (json!({"cxpb": 1.5}), "cxpb"),
        (json!({"folds": "five"}), "folds"),
    ] {
        server.post("/v1/experiments").json(&with(settings.clone(), change)).problem(422, cause);
    }
    assert_eq!(server.list("/v1/experiments", 10), [] as [Value; 0]);
}

#[test]
fn cancelling_keeps_no_model_and_frees_the_worker() {
    let server = Server::with(&["--workers", "1"]);
    let dataset = server.upload(BIOPSIES);
    let (path, waiting) = (server.submit(&endless(&dataset)), server.submit(&quick(&dataset)));
    server.first_generation(&path);
    server.delete(&path).problem(409, "cancel");
    for _ in 0..2 {
        assert_eq!(server.post(&format!("{path}/cancel")).answer(200)["status"], "cancelled");
    }
    server.model_of(&waiting);
    assert_eq!(server.ended(&path)["model_id"], Value::Null);
    assert_eq!(server.files_in("models"), 1);
    server.post(&format!("{path}/finish")).problem(409, "cancelled");
    server.post(&format!("{waiting}/cancel")).problem(409, "succeeded");
}

#[test]
fn finishing_keeps_the_best_so_far_even_from_the_queue() {
    let server = Server::with(&["--workers", "1"]);
    let settings = endless(&server.upload(BIOPSIES));
    let (running, queued) = (server.submit(&settings), server.submit(&settings));
    server.first_generation(&running);
    for path in [&queued, &running] {
        server.post(&format!("{path}/finish")).expect(202);
    }
    for path in [&running, &queued] {
        assert_eq!(server.predict(&server.model_of(path), BIOPSY).answer(200)["predictions"][0]["label"], "malignant");
    }
    assert_eq!(server.list(&format!("{queued}/generations"), 10).len(), 1);
}

#[test]
fn finishing_straight_after_submitting_still_gives_a_model() {
    let server = Server::start();
    let path = server.submit(&endless(&server.upload(BIOPSIES)));
    server.post(&format!("{path}/finish")).expect(202);
    server.model_of(&path);
}

#[test]
fn a_model_outlives_its_experiment_and_its_dataset() {
    let server = Server::start();
    let dataset = server.upload(BIOPSIES);
    let path = server.submit(&quick(&dataset));
    let model = server.model_of(&path);
    server.delete(&path).expect(204);
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    server.get(&format!("{path}/generations")).problem(404, "experiment");
    assert_eq!(server.get(&model).answer(200)["experiment_id"], Value::Null);
    server.predict(&model, BIOPSY).expect(200);
}
