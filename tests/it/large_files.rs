//! Files of many blocks, by HTTP and by `menagerie predict`, and the columns that are kept.

use std::io::Write;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::server::{BINARY, BIOPSIES, BIOPSY, Expect, Server};

/// Enough for many blocks, and for the file and its answer to go to disk.
const TIMES: usize = 200;

/// The biopsies, `times` over, after a column `patient` that counts them.
fn numbered(times: usize) -> String {
    let (header, rows) = BIOPSIES.split_once('\n').unwrap();
    let rows = (0..times).flat_map(|_| rows.lines()).enumerate().map(|(index, row)| format!("{index:07},{row}\n"));
    format!("patient,{header}\n{}", rows.collect::<String>())
}

fn predict(server: &Server, model: &str, table: &str) -> Output {
    let model = server.get(&format!("{model}/file")).expect(200).bytes().unwrap();
    let files = [&model[..], table.as_bytes()].map(|bytes| {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        file
    });
    Command::new(BINARY)
        .args(["predict", "--keep", "patient"])
        .args(files.iter().map(|file| file.path()))
        .output()
        .unwrap()
}

#[test]
fn a_row_scores_the_same_in_any_block_and_keeps_its_id() {
    let server = Server::with(&["--body-memory-mb", "3"]);
    let (model, table) = (server.train(), numbered(TIMES));
    let as_csv = |query: &str, table: &str| {
        let request = server.post(&format!("{model}/predict{query}")).header("accept", "text/csv");
        request.body(table.to_owned()).expect(200).text().unwrap()
    };
    let (once, all) = (as_csv("", BIOPSIES), as_csv("?keep=patient", &table));
    let rows =
        once.lines().skip(1).cycle().take(699 * TIMES).enumerate().map(|(index, row)| format!("{index:07},{row}"));
    assert!(all.starts_with("patient,label,probability_") && all.lines().skip(1).eq(rows));
    assert!(predict(&server, &model, &table).stdout == all.as_bytes());

    let answer = server.predict(&model, &table).answer(200);
    assert_eq!(answer["predictions"].as_array().unwrap().len(), 699 * TIMES);
    assert_eq!(server.files_in("staging"), 0);
}

#[test]
fn an_error_in_the_last_row_gives_no_predictions() {
    let server = Server::start();
    let (model, table) = (server.train(), numbered(TIMES) + "1,2\n");
    let line = format!("line {}", 699 * TIMES + 2);
    server.predict(&model, &table).header("accept", "text/csv").problem(422, &line);
    let output = predict(&server, &model, &table);
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(String::from_utf8(output.stderr).unwrap().contains(&line));
}

#[test]
fn kept_text_stays_text() {
    let server = Server::start();
    let model = server.train();
    let lines: Vec<&str> = BIOPSIES.lines().take(3).collect();
    let table = format!("=id,label,{}\n=1+1,-1,{}\n\"a,\"\"b\",NA,{}\n", lines[0], lines[1], lines[2]);
    let request = || server.post(&format!("{model}/predict?keep=%3Did&keep=label")).body(table.clone());
    let sheet = request().header("accept", "text/csv").expect(200).text().unwrap();
    let starts = ["'=id,kept_label,label,", "'=1+1,-1,", "\"a,\"\"b\",NA,"];
    assert!(
        sheet.lines().count() == 3 && sheet.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{sheet}"
    );
    assert_eq!(request().answer(200)["predictions"][0]["kept"], json!({"=id": "=1+1", "label": "-1"}));
    server.post(&format!("{model}/predict?keep=patient")).body(table).problem(422, "`patient`");
}

#[test]
fn a_row_scores_the_same_alone_among_a_few_and_among_many() {
    let server = Server::start();
    let model = server.train();
    let row = serde_json::from_str::<Value>(BIOPSY).unwrap()["rows"][0].clone();
    let alone = server.predict(&model, BIOPSY).answer(200)["predictions"][0].clone();
    // An option makes the server read the rows as it does any file.
    for query in ["", "?decimal=point"] {
        for rows in [1, 5, 100, 1000] {
            let request = server.post(&format!("{model}/predict{query}")).json(&json!({"rows": vec![&row; rows]}));
            assert_eq!(request.answer(200)["predictions"], json!(vec![&alone; rows]), "{rows} {query}");
        }
    }
}

#[test]
fn rows_that_arrive_together_each_get_the_answer_that_they_get_alone() {
    let server = Server::start();
    let (model, (header, rows)) = (server.train(), BIOPSIES.split_once('\n').unwrap());
    let rows: Vec<&str> = rows.lines().collect();
    // From one to three rows each.
    let bodies: Vec<String> = (0..24).map(|at| format!("{header}\n{}", rows[7 * at..][..=at % 3].join("\n"))).collect();
    let answer = |body: &String| server.predict(&model, body).answer(200);
    let alone: Vec<Value> = bodies.iter().map(answer).collect();
    std::thread::scope(|scope| {
        for (body, alone) in bodies.iter().zip(&alone) {
            scope.spawn(move || (0..40).for_each(|_| assert_eq!(answer(body), *alone)));
        }
    });
}
