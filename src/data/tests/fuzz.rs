//! A seeded mutation fuzzer over every format and every parser of cells. It takes a moment as a test;
//! `MENAGERIE_FUZZ_SECONDS` makes it run for that long.

use std::io::{Cursor, Read};
use std::time::Instant;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::formats::ARFF;
use super::*;
use crate::compute::{Generator, Seed};

const QUICK_CASES: u64 = 3_000;
const TEXTS: [&str; 6] = [
    "id,x,when,city,y\n1,1.5,2024-01-31T08:30:00+02:00,Zürich,a\n2,\"1,234.5\",31 Jan 2024,\"b,\"\"c\",b\n3,(4)%,1/31/24 2:05 PM,NA,a\n",
    "Title\r\n\r\nx;when;y\r\nmg;;\r\n1.234,5 €;31.01.2024;a\r\n−2,5e3;01.02.24;b\r\n007;45322;a\r\nTotal;;\r\n",
    "1.5 2 a\n3.5 ? b\n2.5 1 a\n",
    "{\"rows\": [{\"x\": 1.5e3, \"n\": {\"a\": [1, \"]\"]}, \"y\": \"a\"}, {\"x\": null, \"y\": \"\\u00e9\"}, {\"y\": \"a\"}]}",
    "{\"x\": 1, \"y\": true}\n{\"x\": \"2024-01\", \"y\": false}\n{\"y\": true}\n",
    ARFF,
];
const PIECES: &str = "\" , ; \t | \n \r \r\n ' { } [ ] : \\ % . - / + e E ( ) $ € 年 １ − é \u{FEFF} \0 0 00 9 31 9999 \
    99999999999999999999 1e308 inf NA null T Z PM Jan @data sep= Total 1048576 XFD";

fn mutate(bytes: &mut Vec<u8>, random: &mut Generator) {
    for _ in 0..random.random_range(1..=5) {
        let start = random.random_range(0..=bytes.len());
        let range = start..bytes.len().min(start + random.random_range(0..12));
        let pieces: Vec<&str> = PIECES.split(' ').chain([" "]).collect();
        let piece = pieces.choose(random).unwrap().bytes();
        match random.random_range(0..16) {
            0..5 => drop(bytes.splice(start..start, piece)),
            5..7 => drop(bytes.splice(range, piece)),
            7..9 => drop(bytes.drain(range)),
            9..11 => drop(bytes.splice(start..start, bytes[range].repeat(random.random_range(1..30)))),
            11 => bytes.truncate(start),
            _ => overwrite(bytes, random),
        }
    }
}

fn overwrite(bytes: &mut [u8], random: &mut Generator) {
    if let Some(byte) = bytes.get_mut(random.random_range(0..=bytes.len())) {
        *byte = if random.random() { random.random() } else { *byte ^ (1 << random.random_range(0..7)) };
    }
}

/// Changes the sheet inside the archive, so that the checksums still hold.
fn mutated_workbook(random: &mut Generator) -> Vec<u8> {
    let mut archive = zip::ZipArchive::new(Cursor::new(WORKBOOK)).unwrap();
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).unwrap();
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        if !name.ends_with("sheet2.xml") {
            writer.raw_copy_file(part).unwrap();
            continue;
        }
        let mut sheet = Vec::new();
        part.read_to_end(&mut sheet).unwrap();
        if random.random() {
            mutate(&mut sheet, random)
        } else {
            overwrite(&mut sheet, random)
        }
        writer
            .start_file(
                name,
                zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
            )
            .unwrap();
        writer.write_all(&sheet).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A sound file and a damaged copy of it.
fn case(random: &mut Generator) -> (&'static [u8], Vec<u8>) {
    let text = TEXTS.choose(random).unwrap().as_bytes();
    let mut damaged = text.to_vec();
    mutate(&mut damaged, random);
    match random.random_range(0..1000) {
        0..100 => (WORKBOOK, mutated_workbook(random)),
        100..200 => {
            let mut damaged = PARQUET.to_vec();
            (0..random.random_range(1..4)).for_each(|_| overwrite(&mut damaged, random));
            (PARQUET, damaged)
        }
        200..220 => (text, gzip(&damaged)),
        // Long enough to be read in blocks.
        220 => (text, [&damaged[..], &damaged[damaged.len() / 2..].repeat(600_000 / (damaged.len() + 1))].concat()),
        _ => (text, damaged),
    }
}

fn exercise(sound: &[u8], damaged: &[u8], random: &mut Generator) {
    let settings = [
        json!({}),
        json!({}),
        json!({"header": false}),
        json!({"missing": "1,a", "decimal": "comma", "date_order": "dmy"}),
    ];
    let options = options(settings.choose(random).unwrap().clone());
    let limits = Limits { max_bytes: 1 << 22, max_cells: 1 << 20, ..Limits::default() };
    for training in [damaged, sound] {
        let Ok(profile) = profile(Source::Bytes(training), &options, &limits) else { continue };
        assert_eq!(serde_json::from_value::<Profile>(json!(profile)).unwrap().rows, profile.rows);
        let (Some(target), Some(other)) = (profile.columns.choose(random), profile.columns.choose(random)) else {
            continue;
        };
        let kind = *[other.kind, Kind::Numeric, Kind::Categorical, Kind::Datetime, Kind::Text].choose(random).unwrap();
        let kinds = BTreeMap::from([(other.name.clone(), kind)]);
        let Ok(Labelled { table, .. }) =
            read_labelled(Source::Bytes(training), &options, &limits, &target.name, &kinds)
        else {
            continue;
        };
        assert_sound(&table);
        let schema = table.schema(table.columns());
        assert!(schema.check());
        if let Ok(batch) = read_as(Source::Bytes(damaged), &options, &limits, &schema) {
            assert_sound(&batch);
        }
    }
}

fn assert_sound(table: &Table) {
    let within = |codes: &[u32], count| {
        codes.len() == table.rows() && codes.iter().all(|&code| code == NO_LEVEL || (code as usize) < count)
    };
    for column in table.columns() {
        assert!(match column.values() {
            Values::Numbers(values) | Values::Moments(values) =>
                values.len() == table.rows() && !values.iter().any(|value| value.is_infinite()),
            Values::Levels(codes) => within(codes, column.levels().len()),
            Values::Texts { codes, texts } => within(codes, texts.len()),
            Values::Unread => true,
        });
    }
}

#[test]
fn no_damaged_file_causes_a_panic_or_an_unsound_table() {
    let seconds: Option<u64> = std::env::var("MENAGERIE_FUZZ_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let start = Instant::now();
    let goes_on = |&index: &u64| seconds.map_or(index < QUICK_CASES, |seconds| start.elapsed().as_secs() < seconds);
    let run = |index: u64| {
        let mut random = Seed(6).at(index).generator();
        let (sound, damaged) = case(&mut random);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| exercise(sound, &damaged, &mut random)));
        assert!(outcome.is_ok(), "case {index}: {}", damaged[..damaged.len().min(2000)].escape_ascii());
    };
    println!("{} cases", (0..u64::MAX).take_while(goes_on).map(run).count());
}
