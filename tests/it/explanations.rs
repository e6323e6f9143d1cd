//! Explaining a model, evaluating it on another dataset, and downloading its held-out predictions.

use serde_json::{Value, json};

use crate::server::{BIOPSIES, BIOPSY, Expect, Server, UNKNOWN_ID, quick, text, with};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// The biopsies with more columns, which `cells` makes from each row's number, from 1, and class.
fn with_columns(names: &str, cells: impl Fn(usize, &str) -> String) -> String {
    let line = |(row, line): (usize, &str)| match row {
        0 => format!("{names},{line}\n"),
        _ => format!("{},{line}\n", cells(row, line.rsplit(',').next().unwrap())),
    };
    BIOPSIES.lines().enumerate().map(line).collect()
}

#[test]
fn a_row_of_typical_values_is_explained_and_an_imported_copy_says_the_same() {
    let server = Server::start();
    let model = server.train();
    let inputs = server.get(&format!("{model}/inputs")).answer(200);
    let row: Value = items(&inputs["inputs"]).map(|input| (text(&input["name"]), input["typical"].clone())).collect();
    let body = json!({"rows": [row]}).to_string();
    let explained = server.post(&format!("{model}/explain")).body(body.clone()).answer(200);
    let (part, predicted) = (&explained["rows"][0]["classes"][0], server.predict(&model, &body).answer(200));
    let total = number(&part["base"]) + items(&part["contributions"]).map(number).sum::<f64>();
    assert!((total - number(&predicted["predictions"][0]["probabilities"]["malignant"])).abs() < 1e-7);
    assert!((number(&part["base"]) - 0.345).abs() < 0.1, "{part}");

    let file = server.get(&format!("{model}/file")).expect(200).bytes().unwrap();
    let copy = server.post("/v1/models").body(file).answer(201);
    assert_eq!(items(&copy["importance"]["columns"]).count(), items(&copy["features"]).count());
    let copy = format!("/v1/models/{}", text(&copy["id"]));
    assert_eq!(server.post(&format!("{copy}/explain")).body(body).answer(200), explained);
    let points = server.get(&format!("{copy}/dependence?column=Bare_Nuclei")).answer(200)["points"].take();
    assert_eq!(items(&points).map(|point| &point["value"]).nth(9), Some(&json!(10.0)));
    assert!(number(&points[9]["probabilities"][1]) > number(&points[0]["probabilities"][1]));

    server.get(&format!("{copy}/predictions")).problem(404, "server that trained it");
    server.get(&format!("{model}/dependence?column=Age")).problem(422, "Age");
    server.get(&format!("{model}/dependence")).problem(400, "column");
    server.post(&format!("{model}/explain")).body(BIOPSIES).problem(422, "at most 100 rows");
    server.post(&format!("{model}/explain")).body(BIOPSY.replace("Mitoses", "M")).problem(422, "Mitoses");
}

#[test]
fn a_leak_is_named_on_the_experiment_and_the_model() {
    let server = Server::start();
    let table = with_columns("surgery", |_, class| if class == "malignant" { "done" } else { "" }.to_owned());
    let experiment = server.submit(&quick(&server.upload(&table)));
    for record in [server.model_of(&experiment), experiment] {
        let notes = server.get(&record).answer(200)["notes"].to_string();
        assert!(notes.contains("`surgery` may be a leak") && notes.matches("may be a leak").count() == 1, "{notes}");
    }
}

#[test]
fn the_downloaded_predictions_are_those_that_were_scored_and_go_with_the_model() {
    let server = Server::start();
    let table = with_columns("w", |row, _| (row % 3).to_string()).replace("malignant", "=bad");
    let model = server.model_of(&server.submit(&with(quick(&server.upload(&table)), json!({"weight_column": "w"}))));
    let sheet = server.get(&format!("{model}/predictions")).expect(200).text().unwrap();
    assert!(sheet.starts_with("row,actual,label,probability_=bad,probability_benign,weight\n"), "{sheet}");
    let (lines, mut totals): (Vec<_>, _) = (table.lines().collect(), [0.0; 3]);
    for record in csv::Reader::from_reader(sheet.as_bytes()).deserialize() {
        let (row, actual, label, bad, _, weight): (usize, String, String, f64, f64, f64) = record.unwrap();
        assert_eq!(actual, if lines[row].ends_with("=bad") { "'=bad" } else { "benign" });
        assert_eq!(weight, (row % 3) as f64);
        let parts = [1.0, f64::from(actual == label), (bad - f64::from(actual != "benign")).powi(2)];
        totals.iter_mut().zip(parts).for_each(|(total, part)| *total += weight * part);
    }
    let metrics = server.get(&model).answer(200)["evaluation"]["metrics"].take();
    assert!((totals[1] / totals[0] - number(&metrics["accuracy"]["value"])).abs() < 1e-6);
    assert!((totals[2] / totals[0] - number(&metrics["brier"]["value"])).abs() < 1e-6);
    server.delete(&model).expect(204);
    assert_eq!(server.files_in("predictions"), 0);
}

#[test]
fn another_dataset_is_scored_as_its_predictions_would_be_and_by_subgroup() {
    let server = Server::start();
    let model = server.train();
    let site = |row: usize, class: &str| ["North", "South", if class == "benign" { "" } else { "South" }][row % 3];
    let table = with_columns("site,w", |row, class| format!("{},{}", site(row, class), 1 + row % 2));
    let table = table.replace("malignant", " MALIGNANT").replacen("benign", "", 1);
    let request = json!({"dataset_id": server.upload(&table), "by": "site", "weight_column": "w"});
    let evaluation = server.post(&format!("{model}/evaluate")).json(&request).answer(200);
    assert!(evaluation["method"] == "external_dataset" && evaluation["rows"] == 698);
    assert!(evaluation["notes"].to_string().contains("1 row with a gap in the target"));

    let predicted = server.predict(&model, BIOPSIES).answer(200);
    let rows: Vec<_> = BIOPSIES.lines().enumerate().skip(1).zip(items(&predicted["predictions"])).collect();
    let accuracy = |step: usize| {
        let weighed = rows
            .iter()
            .filter(|((row, _), _)| *row != 4 && row % step == 0)
            .map(|((row, line), found)| ((1 + row % 2) as f64, f64::from(line.ends_with(&text(&found["label"])))));
        let (total, right) = weighed.fold((0.0, 0.0), |sums, (weight, hit)| (sums.0 + weight, sums.1 + weight * hit));
        right / total
    };
    let [north, _, unknown] = Vec::from_iter(items(&evaluation["subgroups"])).try_into().unwrap();
    assert!((number(&evaluation["metrics"]["accuracy"]["value"]) - accuracy(1)).abs() < 1e-9);
    assert!(north["value"] == "North" && (number(&north["metrics"]["accuracy"]["value"]) - accuracy(3)).abs() < 1e-9);
    assert!(unknown["value"].is_null() && unknown["class_rows"][1] == 0 && unknown["curves"] == json!([]));
    for metric in ["auc", "average_precision", "mcc", "balanced_accuracy", "f1", "sensitivity"] {
        assert!(unknown["metrics"].get(metric).is_none() && north["metrics"].get(metric).is_some(), "{metric}");
    }
    assert!(unknown["metrics"].get("specificity").is_some());
}

#[test]
fn an_evaluation_keeps_the_models_groups_and_matches_numbers_by_value() {
    let server = Server::start();
    let table = with_columns("patient", |row, _| format!("p{row}")).replace("benign", "0").replace("malignant", "1");
    let dataset = server.upload(&table);
    let model = server.model_of(&server.submit(&with(quick(&dataset), json!({"group_column": "patient"}))));
    let evaluate = |request: Value| server.post(&format!("{model}/evaluate")).json(&request).answer(200);
    assert!(evaluate(json!({"dataset_id": dataset}))["notes"].to_string().contains("this very file"));

    let (header, rows) = table.split_once('\n').unwrap();
    let copies = json!({"dataset_id": server.upload(&format!("{header}\n{}", rows.replace('\n', ".0\n").repeat(9)))});
    let width = |request| {
        let brier = evaluate(request)["metrics"]["brier"].take();
        number(&brier["high"]) - number(&brier["low"])
    };
    assert!(width(copies.clone()) > 2.0 * width(with(copies, json!({"group_column": null}))));
}

#[test]
fn a_dataset_that_cannot_be_evaluated_is_told_why() {
    let server = Server::start();
    let path = format!("{}/evaluate", server.train());
    let extras = with_columns("id,none", |row, _| format!("{},0", 5 - row as i64));
    for (table, request, cause) in [
        (BIOPSIES.replacen("malignant", "unsure", 1), json!({}), "`unsure` in row 1"),
        (BIOPSIES.replace("Class", "Diagnosis"), json!({}), "no column `Class`"),
        (BIOPSIES.replace("Mitoses", "M"), json!({}), "Mitoses"),
        (extras.clone(), json!({"by": "site"}), "no column `site`"),
        (extras.clone(), json!({"by": "id"}), "more than 50"),
        (extras.clone(), json!({"weight_column": "id"}), "row 6 has `-1`"),
        (extras.clone(), json!({"weight_column": "none"}), "above 0"),
        (extras.clone(), json!({"dataset_id": UNKNOWN_ID}), "dataset_id"),
        (extras, json!({"subgroup": "id"}), "subgroup"),
    ] {
        server.post(&path).json(&with(json!({"dataset_id": server.upload(&table)}), request)).problem(422, cause);
    }
}
