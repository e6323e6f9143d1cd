//! Measures one recipe on one prepared dataset and prints the figures as JSON. `compare.py` runs
//! it as `learners FOLDER THREADS RECIPE`; `measure_peer.py` takes the same steps for a peer.
//! With `stops` in place of THREADS, it measures how soon the fit heeds a stop, and with
//! `learners FOLDER scoring RECIPE REPEATS THREADS...` how fast the model scores.

mod scoring;
mod stops;

use std::error::Error;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use cpu_time::ProcessTime;
use menagerie::compute::{Seed, Stop};
use menagerie::features::{Feature, FeatureKind, Frame, Inputs, Wiring};
use menagerie::learners::{Fitted, Predictor, Problem, Recipe};
use menagerie::metrics::Probabilities;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The binary's own, so that time and memory are the product's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MOST_RUNS: usize = 5;
const ENOUGH_SECONDS: f64 = 0.5;
const BATCH_ROWS: usize = 256;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Deserialize)]
struct Outline {
    classes: usize,
    levels: Vec<Option<u32>>,
}

#[derive(Serialize)]
struct Measurement {
    seconds: f64,
    predict_seconds: f64,
    cpu_seconds: f64,
    estimated_seconds: f64,
    log_loss: f64,
    peak_bytes: u64,
}

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, threads, recipe, more @ ..] = &arguments[..] else {
        eprintln!("Run this benchmark with: python benches/learners/compare.py SUITE_DIR");
        return Ok(());
    };
    let recipe: Recipe = serde_json::from_str(recipe)?;
    if threads == "stops" {
        println!("{}", serde_json::to_string(&stops::measure(Path::new(folder), &recipe)?)?);
        return Ok(());
    }
    if let ("scoring", [repeats, threads @ ..]) = (threads.as_str(), more) {
        let seconds = scoring::measure(Path::new(folder), &recipe, repeats.parse()?, threads)?;
        println!("{}", serde_json::to_string(&seconds)?);
        return Ok(());
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.parse()?).build()?;
    let idle_bytes = memory_bytes("VmRSS")?;
    let run = || pool.install(|| measure(Path::new(folder), &recipe, idle_bytes));
    let mut best = run()?;
    let mut spent = best.seconds;
    for _ in 1..MOST_RUNS {
        if spent >= ENOUGH_SECONDS {
            break;
        }
        let next = run()?;
        spent += next.seconds;
        best.seconds = best.seconds.min(next.seconds);
        best.predict_seconds = best.predict_seconds.min(next.predict_seconds);
        best.cpu_seconds = best.cpu_seconds.min(next.cpu_seconds);
    }
    println!("{}", serde_json::to_string(&best)?);
    Ok(())
}

/// Reads the data anew, so that no run finds the bins or the memo of the one before.
fn measure(folder: &Path, recipe: &Recipe, idle_bytes: u64) -> Outcome<Measurement> {
    let (test, train, stop) = (Part::read(folder, "test")?, Part::read(folder, "train")?, Stop::default());
    let problem = train.problem(&stop, rayon::current_num_threads());
    let (started, cpu_started) = (Instant::now(), ProcessTime::now());
    let model = recipe.fit(&problem)?;
    let fitted = Instant::now();
    let batches = predict(&model, &test.frame, &test.rows);
    let (finished, cpu_finished) = (Instant::now(), ProcessTime::now());
    let work = recipe.cost(&problem.shape());
    Ok(Measurement {
        seconds: (finished - started).as_secs_f64(),
        predict_seconds: (finished - fitted).as_secs_f64(),
        cpu_seconds: cpu_finished.duration_since(cpu_started).as_secs_f64(),
        estimated_seconds: (work.fit + work.predict_row * test.labels.len() as f64) / 1e9,
        log_loss: log_loss(&batches, &test.labels),
        peak_bytes: memory_bytes("VmHWM")? - idle_bytes,
    })
}

/// By the path that a saved model takes.
fn predict(model: &Fitted, frame: &Frame, rows: &[u32]) -> Vec<Probabilities> {
    let mut wiring = Wiring::new(frame.features().len());
    let plug = wiring.connect(&Inputs::all(frame.features().len()), &model.binnings());
    let score = |rows| model.score(wiring.complete(frame.block(rows), |_, _, _| ()).view(&plug));
    rows.par_chunks(BATCH_ROWS).map(score).collect()
}

fn log_loss(batches: &[Probabilities], labels: &[u32]) -> f64 {
    let hit = |(row, &label): (usize, &u32)| f64::from(batches[row / BATCH_ROWS].get(row % BATCH_ROWS, label as usize));
    labels.iter().enumerate().map(hit).map(|hit| -hit.clamp(1e-15, 1.0).ln()).sum::<f64>() / labels.len() as f64
}

/// The training or the test rows.
struct Part {
    frame: Frame,
    labels: Vec<u32>,
    weights: Vec<f32>,
    rows: Vec<u32>,
    classes: usize,
}

impl Part {
    fn read(folder: &Path, part: &str) -> Outcome<Self> {
        let outline: Outline = serde_json::from_slice(&fs::read(folder.join("outline.json"))?)?;
        let mut bytes = fs::read(folder.join(format!("{part}.labels")))?;
        let labels: Vec<u32> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let mut file = File::open(folder.join(format!("{part}.values")))?;
        let mut features = Vec::new();
        for levels in &outline.levels {
            file.read_exact(&mut bytes)?;
            let kind = levels.map_or(FeatureKind::Numeric, |levels| FeatureKind::Categorical { levels });
            let values = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            features.push(Arc::new(Feature::new(kind, values)));
        }
        let count = labels.len();
        let (weights, rows) = (vec![1.0; count], (0..count as u32).collect());
        Ok(Self { frame: Frame::new(count, features), labels, weights, rows, classes: outline.classes })
    }

    fn problem<'a>(&'a self, stop: &'a Stop, threads: usize) -> Problem<'a> {
        Problem {
            frame: &self.frame,
            labels: &self.labels,
            weights: &self.weights,
            groups: None,
            classes: self.classes,
            rows: &self.rows,
            watch: &[],
            seed: Seed(0),
            stop,
            threads,
        }
    }
}

fn memory_bytes(field: &str) -> Outcome<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find(|line| line.starts_with(field)).and_then(|line| line.split_whitespace().nth(1));
    Ok(kilobytes.ok_or("the process status has no memory figure")?.parse::<u64>()? * 1024)
}
