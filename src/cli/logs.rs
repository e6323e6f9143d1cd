//! The log, on standard error. `RUST_LOG` sets its level.

use std::io::{self, IsTerminal};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    /// Text on a terminal, and otherwise JSON
    Auto,
    Text,
    /// An object on each line
    Json,
}

pub fn start(format: LogFormat) {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(io::stderr);
    // Reporting that the log cannot be written would panic, as that goes to the same full disk or closed pipe.
    let logs = logs.log_internal_errors(false);
    let is_terminal = io::stderr().is_terminal();
    if format == LogFormat::Json || (format == LogFormat::Auto && !is_terminal) {
        logs.json().flatten_event(true).with_span_list(false).init();
    } else {
        logs.with_ansi(is_terminal).init();
    }
}

/// Logs a panic's message only if it is fixed text, since one that was formatted can quote a user's data.
pub fn keep_panics_discreet() {
    std::panic::set_hook(Box::new(|panic| {
        let reason = panic.payload().downcast_ref::<&str>().copied();
        tracing::error!(place = panic.location().map(tracing::field::display), reason, "panicked, which is a bug");
    }));
}
