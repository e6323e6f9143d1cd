//! `fit`, `predict` and the demo, run from a folder outside the project.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::server::{BINARY, BIOPSIES, Expect, Server, quick, text};

/// Standard output on success, and standard error on failure.
fn run(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(BINARY).args(arguments).current_dir(folder).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

fn folder_with_table() -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("table.csv"), BIOPSIES).unwrap();
    folder
}

#[test]
fn fit_and_predict_give_what_the_server_gives() {
    let (folder, server) = (folder_with_table(), Server::start());
    std::fs::write(folder.path().join("settings.json"), quick("unused").to_string()).unwrap();
    let report = run(folder.path(), &["fit", "table.csv", "--target", "Class", "--params", "settings.json"]).unwrap();
    assert!(report.contains("auc") && report.contains("Saved table.model"), "{report}");
    let printed = run(folder.path(), &["predict", "table.model", "table.csv"]).unwrap();

    let imported =
        server.post("/v1/models").body(std::fs::read(folder.path().join("table.model")).unwrap()).answer(201);
    for model in [format!("/v1/models/{}", text(&imported["id"])), server.train()] {
        assert_eq!(server.predict(&model, BIOPSIES).header("accept", "text/csv").expect(200).text().unwrap(), printed);
    }
}

#[test]
fn a_mistake_is_named_and_harms_no_file() {
    let folder = folder_with_table();
    let fit = |more: &[&'static str]| [&["fit", "table.csv", "--target", "Class"], more].concat();
    for (arguments, cause) in [
        (vec!["fit", "absent.csv", "--target", "Class"], "absent.csv"),
        (vec!["fit", "table.csv", "--target", "Diagnosis"], "Diagnosis"),
        (fit(&["--params", r#"{"cxpb": 2}"#]), "cxpb"),
        (fit(&["--read", r#"{"missing": "malignant"}"#]), "one class"),
        (fit(&["--time-limit", "0"]), "time_limit_s"),
        (fit(&["--out", "./table.csv"]), "overwrite"),
        (fit(&["--out", "absent/table.model"]), "absent"),
        (vec!["predict", "table.csv", "table.csv"], "model"),
    ] {
        let error = run(folder.path(), &arguments).unwrap_err();
        assert!(error.contains(cause), "{error} lacks {cause}");
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(folder.path().join("table.csv")).unwrap(), BIOPSIES);
}

#[test]
fn the_demo_prints_a_request_that_works() {
    let mut server = Server::with(&["--demo"]);
    let request = server.process.output.find_map(|line| line.ok().filter(|line| line.contains("curl"))).unwrap();
    let output = Command::new("sh").args(["-c", &request]).env("no_proxy", "*").output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answer["predictions"][0]["label"], "malignant");
}
