//! Names for models: moving them, going back, and what a request sees meanwhile.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{self, Process};
use crate::server::{BINARY, BIOPSIES, BIOPSY, Expect, Server, UNKNOWN_ID, eventually, quick, text, with};

const LIVE: &str = "/v1/models/live";

pub fn point(server: &Server, name: &str, model: &str) -> RequestBuilder {
    let id = model.trim_start_matches("/v1/models/");
    server.request(Method::PUT, &format!("/v1/aliases/{name}")).json(&json!({"model_id": id}))
}

fn file_of(server: &Server, model: &str) -> Vec<u8> {
    server.get(&format!("{model}/file")).expect(200).bytes().unwrap().to_vec()
}

fn import(server: &Server, file: &[u8]) -> String {
    path(&server.post("/v1/models").body(file.to_vec()).answer(201)["id"])
}

fn path(id: &Value) -> String {
    format!("/v1/models/{}", text(id))
}

fn answering(request: RequestBuilder) -> String {
    format!("/v1/models/{}", request.expect(200).headers()["x-model-id"].to_str().unwrap())
}

#[test]
fn an_alias_stands_for_its_model_on_every_route_and_in_a_backup() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let model = server.train();
    server.predict(LIVE, BIOPSY).problem(404, "live");
    assert_eq!(path(&point(&server, "live", &model).answer(200)["model_id"]), model);
    for route in ["", "/file", "/inputs", "/dependence?column=Mitoses", "/predictions", "/report"] {
        let get = |model: &str| server.get(&format!("{model}{route}")).expect(200).bytes().unwrap();
        assert!(get(LIVE) == get(&model), "{route}");
    }
    let dataset = json!({"dataset_id": server.upload(BIOPSIES)}).to_string();
    for (route, body) in [("predict", BIOPSY), ("explain", BIOPSY), ("evaluate", &dataset)] {
        let post = |model: &str| server.post(&format!("{model}/{route}")).body(body.to_owned()).answer(200);
        assert_eq!(post(LIVE), post(&model), "{route}");
    }
    server.get("/models/live").expect(200);
    point(&server, "canary-2.1", LIVE).expect(200);
    let names: Vec<_> = server.list("/v1/aliases", 1).iter().map(|alias| text(&alias["name"])).collect();
    assert_eq!(names, ["canary-2.1", "live"]);

    let copy = folder.path().join("copy");
    server.command(&["backup", copy.to_str().unwrap()]).unwrap();
    let restored = Server::on(&copy);
    assert_eq!(answering(restored.predict(LIVE, BIOPSY)), model);
    assert_eq!(restored.get("/v1/aliases/live").answer(200), server.get("/v1/aliases/live").answer(200));
}

#[test]
fn rollbacks_retrace_the_moves_and_only_the_current_model_is_protected() {
    let server = Server::start();
    let file = file_of(&server, &server.train());
    let [first, second, third] = [(); 3].map(|()| import(&server, &file));
    let roll_back = || server.post("/v1/aliases/live/rollback");
    roll_back().problem(404, "live");
    for model in [&first, &second, &second, &third] {
        point(&server, "live", model).expect(200);
    }
    server.delete(&third).problem(409, "`live`");
    server.delete(LIVE).problem(409, "alias");
    for model in [&second, &first] {
        assert_eq!(path(&roll_back().answer(200)["model_id"]), *model);
        assert_eq!(answering(server.predict(LIVE, BIOPSY)), *model);
    }
    roll_back().problem(409, "no earlier");
    let alias = server.get("/v1/aliases/live").answer(200);
    let moves =
        alias["history"].as_array().unwrap().iter().map(|one| (path(&one["model_id"]), one["rollback"] == true));
    let expected = [(&first, true), (&second, true), (&third, false), (&second, false), (&first, false)];
    assert!(moves.eq(expected.map(|(model, rollback)| (model.clone(), rollback))), "{alias}");

    point(&server, "live", &third).expect(200);
    server.delete(&first).expect(204);
    roll_back().problem(409, "gone");
    server.delete("/v1/aliases/live").expect(204);
    server.predict(LIVE, BIOPSY).problem(404, "live");
    server.delete(&third).expect(204);
    assert_eq!(point(&server, "live", &second).answer(200)["history"].as_array().unwrap().len(), 1);
}

#[test]
fn an_alias_does_not_move_to_what_cannot_predict() {
    let server = Server::start();
    let model = server.train();
    point(&server, "live", &model).expect(200);
    point(&server, "live", UNKNOWN_ID).problem(422, "model_id");
    for name in [UNKNOWN_ID, "-x", "a%20b", &"x".repeat(65)] {
        point(&server, name, &model).problem(422, "name");
    }
    let damaged = import(&server, &file_of(&server, &model));
    std::fs::write(server.data().join(damaged.trim_start_matches("/v1/")), "damaged").unwrap();
    point(&server, "live", &damaged).problem(500, "damaged");
    assert_eq!(answering(server.predict(LIVE, BIOPSY)), model);
}

#[test]
fn an_alias_switched_under_load_fails_no_request_here_or_in_another_process() {
    let server = Server::start();
    let other = with(quick(&server.upload(BIOPSIES)), json!({"target": "Mitoses", "ignore_columns": ["Class"]}));
    let models = [server.train(), server.model_of(&server.submit(&other))];
    let answers = models.each_ref().map(|model| server.predict(model, BIOPSY).answer(200));
    let files = models.each_ref().map(|model| file_of(&server, model));
    point(&server, "live", &models[0]).expect(200);

    let second = Process::start(Path::new(BINARY), &server.data(), |command| {
        command.args(["--workers", "0"]).env("RUST_LOG", "off")
    });
    let (second, client) = (second.unwrap(), process::client().build().unwrap());
    let ask = |url: &str| client.post(format!("{url}{LIVE}/predict")).body(BIOPSY);
    let (done, answered) = (AtomicBool::new(false), AtomicUsize::new(0));
    let load = |url: &str| {
        let mut seen = BTreeSet::new();
        while !done.load(Ordering::Relaxed) {
            let answer = ask(url).answer(200);
            seen.insert(answers.iter().position(|expected| *expected == answer).unwrap());
            answered.fetch_add(1, Ordering::Relaxed);
        }
        seen
    };
    let switch = || {
        let mut current = models[0].clone();
        for turn in 1..=15 {
            let next = import(&server, &files[turn % 2]);
            point(&server, "live", &next).expect(200);
            server.delete(&current).expect(204);
            assert_eq!(answering(server.predict(LIVE, BIOPSY)), next);
            let before = answered.load(Ordering::Relaxed);
            eventually(|| answered.load(Ordering::Relaxed) > before + 10);
            current = next;
        }
        eventually(|| answering(ask(&second.url)) == current);
    };
    std::thread::scope(|scope| {
        let clients = [&server.process.url, &server.process.url, &second.url].map(|url| scope.spawn(|| load(url)));
        let switched = scope.spawn(switch).join();
        done.store(true, Ordering::Relaxed);
        let seen = clients.map(|client| client.join().unwrap());
        assert!(switched.is_ok() && seen[0].len() == 2, "{seen:?}");
    });
}
