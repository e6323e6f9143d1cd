//! Ctrl-C during a search: the first keeps the best so far, and the second keeps nothing.

use std::{io, process, thread};

use tokio::signal::unix::{SignalKind, signal};

use super::progress::Progress;
use super::{destination, exit};
use crate::compute::Stop;

/// Until this is called, Ctrl-C ends the process as usual.
pub fn watch(stop: Stop, progress: Progress) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut presses = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    thread::Builder::new().name("ctrl-c".into()).spawn(move || {
        runtime.block_on(presses.recv());
        stop.request();
        progress.tell("Finishing with the best so far. Press Ctrl-C again to abort.");
        runtime.block_on(presses.recv());
        let _idle = destination::between_writes();
        progress.clear();
        process::exit(exit::ABORTED.into());
    })?;
    Ok(())
}
