//! The parts of a request that many routes take: an id, a page, a JSON body, and the format wanted.

use std::convert::Infallible;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::upload::Upload;
use super::{Problem, Service};
use crate::store::{Id, PageRequest};

const MAX_JSON_BYTES: u64 = 2 << 20;
const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

/// The `{id}` of a path.
#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub struct PathId(#[param(value_type = String)] pub Id);

impl<S: Send + Sync> FromRequestParts<S> for PathId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Path(text) = Path::<String>::from_request_parts(parts, state).await.map_err(Problem::bad_request)?;
        id_in_path(&text).map(Self)
    }
}

pub fn id_in_path(text: &str) -> Result<Id, Problem> {
    text.parse().map_err(|_| Problem::new(StatusCode::NOT_FOUND, format!("nothing has the id `{text}`")))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct PageQuery {
    /// The most items to return.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for PageRequest {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Query(PageQuery { limit, after }) = Query::try_from_uri(&parts.uri).map_err(Problem::bad_request)?;
        match limit.unwrap_or(DEFAULT_PAGE) {
            limit @ 1..=MAX_PAGE => Ok(Self { limit, after }),
            _ => Err(Problem::bad_request(format!("`limit` must be from 1 to {MAX_PAGE}"))),
        }
    }
}

/// A JSON body, whatever its `Content-Type`, since `curl -d` calls every body a form.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Service> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, service: &Service) -> Result<Self, Problem> {
        let bytes = Upload::new(request, service, MAX_JSON_BYTES).await?.into_memory().await?;
        let value: serde_json::Value = serde_json::from_slice(&bytes)
            .map_err(|error| Problem::bad_request(format!("the body is not valid JSON: {error}")))?;
        typed(value).map(Self)
    }
}

/// An error names the field at fault.
pub fn typed<T: DeserializeOwned>(value: serde_json::Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(Problem::unprocessable)
}

/// What the `Accept` header asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
        }
    }

    /// The one with the higher `q`, then the one named first; JSON if neither is named.
    fn preferred(accept: &str) -> Self {
        let mut best = (Self::Json, 0.0);
        for range in accept.to_ascii_lowercase().split(',') {
            let mut parts = range.split(';').map(str::trim);
            let format = match parts.next() {
                Some("text/csv") => Self::Csv,
                Some("application/json") => Self::Json,
                _ => continue,
            };
            let quality: f32 = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0);
            if quality > best.1 {
                best = (format, quality);
            }
        }
        best.0
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Format {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let accept = parts.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        Ok(Self::preferred(accept.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn csv_is_given_only_to_a_client_that_prefers_it() {
        for accept in ["text/csv", "Text/CSV; charset=utf-8, */*", "application/json;q=0.5, text/csv"] {
            assert_eq!(Format::preferred(accept), Format::Csv, "{accept}");
        }
        for accept in ["", "*/*", "application/json, text/csv", "text/csv;q=0"] {
            assert_eq!(Format::preferred(accept), Format::Json, "{accept}");
        }
    }
}
