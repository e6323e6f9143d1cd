//! Sweeps: ranking, effects, export, checks and cancelling.

use serde_json::{Value, json};

use crate::server::{BIOPSIES, Expect, Server, endless, quick, text, with};

/// The sweep's path, and those of its experiments.
fn submit(server: &Server, request: &Value) -> (String, Vec<String>) {
    let sweep = server.post("/v1/sweeps").json(request).answer(202);
    let experiments = items(&sweep["experiments"]).map(|entry| format!("/v1/experiments/{}", text(&entry["id"])));
    (format!("/v1/sweeps/{}", text(&sweep["id"])), experiments.collect())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn experiments_with_different_metrics_are_ranked_on_one() {
    let server = Server::start();
    let grid = json!({"metric": ["mcc", "auc"], "population_size": [3, 5, 8]});
    let (path, experiments) = submit(&server, &json!({"base": quick(&server.upload(BIOPSIES)), "grid": grid}));
    experiments.iter().for_each(|experiment| drop(server.ended(experiment)));
    let sweep = server.get(&path).answer(200);
    assert!(sweep["status"] == "succeeded" && sweep["metric"] == "log_loss", "{sweep}");

    let scores: Vec<_> = items(&sweep["experiments"]).map(|entry| number(&entry["score"])).collect();
    assert!(scores.len() == 6 && scores.is_sorted() && scores[0] < scores[5], "{scores:?}");
    let best = server.get(&format!("/v1/models/{}", text(&sweep["experiments"][0]["model_id"]))).answer(200);
    assert_eq!(best["evaluation"]["metrics"]["log_loss"]["value"], scores[0]);

    let comparisons: Vec<_> = items(&sweep["experiments"]).map(|entry| &entry["against_leader"]).collect();
    assert!(comparisons[0].is_null() && comparisons[1..].iter().all(|comparison| comparison["paired"] == true));
    assert_eq!(comparisons[5]["difference"]["value"], scores[5] - scores[0]);

    let effect = items(&sweep["effects"]).find(|effect| effect["setting"] == "metric").unwrap();
    let with_mcc = items(&sweep["experiments"]).filter(|entry| entry["settings"]["metric"] == "mcc");
    let mean = with_mcc.map(|entry| number(&entry["score"])).sum::<f64>() / 3.0;
    assert!((number(&effect["levels"][0]["mean"]) - mean).abs() < 1e-12);
    assert!((0.0..=1.0).contains(&number(&effect["p"])));

    let sheet = server.get(&path).header("accept", "text/csv").expect(200).text().unwrap();
    assert!(sheet.starts_with("rank,id,status,metric,population_size,score,low,high,log_loss,"), "{sheet}");
    let rows = csv::Reader::from_reader(sheet.as_bytes()).into_records();
    assert_eq!(Vec::from_iter(rows.map(|row| row.unwrap()[5].parse::<f64>().unwrap())), scores);
}

#[test]
fn a_sweep_says_which_experiments_cannot_be_told_from_its_leader() {
    let server = Server::start();
    let base = with(quick(&server.upload(BIOPSIES)), json!({"learners": ["logistic"]}));
    let all_but_mitoses = &Vec::from_iter(BIOPSIES.split(',').take(8));
    let grid = json!({"ignore_columns": [[], ["Mitoses"], all_but_mitoses]});
    let (path, experiments) = submit(&server, &json!({"base": base, "grid": grid, "metric": "auc"}));
    let models: Vec<_> = experiments.iter().map(|experiment| server.model_of(experiment)).collect();
    let standings = |sweep: &Value| -> Value {
        let comparisons = items(&sweep["experiments"]).skip(1).map(|entry| &entry["against_leader"]);
        comparisons.map(|comparison| json!([comparison["paired"], comparison["tied"]])).collect()
    };
    let sweep = server.get(&path).answer(200);
    assert_eq!(standings(&sweep), json!([[true, true], [true, false]]), "{sweep}");
    assert_eq!(sweep["verdict"], "The leader cannot be told apart from 1 of the other 2.");
    server.delete(&models[2]).expect(204);
    assert_eq!(standings(&server.get(&path).answer(200)), json!([[true, true], [false, false]]));
}

#[test]
fn a_sample_of_a_large_grid_shares_its_seed_and_folds_across_presets() {
    let server = Server::with(&["--workers", "0"]);
    let base = json!({"dataset_id": server.upload(BIOPSIES), "target": "Class"});
    let grid = json!({"preset": ["classic", "svm"], "generations": Vec::from_iter(1..=600)});
    let (_, experiments) = submit(&server, &json!({"base": base, "grid": grid, "samples": 20}));
    let params: Vec<_> = experiments.iter().map(|path| server.get(path).answer(200)["params"].take()).collect();
    assert_eq!(params.len(), 20);
    assert!(params.iter().any(|other| other["preset"] != params[0]["preset"]));
    assert!(params.iter().all(|other| other["seed"] == params[0]["seed"] && other["folds"] == params[0]["folds"]));
}

#[test]
fn one_bad_point_refuses_the_whole_sweep() {
    let server = Server::start();
    let request = json!({"base": quick(&server.upload(BIOPSIES)), "grid": {"cxpb": [0.5]}});
    for (change, cause) in [
        (json!({"grid": {"cxpb": [0.2, 0.4, 7]}}), r#"{"cxpb":7}"#),
        (json!({"grid": {"cxbp": [0.2]}}), "cxbp"),
        (json!({"grid": {"cxpb": 0.2}}), "grid.cxpb"),
        (json!({"grid": {"cxpb": []}}), "grid.cxpb"),
        (json!({"grid": {"cxpb": [0.2, 0.2]}}), "twice"),
        (json!({"grid": {}}), "empty"),
        (json!({"grid": {"target": ["Class", "Mitoses"]}}), "target"),
        (json!({"grid": {"generations": Vec::from_iter(1..=1001)}}), "samples"),
        (json!({"samples": 0}), "samples"),
        (json!({"sample": 3}), "sample"),
    ] {
        server.post("/v1/sweeps").json(&with(request.clone(), change)).problem(422, cause);
    }
    assert!(server.list("/v1/experiments", 10).is_empty() && server.list("/v1/sweeps", 10).is_empty());
}

#[test]
fn a_cancelled_sweep_keeps_its_results_until_it_is_deleted() {
    let server = Server::start();
    let request = json!({"base": endless(&server.upload(BIOPSIES)), "grid": {"cxpb": [0.1, 0.5, 0.9]}});
    let (path, experiments) = submit(&server, &request);
    server.post(&format!("{}/finish", experiments[0])).expect(202);
    let model = server.model_of(&experiments[0]);
    server.delete(&path).problem(409, "cancel");
    server.delete(&experiments[0]).problem(409, "sweep");

    let sweep = server.post(&format!("{path}/cancel")).answer(200);
    let standings: Value = items(&sweep["experiments"]).map(|entry| json!([entry["rank"], entry["status"]])).collect();
    assert_eq!(standings, json!([[1, "succeeded"], [null, "cancelled"], [null, "cancelled"]]));
    assert_eq!(server.list("/v1/sweeps", 10)[0]["status"], "cancelled");

    server.delete(&path).expect(204);
    assert!(server.list("/v1/experiments", 10).is_empty());
    server.get(&model).expect(200);
}
