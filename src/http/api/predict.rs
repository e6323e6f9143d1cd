//! Scoring rows with a saved model.

use axum::extract::{Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use utoipa::openapi::{ArrayBuilder, Object, ObjectBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::data::{ReadOptions, Source};
use crate::http::extract::{Format, PathId};
use crate::http::scored::{Answer, Scored};
use crate::http::upload::{FileBytes, FileForm, Upload};
use crate::http::{Problem, Service};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(predict))
}

/// The JSON body as the API's description shows it.
struct Rows;

impl PartialSchema for Rows {
    fn schema() -> RefOr<Schema> {
        let rows = ArrayBuilder::new().items(Object::new()).description(Some("Each row's values, by column name."));
        ObjectBuilder::new().property("rows", rows).required("rows").into()
    }
}

impl ToSchema for Rows {}

/// Predict
///
/// The body is rows as JSON, or a file in any format that uploads take. Columns are matched by name.
/// `Accept: text/csv` gives the columns `label` and `probability_CLASS`.
#[utoipa::path(
    post, path = "/v1/models/{id}/predict", tag = "models", params(PathId, ReadOptions),
    request_body(content(
        (Rows = "application/json"), (FileBytes = "application/octet-stream"), (FileForm = "multipart/form-data"),
    )),
    responses((
        status = OK, description = "A prediction for each row",
        content((Answer = "application/json"), (String = "text/csv")),
    )),
)]
async fn predict(
    State(service): State<Service>,
    PathId(id): PathId,
    Query(options): Query<ReadOptions>,
    format: Format,
    upload: Upload,
) -> Result<impl IntoResponse, Problem> {
    let body = upload.into_memory().await?;
    let model = service.model(id).await?;
    let answer = tokio::task::spawn_blocking(move || {
        let scored = Scored::new(&model, Source::Bytes(&body), &options, &service.limits)?;
        let mut answer = Vec::new();
        match format {
            Format::Json => scored.write_json(&mut answer).map_err(Problem::internal)?,
            Format::Csv => scored.write_csv(&mut answer).map_err(Problem::internal)?,
        }
        Ok::<_, Problem>(answer)
    });
    Ok(([(header::CONTENT_TYPE, format.media_type())], answer.await??))
}
