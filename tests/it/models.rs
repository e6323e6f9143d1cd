//! Predicting, and moving models in and out.

use serde_json::{Value, json};

use crate::server::{BIOPSIES, BIOPSY, Expect, Server, quick, text};

#[test]
fn predictions_are_right_and_the_same_as_json_and_as_csv() {
    let server = Server::start();
    let model = server.train();
    let answer = server.predict(&model, BIOPSIES).answer(200);
    assert_eq!(answer["classes"], json!(["benign", "malignant"]));
    let predictions = answer["predictions"].as_array().unwrap();
    let rows = BIOPSIES.lines().skip(1);
    assert!(rows.zip(predictions).filter(|(row, found)| row.ends_with(&text(&found["label"]))).count() > 650);

    let sheet = server.predict(&model, BIOPSIES).header("accept", "text/csv").expect(200).text().unwrap();
    let mut reader = csv::Reader::from_reader(sheet.as_bytes());
    assert_eq!(reader.headers().unwrap(), vec!["label", "probability_benign", "probability_malignant"]);
    let from_csv = reader.deserialize().map(|row| {
        let (label, benign, malignant): (String, f64, f64) = row.unwrap();
        json!({"label": label, "probabilities": {"benign": benign, "malignant": malignant}})
    });
    assert_eq!(&Vec::from_iter(from_csv), predictions);
}

#[test]
fn a_row_scores_the_same_alone_as_json_and_in_a_file() {
    let server = Server::start();
    let model = server.train();
    let mut lines = BIOPSIES.lines().map(|line| line.split(','));
    let cells = lines.next().unwrap().rev().zip(lines.next().unwrap().rev()).skip(1);
    let row: Value = cells.map(|(name, cell)| (name, cell.parse::<u8>().unwrap())).collect();
    let alone = server.predict(&model, &json!({"rows": [row]}).to_string()).answer(200);
    assert_eq!(alone["predictions"][0], server.predict(&model, BIOPSIES).answer(200)["predictions"][0]);
}

#[test]
fn a_missing_column_is_named() {
    let server = Server::start();
    let model = server.train();
    server.predict(&model, &BIOPSY.replace("Bare_Nuclei", "Nuclei")).problem(422, "Bare_Nuclei");
    server.predict(&model, "").problem(422, "empty");
}

#[test]
fn a_label_that_looks_like_a_formula_stays_text_in_csv() {
    let server = Server::start();
    let model = server.model_of(&server.submit(&quick(&server.upload(&BIOPSIES.replace("malignant", "=1+1")))));
    assert_eq!(server.predict(&model, BIOPSY).answer(200)["predictions"][0]["label"], "=1+1");
    let sheet = server.predict(&model, BIOPSY).header("accept", "text/csv").expect(200).text().unwrap();
    assert!(sheet.lines().nth(1).unwrap().starts_with("'=1+1,"), "{sheet}");
}

#[test]
fn a_downloaded_model_predicts_the_same_on_another_server() {
    let (home, abroad) = (Server::start(), Server::with(&["--workers", "0"]));
    let model = home.train();
    let file = home.get(&format!("{model}/file")).expect(200).bytes().unwrap().to_vec();
    let imported = abroad.post("/v1/models").body(file.clone()).answer(201);
    assert_eq!(imported["evaluation"], home.get(&model).answer(200)["evaluation"]);
    let copy = format!("/v1/models/{}", text(&imported["id"]));
    assert_eq!(abroad.predict(&copy, BIOPSIES).answer(200), home.predict(&model, BIOPSIES).answer(200));

    abroad.post("/v1/models").body(file[..file.len() - 1].to_vec()).problem(422, "model");
    abroad.post("/v1/models").body(BIOPSIES).problem(422, "model");
    assert_eq!(abroad.list("/v1/models", 10), [imported]);
}

#[test]
fn a_deleted_model_is_gone_from_the_cache_and_the_disk() {
    let server = Server::start();
    let model = server.train();
    server.predict(&model, BIOPSY).expect(200);
    server.delete(&model).expect(204);
    server.predict(&model, BIOPSY).problem(404, "model");
    assert_eq!(server.files_in("models"), 0);
    assert_eq!(server.list("/v1/experiments", 10)[0]["model_id"], Value::Null);
}

#[test]
fn a_damaged_model_file_is_reported_and_can_be_deleted() {
    let server = Server::start();
    let model = server.train();
    std::fs::write(server.data().join(model.trim_start_matches("/v1/")), "torn").unwrap();
    server.predict(&model, BIOPSY).problem(500, "damaged");
    server.get(&format!("{model}/file")).problem(500, "damaged");
    server.delete(&model).expect(204);
}
