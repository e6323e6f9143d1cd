//! Scoring rows with a saved model, and the turn that every route which predicts takes.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::IntoResponse;
use utoipa::openapi::{ArrayBuilder, Object, ObjectBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::data::{Keep, Limits, ReadOptions};
use crate::http::extract::Format;
use crate::http::naming::{MODEL_ID, ModelName};
use crate::http::scored::{Answer, Scored};
use crate::http::spool::Reply;
use crate::http::upload::{FileBytes, FileForm, Upload, query_part};
use crate::http::{Problem, Service};
use crate::model::Model;
use crate::store::Id;

/// A table with more cells or bytes than these, or with more probabilities than `BATCH_CELLS`, is a batch.
const BATCH_CELLS: usize = 1_000_000;
const BATCH_BYTES: u64 = 16 << 20;

const MOST_KEPT: usize = 1000;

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

struct Wanted {
    options: ReadOptions,
    keep: Keep,
}

impl FromRequestParts<Service> for Wanted {
    type Rejection = Problem;

    async fn from_request_parts(Parts { uri, .. }: &mut Parts, _: &Service) -> Result<Self, Problem> {
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri).map_err(Problem::bad_request)?;
        let lists: Vec<_> = pairs.into_iter().filter_map(|(name, list)| (name == "keep").then_some(list)).collect();
        if lists.iter().map(|list| list.split([',', '\n', '\r']).count()).sum::<usize>() > MOST_KEPT {
            return Err(Problem::bad_request(format!("`keep` may name at most {MOST_KEPT} columns")));
        }
        Ok(Self { options: query_part(uri, |name| name != "keep")?, keep: Keep::new(&lists) })
    }
}

/// Predict
///
/// The body is rows as JSON, or a file in any format that uploads take. Columns are matched by name.
/// `Accept: text/csv` gives the columns that are kept, `label` and `probability_CLASS`.
#[utoipa::path(
    post, path = "/v1/models/{id}/predict", tag = "models",
    params(
        ModelName, ReadOptions,
        ("keep" = Option<String>, Query, description = "Columns to repeat beside each prediction, separated by commas."),
    ),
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
    ModelName(name): ModelName,
    wanted: Wanted,
    format: Format,
    upload: Upload,
) -> Result<impl IntoResponse, Problem> {
    let body = upload.into_spool(&service).await?;
    let answer = in_turn(&service, &name, move |Turn { service, model, limits, .. }| {
        let scored = Scored::new(model, body.source(), &wanted.options, limits, &wanted.keep)?;
        Reply::written(service, body.bytes(), |reply| match format {
            Format::Json => scored.write_json(reply),
            Format::Csv => Ok(scored.write_csv(reply)?),
        })
    });
    Ok(([(header::CONTENT_TYPE, format.media_type())], answer.await?))
}

/// What a prediction has to work with.
pub(super) struct Turn<'a> {
    pub service: &'a Service,
    pub id: Id,
    pub model: &'a Model,
    pub limits: &'a Limits,
}

/// Runs `work` with the model that `name` stands for. A small compressed body can hold a vast table, so only reading
/// it tells whether it is a batch: it is tried under small limits, and again among the batches if it passes them.
pub(super) async fn in_turn<T, F>(
    service: &Service,
    name: &str,
    work: F,
) -> Result<([(HeaderName, String); 1], T), Problem>
where
    T: Send + 'static,
    F: Fn(Turn<'_>) -> Result<T, Problem> + Send + Sync + 'static,
{
    let ((id, model), owned) = (service.named_model(name).await?, service.clone());
    let attempt = Arc::new(move |mut limits: Limits| {
        // The probabilities are a table too.
        limits.max_rows = limits.max_rows.min(limits.max_cells / model.classes().len());
        work(Turn { service: &owned, id, model: &model, limits: &limits })
    });
    let (first, full) = (attempt.clone(), service.limits.clone());
    let (max_bytes, max_cells) = (full.max_bytes.min(BATCH_BYTES), full.max_cells.min(BATCH_CELLS));
    let small = Limits { max_bytes, max_cells, ..full.clone() };
    let answer = match service.compute(move || first(small)).await? {
        Err(problem) if problem.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            service.capacity.batches.run(move || attempt(full)).await?
        }
        answer => answer,
    };
    Ok(([(MODEL_ID, id.to_string())], answer?))
}
