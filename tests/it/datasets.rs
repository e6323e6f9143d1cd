//! Uploading, listing and deleting tables.

use std::io::Cursor;

use reqwest::blocking::Body;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::Value;

use crate::server::{BIOPSIES, Expect, Server, quick, text};

fn form(field: &'static str, table: &'static str) -> Form {
    Form::new().part(field, Part::text(table).file_name("biopsies.csv"))
}

#[test]
fn a_body_and_a_form_give_the_same_profile() {
    let server = Server::start();
    let raw = server.post("/v1/datasets?name=caf%C3%A9+%26+co").body(BIOPSIES).answer(201);
    let formed = server.post("/v1/datasets").multipart(form("file", BIOPSIES)).answer(201);
    assert_eq!((text(&raw["name"]), text(&formed["name"])), ("café & co".into(), "biopsies.csv".into()));
    assert_eq!(raw["columns"], formed["columns"]);
    assert_eq!(raw["rows"], 699);
    let nuclei = &raw["columns"][5];
    assert!(nuclei["name"] == "Bare_Nuclei" && nuclei["kind"] == "numeric" && nuclei["missing"] == 16, "{nuclei}");
    assert_eq!(server.get(&format!("/v1/datasets/{}", text(&raw["id"]))).answer(200), raw);
}

#[test]
fn an_upload_s_options_also_apply_when_it_is_trained_on() {
    let server = Server::start();
    let table = BIOPSIES.replacen("malignant", "lost", 100);
    let dataset = server.post("/v1/datasets?missing=lost&name=gaps").body(table).answer(201);
    let model = server.model_of(&server.submit(&quick(&text(&dataset["id"]))));
    assert_eq!(server.get(&model).answer(200)["classes"], serde_json::json!(["benign", "malignant"]));
}

#[test]
fn a_bad_upload_names_its_cause_and_leaves_nothing_behind() {
    let server = Server::start();
    server.post("/v1/datasets").problem(422, "empty");
    server.post("/v1/datasets").body(format!("{BIOPSIES}1,secret\n")).problem(422, "line 701");
    server.post("/v1/datasets?delimitter=;").body("a;b\n1;2\n").problem(400, "delimitter");
    server.post("/v1/datasets?name=two%0Alines").body("a,b\n1,2\n").problem(422, "name");
    server.post("/v1/datasets").multipart(form("table", "a,b\n1,2\n")).problem(422, "`file`");
    assert_eq!(server.files_in("datasets") + server.files_in("staging"), 0);
    assert!(!server.log().contains("secret"));
}

#[test]
fn a_file_over_the_limit_is_refused_however_it_is_sent() {
    let server = Server::with(&["--max-bytes", "10000"]);
    server.post("/v1/datasets").body(BIOPSIES).problem(413, "10000");
    server.post("/v1/datasets").body(Body::new(Cursor::new(BIOPSIES))).problem(413, "10000");
    server.post("/v1/datasets").multipart(form("file", BIOPSIES)).problem(413, "10000");
    assert_eq!(server.files_in("datasets") + server.files_in("staging"), 0);
}

#[test]
fn pages_list_each_dataset_once_and_newest_first() {
    let server = Server::start();
    let mut ids: Vec<Value> = (0..5).map(|_| server.upload("a,b\n1,x\n2,y\n").into()).collect();
    ids.reverse();
    for limit in [1, 2, 5] {
        assert_eq!(Vec::from_iter(server.list("/v1/datasets", limit).iter().map(|item| item["id"].clone())), ids);
    }
}

#[test]
fn a_dataset_is_deleted_only_when_no_experiment_needs_it_and_then_without_trace() {
    let server = Server::with(&["--workers", "0"]);
    let id = server.upload(&BIOPSIES.replace("benign", "confidential"));
    let (dataset, experiment) = (format!("/v1/datasets/{id}"), server.submit(&quick(&id)));
    server.delete(&dataset).problem(409, "cancel");
    server.post(&format!("{experiment}/cancel")).expect(200);
    server.delete(&dataset).expect(204);
    server.get(&dataset).problem(404, &id);
    server.delete(&dataset).problem(404, &id);
    assert_eq!(server.files_in("datasets"), 0);
    for file in ["menagerie.db", "menagerie.db-wal"] {
        let bytes = std::fs::read(server.data().join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("confidential"), "{file}");
    }
}
