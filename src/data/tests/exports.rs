//! Exports that look like something they are not.

use super::*;

#[test]
fn points_in_a_semicolon_file_may_be_thousands() {
    assert_mentions(&refusal("preis;y\n300 €;a\n2.050 €;b\n"), &["preis", "decimal"]);
}

#[test]
fn a_dated_title_as_wide_as_the_table_is_not_its_header() {
    let profile = read("Exported,2024-01-05\nx,y\n1,a\n2,b\n3,a\n4,b\n");
    assert_eq!((names(&profile), profile.rows), (vec!["x", "y"], 4));
}

#[test]
fn nobody_is_born_in_the_future() {
    let profile = read(file_of("dob", ["1/13/65", "2/20/85"]));
    assert_eq!(first_column(&profile), json!(["1965-01-13", "1985-02-20"]));
}

#[test]
fn grades_are_not_negative_and_padded_codes_stay_apart() {
    assert_eq!(read(file_of("grade", ["1-", "2-", "2+", "1-", "2-", "3-"])).columns[0].kind, Kind::Categorical);
    assert_eq!(read(file_of("icd", ["038.9", "38.9", "V10", "E88"].repeat(3))).columns[0].distinct, 4);
}

#[test]
fn a_total_to_date_is_a_number() {
    assert_eq!(read(file_of("spend_to_date", [42_000, 45_100, 39_950, 44_000])).columns[0].kind, Kind::Numeric);
}

#[test]
fn rows_that_r_filtered_keep_their_unnamed_numbers() {
    assert_eq!(read("\"x\",\"y\"\n\"1\",4.5,\"a\"\n\"3\",2.5,\"b\"\n\"7\",1.5,\"a\"\n").rows, 3);
}

#[test]
fn a_wrapped_answer_of_an_api_is_not_one_row() {
    assert_mentions(&refusal(r#"{"data": [{"x": 1}, {"x": 2}], "count": 2}"#), &["count"]);
}

#[test]
fn a_first_row_of_words_that_recur_is_queried() {
    let profile = read("red,small,yes\nblue,large,no\ngreen,medium,yes\nblue,large,no\n");
    assert_mentions(&profile.notes.concat(), &["header="]);
}
