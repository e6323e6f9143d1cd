//! Listing, downloading, importing and deleting models.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use tokio_util::io::ReaderStream;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Made, made};
use crate::http::extract::PageQuery;
use crate::http::idempotency::Idempotency;
use crate::http::naming::{ModelId, ModelName};
use crate::http::upload::{FileBytes, FileForm, Upload};
use crate::http::{Problem, Service};
use crate::store::{Id, Page, PageRequest, SavedModel};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(import_model, list_models))
        .routes(routes!(get_model, delete_model))
        .routes(routes!(download_model))
}

/// Import a model's file
///
/// The file is a download from a server, or comes from `menagerie fit`.
#[utoipa::path(
    post, path = "/v1/models", tag = "models", params(Idempotency),
    request_body(content((FileBytes = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = CREATED, description = "The model", body = SavedModel)),
)]
async fn import_model(
    State(service): State<Service>,
    key: Idempotency,
    upload: Upload,
) -> Result<Made<SavedModel>, Problem> {
    let _place = service.capacity.uploads.enter().await?;
    let file = upload.into_memory().await?;
    let key = key.with_bytes(&file).await;
    let id = key.once(&service, |service| async move { Ok(service.import_model(file).await?.id) }).await?;
    Ok(made(StatusCode::CREATED, "models", id, service.store.model(id).await?))
}

/// List models, newest first
#[utoipa::path(
    get, path = "/v1/models", tag = "models", params(PageQuery),
    responses((status = OK, description = "A page of models", body = Page<SavedModel>)),
)]
async fn list_models(State(service): State<Service>, page: PageRequest) -> Result<Json<Page<SavedModel>>, Problem> {
    Ok(Json(service.store.models(&page).await?))
}

/// Get a model's members and evaluation
#[utoipa::path(
    get, path = "/v1/models/{id}", tag = "models", params(ModelName),
    responses((status = OK, description = "The model", body = SavedModel)),
)]
async fn get_model(State(service): State<Service>, ModelId(id): ModelId) -> Result<Json<SavedModel>, Problem> {
    Ok(Json(service.store.model(id).await?))
}

/// Delete a model and its file
///
/// 409 while an alias points to it.
#[utoipa::path(
    delete, path = "/v1/models/{id}", tag = "models", params(ModelName),
    responses((status = NO_CONTENT, description = "Deleted")),
)]
async fn delete_model(State(service): State<Service>, ModelName(name): ModelName) -> Result<StatusCode, Problem> {
    let id = service.model_id(&name).await?;
    // Another process may have just moved the alias, and the model that it left is not the one that was meant.
    if name.parse::<Id>().is_err() {
        let detail =
            format!("`{name}` is an alias, of the model `{id}`; move or delete the alias, and then use the id");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    service.delete_model(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Download a model's file
#[utoipa::path(
    get, path = "/v1/models/{id}/file", tag = "models", params(ModelName),
    responses((
        status = OK, description = "All that is needed to predict",
        body = FileBytes, content_type = "application/octet-stream",
    )),
)]
async fn download_model(State(service): State<Service>, ModelId(id): ModelId) -> Result<impl IntoResponse, Problem> {
    let file = tokio::fs::File::open(service.store.model_file(id).await?).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, file.metadata().await?.len().to_string()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.model\"")),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))))
}
