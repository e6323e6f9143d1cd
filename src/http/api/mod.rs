//! The routes, a file for each resource. A handler's comment and annotation are its entry in the API's description.

mod aliases;
mod continuing;
mod datasets;
mod evaluate;
mod events;
mod experiments;
mod explain;
mod front;
mod health;
mod inference;
mod invocations;
mod models;
mod predict;
mod report;
pub(super) mod sweeps;
mod tokens;

use axum::Json;
use axum::http::{HeaderName, StatusCode, header};
use utoipa_axum::router::OpenApiRouter;

use super::Service;
use crate::store::Id;

pub fn routes() -> OpenApiRouter<Service> {
    [
        datasets::routes,
        experiments::routes,
        events::routes,
        front::routes,
        sweeps::routes,
        models::routes,
        predict::routes,
        aliases::routes,
        invocations::routes,
        inference::routes,
        explain::routes,
        evaluate::routes,
        report::routes,
    ]
    .into_iter()
    .fold(health::routes().merge(tokens::routes()), |all, routes| all.merge(routes()))
}

/// The answer to a request that made something.
type Made<T> = (StatusCode, [(HeaderName, String); 1], Json<T>);

fn made<T>(status: StatusCode, collection: &str, id: Id, body: T) -> Made<T> {
    (status, [(header::LOCATION, format!("/v1/{collection}/{id}"))], Json(body))
}
