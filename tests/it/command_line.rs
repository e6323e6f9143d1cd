//! `fit`, `predict`, completions and the demo, run from a folder outside the project.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{BINARY, BIOPSIES, Expect, Server, endless, quick, text, with};

const FIT: [&str; 6] = ["fit", "table.csv", "--target", "Class", "--params", "settings.json"];

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).current_dir(folder);
    command
}

/// Standard output on success, and the exit code and standard error on failure.
fn run(folder: &Path, arguments: &[&str]) -> Result<String, (i32, String)> {
    let output = command(folder, arguments).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err((output.status.code().unwrap(), error)) }
}

fn fit(more: &[&'static str]) -> Vec<&'static str> {
    [&FIT, more].concat()
}

fn folder_with(settings: &Value) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("table.csv"), BIOPSIES).unwrap();
    fs::write(folder.path().join("settings.json"), settings.to_string()).unwrap();
    folder
}

#[test]
fn models_move_between_the_command_line_and_a_server() {
    let (folder, server) = (folder_with(&quick("unused")), Server::start());
    let report = run(folder.path(), &FIT).unwrap();
    assert!(report.contains("95% interval") && report.contains("Saved table.model"), "{report}");
    let printed = run(folder.path(), &["predict", "table.model", "table.csv"]).unwrap();

    let imported = server.post("/v1/models").body(fs::read(folder.path().join("table.model")).unwrap()).answer(201);
    let trained = server.train();
    for model in [&format!("/v1/models/{}", text(&imported["id"])), &trained] {
        assert_eq!(server.predict(model, BIOPSIES).header("accept", "text/csv").expect(200).text().unwrap(), printed);
    }

    let file = server.get(&format!("{trained}/file")).expect(200).bytes().unwrap();
    fs::write(folder.path().join("downloaded.model"), file).unwrap();
    let answer = run(folder.path(), &["predict", "downloaded.model", "table.csv", "--json"]).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&answer).unwrap(), server.predict(&trained, BIOPSIES).answer(200));
}

#[test]
fn the_json_the_report_and_the_predictions_describe_the_test_rows() {
    let folder = folder_with(&quick("unused"));
    let test: Vec<&str> = BIOPSIES.lines().take(101).collect();
    fs::write(folder.path().join("test.csv"), test.join("\n")).unwrap();
    let arguments = fit(&["--json", "--test", "test.csv", "--report", "report.html", "--predictions", "held.csv"]);
    let answer: Value = serde_json::from_str(&run(folder.path(), &arguments).unwrap()).unwrap();
    let evaluation = &answer["evaluation"];
    assert_eq!((&evaluation["method"], &evaluation["rows"]), (&json!("test_dataset"), &json!(100)));
    assert_eq!(answer["stop_reason"], "generations");
    fs::write(folder.path().join("test.csv"), BIOPSIES).unwrap();
    assert!(run(folder.path(), &arguments).unwrap_err().1.contains("a copy"));

    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(read("held.csv").lines().count(), 101);
    assert!(read("report.html").contains(&format!("{:.3}", evaluation["metrics"]["auc"]["value"].as_f64().unwrap())));
}

#[test]
fn a_mistake_is_named_has_its_code_and_harms_no_file() {
    let folder = folder_with(&quick("unused"));
    let with_params = |params| vec!["fit", "table.csv", "--target", "Class", "--params", params];
    for (arguments, code, cause) in [
        (vec!["fit", "absent.csv", "--target", "Class"], 3, "absent.csv"),
        (vec!["fit", "table.csv", "--target", "Diagnosis"], 2, "Diagnosis"),
        (with_params(r#"{"cxpb": 2}"#), 2, "cxpb"),
        (with_params(r#"{"test_dataset_id": "x"}"#), 2, "--test"),
        (fit(&["--read", r#"{"missing": "malignant"}"#]), 2, "one class"),
        (fit(&["--time-limit", "0"]), 2, "time_limit_s"),
        (fit(&["--out", "./table.csv"]), 2, "overwrite"),
        (fit(&["--report", "settings.json"]), 2, "overwrite"),
        (fit(&["--report", "twice", "--predictions", "./twice"]), 2, "overwrite"),
        (fit(&["--out", "absent/table.model"]), 2, "absent"),
        (fit(&["--out", "."]), 2, "folder"),
        (fit(&["--test", "./table.csv"]), 2, "learns from"),
        (fit(&["--test", "settings.json"]), 3, "settings.json"),
        (vec!["predict", "table.csv", "table.csv"], 3, "model"),
    ] {
        let (found, error) = run(folder.path(), &arguments).unwrap_err();
        assert!(found == code && error.contains(cause), "{arguments:?} gave {found} and {error}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    assert_eq!(fs::read_to_string(folder.path().join("table.csv")).unwrap(), BIOPSIES);
}

/// Starts a fit, and sends a Ctrl-C as each of `cues` appears on standard error.
fn interrupted(folder: &Path, cues: &[&str]) -> Child {
    let mut child = command(folder, &fit(&["--json"])).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    for cue in cues {
        assert!(lines.any(|line| line.unwrap().contains(cue)), "no line has {cue}");
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    }
    child
}

#[test]
fn ctrl_c_keeps_the_best_so_far() {
    let folder = folder_with(&endless("unused"));
    let output = interrupted(folder.path(), &["generation"]).wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["stop_reason"], "finished");
    assert!(run(folder.path(), &["predict", "table.model", "table.csv"]).unwrap().contains("malignant"));
}

#[test]
fn a_second_ctrl_c_aborts() {
    // The result is larger than a pipe holds and nobody reads it, so the command cannot end by itself.
    let folder = folder_with(&with(endless("unused"), json!({"threshold": null})));
    let rows = (0..1200).map(|row| format!("{},{}\n", row % 12 * 50 + row * 7 % 199, row % 12));
    fs::write(folder.path().join("table.csv"), format!("size,Class\n{}", rows.collect::<String>())).unwrap();
    assert_eq!(interrupted(folder.path(), &["generation", "again"]).wait().unwrap().code(), Some(130));
}

#[test]
fn closed_pipes_are_no_failure() {
    let folder = folder_with(&quick("unused"));
    let predict = vec!["predict", "table.model", "table.csv"];
    for arguments in [fit(&[]), [&predict[..], &["--json"]].concat(), predict, vec!["completions", "bash"]] {
        let closed = || io::pipe().unwrap().1;
        let status = command(folder.path(), &arguments).stdout(closed()).stderr(closed()).status().unwrap();
        assert!(status.success(), "{arguments:?}");
    }
}

#[test]
fn a_class_name_cannot_steer_the_terminal() {
    let folder = folder_with(&quick("unused"));
    fs::write(folder.path().join("table.csv"), BIOPSIES.replace("malignant", "mal\x1b[2Jignant")).unwrap();
    let printed = run(folder.path(), &FIT).unwrap();
    assert!(printed.contains("[2Jignant") && !printed.contains('\x1b'), "{printed:?}");
}

#[test]
fn bash_completes_a_flag() {
    let script = run(Path::new("."), &["completions", "bash"]).unwrap();
    let attempt = "COMP_WORDS=(menagerie fit --tar); COMP_CWORD=2; _menagerie menagerie --tar fit; echo $COMPREPLY";
    let output = Command::new("bash").args(["-c", &format!("{script}\n{attempt}")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--target\n");
}

#[test]
fn the_demo_prints_a_request_that_works() {
    let mut server = Server::with(&["--demo"]);
    let request = server.process.output.find_map(|line| line.ok().filter(|line| line.contains("curl"))).unwrap();
    let output = Command::new("sh").args(["-c", &request]).env("no_proxy", "*").output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answer["predictions"][0]["label"], "malignant");
}
