//! Submitting and steering experiments, and the lists of what they did.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Made, made};
use crate::evolve::{Champion, Generation, Params, Trial};
use crate::http::extract::{JsonBody, PageQuery, PathId};
use crate::http::idempotency::Idempotency;
use crate::http::{Problem, Service};
use crate::store::{Experiment, Listing, Page, PageRequest};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(submit_experiment, list_experiments))
        .routes(routes!(get_experiment, delete_experiment))
        .routes(routes!(cancel_experiment))
        .routes(routes!(finish_experiment))
        .merge(super::continuing::routes())
        .routes(routes!(list_generations))
        .routes(routes!(list_hall_of_fame))
        .routes(routes!(list_learners))
}

/// A page of items that are passed on as they were stored.
type StoredPage = Result<Json<Page<Box<RawValue>>>, Problem>;

/// A request as the API's description shows it: [`Params`], with nearly all of it optional.
struct Settings;

impl PartialSchema for Settings {
    fn schema() -> RefOr<Schema> {
        let mut schema = Params::schema();
        if let RefOr::T(Schema::Object(object)) = &mut schema {
            object.required = vec!["dataset_id".into(), "target".into()];
            object.description = Some("`preset` picks the defaults, and any other setting overrides it.".into());
        }
        schema
    }
}

impl ToSchema for Settings {}

/// Start an experiment
///
/// The settings are checked against the dataset before it queues.
#[utoipa::path(
    post, path = "/v1/experiments", tag = "experiments", params(Idempotency), request_body = Settings,
    responses((status = ACCEPTED, description = "The queued experiment", body = Experiment)),
)]
async fn submit_experiment(
    State(service): State<Service>,
    key: Idempotency,
    JsonBody(settings): JsonBody<Map<String, Value>>,
) -> Result<Made<Experiment>, Problem> {
    let key = key.with_json(&settings);
    let id = key.once(&service, |service| async move { Ok(service.submit(settings).await?.id) }).await?;
    Ok(made(StatusCode::ACCEPTED, "experiments", id, service.store.experiment(id).await?))
}

/// List experiments, newest first
#[utoipa::path(
    get, path = "/v1/experiments", tag = "experiments", params(PageQuery),
    responses((status = OK, description = "A page of experiments", body = Page<Experiment>)),
)]
async fn list_experiments(
    State(service): State<Service>,
    page: PageRequest,
) -> Result<Json<Page<Experiment>>, Problem> {
    Ok(Json(service.store.experiments(&page).await?))
}

/// Get an experiment's status and progress
#[utoipa::path(
    get, path = "/v1/experiments/{id}", tag = "experiments", params(PathId),
    responses((status = OK, description = "The experiment", body = Experiment)),
)]
async fn get_experiment(State(service): State<Service>, PathId(id): PathId) -> Result<Json<Experiment>, Problem> {
    Ok(Json(service.store.experiment(id).await?))
}

/// Delete an experiment, its history and its front
///
/// Its models stay. 409 if it has not ended, or is part of a sweep.
#[utoipa::path(
    delete, path = "/v1/experiments/{id}", tag = "experiments", params(PathId),
    responses((status = NO_CONTENT, description = "Deleted")),
)]
async fn delete_experiment(State(service): State<Service>, PathId(id): PathId) -> Result<StatusCode, Problem> {
    service.store.delete_experiment(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Stop an experiment and keep no model
///
/// 409 if it has already succeeded or failed.
#[utoipa::path(
    post, path = "/v1/experiments/{id}/cancel", tag = "experiments", params(PathId),
    responses((status = OK, description = "The cancelled experiment", body = Experiment)),
)]
async fn cancel_experiment(State(service): State<Service>, PathId(id): PathId) -> Result<Json<Experiment>, Problem> {
    service.store.cancel(id).await?;
    Ok(Json(service.store.experiment(id).await?))
}

/// Stop an experiment and keep the best so far
///
/// One that is still queued stops after its first generation. 409 if it has ended.
#[utoipa::path(
    post, path = "/v1/experiments/{id}/finish", tag = "experiments", params(PathId),
    responses((status = ACCEPTED, description = "The experiment, which will soon succeed", body = Experiment)),
)]
async fn finish_experiment(
    State(service): State<Service>,
    PathId(id): PathId,
) -> Result<(StatusCode, Json<Experiment>), Problem> {
    service.store.request_finish(id).await?;
    Ok((StatusCode::ACCEPTED, Json(service.store.experiment(id).await?)))
}

/// List an experiment's generations, from the first
#[utoipa::path(
    get, path = "/v1/experiments/{id}/generations", tag = "experiments", params(PathId, PageQuery),
    responses((status = OK, description = "A page of generations", body = Page<Generation>)),
)]
async fn list_generations(State(service): State<Service>, PathId(id): PathId, page: PageRequest) -> StoredPage {
    Ok(Json(service.store.generations(id, &page).await?))
}

/// List the best ensembles that an experiment found
///
/// Empty until it has succeeded.
#[utoipa::path(
    get, path = "/v1/experiments/{id}/hall-of-fame", tag = "experiments", params(PathId, PageQuery),
    responses((status = OK, description = "A page of ensembles", body = Page<Champion>)),
)]
async fn list_hall_of_fame(State(service): State<Service>, PathId(id): PathId, page: PageRequest) -> StoredPage {
    Ok(Json(service.store.listing(id, Listing::HallOfFame, &page).await?))
}

/// List every learner that an experiment tried, with its score and cost
///
/// Empty until it has succeeded.
#[utoipa::path(
    get, path = "/v1/experiments/{id}/learners", tag = "experiments", params(PathId, PageQuery),
    responses((status = OK, description = "A page of learners", body = Page<Trial>)),
)]
async fn list_learners(State(service): State<Service>, PathId(id): PathId, page: PageRequest) -> StoredPage {
    Ok(Json(service.store.listing(id, Listing::Learners, &page).await?))
}
