//! A token's life: made, shown once, stored as a hash, and revoked.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::process::{self, Process};
use crate::server::{BINARY, BIOPSIES, BIOPSY, Expect, Server, endless, eventually, text};

#[test]
fn a_predict_only_token_predicts_and_no_token_is_stored_or_listed() {
    let server = Server::start();
    let model = server.train();
    let make = |name, scope| server.post("/v1/tokens").json(&json!({"name": name, "scope": scope}));
    make("app", "predict").problem(409, "locked out");
    let full = text(&make("me", "full").answer(201)["token"]);
    server.predict(&model, BIOPSY).expect(401);

    let app = text(&make("app", "predict").bearer_auth(&full).answer(201)["token"]);
    make("app", "full").bearer_auth(&full).problem(409, "named `app`");
    make("", "full").bearer_auth(&full).problem(422, "name");
    assert_eq!(server.predict(&model, BIOPSY).bearer_auth(&app).answer(200)["predictions"][0]["label"], "malignant");

    let listed = server.get("/v1/tokens").bearer_auth(&full).answer(200);
    assert_eq!([&listed["items"][0]["name"], &listed["items"][1]["name"]], ["app", "me"]);
    let stored = ["menagerie.db", "menagerie.db-wal"].map(|name| std::fs::read(server.data().join(name)).unwrap());
    let seen = format!("{listed}{}{}", server.log(), String::from_utf8_lossy(&stored.concat()));
    assert!(!seen.contains(&full[4..]) && !seen.contains(&app[4..]));
}

#[test]
fn revoking_the_last_token_locks_the_server_until_the_command_line_makes_another() {
    let mut server = Server::start();
    let only = server.post("/v1/tokens").json(&json!({"name": "me", "scope": "full"})).answer(201);
    server.delete(&format!("/v1/tokens/{}", text(&only["id"]))).bearer_auth(text(&only["token"])).expect(204);
    for _ in 0..2 {
        server.get("/v1/models").expect(401);
        server.get("/v1/models").bearer_auth(text(&only["token"])).expect(401);
        server.restart(Signal::KILL, &[]);
    }
    let token = server.command(&["token", "create", "me"]).unwrap();
    server.get("/v1/models").bearer_auth(token).expect(200);
    assert!(server.command(&["token", "list"]).unwrap().ends_with("full     me"));
    assert!(server.command(&["token", "revoke", "you"]).unwrap_err().contains("`you`"));
}

#[test]
fn a_revocation_by_another_process_ends_the_token_and_its_streams() {
    let server = Server::with(&["--workers", "0"]);
    let experiment = server.submit(&endless(&server.upload(BIOPSIES)));
    let mut anonymous = server.get(&format!("{experiment}/events")).expect(200);
    let token = server.command(&["token", "create", "me"]).unwrap();
    anonymous.read_to_end(&mut Vec::new()).unwrap();
    server.get("/v1/models").expect(401);

    let mut stream = server.get(&format!("{experiment}/events")).bearer_auth(&token).expect(200);
    server.command(&["token", "revoke", "me"]).unwrap();
    eventually(|| server.get("/v1/models").bearer_auth(&token).send().unwrap().status() == 401);
    stream.read_to_end(&mut Vec::new()).unwrap();
}

/// A server on every address of this machine, which is still spoken to on loopback.
fn start_beyond_loopback(data: &Path) -> Process {
    let mut command = Command::new(BINARY);
    command.args(["serve", "--listen", "0.0.0.0:0", "--data-dir"]).arg(data).env_remove("MENAGERIE_TOKEN");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = output.next().unwrap().unwrap().replace("Listening on http://0.0.0.0", "http://127.0.0.1");
    Process { child, url, output }
}

#[test]
fn beyond_loopback_a_token_is_made_and_shown_once() {
    let (folder, client) = (TempDir::new().unwrap(), process::client().build().unwrap());
    let mut first = start_beyond_loopback(folder.path());
    let token = first.output.next().unwrap().unwrap().rsplit(' ').next().unwrap().to_owned();
    client.get(format!("{}/v1/models", first.url)).expect(401);
    drop(first);

    let mut second = start_beyond_loopback(folder.path());
    client.get(format!("{}/v1/models", second.url)).bearer_auth(token).expect(200);
    second.child.kill().unwrap();
    assert!(second.output.next().is_none());
}

#[test]
fn an_empty_token_or_a_mistyped_folder_is_refused() {
    let folder = TempDir::new().unwrap();
    for (arguments, cause) in [(["serve", "--token", ""], "--token"), (["token", "create", "me"], "--data-dir")] {
        let output = Command::new(BINARY).args(arguments).current_dir(&folder).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
