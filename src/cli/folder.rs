//! Opens the store for a command, and names the data folder in an error that is about it.

use super::exit::Fault;
use super::{Result, about};
use crate::store::{Location, Store, StoreError};

/// Creates what is absent.
pub async fn open(location: &Location) -> Result<Store> {
    if location.database.is_some() && location.blobs.is_none() {
        let advice = "--database-url needs --blob-url, a place for files that every process can reach";
        return Err(Fault::usage(advice).into());
    }
    Ok(Store::open(location.clone()).await.map_err(placed(location))?)
}

/// Does `work` on a store that a server has made, and may be using. A mistyped path must not pass for an empty one.
pub fn visit(location: &Location, work: impl AsyncFnOnce(&Store) -> Result) -> Result {
    let folder = &location.folder;
    if location.database.is_none() && !Store::exists_in(folder).map_err(about(folder))? {
        return Err(about(folder)("no server has kept its data here; see --data-dir").into());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let store = Store::visit(location.clone()).await.map_err(placed(location))?;
        let result = work(&store).await;
        store.close().await;
        result
    })
}

fn placed(location: &Location) -> impl Fn(StoreError) -> String {
    let is_elsewhere = location.database.is_some() || location.blobs.is_some();
    move |error| if is_elsewhere { error.to_string() } else { about(&location.folder)(error) }
}
