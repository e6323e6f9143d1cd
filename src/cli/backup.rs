//! `menagerie backup`: copies a data folder, whether or not its server is running.

use std::path::PathBuf;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::{Result, exit, folder};
use crate::data::counted;
use crate::store::Location;

#[derive(Debug, Args)]
pub struct Backup {
    /// A folder that does not exist yet. To restore, give it to `serve` as --data-dir
    destination: PathBuf,
    #[command(flatten)]
    location: Location,
}

impl Backup {
    pub fn run(self) -> Result {
        let destination = self.destination.display();
        folder::visit(&self.location, async |store| {
            let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            let backup = tokio::select! {
                backup = store.back_up(&self.destination) => Some(backup),
                _ = interrupt.recv() => None,
                _ = terminate.recv() => None,
            };
            // The partial copy has gone with its future. A thread that was filling it is not waited for.
            let backup = backup.unwrap_or_else(|| std::process::exit(exit::ABORTED.into()));
            let backup = backup.map_err(|error| format!("no backup was made in {destination}: {error}"))?;
            println!("Copied the database and {} to {destination}", counted(backup.files, "file"));
            if backup.missing.is_empty() {
                return Ok(());
            }
            Err(format!("the backup lacks what the store has lost: {}", backup.missing.join(", ")).into())
        })
    }
}
