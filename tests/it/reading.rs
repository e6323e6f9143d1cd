//! Faults of reading, labels and prediction that other tools have had, from upload to answer.

use serde_json::{Value, json};

use crate::server::{Expect, Server, quick, text, with};

/// The class follows `x` and `grade`, and is spelled by `class`.
fn table(class: impl Fn(usize) -> &'static str) -> String {
    let row = |row: usize| {
        format!("{}.5,{},{},{}\n", row % 2 * 3 + row % 5, ["b", "c"][row % 2], ["1", "2", "many"][row % 3], class(row))
    };
    format!("x,grade,size,Class\n{}", (0..60).map(row).collect::<String>())
}

fn plain_table() -> String {
    table(|row| ["no", "yes"][row % 2])
}

/// The finished experiment, and its model's path.
fn train(server: &Server, table: &str) -> (Value, String) {
    let experiment = server.submit(&with(quick(&server.upload(table)), json!({"generations": 1})));
    (server.ended(&experiment), server.model_of(&experiment))
}

#[track_caller]
fn assert_noted(answer: &Value, words: &str) {
    assert!(answer["notes"].to_string().contains(words), "{} lacks {words}", answer["notes"]);
}

#[track_caller]
fn assert_sound(answer: &Value) {
    for prediction in answer["predictions"].as_array().unwrap() {
        let shares = prediction["probabilities"].as_object().unwrap().values().map(|share| share.as_f64().unwrap());
        assert!((shares.sum::<f64>() - 1.0).abs() < 1e-5, "{prediction}");
    }
}

#[test]
fn a_row_scores_the_same_in_any_company_order_or_spelling() {
    let server = Server::start();
    let (_, model) = train(&server, &plain_table());
    let score = |body: &str| server.predict(&model, body).answer(200);
    let alone = score("x,grade,size\n3.5,c,1\n")["predictions"][0].clone();
    assert_eq!(alone["label"], "yes");

    let batch = score("size;extra;grade;x\n2;0;a;1,5\n1;0;c;3,5\n");
    assert_eq!(batch["predictions"][1], alone);
    assert_noted(&batch, "`a`");
    for size in ["1", "1.0", "\"1\""] {
        assert_eq!(
            score(&format!(r#"{{"rows": [{{"x": 3.5, "grade": "c", "size": {size}}}]}}"#))["predictions"][0],
            alone
        );
    }
    server.predict(&model, "x,size\n3.5,1\n").problem(422, "`grade`");
}

#[test]
fn nulls_unknown_levels_and_infinities_all_take_the_route_of_a_gap() {
    let server = Server::start();
    let (_, model) = train(&server, &format!("{}inf,b,1,no\n1e39,c,2,yes\n", plain_table()));
    let answer = server.predict(&model, "x,grade,size\n,,1\ninf,new,1\n-1e39,NA,1\n1e29,b,1\n").answer(200);
    assert_sound(&answer);
    assert_eq!([&answer["predictions"][1], &answer["predictions"][2]], [&answer["predictions"][0]; 2]);

    let (_, gapless) = train(&server, &plain_table());
    let answer =
        server.predict(&gapless, r#"[{"x": null, "grade": null, "size": 1}, {"grade": "b", "size": 1}]"#).answer(200);
    assert_sound(&answer);
    assert_ne!(answer["predictions"][0], answer["predictions"][1], "a null is not the first level");
}

#[test]
fn labels_come_back_as_uploaded() {
    let server = Server::start();
    for classes in [["false", "true"], ["-1", "1"], ["01", "02"]] {
        let (_, model) = train(&server, &table(|row| classes[row % 2]));
        let body = "x,grade,size\n0.5,b,1\n";
        assert_eq!(server.predict(&model, body).answer(200)["classes"], json!(classes));
        let sheet = server.predict(&model, body).header("accept", "text/csv").expect(200).text().unwrap();
        assert!(sheet.lines().nth(1).unwrap().starts_with(&format!("{},", classes[0])), "{sheet}");
    }
}

#[test]
fn spellings_of_a_class_are_one_and_an_empty_label_is_none() {
    let server = Server::start();
    let (experiment, model) = train(&server, &table(|row| ["no", "Yes", "no", "yes", "", " yes"][row % 6]));
    assert_eq!(server.get(&model).answer(200)["classes"], json!(["no", "yes"]));
    assert_noted(&experiment, "`Yes`");
    assert_noted(&experiment, "10 rows");
}

#[test]
fn a_class_of_one_or_two_rows_is_kept_and_named() {
    let server = Server::start();
    for rare in [1, 2] {
        let (experiment, model) =
            train(&server, &table(|row| if row < rare { "seldom" } else { ["no", "yes"][row % 2] }));
        assert_eq!(server.get(&model).answer(200)["classes"], json!(["no", "seldom", "yes"]));
        assert_noted(&experiment, "seldom");
    }
}

#[test]
fn odd_names_and_a_nearly_empty_column_train_and_predict() {
    let server = Server::start();
    let rows: String = (0..40)
        .map(|row| format!("{},{},{},{},{}\n", row % 2, row % 3, row % 5, if row == 7 { "1" } else { "" }, row % 2))
        .collect();
    let (_, model) = train(&server, &format!("a:b,\"dose, mg\",x[0],возраст,Class\n{rows}"));
    let row = json!({"a:b": 1, "dose, mg": 0, "x[0]": 2, "возраст": null});
    assert_eq!(server.predict(&model, &row.to_string()).answer(200)["predictions"][0]["label"], "1");
    server.predict(&model, "other\n1\n").problem(422, "`a:b`, `dose, mg`, `x[0]`, `возраст`");
}

#[test]
fn a_repeated_name_and_a_target_with_no_classes_are_refused_before_anything_queues() {
    let server = Server::start();
    server.post("/v1/datasets").body("a,a,y\n1,2,3\n").problem(422, "`a`");
    for (step, cause) in [(0, "only one value"), (7, "nearly every row")] {
        let rows: String = (0..40).map(|row| format!("{},{}\n", row % 3, row * step)).collect();
        server.post("/v1/experiments").json(&quick(&server.upload(&format!("x,Class\n{rows}")))).problem(422, cause);
    }
    assert!(server.list("/v1/experiments", 10).is_empty());
}

#[test]
fn the_gap_spellings_of_an_upload_also_apply_to_predictions() {
    let server = Server::start();
    let dataset = server.post("/v1/datasets?missing=-999").body(plain_table()).answer(201);
    let model = server.model_of(&server.submit(&quick(&text(&dataset["id"]))));
    let answer = server.predict(&model, "x,grade,size\n-999,c,1\n,c,1\n").answer(200);
    assert_eq!(answer["predictions"][0], answer["predictions"][1]);
}
