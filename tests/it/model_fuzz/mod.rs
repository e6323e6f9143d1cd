//! A seeded fuzzer for the model loader, over models of every family: whatever loads must also work.
//! It takes a moment as a test; `MENAGERIE_FUZZ_SECONDS` makes it run for that long.

mod mutation;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use menagerie::compute::Seed;
use menagerie::data::{self, Limits, ReadOptions, Source, Table};
use menagerie::learners::Family;
use menagerie::model::Model;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;
use tempfile::TempDir;

use crate::server::{Expect, Server, with};
use mutation::Specimen;

const QUICK_CASES: u64 = 2_000;
const MEMORY_CAP_KB: u32 = 256 << 10;

/// Set for the process that does the fuzzing: the folder of its sound models.
const CORPUS: &str = "MENAGERIE_FUZZ_CORPUS";

/// Every kind of column, with gaps.
fn table(rows: usize, classes: usize) -> String {
    let mut random = Seed(1).generator();
    let row = |_| {
        let ([a, b, luck], colour): ([f64; 3], usize) = (random.random(), random.random_range(0..3));
        let class = ((a * b + luck / 3.0 + colour as f64 / 6.0) * classes as f64) as usize % classes;
        let gappy = if luck < 0.8 { format!("{b:.3}") } else { String::new() };
        let (day, colour) = (random.random_range(10..28), ["red", "green", "blue"][colour]);
        let note =
            [(); 5].map(|()| *["mild", "cough", "fever", "night", "pain"].choose(&mut random).unwrap()).join(" ");
        format!("{a:.3},{gappy},{colour},2024-03-{day},{note},c{class}\n")
    };
    format!("a,b,colour,day,note,y\n{}", (0..rows).map(row).collect::<String>())
}

/// Each family, with two classes and with three, and between them every combiner and both kinds of search.
fn write_corpus(folder: &Path) {
    let server = Server::with(&["--threads", "1"]);
    for classes in [2, 3] {
        let base = json!({
            "dataset_id": server.upload(&table(90, classes)), "target": "y", "column_kinds": {"note": "text"},
            "time_limit_s": null, "generations": 2, "population_size": 3, "folds": 2, "max_fit_ms": 0.5,
            "ensemble_size": {"min": 2, "max": 2}, "portfolio": classes == 2, "derived_features": true,
        });
        for (index, family) in Family::ALL.iter().enumerate() {
            let weighting = ["unweighted", "de", "ann"][(index + classes) % 3];
            let own = json!({"learners": [family], "ensemble_weighting_method": weighting, "seed": index});
            let model = server.model_of(&server.submit(&with(base.clone(), own)));
            let file = server.get(&format!("{model}/file")).expect(200).bytes().unwrap();
            std::fs::write(folder.join(format!("{}-{classes}", family.name())), file).unwrap();
        }
    }
}

/// Does with a file what a server does. Returns whether it got as far as predicting.
fn exercise(file: &[u8], rows: &str, also_explain: bool) -> bool {
    let Ok(model) = Model::from_bytes(file) else { return false };
    serde_json::to_string(&(model.summary(), model.inputs())).unwrap();
    assert_eq!(Model::from_bytes(&model.to_bytes()).unwrap().bytes(), model.bytes());
    let table =
        data::read_as(Source::Bytes(rows.as_bytes()), &ReadOptions::default(), &Limits::default(), model.schema());
    let Ok(table) = table else { return false };
    let predicted = model.predict(&table);
    assert_eq!(predicted.probabilities.values().len(), table.rows() * model.classes().len());
    assert!(predicted.probabilities.values().iter().all(|share| (0.0..=1.001).contains(share)), "not probabilities");
    assert!(predicted.labels.iter().all(|&label| (label as usize) < model.classes().len()));
    if also_explain {
        explain(&model, &table.select(&Vec::from_iter((0..table.rows()).map(|row| row == 0))));
    }
    true
}

/// The first two may refuse, but must return.
fn explain(model: &Model, row: &Table) {
    model.inputs().iter().for_each(|input| drop(model.dependence(&input.name)));
    drop(model.explain(row));
    assert!(menagerie::report::html(model).contains("</html>"));
}

fn fuzz(folder: &Path, seconds: Option<u64>) {
    let names = Family::ALL.iter().flat_map(|family| [2, 3].map(|classes| format!("{}-{classes}", family.name())));
    let specimens: Vec<_> = names.map(|name| Specimen::new(&std::fs::read(folder.join(name)).unwrap())).collect();
    let rows = table(8, 2) + "1e30,-5,purple,1900-01-01,unheard of,c0\n,,,,,c0\n";
    let (current, start) = (File::create(folder.join("case")).unwrap(), Instant::now());
    let goes_on = |&index: &u64| seconds.map_or(index < QUICK_CASES, |seconds| start.elapsed().as_secs() < seconds);
    let (mut cases, mut predicted, mut failures) = (0, 0, BTreeMap::new());
    for index in (0..).take_while(goes_on) {
        let mut random = Seed(8).at(index).generator();
        let [specimen, donor] = [(); 2].map(|()| specimens.choose(&mut random).unwrap());
        let (file, fields) = specimen.damaged(donor, &mut random);
        // Explaining costs thousands of predictions.
        let also_explain = index % 16 == 0 || fields.iter().any(|field| field.starts_with("/background"));
        // Running out of memory or time leaves no other trace.
        current.write_all_at(format!("{:400}", format!("case {index}: {fields:?}")).as_bytes(), 0).unwrap();
        match catch_unwind(AssertUnwindSafe(|| exercise(&file, &rows, also_explain))) {
            Ok(worked) => predicted += u64::from(worked),
            Err(_) => eprintln!("case {}: {fields:?}", failures.entry(fields.clone()).or_insert(index)),
        }
        cases += 1;
    }
    println!("{cases} cases, of which {predicted} loaded and predicted");
    assert!(failures.is_empty(), "{} kinds of damage caused a panic", failures.len());
    assert!(predicted > cases / 10 && predicted < cases * 9 / 10);
}

#[test]
fn no_forged_model_file_causes_a_panic_or_runs_away() {
    let seconds: Option<u64> = std::env::var("MENAGERIE_FUZZ_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    if let Some(folder) = std::env::var_os(CORPUS) {
        return fuzz(Path::new(&folder), seconds);
    }
    let folder = TempDir::new().unwrap();
    write_corpus(folder.path());
    // This test runs again in a process of its own, since caps apply to a whole process.
    let caps = format!("ulimit -d {MEMORY_CAP_KB} && ulimit -t {} && exec \"$@\"", seconds.unwrap_or(0) + 120);
    let mut again = Command::new("sh");
    again.args(["-c", &caps, "sh"]).arg(std::env::current_exe().unwrap()).args(["no_forged_model_file", "--nocapture"]);
    let status = again.env(CORPUS, folder.path()).env("RAYON_NUM_THREADS", "1").status().unwrap();
    let last = std::fs::read_to_string(folder.path().join("case")).unwrap();
    assert!(status.success(), "{status} at {}", last.trim_end());
}
