//! An experiment that has ended can go on, as if it had had the larger budget from the start.

use serde_json::{Value, json};

use crate::server::{BIOPSIES, BIOPSY, Expect, Server, endless, quick, text, with};

#[test]
fn a_continued_experiment_ends_as_one_that_had_the_budget_at_once() {
    let server = Server::start();
    let settings = with(quick(&server.upload(BIOPSIES)), json!({"mutpb": 0.8}));
    let (path, whole) = (server.submit(&settings), server.submit(&with(settings, json!({"generations": 9}))));
    let (first, last_event) = (server.model_of(&path), server.events(&path, None).last().unwrap().id);

    let queued = server.post(&format!("{path}/continue")).json(&json!({"generations": 9})).answer(202);
    assert_eq!((&queued["status"], &queued["params"]["generations"]), (&json!("queued"), &json!(9)));
    let later = server.events(&path, Some(last_event)).filter_map(|event| event.data["generation"].as_u64());
    assert_eq!(Vec::from_iter(later), [4, 5, 6, 7, 8, 9]);

    let file = |model: &str| server.get(&format!("{model}/file")).expect(200).bytes().unwrap();
    let (second, at_once) = (server.model_of(&path), server.model_of(&whole));
    assert!(first != second && file(&second) == file(&at_once));
    let learners = |path: &str| server.list(&format!("{path}/learners"), 1000).len();
    assert_eq!(learners(&path), learners(&whole));
    server.predict(&first, BIOPSY).expect(200);
    server.delete(&first).expect(204);
    assert_eq!(server.model_of(&path), second);
}

#[test]
fn continuing_needs_an_ended_experiment_its_dataset_and_room_for_a_generation() {
    let server = Server::start();
    let dataset = server.upload(BIOPSIES);
    let go_on = |path: &str, limits: Value| server.post(&format!("{path}/continue")).json(&limits);
    let (ended, running) = (server.submit(&quick(&dataset)), server.submit(&endless(&dataset)));
    server.model_of(&ended);
    go_on(&ended, json!({})).problem(422, "`generations`: the experiment has used 3");
    go_on(&ended, json!({"generations": null})).problem(422, "never end");
    go_on(&ended, json!({"generations": "many"})).problem(422, "generations");
    go_on(&ended, json!({"generations": 9, "folds": 4})).problem(422, "folds");

    let patient = server.submit(&with(quick(&dataset), json!({"generations": null, "patience": 1})));
    server.model_of(&patient);
    go_on(&patient, json!({"time_limit_s": 60})).problem(422, "patience");

    go_on(&running, json!({})).problem(409, "only one that has ended");
    server.post(&format!("{running}/cancel")).expect(200);
    go_on(&running, json!({})).expect(202);
    server.post(&format!("{running}/finish")).expect(202);
    server.model_of(&running);

    let sweep = server.post("/v1/sweeps").json(&json!({"base": quick(&dataset), "grid": {"cxpb": [0.5]}})).answer(202);
    let member = format!("/v1/experiments/{}", text(&sweep["experiments"][0]["id"]));
    server.model_of(&member);
    go_on(&member, json!({"generations": 9})).problem(409, "sweep");
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    go_on(&ended, json!({"generations": 9})).problem(409, "deleted");
}
