//! The HTTP service: routes in `api/`, and around them what every request passes through.

mod access;
mod api;
mod capacity;
mod connections;
mod extract;
mod idempotency;
mod mirror;
mod model_cache;
mod monitor;
mod naming;
mod openapi;
mod pages;
mod patience;
pub mod probes;
mod problem;
mod python_json;
mod request_log;
pub mod scored;
mod service;
mod spool;
mod streams;
mod upload;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, Method, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use tokio_util::task::AbortOnDropHandle;
use tower_http::CompressionLevel;
use tower_http::compression::predicate::{NotForContentType, SizeAbove};
use tower_http::compression::{CompressionLayer, DefaultPredicate, Predicate};
use tower_http::set_header::SetResponseHeaderLayer;
use tracing::Instrument;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use access::{Access, Policy};
pub use capacity::Bounds;
pub use connections::serve;
pub use openapi::description;
pub use problem::Problem;
pub use service::Service;

/// The most that axum's own extractors read. Anything larger comes through `Upload`.
const MAX_FORM_BYTES: usize = 64 << 10;

/// The last segments of the paths whose POST only computes.
const COMPUTATIONS: [&str; 6] = ["predict", "explain", "evaluate", "why", "infer", "invocations"];

fn router(service: Service) -> Router {
    let docs = SwaggerUi::new("/docs")
        .url("/openapi.json", description())
        .config(Config::default().use_base_layout().validator_url("none"));
    let compressible =
        DefaultPredicate::new().and(SizeAbove::new(4096)).and(NotForContentType::const_new("application/octet-stream"));
    let patience = service.capacity.client_timeout;
    let pace =
        move |request: Request| async move { request.map(|body| Body::new(patience::Paced::new(body, patience))) };
    // The last layer is the outermost.
    let routes = Router::from(api::routes())
        .merge(docs)
        .merge(pages::routes())
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(middleware::map_request(pace))
        .layer(middleware::from_fn(run_to_the_end))
        .layer(middleware::from_fn_with_state(service.clone(), streams::supervise))
        .layer(middleware::from_fn_with_state(service.access.clone(), access::admit))
        .layer(middleware::map_response(problem::from_plain_error))
        .layer(middleware::from_fn_with_state(service.clone(), pages::show_problems))
        .layer(middleware::from_fn(problem::for_inference_clients))
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
        .layer(SetResponseHeaderLayer::if_not_present(header::X_FRAME_OPTIONS, HeaderValue::from_static("SAMEORIGIN")))
        .layer(SetResponseHeaderLayer::if_not_present(header::CACHE_CONTROL, HeaderValue::from_static("no-store")))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(compressible));
    let routes = service.access.cors().into_iter().fold(routes, Router::layer);
    routes.layer(middleware::from_fn_with_state(service.clone(), request_log::observe)).with_state(service)
}

/// Gives the handler a task of its own. A client that hangs up then cannot cut it short between a record
/// and its file, and a panic in it becomes an answer. One that stores nothing ends with its client.
async fn run_to_the_end(request: Request, next: Next) -> Response {
    let last = request.uri().path().rsplit('/').next().unwrap_or_default();
    let stores_nothing =
        request.method().is_safe() || (request.method() == Method::POST && COMPUTATIONS.contains(&last));
    let task = tokio::spawn(next.run(request).in_current_span());
    let answer = if stores_nothing { AbortOnDropHandle::new(task).await } else { task.await };
    answer.map_err(Problem::from).into_response()
}
