//! Scoring rows with a saved model.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use utoipa::openapi::{ArrayBuilder, Object, ObjectBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::data::{Limits, ReadOptions, Source};
use crate::http::capacity::Held;
use crate::http::extract::{Format, PathId};
use crate::http::scored::{Answer, Scored};
use crate::http::upload::{FileBytes, FileForm, Upload};
use crate::http::{Problem, Service};
use crate::model::Model;

/// A table with more cells or bytes than these, or with more probabilities than `BATCH_CELLS`, is a batch.
const BATCH_CELLS: usize = 1_000_000;
const BATCH_BYTES: u64 = 16 << 20;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(predict))
}

/// The JSON body as the API's description shows it.
pub(super) struct Rows;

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
    let job = Arc::new(Job { body, options, format, model: service.model(id).await? });
    // A small compressed body can hold a vast table, so only reading it tells whether it is a batch.
    let (first, full) = (job.clone(), service.limits.clone());
    let (max_bytes, max_cells) = (full.max_bytes.min(BATCH_BYTES), full.max_cells.min(BATCH_CELLS));
    let small = Limits { max_bytes, max_cells, ..full.clone() };
    let answer = match service.compute(move || first.answer(small)).await? {
        Err(problem) if problem.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            service.capacity.batches.run(move || job.answer(full)).await?
        }
        answer => answer,
    };
    Ok(([(header::CONTENT_TYPE, format.media_type())], answer?))
}

struct Job {
    body: Held,
    options: ReadOptions,
    format: Format,
    model: Arc<Model>,
}

impl Job {
    fn answer(&self, mut limits: Limits) -> Result<Bytes, Problem> {
        // The probabilities are a table too.
        limits.max_rows = limits.max_rows.min(limits.max_cells / self.model.classes().len());
        let scored = Scored::new(&self.model, Source::Bytes(&self.body), &self.options, &limits)?;
        self.body.answer(|answer| match self.format {
            Format::Json => scored.write_json(answer),
            Format::Csv => Ok(scored.write_csv(answer)?),
        })
    }
}
