//! `menagerie fit`: from a table to a model's file, as a worker would, with no server.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use serde::Serialize;
use serde_json::{Map, Value};

use super::destination::Destination;
use super::exit::Fault;
use super::progress::Progress;
use super::{Reading, Result, about, console, interrupt, require_file, summary};
use crate::compute::{Stop, TrainingPool};
use crate::data::{self, Source};
use crate::evolve::{Outcome, Params, Point, Run, SearchError, StopReason};
use crate::model::Summary;
use crate::report;
use crate::store::FailedFits;
use crate::worker::training::{self, TrainingError};

#[derive(Debug, Args)]
pub struct Fit {
    /// The table to learn from
    file: PathBuf,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// How long the search may take [default: the preset's]
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| text.parse::<serde_json::Number>().or(Err("give a number of seconds")))]
    time_limit: Option<serde_json::Number>,
    /// An experiment's settings: a JSON object, or the path of a file that holds one
    #[arg(long, value_name = "JSON_OR_FILE")]
    params: Option<String>,
    /// Evaluate the model on this table, which the search never sees
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Where to write the model [default: FILE's name with the extension .model, in the current folder]
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Also write a printable report, as HTML
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also write the held-out predictions behind the scores, as CSV
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
    /// Print the whole result as JSON in place of the table
    #[arg(long)]
    json: bool,
    /// How many cores to use [default: every core]
    #[arg(long, env = "MENAGERIE_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    reading: Reading,
}

/// What `--json` prints: a model as the API describes it, and how its search went.
#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    model: Summary,
    /// What other values of `max_predict_us` would buy.
    front: Vec<Point>,
    stop_reason: StopReason,
    elapsed_s: f64,
    failed_fits: FailedFits,
}

impl Fit {
    pub fn run(self) -> Result {
        let started = Instant::now();
        self.tables().try_for_each(require_file)?;
        let (settings, files) = (self.settings()?, self.files()?);
        let (source, Reading { options, limits }) = (Source::Path(&self.file), &self.reading);
        let pool = TrainingPool::new(self.threads.map(usize::from))?;
        let profile = pool.install(|| data::profile(source, options, limits)).map_err(Fault::input(&self.file))?;
        let params = Params::resolve(settings, &profile).map_err(Fault::usage)?;
        profile.check_target(&params.target, limits).map_err(Fault::input(&self.file))?;

        let progress = Progress::start(&params, started);
        let outcome = self.evolve(params, Run { pool, stop: Stop::default(), started }, progress.clone());
        progress.clear();
        let outcome = outcome?;
        files.write(&outcome)?;

        let unsaid = profile.notes.into_iter().filter(|note| !outcome.notes.contains(note));
        let answer = Answer {
            model: Summary { notes: unsaid.chain(outcome.notes.clone()).collect(), ..outcome.model.summary() },
            front: outcome.front.points,
            stop_reason: outcome.stop_reason,
            elapsed_s: started.elapsed().as_secs_f64(),
            failed_fits: FailedFits::among(&outcome.learners),
        };
        self.print(&answer, &files)
    }

    fn evolve(&self, params: Params, run: Run, mut progress: Progress) -> Result<Outcome> {
        let (source, Reading { options, limits }) = (Source::Path(&self.file), &self.reading);
        let stop = run.stop.clone();
        let mut search = training::begin(source, options, limits, params, run).map_err(|error| self.blame(error))?;
        if let Some(test) = &self.test {
            search.lock_test_set(Source::Path(test), options, limits).map_err(Fault::input(test))?;
        }
        // Only from here is there a best so far to keep.
        interrupt::watch(stop, progress.clone())?;
        while let Some(generation) = search.step()? {
            progress.show(&generation);
        }
        progress.show_ending();
        Ok(search.finish()?)
    }

    fn blame(&self, error: TrainingError) -> Box<dyn std::error::Error + Send + Sync> {
        match error {
            TrainingError::Data(error) => Fault::input(&self.file)(error).into(),
            TrainingError::Search(SearchError::Settings(error)) => Fault::usage(error).into(),
            TrainingError::Search(error) => error.into(),
        }
    }

    fn print(&self, answer: &Answer, files: &Files) -> Result {
        for note in &answer.model.notes {
            console::tell(format_args!("note: {note}"));
        }
        for (reason, count) in &answer.failed_fits.reasons {
            console::tell(format_args!("note: {count} of the learners could not be fitted: {reason}"));
        }
        let ending = match answer.stop_reason {
            StopReason::Generations => "Ran all of its generations in",
            StopReason::Patience => "Stopped improving after",
            StopReason::TimeLimit => "Used its time:",
            StopReason::Finished => "Interrupted after",
        };
        let text = if self.json {
            serde_json::to_string_pretty(answer)?
        } else {
            format!("{}\n{ending} {:.1} s. Saved {}", summary::describe(&answer.model), answer.elapsed_s, files.names())
        };
        Ok(console::output(|out| writeln!(out, "{text}"))?)
    }

    fn tables(&self) -> impl Iterator<Item = &Path> {
        [self.file.as_path()].into_iter().chain(self.test.as_deref())
    }

    fn params_file(&self) -> Option<&Path> {
        self.params.as_deref().filter(|text| !text.trim_start().starts_with('{')).map(Path::new)
    }

    /// The flags override `--params`.
    fn settings(&self) -> Result<Map<String, Value>> {
        let text = match self.params_file() {
            Some(path) => std::fs::read_to_string(path).map_err(about(path)),
            None => Ok(self.params.as_deref().unwrap_or("{}").to_owned()),
        };
        let settings = text.and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string()));
        let mut settings: Map<_, _> = settings.map_err(|error| Fault::usage(format!("--params: {error}")))?;
        if self.test.is_none() && settings.get("test_dataset_id").is_some_and(|id| !id.is_null()) {
            return Err(Fault::usage("test_dataset_id names a dataset of a server; give its file as --test").into());
        }
        // A table's real path stands for its id, so one file under two names is not taken for two.
        for (setting, table) in ["dataset_id", "test_dataset_id"].into_iter().zip(self.tables()) {
            settings.insert(setting.into(), table.canonicalize()?.to_string_lossy().into());
        }
        settings.insert("target".into(), self.target.as_str().into());
        settings.extend(self.time_limit.clone().map(|seconds| ("time_limit_s".into(), seconds.into())));
        Ok(settings)
    }

    fn files(&self) -> Result<Files> {
        let mut taken: Vec<_> = self.tables().chain(self.params_file()).flat_map(Path::canonicalize).collect();
        let mut claim = |flag, path: &Path| Destination::claim(flag, path, &mut taken);
        let default = Path::new(self.file.file_name().unwrap_or_default()).with_extension("model");
        Ok(Files {
            model: claim("--out", self.out.as_ref().unwrap_or(&default))?,
            report: self.report.as_ref().map(|path| claim("--report", path)).transpose()?,
            predictions: self.predictions.as_ref().map(|path| claim("--predictions", path)).transpose()?,
        })
    }
}

struct Files {
    model: Destination,
    report: Option<Destination>,
    predictions: Option<Destination>,
}

impl Files {
    /// The model goes first: it is what took the time.
    fn write(&self, Outcome { model, held_out, .. }: &Outcome) -> Result {
        self.model.write(|out| out.write_all(&model.to_bytes()))?;
        if let Some(file) = &self.report {
            file.write(|out| out.write_all(report::html(model).as_bytes()))?;
        }
        if let Some(file) = &self.predictions {
            file.write(|out| held_out.write_csv(model.classes(), out).map_err(console::io_error))?;
        }
        Ok(())
    }

    fn names(&self) -> String {
        let files = [&self.model].into_iter().chain(&self.report).chain(&self.predictions);
        files.map(|file| file.path.display().to_string()).collect::<Vec<_>>().join(", ")
    }
}
