//! The short way of reading JSON rows gives what the usual way does, or gives up.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::blocks::rows_of;
use super::*;
use crate::data::plain;

const TRAINING: &str = "dose,grade,y\n1.5,b,no\n20.25,very High,yes\n3,7,no\n4,2.5,no\n5,true,yes\n6,b,no\n";

const DOSES: &[&str] =
    &["1", "-0.0", "1.234", "2.5e-7", "1e-05", "0.12345678901234567890", "null", r#"" 2,5""#, r#""""#];
const GRADES: &[&str] = &[r#""b""#, r#""\u0042 ""#, r#""Very  high""#, "7", "7.0", "25e-1", r#""07""#, "true", "null"];
const ODD_NAMES: &[&str] = &["dose", "grade", "Dose", " dose", "d\\u006fse", "other", "rows"];
const ODD_VALUES: &[&str] =
    &["1", "1e39", r#""1,234""#, r#""12%""#, r#""NA""#, r#""z""#, r#""b""#, "[1]", r#"{"a": 1}"#, "false", "01"];
const WRAPPINGS: &[(&str, &str)] = &[
    ("[", "]"),
    ("{\"rows\":[", "]}"),
    (" {\n\"rows\" : [ ", " ] }\r\n"),
    ("{\"rows\":[", "], \"more\": [1]}"),
    ("{\"rows\":[", "]} {}"),
    ("[", "]\u{c}"),
];

fn schema(training: &str) -> Schema {
    let table = labelled(training, "y").unwrap().table;
    table.schema(table.columns())
}

/// Mostly a plain row, in any order; sometimes with a member lost, or an odd one added, or both.
fn row() -> impl Strategy<Value = String> {
    let odd = prop::option::weighted(0.3, (select(ODD_NAMES), select(ODD_VALUES)));
    let members = (select(DOSES), select(GRADES), odd, 0..12usize).prop_map(|(dose, grade, odd, lost)| {
        let usual = [("dose", dose), ("grade", grade)].into_iter().enumerate().filter(|(place, _)| *place != lost);
        usual.map(|(_, member)| member).chain(odd).map(|(name, value)| format!("\"{name}\": {value}")).collect()
    });
    members.prop_shuffle().prop_map(|members: Vec<String>| format!("{{{}}}", members.join(", ")))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_read_the_short_way_has_the_same_values_and_no_note(
        rows in prop::collection::vec(row(), 0..4),
        (opening, closing) in select(WRAPPINGS),
        max_rows in 2..6usize,
    ) {
        let (schema, limits) = (schema(TRAINING), Limits { max_rows, ..Limits::default() });
        let json = format!("{opening}{}{closing}", rows.join(","));
        if let Some(short) = plain::read(json.as_bytes(), &limits, &schema, usize::MAX) {
            let usual = read_as(Source::Bytes(json.as_bytes()), &ReadOptions::default(), &limits, &schema).unwrap();
            prop_assert!(rows_of(&short).eq(rows_of(&usual)) && usual.notes().is_empty(), "{json}");
        }
    }
}

#[test]
fn ordinary_rows_are_read_the_short_way() {
    let (schema, limits) = (schema(TRAINING), Limits::default());
    for (dose, grade) in DOSES.iter().zip(GRADES) {
        let json = format!(r#"{{"rows": [{{"grade": {grade}, "id": 1, "dose": {dose}}}]}}"#);
        assert!(plain::read(json.as_bytes(), &limits, &schema, 1).is_some(), "{json}");
    }
}

#[test]
fn a_bare_number_for_a_percentage_is_left_to_the_usual_way() {
    let schema = schema(&file_of("share", ["12%", "50%", "7%"]));
    assert!(plain::read(br#"[{"share": 12}]"#, &Limits::default(), &schema, 1).is_none());
}
