//! Submitting, reading, cancelling and deleting sweeps.

mod leaders;
mod ranking;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Made, made};
use crate::evolve::sweep::SweepRequest;
use crate::http::extract::{Format, JsonBody, PageQuery, PathId, typed};
use crate::http::idempotency::Idempotency;
use crate::http::{Problem, Service};
use crate::store::{Id, Page, PageRequest, Sweep};
pub use ranking::{Entry, RankedSweep};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(submit_sweep, list_sweeps))
        .routes(routes!(get_sweep, delete_sweep))
        .routes(routes!(cancel_sweep))
}

pub async fn ranked(service: &Service, id: Id) -> Result<RankedSweep, Problem> {
    // The status is read first, so that a sweep which has ended shows every result.
    let sweep = service.store.sweep(id).await?;
    let (metric, mut ranked) = (sweep.design.metric, RankedSweep::new(sweep, service.store.sweep_members(id).await?));
    ranked.add_comparisons(leaders::compare(service, metric, &ranked.contenders()).await);
    Ok(ranked)
}

/// Start a sweep
///
/// Each point of the grid, or of a random sample of it, becomes an experiment. All are checked before any queues.
#[utoipa::path(
    post, path = "/v1/sweeps", tag = "sweeps", params(Idempotency), request_body = SweepRequest,
    responses((status = ACCEPTED, description = "The queued sweep", body = RankedSweep)),
)]
async fn submit_sweep(
    State(service): State<Service>,
    key: Idempotency,
    JsonBody(body): JsonBody<serde_json::Value>,
) -> Result<Made<RankedSweep>, Problem> {
    let (key, request) = (key.with_json(&body), typed(body)?);
    let id = key.once(&service, |service| async move { service.submit_sweep(request).await }).await?;
    Ok(made(StatusCode::ACCEPTED, "sweeps", id, ranked(&service, id).await?))
}

/// List sweeps, newest first
#[utoipa::path(
    get, path = "/v1/sweeps", tag = "sweeps", params(PageQuery),
    responses((status = OK, description = "A page of sweeps, without their results", body = Page<Sweep>)),
)]
async fn list_sweeps(State(service): State<Service>, page: PageRequest) -> Result<Json<Page<Sweep>>, Problem> {
    Ok(Json(service.store.sweeps(&page).await?))
}

/// Get a sweep's ranking and each setting's effect
///
/// Both cover the experiments that have succeeded so far. `Accept: text/csv` gives a row for each experiment.
#[utoipa::path(
    get, path = "/v1/sweeps/{id}", tag = "sweeps", params(PathId),
    responses((
        status = OK, description = "The sweep", content((RankedSweep = "application/json"), (String = "text/csv")),
    )),
)]
async fn get_sweep(State(service): State<Service>, PathId(id): PathId, format: Format) -> Result<Response, Problem> {
    let sweep = ranked(&service, id).await?;
    Ok(match format {
        Format::Json => Json(sweep).into_response(),
        Format::Csv => {
            ([(header::CONTENT_TYPE, format.media_type())], sweep.to_csv().map_err(Problem::internal)?).into_response()
        }
    })
}

/// Cancel a sweep's unfinished experiments
///
/// The others keep their results. 409 if the sweep has already succeeded or failed.
#[utoipa::path(
    post, path = "/v1/sweeps/{id}/cancel", tag = "sweeps", params(PathId),
    responses((status = OK, description = "The cancelled sweep", body = RankedSweep)),
)]
async fn cancel_sweep(State(service): State<Service>, PathId(id): PathId) -> Result<Json<RankedSweep>, Problem> {
    service.store.cancel_sweep(id).await?;
    Ok(Json(ranked(&service, id).await?))
}

/// Delete a sweep and its experiments
///
/// Their models stay. 409 if it has not ended.
#[utoipa::path(
    delete, path = "/v1/sweeps/{id}", tag = "sweeps", params(PathId),
    responses((status = NO_CONTENT, description = "Deleted")),
)]
async fn delete_sweep(State(service): State<Service>, PathId(id): PathId) -> Result<StatusCode, Problem> {
    service.store.delete_sweep(id).await?;
    Ok(StatusCode::NO_CONTENT)
}
