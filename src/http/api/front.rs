//! An experiment's accuracy against latency, and saving one of its points as a model.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Made, made};
use crate::data::Source;
use crate::evolve::Kit;
use crate::http::extract::{PageQuery, PathId, id_in_path};
use crate::http::{Problem, Service};
use crate::store::{FrontPoint, Id, NewModel, Page, PageRequest, SavedModel, StoreError};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(list_front)).routes(routes!(save_point))
}

/// List an experiment's latency front, cheapest first
///
/// Each point but the last scores better than all before it. The last is the experiment's own model.
/// Empty until it has succeeded.
#[utoipa::path(
    get, path = "/v1/experiments/{id}/front", tag = "experiments", params(PathId, PageQuery),
    responses((status = OK, description = "A page of points", body = Page<FrontPoint>)),
)]
async fn list_front(
    State(service): State<Service>,
    PathId(id): PathId,
    page: PageRequest,
) -> Result<Json<Page<FrontPoint>>, Problem> {
    Ok(Json(service.store.front(id, &page).await?))
}

/// Save a point of the front as a model
///
/// Nothing is trained. A point is saved once: asking again gives the same model, unless that was deleted.
/// 409 for the last point once the experiment's own model is deleted.
#[utoipa::path(
    post, path = "/v1/experiments/{id}/front/{point}", tag = "experiments",
    params(("id" = String, Path), ("point" = String, Path, description = "The `id` of a point")),
    responses(
        (status = CREATED, description = "The new model", body = SavedModel),
        (status = OK, description = "The model that the point is saved as already", body = SavedModel),
    ),
)]
async fn save_point(
    State(service): State<Service>,
    path: Result<Path<(String, String)>, axum::extract::rejection::PathRejection>,
) -> Result<Made<SavedModel>, Problem> {
    let Path((experiment, id)) = path.map_err(Problem::bad_request)?;
    let (store, experiment, id) = (&service.store, id_in_path(&experiment)?, id_in_path(&id)?);
    let point = store.front_point(experiment, id).await?;
    let (status, model) = match point.model_id {
        Some(model) => (StatusCode::OK, model),
        None => match save(&service, &point).await {
            Ok(model) => (StatusCode::CREATED, model),
            // Another request may have saved it first, or its front may be gone.
            Err(problem) => (StatusCode::OK, store.front_point(experiment, id).await?.model_id.ok_or(problem)?),
        },
    };
    Ok(made(status, "models", model, store.model(model).await?))
}

async fn save(service: &Service, point: &FrontPoint) -> Result<Id, Problem> {
    let (store, experiment, number) = (&service.store, point.experiment_id, point.number);
    let file = point.file.ok_or_else(|| {
        let detail = "this point is the experiment's own model, which was deleted; save one of the cheaper points";
        Problem::new(StatusCode::CONFLICT, detail)
    })?;
    let dataset = async {
        let dataset = store.dataset(store.experiment_overview(experiment).await?.dataset_id).await?;
        Ok((store.checked_dataset_file(dataset.id).await?, dataset.options))
    };
    let dataset = match dataset.await {
        Err(StoreError::NotFound { .. }) => None,
        found => Some(found?),
    };
    let (bytes, limits) = (store.front_file(file).await?, service.limits.clone());
    let model = service.compute_batch(move || {
        let damaged =
            || Problem::internal(format!("the stored front of experiment `{experiment}` is missing or damaged"));
        let kit = bytes.and_then(|bytes| Kit::from_bytes(&bytes)).ok_or_else(damaged)?;
        let dataset = dataset.as_ref().map(|(file, options)| (Source::Path(file), options, &limits));
        let (model, held_out) = kit.model(number, dataset)?.ok_or_else(damaged)?;
        Ok::<_, Problem>(NewModel::of(&model).with_held_out(&held_out))
    });
    Ok(store.save_point(point, &model.await??).await?)
}
