//! Errors as RFC 9457 problems. Every failure becomes one here, and only the server's own faults are logged.

use std::error::Error;
use std::io;

use axum::Json;
use axum::extract::multipart::MultipartError;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio::task::JoinError;
use utoipa::ToSchema;

use crate::data::DataError;
use crate::evolve::sweep::SweepError;
use crate::evolve::{SettingsError, TooLarge};
use crate::model::ExplainError;
use crate::store::StoreError;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    status: StatusCode,
    detail: String,
}

/// An error, as RFC 9457 lays it out.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct Details<'a> {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: &'a str,
    title: &'a str,
    status: u16,
    /// What is at fault, and what to do.
    detail: &'a str,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string() }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The problem that a library has wrapped in `error`, if any.
    pub(super) fn within(error: &(dyn Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |&error| error.source()).find_map(|error| error.downcast_ref().cloned())
    }

    pub(super) fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(super) fn unprocessable(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    /// `detail` is logged, so it must not hold a user's data.
    pub(super) fn internal(detail: impl ToString) -> Self {
        let problem = Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail);
        tracing::error!("{problem}");
        problem
    }

    /// After a panic.
    pub(super) fn crashed() -> Self {
        Self::internal("the server crashed on this request, which is a bug; its log says where")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default();
        let details = Details { r#type: "about:blank", title, status: self.status.as_u16(), detail: &self.detail };
        let mut response = (self.status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(details)).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "30")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotFound { .. } | StoreError::NoAlias(_) => Self::new(StatusCode::NOT_FOUND, error),
            StoreError::Conflict(_) | StoreError::LeaseLost => Self::new(StatusCode::CONFLICT, error),
            StoreError::KeyTaken => Self::unprocessable(error),
            StoreError::QueueFull { .. } => Self::new(StatusCode::TOO_MANY_REQUESTS, error),
            StoreError::Database(_) if error.is_unavailable() => {
                Self { status: StatusCode::SERVICE_UNAVAILABLE, ..Self::internal(error) }
            }
            StoreError::BadCursor => Self::bad_request(error),
            StoreError::Full => Self { status: StatusCode::INSUFFICIENT_STORAGE, ..Self::internal(error) },
            StoreError::Storage(_) => {
                // It names the bucket and its server, which are no client's business.
                tracing::error!("{error}");
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "the storage of files cannot be reached; try again later")
            }
            StoreError::Io(_)
            | StoreError::Refused(_)
            | StoreError::Database(_)
            | StoreError::DatabaseUrl(_)
            | StoreError::Migration(_)
            | StoreError::Damaged(_)
            | StoreError::DamagedFile { .. } => Self::internal(error),
        }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        StoreError::from(error).into()
    }
}

impl From<DataError> for Problem {
    fn from(error: DataError) -> Self {
        if error.is_too_large() {
            Self::new(StatusCode::PAYLOAD_TOO_LARGE, error)
        } else if error.is_io() {
            tracing::error!("a table's file cannot be read from the data folder");
            Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
        } else {
            Self::unprocessable(error)
        }
    }
}

impl From<SettingsError> for Problem {
    fn from(error: SettingsError) -> Self {
        Self::unprocessable(error)
    }
}

impl From<TooLarge> for Problem {
    fn from(error: TooLarge) -> Self {
        Self::unprocessable(error)
    }
}

impl From<SweepError> for Problem {
    fn from(error: SweepError) -> Self {
        Self::unprocessable(error)
    }
}

impl From<ExplainError> for Problem {
    fn from(error: ExplainError) -> Self {
        Self::unprocessable(error)
    }
}

impl From<MultipartError> for Problem {
    fn from(error: MultipartError) -> Self {
        if let Some(problem) = Self::within(&error) {
            return problem;
        }
        // A form fails only through its sender, though axum counts a broken connection as the server's fault.
        let status = Some(error.status()).filter(StatusCode::is_client_error).unwrap_or(StatusCode::BAD_REQUEST);
        Self::new(status, format!("the multipart form cannot be read: {}", error.body_text()))
    }
}

impl From<JoinError> for Problem {
    fn from(_: JoinError) -> Self {
        Self::crashed()
    }
}

pub async fn no_route(uri: Uri) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("there is nothing at `{}`; /docs lists the routes", uri.path()))
}

pub async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let detail = format!("`{}` does not take {method}; the Allow header lists what it takes", uri.path());
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
}

/// The Open Inference Protocol's clients look for the cause in `error`, so its routes give `detail` there too.
pub async fn for_inference_clients(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let mut details: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    details["error"] = details["detail"].clone();
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, details.to_string().into())
}

/// Rewrites the plain-text errors of axum's extractors and of other libraries.
pub async fn from_plain_error(response: Response) -> Response {
    let status = response.status();
    if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == MEDIA_TYPE) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 64 << 10).await.unwrap_or_default();
    let detail = if text.is_empty() { status.to_string().into() } else { String::from_utf8_lossy(&text) };
    Problem::new(status, detail).into_response()
}
