//! Uploading, listing and deleting datasets.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Made, made};
use crate::data::ReadOptions;
use crate::http::extract::{PageQuery, PathId};
use crate::http::idempotency::Idempotency;
use crate::http::upload::{FileBytes, FileForm, Upload, query_part};
use crate::http::{Problem, Service};
use crate::store::{Dataset, Page, PageRequest};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(upload_dataset, list_datasets)).routes(routes!(get_dataset, delete_dataset))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Naming {
    /// By default the file's name in the form, or `dataset`.
    name: Option<String>,
}

/// Upload a table
///
/// The answer shows how each column was read, and its `notes` say what was assumed.
#[utoipa::path(
    post, path = "/v1/datasets", tag = "datasets", params(Naming, ReadOptions, Idempotency),
    request_body(content((FileBytes = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = CREATED, description = "The dataset", body = Dataset)),
)]
async fn upload_dataset(
    State(service): State<Service>,
    uri: Uri,
    key: Idempotency,
    upload: Upload,
) -> Result<Made<Dataset>, Problem> {
    let Naming { name } = query_part(&uri, |key| key == "name")?;
    let options = query_part(&uri, |key| key != "name")?;
    let _place = service.capacity.uploads.enter().await?;
    let mut file = service.store.stage()?;
    let file_name = upload.into_file(&mut file).await?;
    let name = [name, file_name].into_iter().flatten().find(|name| !name.is_empty());
    let name = name.as_deref().unwrap_or("dataset");
    let key = key.with_json(&name).with_file(&file.flushed_path().await?).await?;
    let id =
        key.once(&service, |service| async move { Ok(service.add_dataset(name, file, options).await?.id) }).await?;
    Ok(made(StatusCode::CREATED, "datasets", id, service.store.dataset(id).await?))
}

/// List datasets, newest first
#[utoipa::path(
    get, path = "/v1/datasets", tag = "datasets", params(PageQuery),
    responses((status = OK, description = "A page of datasets", body = Page<Dataset>)),
)]
async fn list_datasets(State(service): State<Service>, page: PageRequest) -> Result<Json<Page<Dataset>>, Problem> {
    Ok(Json(service.store.datasets(&page).await?))
}

/// Get a dataset's profile
#[utoipa::path(
    get, path = "/v1/datasets/{id}", tag = "datasets", params(PathId),
    responses((status = OK, description = "The dataset", body = Dataset)),
)]
async fn get_dataset(State(service): State<Service>, PathId(id): PathId) -> Result<Json<Dataset>, Problem> {
    Ok(Json(service.store.dataset(id).await?))
}

/// Delete a dataset and its file
///
/// 409 while an experiment on it is queued or running. Models trained on it stay.
#[utoipa::path(
    delete, path = "/v1/datasets/{id}", tag = "datasets", params(PathId),
    responses((status = NO_CONTENT, description = "Deleted")),
)]
async fn delete_dataset(State(service): State<Service>, PathId(id): PathId) -> Result<StatusCode, Problem> {
    service.store.delete_dataset(id).await?;
    Ok(StatusCode::NO_CONTENT)
}
