//! `menagerie migrate-store`: moves a data folder's records to PostgreSQL and its files to shared storage.

use clap::Args;

use super::exit::Fault;
use super::{Result, folder};
use crate::store::{Location, Moved};

#[derive(Debug, Args)]
pub struct MigrateStore {
    /// --data-dir is the source, and the two URLs are the target
    #[command(flatten)]
    location: Location,
    /// Where the source's files are, if not in its data folder
    #[arg(long, value_name = "URL")]
    from_blob_url: Option<String>,
}

impl MigrateStore {
    pub fn run(self) -> Result {
        let Location { folder, database: Some(database), blobs: Some(blobs), .. } = self.location else {
            return Err(Fault::usage("give the target as --database-url and --blob-url").into());
        };
        folder::visit(&Location { blobs: self.from_blob_url, ..folder.as_path().into() }, async |store| {
            match store.move_to(&database, &blobs).await.map_err(|error| format!("the move is not done: {error}"))? {
                Moved::Now { rows, files } => println!("Copied and verified {rows} records and {files} files"),
                Moved::Already => println!("It had been moved already; nothing that it has gained since is copied"),
            }
            println!("Start every server and worker with the same --database-url and --blob-url");
            Ok(())
        })
    }
}
