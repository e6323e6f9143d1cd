//! From a file to a model, on the calling thread. A worker and `menagerie fit` both train through here.

use crate::data::{self, DataError, Limits, ReadOptions, Source};
use crate::evolve::{Generation, Params, Run, Search, SearchError};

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

/// Reads the table and evolves until the search ends or is stopped, showing `observe` each generation
/// and the notes so far. Finish the returned search for its model, or drop it.
pub fn evolve(
    source: Source<'_>,
    options: &ReadOptions,
    limits: &Limits,
    params: Params,
    run: Run,
    mut observe: impl FnMut(&Generation, &[String]),
) -> Result<Search, TrainingError> {
    let mut search = begin(source, options, limits, params, run)?;
    while let Some(generation) = search.step()? {
        observe(&generation, search.notes());
    }
    Ok(search)
}
