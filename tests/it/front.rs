//! An experiment's latency front: its list, the models saved from it, and how long what it keeps lives.

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{BIOPSIES, BIOPSY, Expect, Server, UNKNOWN_ID, quick, text, with};

/// The path of a finished experiment, and its points.
fn front_of(server: &Server, settings: &Value) -> (String, Vec<Value>) {
    let experiment = server.submit(settings);
    server.model_of(&experiment);
    let points = server.list(&format!("{experiment}/front"), 1);
    assert!(points.len() > 1);
    (experiment, points)
}

fn path_of(experiment: &str, point: &Value) -> String {
    format!("{experiment}/front/{}", text(&point["id"]))
}

#[test]
fn a_point_is_saved_once_as_a_model_that_does_all_that_others_do() {
    let mut server = Server::start();
    let (experiment, points) = front_of(&server, &quick(&server.upload(BIOPSIES)));
    let (cheapest, own) = (path_of(&experiment, &points[0]), points.last().unwrap());
    assert_eq!(
        server.post(&path_of(&experiment, own)).answer(200)["id"],
        server.get(&experiment).answer(200)["model_id"]
    );
    assert!(own["is_winner"] == true && points[0]["is_winner"] == false && points[0]["model_id"].is_null());
    assert!(server.get(&experiment.replace("/v1", "")).expect(200).text().unwrap().contains(&cheapest));

    server.restart(Signal::TERM, &["--workers", "0"]);
    let mut answers = std::thread::scope(|scope| {
        let save = || server.post(&cheapest).send().unwrap();
        [scope.spawn(save), scope.spawn(save)].map(|request| request.join().unwrap())
    });
    answers.sort_by_key(|answer| answer.status());
    let [(again, same), (first, model)] = answers.map(|answer| (answer.status(), answer.json::<Value>().unwrap()));
    assert_eq!((again.as_u16(), first.as_u16(), &same, server.files_in("models")), (200, 201, &model, 2));
    assert_eq!(model["predict_us"], points[0]["predict_us"]);
    let [listed, evaluated] = [&points[0]["scores"]["auc"], &model["evaluation"]["metrics"]["auc"]["value"]];
    assert!((listed.as_f64().unwrap() - evaluated.as_f64().unwrap()).abs() < 1e-9);
    assert!(model["importance"]["columns"][0]["increase"]["value"].as_f64().unwrap() > 0.0);
    assert_eq!(server.list(&format!("{experiment}/front"), 10)[0]["model_id"], model["id"]);

    let model = format!("/v1/models/{}", text(&model["id"]));
    server.predict(&model, BIOPSY).expect(200);
    server.post(&format!("{model}/explain")).header("content-type", "application/json").body(BIOPSY).expect(200);
    server.get(&format!("{model}/report")).expect(200);
    assert_eq!(server.get(&format!("{model}/predictions")).expect(200).text().unwrap().lines().count(), 700);
    server.post(&format!("{experiment}/front/{UNKNOWN_ID}")).problem(404, "no point");
    server.post(&path_of(&format!("/v1/experiments/{UNKNOWN_ID}"), &points[0])).problem(404, "no point");
}

#[test]
fn a_front_outlives_the_model_and_the_dataset_is_backed_up_and_goes_with_its_experiment() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let dataset = server.upload(BIOPSIES);
    let (experiment, points) = front_of(&server, &quick(&dataset));
    server.delete(&server.model_of(&experiment)).expect(204);
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    server.post(&path_of(&experiment, points.last().unwrap())).problem(409, "deleted");

    let copy = folder.path().join("copy");
    server.command(&["backup", copy.to_str().unwrap()]).unwrap();
    let restored = Server::on(&copy);
    let model = format!("/v1/models/{}", text(&restored.post(&path_of(&experiment, &points[0])).answer(201)["id"]));
    restored.delete(&experiment).expect(204);
    restored.predict(&model, BIOPSY).expect(200);

    assert_eq!(server.files_in("fronts"), 1);
    server.delete(&experiment).expect(204);
    assert_eq!(server.files_in("fronts"), 0);
}

#[test]
fn continuing_replaces_the_front() {
    let server = Server::start();
    let (experiment, points) = front_of(&server, &quick(&server.upload(BIOPSIES)));
    server.post(&format!("{experiment}/continue")).json(&json!({"generations": 4})).expect(202);
    let model = server.model_of(&experiment);
    server.post(&path_of(&experiment, &points[0])).problem(404, "no point");
    let own = server.list(&format!("{experiment}/front"), 10).pop().unwrap();
    assert!(model.ends_with(&text(&own["model_id"])));
    crate::server::eventually(|| server.files_in("fronts") == 1);
}

#[test]
fn a_sweep_over_limits_meets_each_or_says_what_is_possible() {
    let server = Server::start();
    let base = quick(&server.upload(BIOPSIES));
    server
        .post("/v1/experiments")
        .json(&with(base.clone(), json!({"max_predict_us": 0})))
        .problem(422, "max_predict_us");
    let sweep =
        server.post("/v1/sweeps").json(&json!({"base": base, "grid": {"max_predict_us": [0.01, 2]}})).answer(202);
    for entry in sweep["experiments"].as_array().unwrap() {
        let experiment = format!("/v1/experiments/{}", text(&entry["id"]));
        let ended = server.ended(&experiment);
        if ended["params"]["max_predict_us"] == 0.01 {
            assert!(text(&ended["error"]).contains("`max_predict_us`: the least possible is"));
        } else {
            assert!(server.get(&server.model_of(&experiment)).answer(200)["predict_us"].as_f64().unwrap() <= 2.0);
        }
    }
    server.delete(&format!("/v1/sweeps/{}", text(&sweep["id"]))).expect(204);
    assert_eq!(server.files_in("fronts"), 0);
}
