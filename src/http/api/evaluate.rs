//! How good a saved model is: on another dataset, and row by row on the rows of its own evaluation.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Deserializer};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::data::{Roles, Source, fold, quoted};
use crate::http::extract::{Format, JsonBody};
use crate::http::naming::{ModelId, ModelName};
use crate::http::{Problem, Service};
use crate::model::ExternalEvaluation;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(evaluate)).routes(routes!(download_predictions))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EvaluationRequest {
    /// An upload that has the model's columns and its target.
    dataset_id: String,
    /// A column of at most 50 values, each of which gets an evaluation of its own.
    by: Option<String>,
    /// How much each row counts. By default the model's own `weight_column`, if the dataset has it; null for none.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    weight_column: Option<Option<String>>,
    /// Rows with one value in it are not independent. By default the model's own, if the dataset has it; null for none.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    group_column: Option<Option<String>>,
}

/// Tells a null from an absent field.
fn given<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

/// Evaluate a model on another dataset
///
/// The answer has the fields of a model's `evaluation`, and the same for each subgroup.
#[utoipa::path(
    post, path = "/v1/models/{id}/evaluate", tag = "models", params(ModelName), request_body = EvaluationRequest,
    responses((status = OK, description = "The evaluation", body = ExternalEvaluation)),
)]
async fn evaluate(
    State(service): State<Service>,
    ModelId(id): ModelId,
    JsonBody(request): JsonBody<EvaluationRequest>,
) -> Result<Json<ExternalEvaluation>, Problem> {
    let (model, dataset) =
        (service.model(id).await?, service.dataset_with_id("dataset_id", &request.dataset_id).await?);
    let mut notes = Vec::new();
    let mut settle = |setting: &str, given: Option<Option<String>>| {
        given.unwrap_or_else(|| {
            let name = model.trained_with(setting)?;
            let is_there = dataset.profile.columns.iter().any(|column| fold(&column.name) == fold(name));
            notes.push(match is_there {
                true => format!("{setting} is {}, as in training.", quoted(name)),
                false => format!("No {setting} is used: the dataset has no {}, as training had.", quoted(name)),
            });
            is_there.then(|| name.to_owned())
        })
    };
    let (weight, group) =
        (settle("weight_column", request.weight_column), settle("group_column", request.group_column));
    let (path, limits) = (service.store.checked_dataset_file(dataset.id).await?, service.limits.clone());
    let evaluated = service.compute_batch(move || {
        let roles = Roles { weight: weight.as_deref(), group: group.as_deref(), by: request.by.as_deref() };
        model.evaluate(Source::Path(&path), &dataset.options, &limits, &roles)
    });
    let mut evaluation = evaluated.await??;
    evaluation.notes.extend(notes);
    Ok(Json(evaluation))
}

/// Download the predictions that a model's evaluation scored
///
/// They are out-of-fold, or on the test set if there was one. The columns are `row`, `actual`, `label`,
/// `probability_CLASS`, and `weight` if rows had weights. 404 for a model that was imported.
#[utoipa::path(
    get, path = "/v1/models/{id}/predictions", tag = "models", params(ModelName),
    responses((status = OK, description = "A row for each row scored", body = String, content_type = "text/csv")),
)]
async fn download_predictions(
    State(service): State<Service>,
    ModelId(id): ModelId,
) -> Result<impl IntoResponse, Problem> {
    let classes = Vec::<String>::deserialize(&service.store.model(id).await?.summary["classes"]);
    let classes = classes.map_err(|_| Problem::internal(format!("the record of model `{id}` is damaged")))?;
    let held_out = service.held_out(id).await?.ok_or_else(|| {
        let detail = "the model has no stored predictions: they stay on the server that trained it, not in its file";
        Problem::new(StatusCode::NOT_FOUND, detail)
    })?;
    let request = service.capacity.empty_body();
    let sheet = service.compute(move || request.answer(|sheet| Ok(held_out.write_csv(&classes, sheet)?)));
    let headers = [
        (header::CONTENT_TYPE, Format::Csv.media_type().to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}-predictions.csv\"")),
    ];
    Ok((headers, sheet.await??))
}
