//! Making, listing and revoking tokens.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Made, made};
use crate::http::extract::{JsonBody, PageQuery, PathId};
use crate::http::{Problem, Service};
use crate::store::{IssuedToken, Page, PageRequest, Scope, Token, TokenName};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(create_token, list_tokens)).routes(routes!(get_token, revoke_token))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// Who or what it is for. No two tokens share a name.
    #[schema(value_type = String, min_length = 1, max_length = 64)]
    name: TokenName,
    scope: Scope,
}

/// Make a token
///
/// The answer is the only place where its secret is shown. From its first token on, a server always needs one.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "tokens", request_body = TokenRequest,
    responses((status = CREATED, description = "The token, with its secret", body = IssuedToken)),
)]
async fn create_token(
    State(service): State<Service>,
    JsonBody(TokenRequest { name, scope }): JsonBody<TokenRequest>,
) -> Result<Made<IssuedToken>, Problem> {
    if scope != Scope::Full && service.access.is_open() {
        let detail = "the first token closes the server, so make a `full` one first or you would be locked out";
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let issued = service.store.issue_token(&name, scope).await?;
    service.access.refresh().await;
    Ok(made(StatusCode::CREATED, "tokens", issued.record.id, issued))
}

/// List the stored tokens, newest first
#[utoipa::path(
    get, path = "/v1/tokens", tag = "tokens", params(PageQuery),
    responses((status = OK, description = "A page of tokens, without their secrets", body = Page<Token>)),
)]
async fn list_tokens(State(service): State<Service>, page: PageRequest) -> Result<Json<Page<Token>>, Problem> {
    Ok(Json(service.store.tokens(&page).await?))
}

/// Get a token's name and scope
#[utoipa::path(
    get, path = "/v1/tokens/{id}", tag = "tokens", params(PathId),
    responses((status = OK, description = "The token, without its secret", body = Token)),
)]
async fn get_token(State(service): State<Service>, PathId(id): PathId) -> Result<Json<Token>, Problem> {
    Ok(Json(service.store.token(id).await?))
}

/// Revoke a token
///
/// Its sessions and streams end with it. Revoking the last token leaves the server closed.
#[utoipa::path(
    delete, path = "/v1/tokens/{id}", tag = "tokens", params(PathId),
    responses((status = NO_CONTENT, description = "Revoked")),
)]
async fn revoke_token(State(service): State<Service>, PathId(id): PathId) -> Result<StatusCode, Problem> {
    service.store.revoke_token(id).await?;
    service.access.refresh().await;
    Ok(StatusCode::NO_CONTENT)
}
