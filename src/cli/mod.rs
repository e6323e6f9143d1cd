//! The command line: a file for each command. Results go to standard output, and all else to standard error.

mod backup;
mod demo;
mod fit;
mod folder;
mod logs;
mod predict;
mod serve;
mod summary;
mod token;

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, Parser};

use crate::data::{Limits, ReadOptions};

/// A command's errors are only ever shown, so they need no type of their own.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Debug, Parser)]
#[command(name = "menagerie", version, about)]
enum Command {
    /// Run the HTTP service and its workers
    Serve(Box<serve::Serve>),
    /// Make, list and revoke a server's tokens
    Token(token::Token),
    /// Copy a server's data, even while it runs
    Backup(backup::Backup),
    /// Evolve a model for a table, with no server
    Fit(fit::Fit),
    /// Score a table with a model's file, and print CSV
    Predict(predict::Predict),
}

/// How `fit` and `predict` read their table.
#[derive(Debug, Args)]
struct Reading {
    /// Override what is assumed about the table, as an upload's query does: '{"date_order": "day_first"}'
    #[arg(long = "read", value_name = "JSON", default_value = "{}", hide_default_value = true)]
    #[arg(value_parser = |text: &str| serde_json::from_str::<ReadOptions>(text))]
    options: ReadOptions,
    #[command(flatten)]
    limits: Limits,
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    logs::start(if let Command::Serve(serve) = &command { serve.log_format } else { logs::LogFormat::Text });
    let result = match command {
        Command::Serve(serve) => serve.run(),
        Command::Backup(backup) => backup.run(),
        Command::Token(token) => token.run(),
        Command::Fit(fit) => fit.run(),
        Command::Predict(predict) => predict.run(),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Puts the name of the file at fault before an error.
fn about<E: Display>(path: &Path) -> impl Fn(E) -> String {
    move |error| format!("{}: {error}", path.display())
}
