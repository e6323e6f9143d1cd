//! The encoder on tables read from text.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::data::{Limits, ReadOptions, Source, read_as, read_labelled};

fn training_file() -> String {
    let row = |row: usize| {
        let (mood, ticked) = (["calm", "sore"][row % 2], if row == 5 { "1" } else { "" });
        format!(
            "{row},{},{},2024-01-{:02},feels {mood} after w{row},7,,{ticked},{},{}\n",
            row % 7,
            ["b", "c"][row % 2],
            row % 28 + 1,
            row % 3,
            row % 2
        )
    };
    format!("id,dose,grade,day,remark,site,empty,ticked,leak,y\n{}", (0..40).map(row).collect::<String>())
}

fn fitted() -> (Table, Encoder) {
    let file = training_file();
    let read = read_labelled(
        Source::Bytes(file.as_bytes()),
        &ReadOptions::default(),
        &Limits::default(),
        "y",
        &BTreeMap::new(),
    );
    let table = read.unwrap().table;
    let encoder = Encoder::fit(&table, &["leak".to_owned()]);
    (table, encoder)
}

fn encode(encoder: &Encoder, file: &str) -> Frame {
    encoder.encode(
        &read_as(Source::Bytes(file.as_bytes()), &ReadOptions::default(), &Limits::default(), encoder.schema())
            .unwrap(),
    )
}

fn bits(frame: &Frame) -> Vec<u32> {
    frame.features().iter().flat_map(|feature| feature.values()).map(|value| value.to_bits()).collect()
}

#[test]
fn each_kind_of_column_gives_its_features() {
    let (_, encoder) = fitted();
    let frame = encode(
        &encoder,
        r#"{"dose": 2.5, "grade": "c", "day": "2020-01-03", "remark": "Very SORE, very.", "ticked": null}"#,
    );
    let features = encoder.origins().iter().zip(frame.features());
    let named: serde_json::Map<_, _> =
        features.map(|(origin, feature)| (origin.name.clone(), json!(feature.values()[0]))).collect();
    let expected = json!({
        "dose": 2.5, "grade": 1.0, "day: time": 2.0, "day: day of month": 3.0, "day: weekday": 5.0,
        "remark: word count": 3.0, "remark: has \"calm\"": 0.0, "remark: has \"sore\"": 1.0, "ticked": null,
    });
    assert_eq!(json!(named), expected);
    assert_eq!(frame.kinds()[1], FeatureKind::Categorical { levels: 2 });
    assert!(encoder.origins().iter().map(|origin| origin.kind).eq(frame.kinds()));
}

#[test]
fn notes_name_the_columns_left_out() {
    assert_eq!(
        fitted().1.notes(),
        ["Columns left out as identifiers: `id`.", "Columns left out as empty or constant: `site`, `empty`."]
    );
}

#[test]
fn a_stored_encoder_gives_the_training_file_its_training_features() {
    let (table, encoder) = fitted();
    let loaded: Encoder = rmp_serde::from_slice(&rmp_serde::to_vec_named(&encoder).unwrap()).unwrap();
    assert!(loaded.check());
    assert_eq!(bits(&encode(&loaded, &training_file())), bits(&encoder.encode(&table)));
}

#[test]
fn an_encoder_whose_parts_disagree_fails_its_check() {
    for (pointer, value) in [
        ("/recipes", json!([])),
        ("/recipes/0", json!("category")),
        ("/recipes/3/words/words", json!(["sore", "calm"])),
        ("/schema/columns/1/name", json!("dose")),
        ("/schema/file/positions", json!({"width": 2, "target": 2})),
    ] {
        let mut stored = json!(fitted().1);
        *stored.pointer_mut(pointer).unwrap() = value;
        assert!(!serde_json::from_value::<Encoder>(stored).unwrap().check(), "{pointer}");
    }
}
