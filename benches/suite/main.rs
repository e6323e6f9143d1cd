//! Takes each dataset of a suite through a real server (upload, experiment, prediction) and compares its test error
//! with the peers'. `cargo bench --bench suite -- FOLDER --help` lists the options; `folder.rs` gives the layout.

mod folder;
#[path = "../../tests/it/process.rs"]
mod process;
mod table;
mod trial;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use serde_json::{Map, Value};

use folder::{Dataset, Suite};
use table::Table;
use trial::Server;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Settings = Map<String, Value>;

#[derive(Parser)]
#[command(name = "suite", about = "Measures test error and time over HTTP on a folder of datasets")]
struct Options {
    /// Holds manifest.json, NAME/train.csv.gz, NAME/test.csv.gz and perhaps peers.jsonl
    folder: Option<PathBuf>,
    /// The datasets to run [default: all]
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "NAME")]
    datasets: Vec<String>,
    /// More settings for every experiment
    #[arg(long, default_value = "{}", value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Settings>(text))]
    settings: Settings,
    /// The time limit of every experiment [default: the preset's]
    #[arg(long, value_name = "SECONDS", conflicts_with = "share")]
    time_limit: Option<f64>,
    /// Limit each experiment to this share of the time that --peer took on its dataset
    #[arg(long, requires = "peer")]
    share: Option<f64>,
    /// The peer that --share refers to
    #[arg(long, requires = "share")]
    peer: Option<String>,
    /// The server to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_menagerie"), hide_default_value = true)]
    binary: PathBuf,
    /// Append a line of JSON for each dataset to this file
    #[arg(long, value_name = "FILE")]
    jsonl: Option<PathBuf>,
    /// Save each model in this folder, as NAME.model
    #[arg(long, value_name = "FOLDER")]
    models: Option<PathBuf>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn settings_for(&self, suite: &Suite, dataset: &Dataset) -> Result<Settings> {
        let time_limit = match self.peer.as_ref().zip(self.share) {
            Some((peer, share)) => {
                let result = suite.result(peer, &dataset.name).ok_or(format!("{peer} has no result on it"))?;
                Some(share * result.fit_s)
            }
            None => self.time_limit,
        };
        let mut settings = self.settings.clone();
        settings.extend(time_limit.map(|seconds| ("time_limit_s".into(), seconds.into())));
        Ok(settings)
    }
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let Some(folder) = &options.folder else {
        eprintln!("Nothing to measure: run `cargo bench --bench suite -- FOLDER`.");
        return Ok(ExitCode::SUCCESS);
    };
    let suite = Suite::open(folder, &options.datasets)?;
    let open = |path| File::options().create(true).append(true).open(path);
    let mut jsonl = options.jsonl.as_ref().map(open).transpose()?;
    let models = options.models.as_deref();
    models.map(std::fs::create_dir_all).transpose()?;
    let server = Server::start(&options.binary)?;
    let (mut table, mut code) = (Table::start(&suite), ExitCode::SUCCESS);
    for dataset in &suite.datasets {
        match options
            .settings_for(&suite, dataset)
            .and_then(|settings| server.measure(&suite, dataset, settings, models))
        {
            Ok(measurement) => {
                if let Some(file) = &mut jsonl {
                    writeln!(file, "{}", serde_json::to_string(&measurement)?)?;
                }
                table.add(measurement);
            }
            Err(error) => {
                println!("{} FAILED, and is left out of the means: {error}", dataset.name);
                code = ExitCode::FAILURE;
            }
        }
    }
    table.finish();
    Ok(code)
}
