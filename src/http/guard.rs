//! What stands around every handler: access and limits before it, and after it the forms that an error takes.
//! These steps are one layer, since axum boxes and clones each layer anew for every request.

use std::panic::AssertUnwindSafe;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use tracing::Instrument;

use super::patience::Paced;
use super::{Problem, Service, pages, problem, streams};

/// The most that axum's own extractors read. Anything larger comes through `Upload`.
const MAX_FORM_BYTES: usize = 64 << 10;

/// The last segments of the paths whose POST only computes.
const COMPUTATIONS: [&str; 6] = ["predict", "explain", "evaluate", "why", "infer", "invocations"];

pub async fn around(State(service): State<Service>, request: Request, next: Next) -> Response {
    let page = pages::wants_page(&request).then(|| request.uri().clone());
    let is_inference = request.uri().path().starts_with("/v2");
    let mut response = admit(&service, request, next).await.unwrap_or_else(Problem::into_response);
    if response.status().is_client_error() || response.status().is_server_error() {
        response = problem::from_plain_error(response).await;
        if let Some(uri) = page {
            response = pages::show_problem(&service, &uri, response).await;
        } else if is_inference {
            response = problem::for_inference_clients(response).await;
        }
    }
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    headers.entry(header::X_FRAME_OPTIONS).or_insert(const { HeaderValue::from_static("SAMEORIGIN") });
    headers.entry(header::CACHE_CONTROL).or_insert(const { HeaderValue::from_static("no-store") });
    response
}

async fn admit(service: &Service, mut request: Request, next: Next) -> Result<Response, Problem> {
    let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    service.access.check(request.uri().path(), route, request.headers()).await?;
    // Only a GET or a HEAD is answered with events.
    let withdrawn = request.method().is_safe().then(|| service.access.withdrawn(request.headers()));
    DefaultBodyLimit::max(MAX_FORM_BYTES).apply(&mut request);
    let request = request.map(|body| Body::new(Paced::new(body, service.capacity.client_timeout)));
    let response = run(request, next).await?;
    match withdrawn {
        Some(withdrawn) => streams::supervise(service, response, withdrawn),
        None => Ok(response),
    }
}

/// A panic in the handler becomes an answer. A handler that stores something gets a task of its own, so that a client
/// that hangs up cannot cut it short between a record and its file. Any other ends with its client.
async fn run(request: Request, next: Next) -> Result<Response, Problem> {
    let last = request.uri().path().rsplit('/').next().unwrap_or_default();
    if request.method().is_safe() || (request.method() == Method::POST && COMPUTATIONS.contains(&last)) {
        return AssertUnwindSafe(next.run(request)).catch_unwind().await.map_err(|_| Problem::crashed());
    }
    Ok(tokio::spawn(next.run(request).in_current_span()).await?)
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::http::StatusCode;
    use axum::middleware::from_fn;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    use super::*;

    async fn crash() -> StatusCode {
        panic!("on purpose")
    }

    #[tokio::test]
    async fn a_panic_becomes_an_answer_whether_or_not_its_handler_has_a_task() {
        let routes = TowerToHyperService::new(Router::new().fallback(crash).layer(from_fn(run)));
        for path in ["/v1/models/live/predict", "/v1/experiments"] {
            let answer = routes.call(Request::post(path).body(Body::empty()).unwrap()).await.unwrap();
            assert_eq!(answer.status(), StatusCode::INTERNAL_SERVER_ERROR);
        }
    }
}
