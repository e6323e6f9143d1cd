//! The pages, rendered here from what the API reads. Whatever changes something is a call of the API
//! by the one script, so the pages have no rules of their own.

mod columns;
mod comparison;
mod dataset;
mod experiment;
mod fields;
mod front;
mod history;
mod home;
mod layout;
mod lists;
mod model;
mod parts;
mod problems;
mod sign_in;
mod start;
mod sweep;
mod sweep_plots;
mod trial;

use std::sync::LazyLock;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};

pub use problems::{show_problem, wants_page};

use super::Service;
use crate::report;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const SCRIPT: &str = include_str!("assets/script.js");
const ICON: &str = include_str!("assets/icon.svg");
static STYLE: LazyLock<String> = LazyLock::new(|| [report::STYLE, include_str!("assets/pages.css")].concat());

/// Ends each asset's address, so that a browser can keep an asset until it changes.
static ASSET_VERSION: LazyLock<u64> =
    LazyLock::new(|| xxhash_rust::xxh3::xxh3_64([SCRIPT, ICON, &STYLE].concat().as_bytes()));

pub fn routes() -> Router<Service> {
    Router::new()
        .route("/", get(home::page))
        .route("/datasets", get(lists::datasets))
        .route("/datasets/{id}", get(dataset::page))
        .route("/experiments", get(lists::experiments))
        .route("/experiments/{id}", get(experiment::page))
        .route("/compare", get(comparison::page))
        .route("/sweeps", get(lists::sweeps))
        .route("/sweeps/{id}", get(sweep::page))
        .route("/models", get(lists::models))
        .route("/models/{id}", get(model::page))
        .route("/models/{id}/effect", get(model::effect))
        .route("/models/{id}/why", post(trial::why))
        .route("/sign-in", get(sign_in::page).post(sign_in::enter))
        .route("/sign-out", post(sign_in::leave))
        .layer(map_response(async |response: Response| protected(response)))
        .route("/assets/style.css", asset("text/css; charset=utf-8", &STYLE))
        .route("/assets/script.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/icon.svg", asset("image/svg+xml", ICON))
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<Service> {
    get(async move || {
        ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")], text)
    })
}

/// A page shows users' rows, so no cache may keep it.
fn protected(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
