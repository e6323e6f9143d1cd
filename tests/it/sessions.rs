//! The cookie that a browser trades its token for: where it counts, and when it ends.

use std::io::Read;

use reqwest::blocking::RequestBuilder;
use reqwest::redirect::Policy;
use rustix::process::Signal;

use crate::process;
use crate::server::{BIOPSIES, Expect, Server, eventually, quick};

fn post_form(server: &Server, path: &str, fields: String) -> RequestBuilder {
    let client = process::client().redirect(Policy::none()).build().unwrap();
    let request = client.post(format!("{}{path}", server.process.url));
    request.header("content-type", "application/x-www-form-urlencoded").body(fields)
}

fn sign_in(server: &Server, token: &str) -> RequestBuilder {
    post_form(server, "/sign-in", format!("token={token}"))
}

fn set_cookie(request: RequestBuilder) -> String {
    request.expect(303).headers()["set-cookie"].to_str().unwrap().to_owned()
}

/// The `Cookie` header of a browser that has signed in.
pub fn session(server: &Server, token: &str) -> String {
    set_cookie(sign_in(server, token)).split(';').next().unwrap().to_owned()
}

#[test]
fn only_a_full_token_buys_a_cookie_and_scripts_cannot_read_it() {
    let server = Server::with(&["--token", "open-sesame"]);
    let cookie = set_cookie(sign_in(&server, "open-sesame"));
    assert!(cookie.ends_with("; HttpOnly; SameSite=Lax") && !cookie.contains("sesame"), "{cookie}");
    let proxied = sign_in(&server, "open-sesame").header("origin", "https://models.example.test");
    assert!(set_cookie(proxied.header("sec-fetch-site", "same-origin")).ends_with("; Secure"));

    sign_in(&server, "open-sesam").expect(401);
    sign_in(&server, &server.command(&["token", "create", "app", "--scope", "predict"]).unwrap()).expect(403);
    sign_in(&server, "open-sesame").header("origin", "https://example.test").expect(403);
    sign_in(&server, &"x".repeat(100_000)).expect(413);
}

#[test]
fn the_cookie_does_not_count_on_a_request_that_another_site_caused() {
    let server = Server::with(&["--token", "open-sesame"]);
    let cookie = session(&server, "open-sesame");
    let upload = || server.post("/v1/datasets").header("cookie", format!("other=1; {cookie}")).body(BIOPSIES);
    // Another port is the same site, so `SameSite` alone would let it through.
    for origin in ["https://example.test", "http://127.0.0.1:1", "null"] {
        upload().header("origin", origin).problem(403, "Origin");
        let as_form = upload().header("sec-fetch-site", "same-site").header("sec-fetch-dest", "document");
        as_form.header("origin", origin).problem(403, "Origin");
    }
    let read = server.get("/v1/datasets").header("cookie", &cookie).header("sec-fetch-site", "same-site");
    read.header("sec-fetch-dest", "script").problem(403, "Origin");
    assert_eq!(server.files_in("datasets"), 0);
    upload().header("origin", &server.process.url).expect(201);
    server.post("/v1/tokens").header("cookie", &cookie).body(r#"{"name": "kept"}"#).problem(403, "session");
}

#[test]
fn a_session_outlives_a_restart_and_ends_with_signing_out_or_with_its_token() {
    let mut server = Server::with(&["--workers", "0"]);
    let events = format!("{}/events", server.submit(&quick(&server.upload(BIOPSIES))));
    let token = server.command(&["token", "create", "me"]).unwrap();
    server.restart(Signal::KILL, &["--workers", "0", "--token", "old"]);
    let [left, revoked, replaced] = [token.as_str(), &token, "old"].map(|token| session(&server, token));
    server.get("/v1/models").header("cookie", &replaced).expect(200);
    server.restart(Signal::KILL, &["--workers", "0", "--token", "new"]);
    let status = |cookie: &str| server.get("/v1/models").header("cookie", cookie).send().unwrap().status().as_u16();
    assert_eq!([status(&left), status(&revoked), status(&replaced)], [200, 200, 401]);

    assert!(set_cookie(post_form(&server, "/sign-out", String::new()).header("cookie", &left)).contains("Max-Age=0"));
    assert_eq!([status(&left), status(&revoked)], [401, 200]);

    let mut stream = server.get(&events).header("cookie", &revoked).expect(200);
    server.command(&["token", "revoke", "me"]).unwrap();
    eventually(|| status(&revoked) == 401);
    stream.read_to_end(&mut Vec::new()).unwrap();
}
