//! The formats besides CSV.

use super::*;

pub const ARFF: &str = "% A comment\n  that runs on\n@RELATION visits\n@attribute 'dose, mg' numeric\n\
    @attribute grade {2, 1}\n@attribute remark string\n@data\n1.234, 1, 'it\\'s, fine'\n?,2,\"b\" % why\n{0 4, 2 c}\n{1 1, 2 ?}, {5}\n";

#[test]
fn a_workbook_is_read_from_the_sheet_with_the_table() {
    let profile = read(WORKBOOK);
    assert_eq!(names(&profile), ["dose", "city", "day", "smoker"]);
    let rows = json!([
        [1.234, "Zürich", "2024-01-31", "TRUE"],
        [null, "Köln", "2023-12-01", "FALSE"],
        [2.5, "Zürich", null, "TRUE"]
    ]);
    assert_eq!(json!(profile.preview), rows);
    assert_mentions(&profile.notes[0], &["`Visits`", "`Staff`", "sheet"]);
    for sheet in ["staff", "3"] {
        assert_eq!(json!(read_with(WORKBOOK, json!({"sheet": sheet})).unwrap().preview), json!([["Ada", 36]]));
    }
    assert_mentions(&read_with(WORKBOOK, json!({"sheet": "Costs"})).unwrap_err().to_string(), &["`Costs`", "`Visits`"]);
}

#[test]
fn parquet_types_become_numbers_dates_and_levels() {
    let profile = read(PARQUET);
    assert_eq!(names(&profile), ["dose", "count", "price", "city", "day", "seen", "smoker", "body.kg"]);
    let rows = json!([
        [1.234, 4_000_000_000u32, -12.5, "Zürich", "2024-01-31", "2024-01-31T08:30:00", "true", 70],
        [null, 0, 0.05, null, "2023-12-01", "1965-06-01T23:59:59", "false", null],
        [null, 7, null, "Köln", null, "2024-02-01", null, null],
    ]);
    assert_eq!(json!(profile.preview), rows);
    assert_mentions(&profile.notes[0], &["lists", "tags"]);
    assert_mentions(&refusal(&PARQUET[..PARQUET.len() / 2]), &["Parquet"]);
}

#[test]
fn arff_is_read_dense_and_sparse() {
    let profile = read(ARFF);
    assert_eq!(names(&profile), ["dose, mg", "grade", "remark"]);
    assert_eq!(
        json!(profile.preview),
        json!([[1.234, "1", "it's, fine"], [null, "2", "b"], [4, "2", "c"], [0, "1", null]])
    );
    assert_mentions(&refusal(format!("{ARFF}1,2\n")), &["line 12", "2 cells"]);
}

#[test]
fn json_is_read_in_its_three_shapes() {
    let (first, second) = (r#"{"x": 1, "body": {"kg": 70.5}}"#, r#"{"ok": true, "x": null}"#);
    for file in [
        format!("{{\"rows\": [{first}, {second}]}}"),
        format!("\u{FEFF} [{first}, {second}]"),
        format!("{first}\r\n{second}\n"),
    ] {
        let profile = read(&file);
        assert_eq!(names(&profile), ["x", "body.kg", "ok"]);
        assert_eq!(json!(profile.preview), json!([[1, 70.5, null], [null, null, "true"]]));
    }
}

#[test]
fn json_of_another_shape_is_refused_with_its_cause() {
    assert_mentions(&refusal(r#"{"rows": [{"x": 1}], "treshold": 0.5}"#), &["`treshold`"]);
    assert_mentions(&refusal(r#"{"rows": [[1, 2]]}"#), &["a row such as"]);
    assert_mentions(&refusal(r#"{"x": {"0": 1, "1": 2}, "y": {"0": 3, "1": 4}}"#), &["records"]);
    assert_mentions(&refusal(r#"{"rows": []}"#), &["no rows"]);
    assert_mentions(&refusal(r#"[{"x": 1, "x": 2}]"#), &["row 1", "`x`"]);
    assert_mentions(&refusal("{\"x\": 1}\n{\"x\": NaN}\n"), &["line 2", "null"]);
}

#[test]
fn an_unknown_setting_is_refused() {
    assert!(serde_json::from_value::<ReadOptions>(json!({"seperator": ";"})).is_err());
    assert_eq!(options(json!({"delimiter": ";"})).delimiter, Some(Delimiter::Semicolon));
}

#[test]
fn only_a_file_that_cannot_be_opened_is_our_fault() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table");
    let open = || profile(Source::Path(&path), &ReadOptions::default(), &Limits::default());
    assert!(open().unwrap_err().is_io());
    std::fs::write(&path, b"\x1F\x8Bnot gzip at all").unwrap();
    assert!(!open().unwrap_err().is_io());
}
