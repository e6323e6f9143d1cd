//! The README's walk-through, run as it is written.

use std::process::Command;

use crate::server::{ROOT, Server};

#[test]
fn the_walk_through_works() {
    let (_, section) = include_str!("../../README.md").split_once("\n## Walk-through\n").unwrap();
    let (section, _) = section.split_once("\n## ").unwrap();
    let script: String = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();

    let server = Server::start();
    let script = script.replace("http://127.0.0.1:8080", &server.process.url);
    let mut shell = Command::new("bash");
    let output =
        shell.args(["-euo", "pipefail", "-c", &script]).current_dir(ROOT).env("no_proxy", "*").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    for expected in ["event: generation", "\"evaluation\"", "\"label\":\"malignant\"", "label,probability_benign"] {
        assert!(printed.contains(expected), "{printed} lacks {expected}");
    }
}
