//! The HTTP service: routes in `api/`, and around them what every request passes through.

mod access;
mod api;
mod extract;
mod model_cache;
mod openapi;
mod problem;
pub mod scored;
mod service;
mod upload;

use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use tower_http::CompressionLevel;
use tower_http::compression::predicate::{NotForContentType, SizeAbove};
use tower_http::compression::{CompressionLayer, DefaultPredicate, Predicate};
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tower_http::trace::TraceLayer;
use tracing::{Instrument, Span};
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use access::Access;
pub use openapi::description;
pub use problem::Problem;
pub use service::Service;

/// A client that sends nothing of its body for this long is given up on.
const BODY_SILENCE: Duration = Duration::from_secs(60);

/// Room for a multipart form's own lines around a file of the largest size.
const FORM_OVERHEAD: usize = 64 << 10;

pub fn router(service: Service, access: Access) -> Router {
    let docs = SwaggerUi::new("/docs")
        .url("/openapi.json", description())
        .config(Config::default().use_base_layout().validator_url("none"));
    let compressible =
        DefaultPredicate::new().and(SizeAbove::new(4096)).and(NotForContentType::const_new("application/octet-stream"));
    // The last layer is the outermost.
    Router::from(api::routes())
        .merge(docs)
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(DefaultBodyLimit::max((service.limits.max_bytes as usize).saturating_add(FORM_OVERHEAD)))
        .layer(RequestBodyTimeoutLayer::new(BODY_SILENCE))
        .layer(middleware::from_fn(run_to_the_end))
        .layer(middleware::from_fn_with_state(access, access::admit))
        .layer(middleware::map_response(problem::from_plain_error))
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(compressible))
        .layer(TraceLayer::new_for_http().make_span_with(request_span).on_failure(()))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .with_state(service)
}

/// Leaves out the query, which can hold a user's text.
fn request_span(request: &Request) -> Span {
    let id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok());
    tracing::info_span!("request", id, method = %request.method(), path = request.uri().path())
}

/// Gives the handler a task of its own. A client that hangs up then cannot cut it short between a record
/// and its file, and a panic in it becomes an answer.
async fn run_to_the_end(request: Request, next: Next) -> Response {
    tokio::spawn(next.run(request).in_current_span()).await.map_err(Problem::from).into_response()
}
