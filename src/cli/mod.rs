//! The command line: a file for each command. Results go to standard output, and all else to standard error.

mod backup;
mod console;
mod daemon;
mod demo;
mod destination;
mod exit;
mod fit;
mod folder;
mod health;
mod interrupt;
mod logs;
mod migrate_store;
mod predict;
mod progress;
mod serve;
mod summary;
mod token;
mod worker;

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser};

use self::exit::Fault;
use crate::data::{Limits, ReadOptions};

/// A command's errors are only ever shown, so they need no type of their own.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Debug, Parser)]
#[command(name = "menagerie", version, about)]
enum Command {
    /// Run the HTTP service and its workers
    Serve(Box<serve::Serve>),
    /// Run experiments from a server's queue, with no API
    Worker(Box<worker::Work>),
    /// Make, list and revoke a server's tokens
    Token(token::Token),
    /// Copy a server's data, even while it runs
    Backup(backup::Backup),
    /// Exit with 0 if a server or a worker is ready, and otherwise with 1
    Health(health::Health),
    /// Move a data folder to PostgreSQL and shared storage
    MigrateStore(migrate_store::MigrateStore),
    /// Evolve a model for a table, with no server
    Fit(Box<fit::Fit>),
    /// Score a table with a model's file, and print CSV
    Predict(predict::Predict),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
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
    logs::start(match &command {
        Command::Serve(serve) => serve.daemon.log_format,
        Command::Worker(work) => work.daemon.log_format,
        _ => logs::LogFormat::Text,
    });
    let result = match command {
        Command::Serve(serve) => serve.run(),
        Command::Worker(work) => work.run(),
        Command::Backup(backup) => backup.run(),
        Command::MigrateStore(migration) => migration.run(),
        Command::Token(token) => token.run(),
        Command::Health(health) => health.run(),
        Command::Fit(fit) => fit.run(),
        Command::Predict(predict) => predict.run(),
        Command::Completions { shell } => print_completions(shell),
    };
    result.map_or_else(
        |error| {
            console::tell(format_args!("error: {error}"));
            ExitCode::from(exit::code(&*error))
        },
        |()| ExitCode::SUCCESS,
    )
}

fn print_completions(shell: clap_complete::Shell) -> Result {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "menagerie", &mut script);
    Ok(console::output(|out| out.write_all(&script))?)
}

/// A table is read more than once, so a pipe would lose its first rows.
fn require_file(path: &Path) -> Result {
    let is_file = path.metadata().map_err(Fault::input(path))?.is_file();
    if is_file {
        Ok(())
    } else {
        Err(Fault::input(path)("this is a folder or a pipe; save the table as a file").into())
    }
}

/// Puts the name of the file at fault before an error.
fn about<E: Display>(path: &Path) -> impl Fn(E) -> String {
    move |error| format!("{}: {error}", path.display())
}
