//! What an operator sees: the metrics and the log.

use serde_json::Value;

use crate::server::{BIOPSIES, BIOPSY, Expect, Server, quick};

/// The value of one series, such as `name{label="value"}`.
#[track_caller]
pub fn metric(server: &Server, series: &str) -> f64 {
    let report = server.get("/metrics").expect(200).text().unwrap();
    let value = report.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
    value.unwrap_or_else(|| panic!("{series} is not in {report}"))
}

#[test]
fn the_metrics_count_requests_by_route_and_show_the_queue_learners_and_memory() {
    let server = Server::with(&["--token", "t", "--public-metrics"]);
    assert_eq!(metric(&server, r#"menagerie_experiments{status="queued"}"#), 0.0);

    let server = Server::start();
    let model = server.train();
    server.predict(&model, BIOPSY).expect(200);
    server.predict(&model, BIOPSY).expect(200);
    server.get("/somewhere/private").expect(404);
    let route = r#"method="POST",route="/v1/models/{id}/predict""#;
    assert_eq!(metric(&server, &format!(r#"menagerie_http_requests_total{{{route},status="200"}}"#)), 2.0);
    assert_eq!(metric(&server, &format!("menagerie_http_request_duration_seconds_count{{{route}}}")), 2.0);
    assert_eq!(metric(&server, r#"menagerie_http_requests_total{method="GET",route="unmatched",status="404"}"#), 1.0);
    assert_eq!(metric(&server, r#"menagerie_experiments{status="succeeded"}"#), 1.0);
    assert!(metric(&server, r#"menagerie_learners_total{family="naive_bayes",outcome="trained"}"#) >= 1.0);
    assert!(metric(&server, "menagerie_model_cache_bytes") > 0.0);
    assert!(!cfg!(target_os = "linux") || metric(&server, "process_resident_memory_bytes") > 1e6);
}

#[test]
fn the_log_is_json_that_joins_a_request_to_its_experiment_and_holds_no_user_text() {
    let server = Server::start();
    let table = BIOPSIES.replace("malignant", "private-label");
    server.post("/v1/datasets?name=private-name").body(table.clone()).expect(201);
    let submit = server.post("/v1/experiments").header("x-request-id", "mine-1").json(&quick(&server.upload(&table)));
    let id = submit.answer(202)["id"].clone();
    let model = server.model_of(&format!("/v1/experiments/{}", id.as_str().unwrap()));
    server.predict(&model, r#"{"rows": [{"private-column": "private-cell"}]}"#).expect(422);
    let refused = server.get("/v1/models/private-path").header("x-request-id", "private header").expect(404);

    let log = server.log();
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    let of_request = |id: &str| lines.iter().find(|line| line["span"]["request_id"] == id).unwrap();
    assert_eq!(of_request("mine-1")["span"]["experiment_id"], id);
    assert_eq!(of_request(refused.headers()["x-request-id"].to_str().unwrap())["status"], 404);
    assert!(lines.iter().any(|line| line["span"]["name"] == "experiment" && line["span"]["experiment_id"] == id));
    assert!(!log.contains("private"), "{log}");
}
