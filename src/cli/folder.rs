//! The data folder, as the commands that work on one are told of it.

use std::path::PathBuf;

use clap::Args;

use super::{Result, about};
use crate::store::Store;

#[derive(Debug, Args)]
pub struct DataFolder {
    /// Where datasets, experiments and models are kept
    #[arg(long = "data-dir", env = "MENAGERIE_DATA_DIR", default_value = "menagerie-data", value_name = "DIR")]
    #[arg(global = true)]
    pub path: PathBuf,
}

impl DataFolder {
    /// Creates it if it is absent.
    pub async fn open(&self) -> Result<Store> {
        Ok(Store::open(&self.path).await.map_err(about(&self.path))?)
    }

    /// Does `work` on a folder that a server has made, and may be using. A mistyped path must not pass for an empty one.
    pub fn visit(&self, work: impl AsyncFnOnce(&Store) -> Result) -> Result {
        if !Store::exists_in(&self.path).map_err(about(&self.path))? {
            return Err(about(&self.path)("no server has kept its data here; see --data-dir").into());
        }
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let store = Store::visit(&self.path).await.map_err(about(&self.path))?;
            let result = work(&store).await;
            store.close().await;
            result
        })
    }
}
