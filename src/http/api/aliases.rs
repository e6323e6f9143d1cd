//! Stable names for models: pointing one at a model, and going back.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::extract::{JsonBody, PageQuery};
use crate::http::{Problem, Service};
use crate::store::{Alias, AliasHistory, AliasName, Page, PageRequest};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(list_aliases))
        .routes(routes!(get_alias, set_alias, delete_alias))
        .routes(routes!(roll_back_alias))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AliasRequest {
    /// A model's id, or an alias for the model that it points to now.
    model_id: String,
}

/// Point an alias at a model
///
/// The alias is made if it is new. The model is loaded first, and each request is answered by the old model or the new.
#[utoipa::path(
    put, path = "/v1/aliases/{name}", tag = "aliases", params(("name" = String, Path)), request_body = AliasRequest,
    responses((status = OK, description = "The alias", body = AliasHistory)),
)]
async fn set_alias(
    State(service): State<Service>,
    Path(name): Path<String>,
    JsonBody(request): JsonBody<AliasRequest>,
) -> Result<Json<AliasHistory>, Problem> {
    let name = AliasName::try_from(name).map_err(Problem::unprocessable)?;
    let moved = async {
        let (id, _) = service.named_model(&request.model_id).await?;
        Ok(service.store.set_alias(&name, id).await?)
    };
    let alias = moved.await.map_err(if_absent(|cause| Problem::unprocessable(format!("`model_id`: {cause}"))))?;
    service.aliases.refresh().await;
    Ok(Json(alias))
}

/// Point an alias at the model that it had before
///
/// Each further rollback goes one further back. 409 if there is no such model, or it has been deleted.
#[utoipa::path(
    post, path = "/v1/aliases/{name}/rollback", tag = "aliases", params(("name" = String, Path)),
    responses((status = OK, description = "The alias", body = AliasHistory)),
)]
async fn roll_back_alias(
    State(service): State<Service>,
    Path(name): Path<String>,
) -> Result<Json<AliasHistory>, Problem> {
    let seen = service.store.alias(&name).await?;
    let moved = async {
        service.model(seen.previous()?.model_id).await?;
        Ok(service.store.roll_back_alias(&seen).await?)
    };
    let gone = |cause| Problem::new(StatusCode::CONFLICT, format!("what the alias would go back to is gone: {cause}"));
    let alias = moved.await.map_err(if_absent(gone))?;
    service.aliases.refresh().await;
    Ok(Json(alias))
}

/// A 404 would say that it is the alias that is absent.
fn if_absent(instead: impl FnOnce(Problem) -> Problem) -> impl FnOnce(Problem) -> Problem {
    |problem| if problem.status() == StatusCode::NOT_FOUND { instead(problem) } else { problem }
}

/// List aliases, by name
#[utoipa::path(
    get, path = "/v1/aliases", tag = "aliases", params(PageQuery),
    responses((status = OK, description = "A page of aliases", body = Page<Alias>)),
)]
async fn list_aliases(State(service): State<Service>, page: PageRequest) -> Result<Json<Page<Alias>>, Problem> {
    Ok(Json(service.store.aliases(&page).await?))
}

/// Get an alias and its history
#[utoipa::path(
    get, path = "/v1/aliases/{name}", tag = "aliases", params(("name" = String, Path)),
    responses((status = OK, description = "The alias", body = AliasHistory)),
)]
async fn get_alias(State(service): State<Service>, Path(name): Path<String>) -> Result<Json<AliasHistory>, Problem> {
    Ok(Json(service.store.alias(&name).await?))
}

/// Delete an alias and its history
///
/// Its models stay.
#[utoipa::path(
    delete, path = "/v1/aliases/{name}", tag = "aliases", params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "Deleted")),
)]
async fn delete_alias(State(service): State<Service>, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    service.store.delete_alias(&name).await?;
    service.aliases.refresh().await;
    Ok(StatusCode::NO_CONTENT)
}
