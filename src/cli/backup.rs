//! `menagerie backup`: copies a data folder, whether or not its server is running.

use std::path::PathBuf;

use clap::Args;

use super::{Result, folder};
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
            let backup = store.back_up(&self.destination).await;
            let backup = backup.map_err(|error| format!("no backup was made in {destination}: {error}"))?;
            println!("Copied the database and {} files to {destination}", backup.files);
            let missing: Vec<_> = backup.missing.iter().map(|path| path.display().to_string()).collect();
            if missing.is_empty() {
                return Ok(());
            }
            Err(format!("the backup lacks what the data folder has lost: {}", missing.join(", ")).into())
        })
    }
}
