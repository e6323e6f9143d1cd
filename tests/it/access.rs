//! Who is let in, and the shape of answers that no handler gives.

use std::process::Command;

use reqwest::Method;

use crate::server::{BINARY, Expect, Server, UNKNOWN_ID};

#[test]
fn every_route_but_the_probes_needs_the_token() {
    let server = Server::with(&["--token", "open-sesame"]);
    let description = server.get("/openapi.json").answer(200);
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.len() > 15);
    for (path, operations) in paths {
        for method in operations.as_object().unwrap().keys() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let request = || server.request(method.clone(), &path.replace("{id}", UNKNOWN_ID));
            if ["/healthz", "/readyz"].contains(&path.as_str()) {
                request().expect(200);
                continue;
            }
            assert_eq!(request().expect(401).headers()["www-authenticate"], "Bearer");
            request().bearer_auth("open-sesam").problem(401, "wrong");
            let status = request().bearer_auth("open-sesame").send().unwrap().status();
            assert!(status != 401 && !status.is_server_error(), "{method} {path}: {status}");
        }
    }
    server.get("/v1/models").bearer_auth("open-sesame").header("host", "models.example.test").expect(200);
    assert!(!server.log().contains("open-sesam"));
}

#[test]
fn without_a_token_other_sites_are_refused() {
    let server = Server::start();
    server.get("/v1/datasets").header("host", "rebound.example.test").problem(403, "Host");
    for origin in ["https://example.test", "http://127.0.0.1:1", "null"] {
        server.post("/v1/datasets").header("origin", origin).problem(403, "Origin");
    }
    server.get("/v1/datasets").header("origin", &server.process.url).expect(200);
    server.get("/v1/datasets").header("host", "localhost:8080").expect(200);
}

#[test]
fn the_server_does_not_start_beyond_loopback_without_a_real_token() {
    for token in [&[][..], &["--token", ""]] {
        // The folder cannot be made, so the server would stop even if the check were gone.
        let arguments = ["serve", "--listen", "0.0.0.0:0", "--data-dir", "/dev/null/data"];
        let output = Command::new(BINARY).args(arguments).args(token).env_remove("MENAGERIE_TOKEN").output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("--token"));
    }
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
