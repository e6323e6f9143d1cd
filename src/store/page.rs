//! Lists come a page at a time. A cursor names the last item seen, so additions and deletions shift nothing.

use std::str::FromStr;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Result, StoreError};

#[derive(Clone, Debug)]
pub struct PageRequest {
    pub limit: usize,
    pub after: Option<String>,
}

impl PageRequest {
    /// The cursor, or `start` on the first page.
    pub(super) fn cursor<T: FromStr>(&self, start: T) -> Result<T> {
        self.after.as_ref().map_or(Ok(start), |after| after.parse().map_err(|_| StoreError::BadCursor))
    }

    /// One more than is shown, which tells whether another page follows.
    pub(super) fn rows_to_fetch(&self) -> i64 {
        self.limit as i64 + 1
    }

    /// The page of the items fetched, each beside its cursor.
    pub(super) fn page<C: ToString, T>(&self, mut fetched: Vec<(C, T)>) -> Page<T> {
        let more = fetched.len() > self.limit;
        fetched.truncate(self.limit);
        let next = fetched.last().filter(|_| more).map(|(cursor, _)| cursor.to_string());
        Page { items: fetched.into_iter().map(|(_, item)| item).collect(), next }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page; null on the last.
    #[schema(required)]
    pub next: Option<String>,
}
