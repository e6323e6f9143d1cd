//! Numbers, dates and gaps in their many spellings.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::data::cell::{Decimal, Number};

#[test]
fn numbers_are_read_as_people_write_them() {
    for (cell, value) in [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u{A0}234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567.5", 1234567.5),
        ("-$1,200.50", -1200.5),
        ("$-3.5", -3.5),
        ("12,5 €", 12.5),
        ("CHF 7.25", 7.25),
        ("(4.5)", -4.5),
        ("4.5-", -4.5),
        ("−4.5", -4.5),
        ("１２.５", 12.5),
        ("12.5 %", 0.125),
        ("+.5", 0.5),
        ("1.5E-3", 0.0015),
        ("1,5e-3", 0.0015),
        ("1.250000000000000000e+00", 1.25),
    ] {
        assert_eq!(first_column(&read(file_of("x", [cell]))), json!([value]), "{cell}");
    }
    for cell in ["1,2,3", "12 34", "1.2.3", "5 kg", "--1", "1e", "EUR12", "-", "1-2"] {
        assert_eq!(Number::parse(cell), None, "{cell}");
    }
}

#[test]
fn a_doubtful_mark_is_settled_by_other_cells_or_refused() {
    assert_eq!(first_column(&read("x;z\n1.230;a\n12,5;b\n")), json!([1230, 12.5]));
    assert_eq!(first_column(&read("x;z\n1,230;0,5\n2,000;0,25\n")), json!([1.23, 2]));
    assert_eq!(first_column(&read("x;z\n1,230;0.5\n2,000;0.25\n")), json!([1230, 2000]));
    assert_eq!(first_column(&read("x,z\n\"1,230\",a\n900,b\n")), json!([1230, 900]));
    assert_eq!(first_column(&read(r#"[{"x": 1.234}, {"x": "12,5"}]"#)), json!([1.234, 12.5]));
    let doubtful = "x;z\n5;a\n1,230;b\n";
    assert_mentions(&refusal(doubtful), &["`x`", "`1,230`", "row 2", "decimal"]);
    assert_eq!(first_column(&read_with(doubtful, json!({"decimal": "comma"})).unwrap()), json!([5, 1.23]));
}

#[test]
fn one_mistyped_comma_does_not_multiply_a_column() {
    let cells = std::iter::repeat_n("1.234", 200).chain(["1,5"]);
    assert_eq!(read(file_of("x", cells)).columns[0].max, Some(json!(1.5)));
}

#[test]
fn dates_are_read_as_people_write_them() {
    let days = [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31-Jan-24",
        "Wed, January 31st, 2024",
        "2024年1月31日",
    ];
    let moments = ["2024-01-31T14:05:00Z", "2024-01-31 16:05:00+02:00", "1/31/2024 2:05 PM", "31.01.2024 14:05:00.000"];
    for (cells, read_as) in [(&days[..], "2024-01-31"), (&moments[..], "2024-01-31T14:05:00")] {
        for cell in cells {
            assert_eq!(first_column(&read(file_of("x", [cell]))), json!([read_as]), "{cell}");
        }
    }
    assert_eq!(first_column(&read(file_of("visit date", [45322, 20240131]))), json!(["2024-01-31", "2024-01-31"]));
    assert_eq!(first_column(&read(file_of("x", ["9:30", "2:05 pm"]))), json!(["09:30:00", "14:05:00"]));
    assert_eq!(read(file_of("x", ["1:16", "1:32", "1:16", "1:32", "1:64"])).columns[0].kind, Kind::Categorical);
    for cell in ["2024-02-30", "1.2.10", "10-20"] {
        assert_eq!(read(file_of("x", [cell])).columns[0].kind, Kind::Categorical, "{cell}");
    }
}

#[test]
fn day_and_month_are_settled_by_other_cells_or_refused() {
    assert_eq!(read(file_of("x", ["01/02/2024", "13/02/2024"])).preview[0][0], "2024-02-01");
    assert_eq!(read(file_of("x", ["01/02/2024", "02/13/2024"])).preview[0][0], "2024-01-02");
    assert_mentions(&refusal(file_of("x", ["01/02/2024", "13/02/2024", "02/13/2024"])), &["date_order"]);
    let doubtful = file_of("visit", ["01/02/2024", "03/04/2024"]);
    assert_mentions(&refusal(&doubtful), &["`visit`", "`01/02/2024`", "date_order"]);
    assert_eq!(read_with(&doubtful, json!({"date_order": "month_first"})).unwrap().preview[1][0], "2024-03-04");
}

#[test]
fn gaps_are_gaps_in_every_column_and_none_is_a_level() {
    let file = file_of("x", ["NA", "?", "NULL", "#N/A", " ", "None", "red"]);
    let profile = read(&file);
    assert_eq!(first_column(&profile), json!([null, null, null, null, null, "None", "red"]));
    assert_mentions(&profile.notes[0], &["4 cells", "`#N/A`", "missing"]);
    let chosen = read_with(&file, json!({"missing": "none,?"})).unwrap();
    assert_eq!(first_column(&chosen), json!(["NA", null, "NULL", "#N/A", null, null, "red"]));
    let coded = read_with(file_of("x", ["-999", "-999.0", "4"]), json!({"missing": "-999"})).unwrap();
    assert_eq!(first_column(&coded), json!([null, null, 4]));
}

#[test]
fn infinite_and_huge_numbers_are_gaps_with_a_note() {
    let profile = read(file_of("x", ["inf", "1e39", "-Infinity", "2"]));
    assert_eq!(first_column(&profile), json!([null, null, null, 2]));
    assert_mentions(&profile.notes[0], &["3 cells", "`inf` in row 1"]);
}

#[test]
fn written_csv_cannot_hold_a_formula() {
    for text in ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", " =1", "\tx", "-inf"] {
        assert_eq!(spreadsheet_safe(text), format!("'{text}"));
    }
    for text in ["-1", "+1", "-0.5", "-1e-3", "-", "a=b", ""] {
        assert_eq!(spreadsheet_safe(text), text);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_packed_decimal_keeps_its_spelling_and_agrees_with_the_general_parser(text in "-?[0-9]{1,21}([.,][0-9]{0,5})?") {
        if let Some(decimal) = Decimal::parse(text.as_bytes()) {
            let (packed, general) = (decimal.number(), Number::parse(&text).unwrap());
            let expected: f64 = text.replace(',', ".").parse().unwrap();
            prop_assert_eq!(decimal.to_string(), text);
            prop_assert_eq!((packed.form, general.written), (general.form, expected));
            prop_assert!((packed.written - expected).abs() <= expected.abs() * 1e-15);
        }
    }
}
