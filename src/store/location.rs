//! Where a store keeps things, as every command that opens one is told.

use std::path::{Path, PathBuf};

use clap::Args;

use super::DatabaseUrl;

const USUAL_CONNECTIONS: u32 = 8;

#[derive(Clone, Debug, Args)]
pub struct Location {
    /// Where datasets, experiments and models are kept; with --database-url, only temporary files
    #[arg(long = "data-dir", env = "MENAGERIE_DATA_DIR", default_value = "menagerie-data", value_name = "DIR")]
    #[arg(global = true)]
    pub folder: PathBuf,
    /// Keep the queue and all records in PostgreSQL: postgres://USER:PASSWORD@HOST:PORT/DATABASE
    #[arg(long = "database-url", env = "MENAGERIE_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    #[arg(global = true)]
    pub database: Option<DatabaseUrl>,
    /// Keep datasets and models in shared storage: s3://BUCKET/PREFIX, with keys in AWS_* variables, or file:///DIR
    #[arg(long = "blob-url", env = "MENAGERIE_BLOB_URL", hide_env_values = true, value_name = "URL")]
    #[arg(global = true)]
    pub blobs: Option<String>,
    /// The size of the pool of connections to PostgreSQL [default: 8, or 2 for `worker`]
    #[arg(long = "database-connections", env = "MENAGERIE_DATABASE_CONNECTIONS", value_name = "N")]
    #[arg(global = true, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub connections: Option<u32>,
}

impl Location {
    pub(super) fn connections(&self) -> u32 {
        self.connections.unwrap_or(USUAL_CONNECTIONS)
    }
}

/// Everything in one folder.
impl From<&Path> for Location {
    fn from(folder: &Path) -> Self {
        Self { folder: folder.into(), database: None, blobs: None, connections: None }
    }
}
