//! Times the reader. `FILE` profiles the file once; `FILE TARGET` times a read for training and for one JSON row.
//! `compare.py` makes a large file and runs this beside pandas.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use menagerie::data::{Limits, ReadOptions, Result, Source, profile, read_as, read_labelled};
use menagerie::features::Encoder;
use serde_json::{Map, json};

/// The binary's own, so that time and memory are the product's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const REQUESTS: u32 = 2_000;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match &arguments[..] {
        [file] => time_profile(Source::Path(Path::new(file))),
        [file, target] => time_model(Source::Path(Path::new(file)), target),
        _ => {
            eprintln!("usage: cargo bench --bench reading -- FILE [TARGET]");
            Ok(())
        }
    }
}

fn time_profile(source: Source) -> Result<()> {
    let start = Instant::now();
    let profile = profile(source, &ReadOptions::default(), &Limits::default())?;
    println!("{}", json!({"seconds": start.elapsed().as_secs_f64(), "rows": profile.rows}));
    Ok(())
}

fn time_model(source: Source, target: &str) -> Result<()> {
    let (options, limits) = (ReadOptions::default(), Limits::default());
    let start = Instant::now();
    let labelled = read_labelled(source, &options, &limits, target, &BTreeMap::new())?;
    let encoder = Encoder::fit(&labelled.table, &[]);
    black_box(encoder.encode(&labelled.table));
    let training_ms = start.elapsed().as_secs_f64() * 1e3;

    let profile = profile(source, &options, &limits)?;
    let row: Map<_, _> =
        profile.columns.into_iter().map(|column| column.name).zip(profile.preview[0].clone()).collect();
    let body = json!({"rows": [row]}).to_string();
    let start = Instant::now();
    for _ in 0..REQUESTS {
        black_box(encoder.encode(&read_as(Source::Bytes(body.as_bytes()), &options, &limits, encoder.schema())?));
    }
    let row_us = (start.elapsed() / REQUESTS).as_secs_f64() * 1e6;
    println!("{}", json!({"training_ms": training_ms, "row_us": row_us}));
    Ok(())
}
