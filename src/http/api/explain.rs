//! Explaining a saved model: its columns, how it depends on one of them, and what each adds to a row's prediction.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::predict::Rows;
use crate::data::{self, DataError, ReadOptions, Source};
use crate::http::capacity::Gate;
use crate::http::naming::{ModelId, ModelName};
use crate::http::upload::{FileBytes, FileForm, Upload};
use crate::http::{Problem, Service};
use crate::model::{Dependence, ExplainError, Explanations, InputColumn, Model};

/// A row takes thousands of predictions to explain, so more than these few count as a batch.
const BATCH_ROWS: usize = 4;
/// So do more rows × the model's `row_cost` than this.
const BATCH_WORK: Duration = Duration::from_millis(1);

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(get_inputs)).routes(routes!(get_dependence)).routes(routes!(explain))
}

fn gate<'a>(service: &'a Service, model: &Model, rows: usize) -> &'a Gate {
    let is_batch = rows > BATCH_ROWS || model.row_cost().saturating_mul(rows as u32) > BATCH_WORK;
    if is_batch { &service.capacity.batches } else { &service.capacity.predictions }
}

#[derive(Serialize, ToSchema)]
struct InputColumns {
    inputs: Vec<InputColumn>,
}

/// Get the columns that a prediction needs
///
/// Each comes with its kind, its levels or usual range, and a typical value.
#[utoipa::path(
    get, path = "/v1/models/{id}/inputs", tag = "models", params(ModelName),
    responses((status = OK, description = "The columns", body = InputColumns)),
)]
async fn get_inputs(State(service): State<Service>, ModelId(id): ModelId) -> Result<Json<InputColumns>, Problem> {
    let model = service.model(id).await?;
    Ok(Json(InputColumns { inputs: service.compute(move || model.inputs()).await? }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct DependenceQuery {
    /// One of the model's `features`, but not free text.
    column: String,
}

/// Get the partial dependence on a column
///
/// The mean prediction for the model's background rows when the column is set to each of a range of values.
#[utoipa::path(
    get, path = "/v1/models/{id}/dependence", tag = "models", params(ModelName, DependenceQuery),
    responses((status = OK, description = "The mean probabilities at each value", body = Dependence)),
)]
async fn get_dependence(
    State(service): State<Service>,
    ModelId(id): ModelId,
    Query(query): Query<DependenceQuery>,
) -> Result<Json<Dependence>, Problem> {
    let model = service.model(id).await?;
    Ok(Json(gate(&service, &model, 1).run(move || model.dependence(&query.column)).await??))
}

/// Explain predictions
///
/// The body is as for a prediction, with at most 100 rows. Each row gets the Shapley value of each column.
#[utoipa::path(
    post, path = "/v1/models/{id}/explain", tag = "models", params(ModelName, ReadOptions),
    request_body(content(
        (Rows = "application/json"), (FileBytes = "application/octet-stream"), (FileForm = "multipart/form-data"),
    )),
    responses((status = OK, description = "Contributions for each row", body = Explanations)),
)]
async fn explain(
    State(service): State<Service>,
    ModelName(name): ModelName,
    Query(options): Query<ReadOptions>,
    upload: Upload,
) -> Result<Json<Explanations>, Problem> {
    let body = upload.into_memory().await?;
    let ((_, model), mut limits) = (service.named_model(&name).await?, service.limits.clone());
    let most = model.most_explained_rows();
    limits.max_rows = limits.max_rows.min(most);
    let schema = model.schema().clone();
    let read = service.compute(move || data::read_as(Source::Bytes(&body), &options, &limits, &schema));
    let table = match read.await? {
        Err(DataError::TooLarge { unit: "rows", limit, .. }) if limit == most as u64 => {
            return Err(ExplainError::TooManyRows(most).into());
        }
        table => table?,
    };
    Ok(Json(gate(&service, &model, table.rows()).run(move || model.explain(&table)).await??))
}
