//! What survives the server: models, queued and running experiments, and a reader's place in a stream.

use rustix::process::Signal;
use serde_json::json;

use crate::server::{BIOPSIES, Expect, Server, endless, quick, with};

#[test]
fn a_model_predicts_exactly_as_before_a_restart() {
    let mut server = Server::start();
    let model = server.train();
    let before = server.predict(&model, BIOPSIES).answer(200);
    server.restart(Signal::KILL, &[]);
    assert_eq!(server.predict(&model, BIOPSIES).answer(200), before);
}

#[test]
fn an_accepted_experiment_survives_a_kill() {
    let mut server = Server::with(&["--workers", "0"]);
    let path = server.submit(&quick(&server.upload(BIOPSIES)));
    server.restart(Signal::KILL, &[]);
    server.model_of(&path);
}

#[test]
fn sigterm_closes_streams_and_hands_the_experiment_back() {
    let mut server = Server::start();
    let path = server.submit(&endless(&server.upload(BIOPSIES)));
    let open_stream = server.events(&path, Some(server.first_generation(&path).id));
    assert!(server.restart(Signal::TERM, &["--workers", "0"]).success());
    open_stream.for_each(drop);
    assert_eq!(server.get(&path).answer(200)["status"], "queued");
    assert!(!server.log().contains("cut off"));
}

#[test]
fn after_a_kill_the_experiment_resumes_at_once_and_its_stream_resumes() {
    let mut server = Server::with(&["--lease-s", "3600"]);
    let path = server.submit(&endless(&server.upload(BIOPSIES)));
    let seen = server.first_generation(&path);
    server.restart(Signal::KILL, &[]);

    let mut resumed = server.events(&path, Some(seen.id));
    let mut streamed = vec![seen];
    streamed.extend(resumed.by_ref().take_while(|event| event.data["attempt"] != 2));
    streamed.push(resumed.next().unwrap());
    server.post(&format!("{path}/finish")).expect(202);
    streamed.extend(resumed);
    assert_eq!(streamed.pop().unwrap().data["status"], "succeeded");

    let history = server.list(&format!("{path}/generations"), 1000);
    streamed.retain(|event| event.kind == "generation");
    assert_eq!(history, Vec::from_iter(streamed.into_iter().map(|event| event.data)));
    assert!(history.iter().enumerate().all(|(number, item)| item["generation"] == number));
    assert!(history.is_sorted_by_key(|item| item["elapsed_s"].as_f64()));
}

#[test]
fn costly_learners_are_stashed_until_the_experiment_ends() {
    let mut server = Server::start();
    let costly = json!({"learners": ["mlp"], "max_fit_ms": 60, "population_size": 2});
    let path = server.submit(&with(endless(&server.upload(BIOPSIES)), costly));
    server.events(&path, None).find(|_| server.files_in("learners") > 0).unwrap();
    server.restart(Signal::TERM, &["--workers", "0"]);
    server.post(&format!("{path}/finish")).expect(202);
    let generations = server.list(&format!("{path}/generations"), 1000);
    assert!(server.files_in("learners") > 0);

    server.restart(Signal::TERM, &[]);
    server.predict(&server.model_of(&path), BIOPSIES).expect(200);
    assert_eq!(server.list(&format!("{path}/generations"), 1000), generations);
    server.restart(Signal::TERM, &[]);
    assert_eq!(server.files_in("learners"), 0);
}
