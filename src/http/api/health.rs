//! Probes for whatever supervises the process.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::{Problem, Service};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz))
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
    service.store.check_ready().await.map_err(|error| {
        tracing::error!(%error, "not ready");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be used; the server's log says why")
    })?;
    Ok(Json(Health { status: "ok" }))
}
