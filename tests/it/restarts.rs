//! What survives the server: models, queued and running experiments, and a reader's place in a stream.

use rustix::process::Signal;

use crate::server::{BIOPSIES, Expect, Server, endless, quick};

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
fn after_a_kill_the_experiment_is_taken_over_and_its_stream_resumes() {
    let mut server = Server::with(&["--lease-s", "1"]);
    let path = server.submit(&endless(&server.upload(BIOPSIES)));
    let seen = server.first_generation(&path);
    server.restart(Signal::KILL, &[]);

    let mut resumed = server.events(&path, Some(seen.id));
    let takeover = resumed.find(|event| event.data["attempt"] == 2).unwrap();
    assert!(takeover.id > seen.id && takeover.data["status"] == "running");
    let mut streamed = vec![resumed.next().unwrap().data];
    server.post(&format!("{path}/finish")).expect(202);
    streamed.extend(resumed.map(|event| event.data));
    assert_eq!(streamed.pop().unwrap()["status"], "succeeded");

    let history = server.list(&format!("{path}/generations"), 1000);
    assert_eq!(history, streamed);
    assert!(history.iter().enumerate().all(|(number, item)| item["generation"] == number));
}
