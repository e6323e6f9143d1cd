//! Every limit holds in every format.

use super::formats::ARFF;
use super::*;

fn refused(file: &[u8], limits: &Limits) -> DataError {
    profile(Source::Bytes(file), &ReadOptions::default(), limits).unwrap_err()
}

#[test]
fn each_limit_is_named_in_every_format() {
    let csv = "a,b,c\n1,2,Zürich\n3,4,x\n5,6,x\n";
    let json = r#"[{"a": 1, "b": 2, "c": "Zürich"}, {"a": 3}, {"a": 5}]"#;
    for (limits, flag) in [
        (Limits { max_bytes: 20, ..Limits::default() }, "--max-bytes"),
        (Limits { max_rows: 2, ..Limits::default() }, "--max-rows"),
        (Limits { max_columns: 2, ..Limits::default() }, "--max-columns"),
        (Limits { max_cells: 8, ..Limits::default() }, "--max-cells"),
        (Limits { max_cell_bytes: 6, ..Limits::default() }, "--max-cell-bytes"),
    ] {
        for file in [csv.as_bytes(), json.as_bytes(), ARFF.as_bytes(), WORKBOOK, PARQUET] {
            let error = refused(file, &limits);
            assert_mentions(&error.to_string(), &[flag]);
            assert_eq!(error.is_too_large(), flag != "--max-cell-bytes");
        }
    }
}

#[test]
fn bytes_are_counted_after_decompression() {
    let limits = Limits { max_bytes: WORKBOOK.len() as u64 + 1, ..Limits::default() };
    let csv = gzip(format!("x,y\n{}", "0,a\n".repeat(20_000)).as_bytes());
    let json = gzip("{\"x\": 0}\n".repeat(20_000).as_bytes());
    for file in [&csv[..], &json, WORKBOOK] {
        assert!(file.len() as u64 <= limits.max_bytes);
        assert!(refused(file, &limits).is_too_large());
    }
}

#[test]
fn a_quote_that_never_closes_is_stopped_at_the_cell_limit() {
    let file = format!("x,y\n{}2,\"b\n{}", "1,a\n".repeat(200), "1,a\n".repeat(300_000));
    assert_mentions(&refusal(file), &["line 202", "unclosed quote"]);
}

#[test]
fn deep_json_is_refused() {
    for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
        let file = format!("[{{\"x\": {}1{}}}]", open.repeat(100_000), close.repeat(100_000));
        assert_mentions(&refusal(file), &["row 1", "--max-json-depth"]);
    }
}
