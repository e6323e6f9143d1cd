//! A request with an `Idempotency-Key` makes one thing, however often and however it is sent again.

use std::collections::HashSet;

use rustix::process::Signal;
use serde_json::json;

use crate::server::{BIOPSIES, Expect, Server, quick, text, with};

#[test]
fn retries_at_once_and_after_a_kill_make_one_of_each_thing() {
    let mut server = Server::start();
    let model = server.get(&format!("{}/file", server.train())).expect(200).bytes().unwrap().to_vec();
    let settings = quick(&server.upload(BIOPSIES));
    let sweep = json!({"base": settings, "grid": {"cxpb": [0.1, 0.2]}});
    for (collection, body, status) in [
        ("datasets", BIOPSIES.into(), 201),
        ("models", model, 201),
        ("experiments", settings.to_string().into(), 202),
        ("sweeps", sweep.to_string().into(), 202),
    ] {
        server.restart(Signal::KILL, &["--workers", "0"]);
        let path = format!("/v1/{collection}");
        let before = server.list(&path, 100).len();
        let send = |server: &Server| {
            text(&server.post(&path).header("idempotency-key", collection).body(body.clone()).answer(status)["id"])
        };
        let mut ids: HashSet<_> = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| send(&server))).map(|sender| sender.join().unwrap()).into()
        });
        if status == 201 {
            assert_eq!(server.files_in(collection), before + 1, "{collection}");
        }
        server.restart(Signal::KILL, &["--workers", "0"]);
        ids.insert(send(&server));
        assert_eq!((ids.len(), server.list(&path, 100).len()), (1, before + 1), "{collection}");
    }
}

#[test]
fn a_key_belongs_to_one_request() {
    let server = Server::with(&["--workers", "0", "--max-queue", "1"]);
    let settings = quick(&server.upload(BIOPSIES));
    let keyed = |path, key: &str| server.post(path).header("idempotency-key", key);

    // A refused request does not use its key up.
    keyed("/v1/experiments", "a").json(&with(settings.clone(), json!({"cxpb": 2}))).problem(422, "cxpb");
    let first = keyed("/v1/experiments", "a").json(&settings).answer(202);
    // The queue is full by now, which is nothing to a retry.
    let reordered: serde_json::Map<_, _> = settings.as_object().unwrap().clone().into_iter().rev().collect();
    assert_eq!(keyed("/v1/experiments", "a").json(&reordered).answer(202)["id"], first["id"]);
    keyed("/v1/experiments", "a").json(&with(settings.clone(), json!({"seed": 2}))).problem(422, "Idempotency-Key");
    keyed("/v1/datasets", "a").body(BIOPSIES).problem(422, "Idempotency-Key");

    let dataset = keyed("/v1/datasets", "b").body(BIOPSIES).answer(201);
    keyed("/v1/datasets?name=other", "b").body(BIOPSIES).problem(422, "Idempotency-Key");
    keyed("/v1/datasets", "b").body(BIOPSIES.replacen('1', "2", 1)).problem(422, "Idempotency-Key");
    server.delete(&format!("/v1/datasets/{}", text(&dataset["id"]))).expect(204);
    keyed("/v1/datasets", "b").body(BIOPSIES).problem(404, "dataset");

    for key in [String::new(), "k".repeat(256)] {
        keyed("/v1/experiments", &key).json(&settings).problem(400, "Idempotency-Key");
    }
}
