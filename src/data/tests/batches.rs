//! Files read for prediction, by the schema of a training file.

use super::*;

const TRAINING: &str = "dose,grade,day,y\n1.5,b,31/01/2024,no\n20.25,c,01/02/2024,yes\n3,b,05/03/2024,no\n";

/// Reads by a schema that has been stored and loaded, as in a model file.
fn batch(training: &str, target: &str, file: &str) -> Result<Table> {
    let table = labelled(training, target).unwrap().table;
    let schema = rmp_serde::from_slice(&rmp_serde::to_vec_named(&table.schema(table.columns())).unwrap()).unwrap();
    read_as(Source::Bytes(file.as_bytes()), &ReadOptions::default(), &Limits::default(), &schema)
}

/// A gap is null.
fn values(table: &Table) -> Value {
    let shown = |column: &Column| match column.values() {
        Values::Numbers(values) | Values::Moments(values) => json!(values),
        Values::Levels(codes) => codes.iter().map(|&code| json!(column.levels().get(code as usize))).collect(),
        other => panic!("unexpected {other:?}"),
    };
    table.columns().iter().map(shown).collect()
}

#[test]
fn a_row_reads_the_same_in_every_form() {
    let february_first = 1_706_745_600.0;
    for file in [
        "dose,grade,day\n20.25,c,01/02/2024\n",
        "day,extra,extra,GRADE,dose\n2024-02-01,1,2,C,20.25\n",
        "dose;grade;day\n20,25;c;01.02.2024\n",
        "Report\ndose\tgrade\tday\n20.25\tc\t45323\n",
        r#"{"rows": [{"grade": "c", "extra": {"a": [1]}, "day": "01/02/2024", "dose": 20.25}]}"#,
        r#"[{"Dose": "20.25", "grade": " c", "day": 1706745600000}]"#,
        r#"{"dose": 2.025e1, "grade": "\u0063", "day": "1 Feb 2024"}"#,
    ] {
        assert_eq!(values(&batch(TRAINING, "y", file).unwrap()), json!([[20.25], ["c"], [february_first]]), "{file}");
    }
}

#[test]
fn an_unknown_level_is_a_gap_with_a_note_and_moves_no_other() {
    let table = batch(TRAINING, "y", "dose,grade,day\n1,a,\n1,c,\n").unwrap();
    assert_eq!(*table.columns()[1].values(), Values::Levels(vec![NO_LEVEL, 1]));
    assert_mentions(&table.notes()[0], &["`grade`", "`a`", "unknown"]);
}

#[test]
fn a_numbered_level_matches_however_it_is_spelled() {
    let training = file_of("x", ["1", "2", "many", "few"]);
    let table = batch(&training, "y", r#"[{"x": 1}, {"x": 1.0}, {"x": "1"}, {"x": "01"}, {"x": 2}]"#).unwrap();
    assert_eq!(values(&table), json!([["1", "1", "1", "1", "2"]]));
}

#[test]
fn a_column_absent_from_the_whole_batch_is_refused_by_name() {
    for file in ["dose,day\n1,\n", r#"[{"dose": 1, "day": null}]"#] {
        assert_mentions(&batch(TRAINING, "y", file).unwrap_err().to_string(), &["lacks: `grade`;"]);
    }
    let table = batch(TRAINING, "y", r#"[{}, {"dose": null, "grade": "b", "day": null}, {}]"#).unwrap();
    assert_eq!(values(&table)[1], json!([null, "b", null]));
}

#[test]
fn empty_rows_keep_later_rows_in_step() {
    assert_eq!(values(&batch(TRAINING, "y", "dose,grade,day\n1,b,\n,,\n2,c,\n").unwrap())[0], json!([1.0, null, 2.0]));
    let one_column = file_of("x", [1.5, 2.5, 4.0]);
    for file in ["x\n1\n\n2,5\n\n", "x\r\n1\r\n\r\n2.5\r\n", "x\n1\n\"\"\n2.5"] {
        assert_eq!(values(&batch(&one_column, "y", file).unwrap()), json!([[1.0, null, 2.5]]), "{file:?}");
    }
}

#[test]
fn a_batch_in_other_conventions_reads_rightly_or_is_refused() {
    let european = "x;y\n1,5;a\n2.000;b\n3;a\n";
    assert_eq!(values(&batch(european, "y", "x;z\n1.234;0\n").unwrap()), json!([[1234.0]]));
    assert_eq!(values(&batch(european, "y", "x,z\n1.234,0\n").unwrap()), json!([[1.234]]));
    assert_eq!(values(&batch(european, "y", r#"{"x": 1.234}"#).unwrap()), json!([[1.234]]));
    assert!(batch(&file_of("x", ["1,5", "2.000", "3"]), "y", "x,z\n1.234,0\n").is_err());
    for (file, cause) in [
        ("dose;grade;day\n1,234;b;\n", "set decimal"),
        ("dose,grade,day\n1.234,b,\n\"1,5\",b,\n", "set decimal"),
        ("dose,grade,day\n1,b,01/02/2024\n1,b,01/31/2024\n", "date_order"),
        ("dose,grade,day\nhigh,b,\n", "`dose` must hold numbers"),
        ("dose,grade,day\n12%,b,\n", "percent"),
    ] {
        assert_mentions(&batch(TRAINING, "y", file).unwrap_err().to_string(), &[cause]);
    }
}

#[test]
fn a_model_of_a_file_with_no_header_reads_it_with_or_without_the_target() {
    let training = "1.5,a,7\n2.5,b,8\n3.5,a,9\n";
    assert_eq!(values(&batch(training, "column_2", training).unwrap()), json!([[1.5, 2.5, 3.5], [7.0, 8.0, 9.0]]));
    for file in ["2.5,8\n", "column_3,column_1\n8,2.5\n"] {
        assert_eq!(values(&batch(training, "column_2", file).unwrap()), json!([[2.5], [8.0]]));
    }
    assert_mentions(&batch(training, "column_2", "1,2,3,4\n").unwrap_err().to_string(), &["3 columns", "has 4"]);
}

#[test]
fn a_percentage_above_a_hundred_does_not_hide_a_dropped_sign() {
    let training = "share,y\n20%,a\n149%,b\n35%,a\n";
    for file in ["share\n25\n", "share\n25%\n25\n"] {
        assert_mentions(&batch(training, "y", file).unwrap_err().to_string(), &["share", "percentages"]);
    }
}

#[test]
fn a_stray_word_in_the_first_row_to_predict_is_not_a_unit() {
    let table = batch("x,y\n1,a\n2,b\n3,a\n", "y", "x,note\nn.d.,\n1,\n2,\n3,\n4,\n").unwrap();
    assert_eq!(values(&table), json!([[null, 1.0, 2.0, 3.0, 4.0]]));
    let rows = |first| batch("a,b,y\n1,2,u\n3,4,v\n5,6,u\n", "y", &format!("a,b\n{first}\n1,2\n3,4\n")).unwrap().rows;
    assert_eq!(["-,-", "–,*", "years,mg", "cm,cm", "%,%"].map(rows), [3, 3, 2, 2, 2]);
}
