//! `menagerie health`, as a container's engine runs it: with the server's environment, and judged by its exit code.

use std::process::Command;

use crate::server::{BINARY, Server};

/// The exit code and the message.
fn health(listen: &str) -> (Option<i32>, String) {
    let output = Command::new(BINARY).arg("health").env("MENAGERIE_LISTEN", listen).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn only_a_server_that_is_ready_is_healthy() {
    let mut server = Server::with(&["--token", "not-needed-here"]);
    let listen = server.process.url.replace("http://127.0.0.1", "0.0.0.0");
    assert_eq!(health(&listen), (Some(0), String::new()));

    std::fs::remove_dir_all(server.data().join("staging")).unwrap();
    let refusal = format!("error: {}/readyz answers 503 Service Unavailable\n", server.process.url);
    assert_eq!(health(&listen), (Some(1), refusal));

    server.process.child.kill().unwrap();
    server.process.child.wait().unwrap();
    assert_eq!(health(&listen).0, Some(1));
}
