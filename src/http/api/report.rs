//! A model's printable report.

use axum::extract::State;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::naming::{ModelId, ModelName};
use crate::http::{Problem, Service};
use crate::report;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(get_report))
}

/// Get a model's report
///
/// One printable HTML file: rows and events, predictors and gaps, validation, scores, plots and settings.
#[utoipa::path(
    get, path = "/v1/models/{id}/report", tag = "models", params(ModelName),
    responses((status = OK, description = "The report", body = String, content_type = "text/html")),
)]
async fn get_report(State(service): State<Service>, ModelId(id): ModelId) -> Result<impl IntoResponse, Problem> {
    let model = service.model(id).await?;
    let page = service.compute(move || report::html(&model)).await?;
    Ok(([(header::CONTENT_SECURITY_POLICY, report::POLICY)], Html(page)))
}
