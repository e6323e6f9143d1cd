//! A test dataset that the search never sees.

use serde_json::json;

use crate::server::{BIOPSIES, Expect, Server, UNKNOWN_ID, quick, text, with};

#[test]
fn a_test_dataset_gives_the_same_evaluation_as_evaluating_on_it_afterwards() {
    let (server, lines) = (Server::start(), BIOPSIES.lines().collect::<Vec<_>>());
    let training = server.upload(&lines[..500].join("\n"));
    let test = server.upload(&[&lines[..1], &lines[500..]].concat().join("\n"));
    let model = server.model_of(&server.submit(&with(quick(&training), json!({"test_dataset_id": test}))));
    let own = server.get(&model).answer(200)["evaluation"].take();
    let later = server.post(&format!("{model}/evaluate")).json(&json!({"dataset_id": test})).answer(200);
    assert_eq!((&own["method"], &own["rows"]), (&json!("test_dataset"), &json!(200)));
    assert_eq!(own["confusion"], later["confusion"]);
    assert_eq!(own["metrics"]["log_loss"]["value"], later["metrics"]["log_loss"]["value"]);
    assert!(own["differences"]["logistic_regression"]["auc"]["low"].is_number());
}

#[test]
fn a_test_dataset_that_cannot_serve_is_named() {
    let server = Server::start();
    let training = server.upload(BIOPSIES);
    let settings = |test: &str| with(quick(&training), json!({"test_dataset_id": test}));
    let submit = |test: &str| server.post("/v1/experiments").json(&settings(test));
    submit(UNKNOWN_ID).problem(422, "`test_dataset_id`: there is no dataset");
    submit(&server.upload("a,b\n1,2\n3,4\n")).problem(422, "lacks the columns `Class`");
    let copy = server.ended(&server.submit(&settings(&server.upload(BIOPSIES))));
    assert!(copy["status"] == "failed" && text(&copy["error"]).starts_with("`test_dataset_id`"), "{copy}");
}
