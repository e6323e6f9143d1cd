//! The HTTP service: routes in `api/`, and around them what every request passes through.

mod access;
mod api;
mod capacity;
mod connections;
mod extract;
mod gathering;
mod guard;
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
mod turn;
mod upload;

use axum::{Router, middleware};
use tower_http::CompressionLevel;
use tower_http::compression::predicate::{NotForContentType, SizeAbove};
use tower_http::compression::{CompressionLayer, DefaultPredicate, Predicate};
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use access::{Access, Policy};
pub use capacity::Bounds;
pub use connections::serve;
pub use openapi::description;
pub use problem::Problem;
pub use service::Service;

fn router(service: Service) -> Router {
    let docs = SwaggerUi::new("/docs")
        .url("/openapi.json", description())
        .config(Config::default().use_base_layout().validator_url("none"));
    let compressible =
        DefaultPredicate::new().and(SizeAbove::new(4096)).and(NotForContentType::const_new("application/octet-stream"));
    // The last layer is the outermost.
    let routes = Router::from(api::routes())
        .merge(docs)
        .merge(pages::routes())
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(middleware::from_fn_with_state(service.clone(), guard::around))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(compressible));
    let routes = service.access.cors().into_iter().fold(routes, Router::layer);
    routes.layer(middleware::from_fn_with_state(service.clone(), request_log::observe)).with_state(service)
}
