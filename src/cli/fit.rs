//! `menagerie fit`: from a table to a model's file, as a worker would, with no server.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use super::{Reading, Result, about, summary};
use crate::compute::{Stop, TrainingPool};
use crate::data::{self, Source};
use crate::evolve::{Generation, Params, Run};
use crate::store::FailedFits;
use crate::worker::training;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub struct Fit {
    /// The table to learn from
    file: PathBuf,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// How long the search may take [default: the preset's]
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| text.parse::<serde_json::Number>())]
    time_limit: Option<serde_json::Number>,
    /// An experiment's settings: a JSON object, or the path of a file that holds one
    #[arg(long, value_name = "JSON_OR_FILE")]
    params: Option<String>,
    /// Where to write the model [default: FILE's name with the extension .model, in the current folder]
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// How many cores to use [default: every core]
    #[arg(long, env = "MENAGERIE_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    reading: Reading,
}

impl Fit {
    pub fn run(self) -> Result {
        let started = Instant::now();
        let (source, Reading { options, limits }) = (Source::Path(&self.file), &self.reading);
        let pool = TrainingPool::new(self.threads.map(usize::from))?;
        let profile = pool.install(|| data::profile(source, options, limits)).map_err(about(&self.file))?;
        let params = Params::resolve(self.settings()?, &profile)?;
        profile.check_target(&params.target, limits)?;
        let out = self.destination()?;
        let folder = out.parent().unwrap_or(Path::new("."));
        // A folder that cannot be written is found out before the search, not after it.
        NamedTempFile::new_in(folder).map_err(about(&out))?;

        let run = Run { pool, stop: Stop::default(), started };
        let outcome = training::evolve(source, options, limits, params, run, progress_lines())?.finish()?;
        save(&outcome.model.to_bytes(), folder, &out).map_err(about(&out))?;

        for note in profile.notes.iter().filter(|note| !outcome.notes.contains(note)).chain(&outcome.notes) {
            eprintln!("note: {note}");
        }
        for (reason, count) in FailedFits::among(&outcome.learners).reasons {
            eprintln!("note: {count} of the learners could not be fitted: {reason}");
        }
        println!("{}\nSaved {}", summary::describe(&outcome.model), out.display());
        Ok(())
    }

    /// The flags override `--params`.
    fn settings(&self) -> Result<Map<String, Value>> {
        let text = match self.params.as_deref().unwrap_or("{}") {
            json if json.trim_start().starts_with('{') => json.to_owned(),
            path => std::fs::read_to_string(path).map_err(about(Path::new(path)))?,
        };
        let mut settings: Map<_, _> = serde_json::from_str(&text).map_err(|error| format!("--params: {error}"))?;
        settings.insert("dataset_id".into(), self.file.file_name().unwrap_or_default().to_string_lossy().into());
        settings.insert("target".into(), self.target.as_str().into());
        settings.extend(self.time_limit.clone().map(|seconds| ("time_limit_s".into(), seconds.into())));
        Ok(settings)
    }

    fn destination(&self) -> Result<PathBuf> {
        let default = || Path::new(self.file.file_name().unwrap_or_default()).with_extension("model");
        let out = self.out.clone().unwrap_or_else(default);
        if out.is_dir() {
            return Err(about(&out)("this is a folder; give --out a file's name").into());
        }
        if out.canonicalize().ok() == Some(self.file.canonicalize()?) {
            return Err(about(&out)("the model would overwrite the table; choose another --out").into());
        }
        Ok(out)
    }
}

/// Replaces `out` whole or not at all.
fn save(bytes: &[u8], folder: &Path, out: &Path) -> std::io::Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(out)?;
    Ok(())
}

fn progress_lines() -> impl FnMut(&Generation, &[String]) {
    let mut due = Instant::now();
    move |generation, _| {
        if Instant::now() >= due {
            due = Instant::now() + PROGRESS_INTERVAL;
            let Generation { generation, best_ever, elapsed_s, .. } = generation;
            eprintln!("{elapsed_s:>6.1} s   generation {generation:<5} best fitness {best_ever:.4}");
        }
    }
}
