//! From a file to a model, on the calling thread. A worker and `menagerie fit` both train through here.

use crate::data::{self, DataError, Limits, ReadOptions, Source};
use crate::evolve::{Params, Run, Search, SearchError};

#[derive(Debug, thiserror::Error)]
pub enum TrainingError {
    #[error(transparent)]
    Data(#[from] DataError),
    #[error(transparent)]
    Search(#[from] SearchError),
}

/// Reads the table, for a search that has run no generation yet.
pub fn begin(
    source: Source<'_>,
    options: &ReadOptions,
    limits: &Limits,
    params: Params,
    run: Run,
) -> Result<Search, TrainingError> {
    let table = run.pool.install(|| data::read_labelled(source, options, limits, &params.target, &params.kinds()))?;
    Ok(Search::new(table, params, run)?)
}
