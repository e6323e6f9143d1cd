//! The kind that each sort of column gets, and its profile.

use super::*;

fn kind_of(name: &str, cell: impl Fn(usize) -> String) -> Kind {
    read(file_of(name, (0..200).map(cell))).columns[0].kind
}

/// Different for each row, and in no order.
fn scattered(row: usize) -> usize {
    row * 7919 % 100_003
}

#[test]
fn identifiers_are_told_from_measurements_and_categories() {
    assert_eq!(kind_of("n", |row| (row + 1).to_string()), Kind::Identifier);
    assert_eq!(kind_of("PatientId", |row| scattered(row).to_string()), Kind::Identifier);
    assert_eq!(kind_of("code", |row| format!("P{}", scattered(row))), Kind::Identifier);
    assert_eq!(kind_of("income", |row| (scattered(row) + 20_000).to_string()), Kind::Numeric);
    assert_eq!(kind_of("body mass index", |row| format!("{row}.5")), Kind::Numeric);
    assert_eq!(kind_of("MGR_ID", |row| format!("c{}", row % 70)), Kind::Categorical);
    assert_eq!(kind_of("store_id", |row| (row % 7).to_string()), Kind::Categorical);
    assert_eq!(kind_of("postcode", |row| format!("{:05}", row % 30 * 700)), Kind::Categorical);
    assert_eq!(kind_of("hour", |row| format!("{:02}", row % 24)), Kind::Numeric);
}

#[test]
fn free_text_is_told_from_long_levels() {
    assert_eq!(kind_of("remark", |row| format!("seen again after {row} days")), Kind::Text);
    assert_eq!(kind_of("answer", |row| format!("neither agree nor disagree with part {}", row % 5)), Kind::Categorical);
}

#[test]
fn a_numeric_column_with_strays_stays_numeric_and_a_note_locates_them() {
    let cell = |row: usize| match row {
        3 => "<0.1".to_owned(),
        8 => "see note".to_owned(),
        _ => format!("{}.5", row % 9),
    };
    let profile = read(file_of("dose", (0..40).map(cell)));
    assert_eq!((profile.columns[0].kind, profile.columns[0].missing), (Kind::Numeric, 2));
    assert_mentions(&profile.notes[0], &["`dose`", "2 cells", "`<0.1` in row 4", "`see note` in row 9"]);
    assert_eq!(kind_of("children", |row| ["0", "1", "2", "3+"][row % 4].to_owned()), Kind::Categorical);
}

#[test]
fn chosen_kinds_override_and_unknown_names_are_refused() {
    let file = file_of("n", 1..=30);
    let with = |name: &str, kind| {
        let kinds = BTreeMap::from([(name.to_owned(), kind)]);
        read_labelled(Source::Bytes(file.as_bytes()), &ReadOptions::default(), &Limits::default(), "y", &kinds)
    };
    assert_eq!(
        *with("n", Kind::Numeric).unwrap().table.columns()[0].values(),
        Values::Numbers((1..=30).map(f64::from).collect())
    );
    assert_eq!(with("n", Kind::Categorical).unwrap().table.columns()[0].levels()[8..11], ["9", "10", "11"]);
    assert_mentions(&with("m", Kind::Text).unwrap_err().to_string(), &["no column `m`"]);
}

#[test]
fn a_profile_gives_the_spread_of_each_column() {
    let profile = read("x,colour\n0,red\n1,blue\n1,Red\n9,red\n,\n,blue\n");
    let expected = json!([
        {"name": "x", "kind": "numeric", "missing": 1, "distinct": 3, "min": 0, "max": 9, "histogram": [
            {"from": 0.0, "to": 3.0, "count": 3}, {"from": 3.0, "to": 6.0, "count": 0}, {"from": 6.0, "to": 9.0, "count": 1}]},
        {"name": "colour", "kind": "categorical", "missing": 0, "distinct": 2, "top_levels": [
            {"level": "red", "count": 3}, {"level": "blue", "count": 2}]},
    ]);
    assert_eq!(json!(profile.columns), expected);
}

#[test]
fn a_large_count_of_distinct_numbers_is_close() {
    let estimate = crate::data::typing::count_distinct((0..600_000).map(|key| key % 300_000), 600_000);
    assert!(estimate.abs_diff(300_000) < 1_500, "{estimate}");
}
