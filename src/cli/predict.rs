//! `menagerie predict`: scores a table with a model's file, as the API would.

use std::ffi::c_long;
use std::path::PathBuf;

use clap::Args;

use super::exit::Fault;
use super::{Reading, Result, console};
use crate::data::{Keep, Source};
use crate::http::scored::Scored;
use crate::model::Model;

const PURGE_DELAY_MS: c_long = 10;

#[derive(Debug, Args)]
pub struct Predict {
    /// A model's file, from `menagerie fit` or from a server
    model: PathBuf,
    /// The rows to score. Columns are matched by name
    file: PathBuf,
    /// Print the API's JSON in place of CSV
    #[arg(long)]
    json: bool,
    /// Columns to repeat beside each prediction, such as an id; repeat it, or use commas
    #[arg(long, value_name = "COLUMNS")]
    keep: Vec<String>,
    #[command(flatten)]
    reading: Reading,
}

impl Predict {
    pub fn run(self) -> Result {
        // By default the allocator keeps freed memory for seconds, so a longer file would reach a higher peak.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
        let bytes = std::fs::read(&self.model).map_err(Fault::input(&self.model))?;
        let model = Model::from_bytes(&bytes).map_err(Fault::input(&self.model))?;
        super::require_file(&self.file)?;
        let (Reading { options, limits }, keep) = (&self.reading, Keep::new(&self.keep));
        let scored = Scored::new(&model, Source::Path(&self.file), options, limits, &keep);
        let scored = scored.map_err(Fault::input(&self.file))?;
        for note in scored.notes() {
            console::tell(format_args!("note: {note}"));
        }
        Ok(console::output(|out| match self.json {
            true => scored.write_json(&mut *out).and_then(|()| writeln!(out)),
            false => scored.write_csv(out).map_err(console::io_error),
        })?)
    }
}
