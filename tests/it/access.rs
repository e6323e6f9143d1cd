//! Who is let in, and the shape of answers that no handler gives.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use reqwest::Method;
use serde_json::json;

use crate::server::{Expect, Server, UNKNOWN_ID, text};
use crate::sessions::session;

/// Every route of the API's description, and every page.
fn routes(server: &Server) -> Vec<(Method, String)> {
    let description = server.get("/openapi.json").answer(200);
    let mut routes = Vec::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        let methods = operations.as_object().unwrap().keys();
        routes.extend(methods.map(|method| (method.to_uppercase().parse().unwrap(), path.clone())));
    }
    assert!(routes.len() > 25);
    for line in include_str!("../../src/http/pages/mod.rs").split(".route(\"").skip(1) {
        let (path, handlers) = line.lines().next().unwrap().split_once('"').unwrap();
        let methods = [(Method::GET, "get("), (Method::POST, "post("), (Method::GET, "asset(")].into_iter();
        routes.extend(methods.filter(|(_, call)| handlers.contains(call)).map(|(method, _)| (method, path.to_owned())));
    }
    assert!(routes.contains(&(Method::GET, "/models/{id}".into())));
    routes
}

#[test]
fn every_route_and_page_with_data_needs_a_full_token_and_only_prediction_takes_less() {
    let server = Server::with(&["--token", "open-sesame"]);
    let [predicts, revoked] = [("app", "predict"), ("gone", "full")].map(|(name, scope)| {
        server.post("/v1/tokens").bearer_auth("open-sesame").json(&json!({"name": name, "scope": scope})).answer(201)
    });
    server.delete(&format!("/v1/tokens/{}", text(&revoked["id"]))).bearer_auth("open-sesame").expect(204);
    let cookie = session(&server, "open-sesame");
    for (method, path) in routes(&server) {
        let request = || server.request(method.clone(), &path.replace("{id}", UNKNOWN_ID).replace("{name}", "live"));
        if ["/healthz", "/readyz", "/v2/health/live", "/v2/health/ready", "/sign-in", "/sign-out"]
            .contains(&path.as_str())
            || path.starts_with("/assets/")
        {
            assert!(method == Method::POST || request().send().unwrap().status() == 200, "{path}");
            continue;
        }
        assert_eq!(request().expect(401).headers()["www-authenticate"], "Bearer");
        request().bearer_auth("open-sesam").problem(401, "wrong");
        request().bearer_auth(text(&revoked["token"])).problem(401, "revoked");
        let takes_sessions = !path.starts_with("/v1/tokens");
        request()
            .header("cookie", "menagerie_session=open-sesame")
            .problem(if takes_sessions { 401 } else { 403 }, "session");
        match path.as_str() {
            "/v2" => drop(request().bearer_auth(text(&predicts["token"])).expect(200)),
            "/v1/models/{id}/predict"
            | "/v1/models/{id}/invocations"
            | "/v2/models/{id}"
            | "/v2/models/{id}/ready"
            | "/v2/models/{id}/infer" => request().bearer_auth(text(&predicts["token"])).problem(404, "model"),
            _ => request().bearer_auth(text(&predicts["token"])).problem(403, "predictions"),
        }
        request().header("accept", "text/html").expect(401);
        request().header("cookie", &cookie).header("origin", "https://example.test").problem(403, "Origin");
        let in_session = takes_sessions.then(|| request().header("cookie", &cookie));
        for allowed in in_session.into_iter().chain([request().bearer_auth("open-sesame")]) {
            let status = allowed.send().unwrap().status();
            assert!(status != 401 && status != 403 && !status.is_server_error(), "{method} {path}: {status}");
        }
    }
    server.get("/v1/nothing").expect(401);
    server.get("/v1/models").bearer_auth("open-sesame").header("host", "models.example.test").expect(200);
    assert!(!server.log().contains("open-sesam") && !server.log().contains("mng_"));
}

#[test]
fn without_a_token_other_sites_are_refused() {
    let server = Server::start();
    server.get("/v1/datasets").header("host", "rebound.example.test").problem(403, "Host");
    for origin in ["https://example.test", "http://127.0.0.1:1", "null"] {
        server.post("/v1/datasets").header("origin", origin).problem(403, "Origin");
    }
    let from_elsewhere =
        |kind| server.get("/v1/datasets").header("sec-fetch-site", "cross-site").header("sec-fetch-dest", kind);
    from_elsewhere("script").problem(403, "Origin");
    from_elsewhere("document").expect(200);
    server.get("/v1/datasets").header("origin", &server.process.url).expect(200);
    server.get("/v1/datasets").header("host", "localhost:8080").expect(200);
}

#[test]
fn another_site_may_call_only_if_it_is_listed() {
    let preflight = |server: &Server, origin| {
        let request = server.request(Method::OPTIONS, "/v1/models").header("access-control-request-method", "POST");
        request.header("origin", origin).send().unwrap().headers().get("access-control-allow-origin").cloned()
    };
    let (listed, other) = ("https://app.example.test", "https://example.test");
    assert_eq!(preflight(&Server::with(&["--token", "t"]), listed), None);

    let server = Server::with(&["--cors-origin", listed]);
    assert_eq!(preflight(&server, listed).unwrap(), listed);
    assert_eq!(preflight(&server, other), None);
    let answer = server.get("/v1/models").header("origin", listed).expect(200);
    assert_eq!(answer.headers()["access-control-allow-origin"], listed);
    assert!(!answer.headers().contains_key("access-control-allow-credentials"));
    server.get("/v1/models").header("origin", other).problem(403, "Origin");
}

/// Counts the files and folders at `path`, none of which may be open to others.
pub fn count_private(path: &Path) -> usize {
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    1 + path.read_dir().into_iter().flatten().map(|entry| count_private(&entry.unwrap().path())).sum::<usize>()
}

#[test]
fn nothing_in_the_data_folder_is_open_to_other_users() {
    let server = Server::start();
    server.train();
    assert!(count_private(&server.data()) >= 8);
}

#[test]
fn every_failure_is_a_problem() {
    let server = Server::start();
    server.get("/v1/nothing").problem(404, "/v1/nothing");
    server.get("/docs/nothing.js").problem(404, "Not Found");
    server.delete("/v1/datasets").problem(405, "DELETE");
    assert!(server.delete("/v1/datasets").expect(405).headers()["allow"].to_str().unwrap().contains("POST"));
    server.get("/v1/models/seven").problem(404, "seven");
    server.get(&format!("/v1/sweeps/{UNKNOWN_ID}")).problem(404, UNKNOWN_ID);
    server.get("/v1/models?limit=0").problem(400, "limit");
    server.get("/v1/models?limit=many").problem(400, "limit");
    server.get("/v1/models?after=somewhere").problem(400, "after");
    server.get("/v1/models?page=2").problem(400, "page");
    server.post(&format!("/v1/models/{UNKNOWN_ID}/predict?colour=red")).problem(400, "colour");
    server.post("/v1/experiments").body("{").problem(400, "JSON");
    server.post("/v1/experiments").body("[]").problem(422, "map");
    server.post("/v1/datasets").header("content-type", "multipart/form-data").problem(400, "boundary");
    assert!(server.get("/v1/nothing").expect(404).headers().contains_key("x-request-id"));
}

#[test]
fn a_server_that_cannot_write_is_alive_but_not_ready() {
    let server = Server::start();
    std::fs::remove_dir(server.data().join("staging")).unwrap();
    server.get("/healthz").expect(200);
    server.get("/readyz").problem(503, "store");
}
