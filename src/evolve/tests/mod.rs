//! Whole searches on small generated tables.

mod explanations;
mod front;
mod honesty;
mod latency;
mod loop_rules;
mod recovery;
mod settings;
mod variants;

use std::time::Instant;

use rand::RngExt;
use serde_json::{Value, json};

use super::*;
use crate::compute::{Seed, Stop, TrainingPool};
use crate::data::{self, Limits, ReadOptions, Source};
use crate::model::{Model, Predictions};

/// `y` follows `a`, `b` and `colour`. `twin` repeats `a`, `sparse` is mostly empty, and `noise` is noise.
fn table(rows: usize, classes: usize, seed: u64) -> String {
    let mut random = Seed(seed).generator();
    let row = |_| {
        let [a, b, noise, luck]: [f64; 4] = random.random();
        let colour = random.random_range(0..3);
        let level = (a + b + colour as f64 / 4.0 + luck / 2.0) / 3.0;
        let class = (((level - 0.5) * 2.0 + 0.4) * classes as f64).clamp(0.0, classes as f64 - 1.0) as usize;
        let sparse = if noise < 0.2 { format!("{luck:.2}") } else { String::new() };
        format!("{a:.3},{b:.3},{},{noise:.3},{:.3},{sparse},c{class}\n", ["red", "green", "blue"][colour], 2.0 * a)
    };
    format!("a,b,colour,noise,twin,sparse,y\n{}", (0..rows).map(row).collect::<String>())
}

fn resolve(csv: &str, settings: Value) -> Result<Params, SettingsError> {
    let profile = data::profile(Source::Bytes(csv.as_bytes()), &ReadOptions::default(), &Limits::default()).unwrap();
    let mut request = json!({"dataset_id": "d", "target": "y"}).as_object().unwrap().clone();
    request.extend(settings.as_object().unwrap().clone());
    Params::resolve(request, &profile)
}

fn labelled(csv: &str) -> data::Labelled {
    labelled_for(csv, &resolve(csv, json!({})).unwrap())
}

fn labelled_for(csv: &str, params: &Params) -> data::Labelled {
    data::read_labelled(
        Source::Bytes(csv.as_bytes()),
        &ReadOptions::default(),
        &Limits::default(),
        "y",
        &params.kinds(),
    )
    .unwrap()
}

fn start(csv: &str, settings: Value, threads: usize, stop: &Stop) -> Search {
    let run = Run { pool: TrainingPool::new(Some(threads)).unwrap(), stop: stop.clone(), started: Instant::now() };
    let params = resolve(csv, settings).unwrap();
    Search::new(labelled_for(csv, &params), params, run).unwrap()
}

fn run_on(csv: &str, settings: Value, threads: usize) -> (Vec<Generation>, Outcome) {
    let mut search = start(csv, settings, threads, &Stop::default());
    let history = std::iter::from_fn(|| search.step().unwrap()).collect();
    (history, search.finish().unwrap())
}

/// A short search without a time limit, of quick learners unless `settings` names others.
fn run(csv: &str, settings: Value) -> (Vec<Generation>, Outcome) {
    run_on(csv, short(settings), 2)
}

fn short(settings: Value) -> Value {
    let mut short = json!({"time_limit_s": null, "generations": 3, "population_size": 8, "folds": 3, "max_fit_ms": 2});
    short.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    short
}

/// By way of the model file.
fn predict(model: &Model, csv: &str) -> Predictions {
    let model = Model::from_bytes(&model.to_bytes()).unwrap();
    model.predict(
        &data::read_as(Source::Bytes(csv.as_bytes()), &ReadOptions::default(), &Limits::default(), model.schema())
            .unwrap(),
    )
}

fn accuracy_on_new_rows(model: &Model) -> f64 {
    let csv = table(600, model.classes().len(), 99);
    let hits = predict(model, &csv).labels.into_iter().zip(labelled(&csv).labels).filter(|(a, b)| a == b);
    hits.count() as f64 / 600.0
}
