//! Uses Menagerie as a library: evolves a model for the biopsies, saves and loads it, and scores a new row.
//!
//! `cargo run --release --example train`

use std::error::Error;
use std::time::Instant;

use menagerie::compute::{Stop, TrainingPool};
use menagerie::data::{self, Limits, ReadOptions, Source};
use menagerie::evolve::{Params, Run, Search};
use menagerie::model::Model;
use serde_json::json;

/// `Source::Path` reads a file instead.
const TABLE: Source = Source::Bytes(include_bytes!("breast-cancer.csv"));
const NEW_ROW: Source = Source::Bytes(include_bytes!("biopsy.json"));

fn main() -> Result<(), Box<dyn Error>> {
    let (options, limits) = (ReadOptions::default(), Limits::default());

    // The settings are those of the API, and are checked against the table's profile.
    let settings = json!({"dataset_id": "biopsies", "target": "Class", "time_limit_s": 2});
    let params = Params::resolve(serde_json::from_value(settings)?, &data::profile(TABLE, &options, &limits)?)?;
    let table = data::read_labelled(TABLE, &options, &limits, &params.target, &params.kinds())?;

    // Each step is one generation. Leaving the loop early keeps the best so far.
    let run = Run { pool: TrainingPool::new(None)?, stop: Stop::default(), started: Instant::now() };
    let mut search = Search::new(table, params, run)?;
    while let Some(generation) = search.step()? {
        println!("generation {}: best fitness {:.4}", generation.generation, generation.best_ever);
    }
    let file: Vec<u8> = search.finish()?.model.to_bytes();

    // The same bytes work with `menagerie predict` and import into a server.
    let model = Model::from_bytes(&file)?;
    let auc = model.summary().evaluation.metrics["auc"];
    println!("AUC {:.3} (95% interval {:.3} to {:.3})", auc.value, auc.low, auc.high);

    let predictions = model.predict(&data::read_as(NEW_ROW, &options, &limits, model.schema())?);
    let label = predictions.labels[0] as usize;
    println!(
        "The new biopsy is {} with probability {:.3}",
        model.classes()[label],
        predictions.probabilities.get(0, label)
    );
    Ok(())
}
