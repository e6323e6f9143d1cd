//! Gives each request an id, and records its answer in the log and the metrics.
//! Neither gets a client's own text: a path is recorded as its route, and the id in it if that is one.

use std::time::{Instant, UNIX_EPOCH};

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::Response;
use tracing::field::display;
use tracing::{Instrument, Span};

use super::Service;
use super::access::PREDICTION;
use crate::store::Id;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// These succeed so often that they would drown the rest, so they are logged at the level `debug`.
const PROBES: [&str; 5] = ["/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"];

pub async fn observe(State(service): State<Service>, request: Request, next: Next) -> Response {
    let (started, id, method) = (Instant::now(), request_id(&request), method_name(request.method()));
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("unmatched", MatchedPath::as_str);
    let span = request_span(&id, method, route, subject(request.uri().path()));

    let mut response = next.run(request).instrument(span.clone()).await;

    let made = response.headers().get(header::LOCATION).and_then(|path| subject(path.to_str().ok()?));
    if let Some((field, id)) = made {
        span.record(field, display(id));
    }
    let (status, taken) = (response.status(), started.elapsed());
    service.monitor.count_request(method, route, status, taken);
    let ms = taken.as_micros() as f64 / 1000.0;
    if status.is_success() && (PROBES.contains(&route) || PREDICTION.contains(&route)) {
        span.in_scope(|| tracing::debug!(status = status.as_u16(), ms, "answered"));
    } else {
        span.in_scope(|| tracing::info!(status = status.as_u16(), ms, "answered"));
    }
    response.headers_mut().extend(HeaderValue::try_from(id).map(|id| (REQUEST_ID, id)));
    response
}

/// The client's or its proxy's, if that looks like an id.
fn request_id(request: &Request) -> String {
    let is_plain = |id: &&str| {
        (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(is_plain);
    given.map_or_else(new_request_id, str::to_owned)
}

/// `Uuid::now_v7` would take a lock, and ask the kernel for its random bytes.
fn new_request_id() -> String {
    let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    uuid::Builder::from_unix_timestamp_millis(millis, &rand::random()).into_uuid().to_string()
}

/// A client can invent methods, and each name would be a series of its own in the metrics.
fn method_name(method: &Method) -> &'static str {
    let known = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS"];
    known.into_iter().find(|name| method == name).unwrap_or("other")
}

/// The subject goes in at the start: a JSON log parses and rewrites a span's fields each time that one is recorded.
fn request_span(request_id: &str, method: &str, route: &str, subject: Option<(&str, Id)>) -> Span {
    let id = |field| subject.filter(|&(named, _)| named == field).map(|(_, id)| display(id));
    tracing::error_span!(
        "request",
        request_id,
        method,
        route,
        dataset_id = id("dataset_id"),
        experiment_id = id("experiment_id"),
        sweep_id = id("sweep_id"),
        model_id = id("model_id"),
        token_id = id("token_id"),
    )
}

/// The id in a path, and its field in the log.
fn subject(path: &str) -> Option<(&'static str, Id)> {
    let mut segments = path.strip_prefix("/v1").or(path.strip_prefix("/v2")).unwrap_or(path).split('/').skip(1);
    let field = match segments.next()? {
        "datasets" => "dataset_id",
        "experiments" => "experiment_id",
        "sweeps" => "sweep_id",
        "models" => "model_id",
        "tokens" => "token_id",
        _ => return None,
    };
    Some((field, segments.next()?.parse().ok()?))
}
