//! What earlier releases stored still opens whole. `tests/fixtures/formats/` has a data folder of each format version,
//! with the answers that its server gave; `record.py` there adds one.

use std::path::{Path, PathBuf};
use std::process::Command;

use menagerie::data::{self, Limits, ReadOptions, Source};
use menagerie::learners::Family;
use menagerie::model::Model;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{Expect, ROOT, Server, text};

fn versions() -> impl Iterator<Item = (PathBuf, Value)> {
    (1..=menagerie::model::FORMAT_VERSION).map(|version| {
        let folder = Path::new(ROOT).join(format!("tests/fixtures/formats/{version}"));
        let recorded = serde_json::from_slice(&std::fs::read(folder.join("recorded.json")).unwrap()).unwrap();
        (folder, recorded)
    })
}

/// A later release may add fields, and another processor may round differently.
fn contains(found: &Value, recorded: &Value) -> bool {
    match (found, recorded) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, recorded)| contains(&found[name], recorded)),
        (Value::Array(found), Value::Array(recorded)) => {
            found.len() == recorded.len()
                && found.iter().zip(recorded).all(|(found, recorded)| contains(found, recorded))
        }
        _ => found.as_f64().zip(recorded.as_f64()).map_or(found == recorded, |(a, b)| (a - b).abs() < 1e-4),
    }
}

#[test]
fn a_data_folder_of_each_version_answers_as_it_did_and_can_be_worked_in() {
    for (folder, recorded) in versions() {
        let copy = TempDir::new().unwrap();
        assert!(Command::new("cp").arg("-R").arg(folder.join("data")).arg(copy.path()).status().unwrap().success());
        let server = Server::on(&copy.path().join("data"));
        for (path, answer) in recorded["answers"].as_object().unwrap() {
            assert!(contains(&server.get(path).answer(200), answer), "{path} of {folder:?}");
        }
        let model = format!("/v1/models/{}", text(&recorded["model"]));
        let predicted = server.predict(&model, &text(&recorded["rows"])).answer(200);
        assert!(contains(&predicted["predictions"], &recorded["predictions"]), "{predicted}");
        server.get(&format!("{model}/predictions")).expect(200);
        let experiment =
            recorded["answers"].as_object().unwrap().keys().find_map(|path| path.strip_suffix("/generations"));
        let front = format!("{}/front", experiment.unwrap());
        server.post(&format!("{front}/{}", text(&server.list(&front, 1)[0]["id"]))).expect(201);
        server.model_of(&server.submit(&recorded["settings"]));
    }
}

#[test]
fn a_model_file_of_each_version_has_every_family_and_predicts_as_it_did() {
    for (folder, recorded) in versions() {
        let file = folder.join("data/models").join(text(&recorded["model"]));
        let model = Model::from_bytes(&std::fs::read(file).unwrap()).unwrap();
        let members = model.summary().members;
        assert!(Family::ALL.iter().all(|&family| members.iter().any(|member| member.family == family)));
        let (rows, options) = (text(&recorded["rows"]), ReadOptions::default());
        let table = data::read_as(Source::Bytes(rows.as_bytes()), &options, &Limits::default(), model.schema());
        let predicted = model.predict(&table.unwrap()).probabilities;
        for (row, prediction) in recorded["predictions"].as_array().unwrap().iter().enumerate() {
            for (class, p) in model.classes().iter().zip(predicted.row(row)) {
                assert!(contains(&json!(p), &prediction["probabilities"][class]), "row {row} of {folder:?}");
            }
        }
    }
}
