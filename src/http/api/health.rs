//! Probes and metrics, for whatever supervises the process.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::{Problem, Service, monitor, probes};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", tag = "health", responses((status = OK, description = "It does", body = Health)))]
async fn healthz() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether the server can take work
///
/// 503 if the database cannot be read or the data folder cannot be written.
#[utoipa::path(get, path = "/readyz", tag = "health", responses((status = OK, description = "It can", body = Health)))]
async fn readyz(State(service): State<Service>) -> Result<Json<Health>, Problem> {
    check_ready(&service).await?;
    Ok(Json(Health { status: "ok" }))
}

pub(super) async fn check_ready(service: &Service) -> Result<(), Problem> {
    probes::check_ready(&service.store).await
}

/// Get metrics for Prometheus
///
/// Requests, the queue, learners and memory.
#[utoipa::path(
    get, path = "/metrics", tag = "health",
    responses((status = OK, description = "The metrics", body = String, content_type = "application/openmetrics-text")),
)]
async fn metrics(State(service): State<Service>) -> Result<impl IntoResponse, Problem> {
    Ok(([(header::CONTENT_TYPE, monitor::MEDIA_TYPE)], monitor::report(&service).await?))
}
