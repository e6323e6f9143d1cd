//! The reader through its public functions, on files as people save them.

mod batches;
mod blocks;
mod cells;
mod dialects;
mod exports;
mod formats;
mod fuzz;
mod kinds;
mod labels;
mod limits;
mod plain;

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};

use super::*;

const WORKBOOK: &[u8] = include_bytes!("../../../tests/fixtures/visits.xlsx");
const PARQUET: &[u8] = include_bytes!("../../../tests/fixtures/visits.parquet");

fn options(settings: Value) -> ReadOptions {
    serde_json::from_value(settings).unwrap()
}

fn read_with(file: impl AsRef<[u8]>, settings: Value) -> Result<Profile> {
    profile(Source::Bytes(file.as_ref()), &options(settings), &Limits::default())
}

#[track_caller]
fn read(file: impl AsRef<[u8]>) -> Profile {
    read_with(file, json!({})).unwrap()
}

#[track_caller]
fn refusal(file: impl AsRef<[u8]>) -> String {
    read_with(file, json!({})).unwrap_err().to_string()
}

fn labelled(file: &str, target: &str) -> Result<Labelled> {
    read_labelled(Source::Bytes(file.as_bytes()), &ReadOptions::default(), &Limits::default(), target, &BTreeMap::new())
}

/// A CSV file with these cells in the column `name`, and classes in the column `y`.
fn file_of(name: &str, cells: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let rows = cells.into_iter().zip(["a", "b"].iter().cycle()).map(|(cell, class)| format!("\"{cell}\",{class}\n"));
    format!("{name},y\n{}", rows.collect::<String>())
}

fn names(profile: &Profile) -> Vec<&str> {
    profile.columns.iter().map(|column| column.name.as_str()).collect()
}

fn first_column(profile: &Profile) -> Value {
    profile.preview.iter().map(|row| row[0].clone()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
