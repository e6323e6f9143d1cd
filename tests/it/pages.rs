//! What the pages and the report send, without a browser. `tests/browser` uses them as a person does.

use reqwest::blocking::Response;
use serde_json::json;

use crate::server::{BIOPSIES, Expect, Server, UNKNOWN_ID, quick, with};

const MARKUP: &str = "<script>alert(1)</script>";

fn browse(server: &Server, path: &str, status: u16) -> Response {
    let response = server.get(path).header("accept", "text/html").expect(status);
    assert_eq!(response.headers()["content-type"], "text/html; charset=utf-8", "{path}");
    assert!(response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    response
}

fn page_of(api_path: &str) -> &str {
    api_path.strip_prefix("/v1").unwrap()
}

#[test]
fn users_text_is_escaped_on_every_page_of_a_model_with_three_classes() {
    let server = Server::start();
    let row = |at: usize| {
        format!("{},{MARKUP}{},2024-01-{:02},{MARKUP}{}\n", at % 3 * 10 + at % 7, at % 4, at % 28 + 1, at % 3)
    };
    let dataset = server.upload(&(format!("{MARKUP},kind,seen,{MARKUP}y\n") + &(0..90).map(row).collect::<String>()));
    let experiment = server.submit(&with(quick(&dataset), json!({"target": format!("{MARKUP}y"), "name": MARKUP})));
    let model = server.model_of(&experiment);
    let id = experiment.rsplit('/').next().unwrap();
    let paths = [
        "/".into(),
        "/experiments".into(),
        "/models".into(),
        format!("/datasets/{dataset}"),
        format!("/compare?id={id}&id={id}"),
        page_of(&experiment).into(),
        page_of(&model).into(),
        format!("{}/effect?column=kind", page_of(&model)),
        format!("{}/effect?column=seen", page_of(&model)),
        format!("{model}/report"),
    ];
    for path in paths {
        let page = browse(&server, &path, 200).text().unwrap();
        assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains(MARKUP), "{path}");
        assert!(!page.contains("NaN"), "{path}");
    }
}

#[test]
fn the_report_gives_the_models_own_figures_and_survives_an_import() {
    let server = Server::start();
    let model = server.train();
    let summary = server.get(&model).answer(200);
    let report = browse(&server, &format!("{model}/report"), 200).text().unwrap();
    let auc = |end: &str| format!("{:.3}", summary["evaluation"]["metrics"]["auc"][end].as_f64().unwrap());
    let hash = summary["provenance"]["data_sha256"].as_str().unwrap();
    // The biopsies have 241 events in 699 rows, and 16 gaps in one column.
    let counts = ["241<span class=\"quiet\"> (34.5%)", "16<span class=\"quiet\"> (2.3%)"];
    for expected in
        [&format!("{} to {}", auc("low"), auc("high")), hash, env!("CARGO_PKG_VERSION"), counts[0], counts[1]]
    {
        assert!(report.contains(expected), "{expected}");
    }

    let file = server.get(&format!("{model}/file")).expect(200).bytes().unwrap();
    let copy = server.post("/v1/models").body(file).answer(201);
    let copy = copy["id"].as_str().unwrap();
    assert_eq!(browse(&server, &format!("/v1/models/{copy}/report"), 200).text().unwrap(), report);
    browse(&server, &format!("/models/{copy}"), 200);
}

#[test]
fn a_long_history_is_thinned_but_keeps_its_last_generation() {
    let server = Server::start();
    let experiment = server.submit(&with(quick(&server.upload(BIOPSIES)), json!({"generations": 451, "mutpb": 0})));
    server.model_of(&experiment);
    let page = browse(&server, page_of(&experiment), 200).text().unwrap();
    let (_, line) = page.split_once(r#"class="line pen-0" d="M"#).unwrap();
    let points: Vec<_> = line.split('"').next().unwrap().split('L').collect();
    assert!((150..220).contains(&points.len()), "{}", points.len());
    assert!(points[0].starts_with("0.00 ") && points[points.len() - 1].starts_with("100.00 "));
}

#[test]
fn an_error_is_a_page_for_a_browser_and_a_problem_for_a_program() {
    let server = Server::start();
    for path in [format!("/models/{UNKNOWN_ID}"), "/nothing".into()] {
        assert!(browse(&server, &path, 404).text().unwrap().contains("This is not here"));
        server.get(&path).problem(404, "there is no");
    }
    server.get(&format!("/v1/models/{UNKNOWN_ID}/report")).header("accept", "text/html").problem(404, UNKNOWN_ID);
}
