//! `menagerie predict`: scores a table with a model's file, as the API would, and prints CSV.

use std::io;
use std::path::PathBuf;

use clap::Args;

use super::{Reading, Result, about};
use crate::data::Source;
use crate::http::scored::Scored;
use crate::model::Model;

#[derive(Debug, Args)]
pub struct Predict {
    /// A model's file, from `menagerie fit` or from a server
    model: PathBuf,
    /// The rows to score. Columns are matched by name
    file: PathBuf,
    #[command(flatten)]
    reading: Reading,
}

impl Predict {
    pub fn run(self) -> Result {
        let bytes = std::fs::read(&self.model).map_err(about(&self.model))?;
        let model = Model::from_bytes(&bytes).map_err(about(&self.model))?;
        let scored = Scored::new(&model, Source::Path(&self.file), &self.reading.options, &self.reading.limits);
        let scored = scored.map_err(about(&self.file))?;
        for note in scored.notes() {
            eprintln!("note: {note}");
        }
        match scored.write_csv(io::stdout().lock()) {
            Err(error) if !reader_left(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// As `head` does once it has its lines, which is no failure.
fn reader_left(error: &csv::Error) -> bool {
    matches!(error.kind(), csv::ErrorKind::Io(error) if error.kind() == io::ErrorKind::BrokenPipe)
}
