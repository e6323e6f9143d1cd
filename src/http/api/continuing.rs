//! Giving an experiment that has ended more budget.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::evolve::{Footprint, Params, StopReason, Unusable};
use crate::http::extract::{JsonBody, PathId};
use crate::http::{Problem, Service};
use crate::store::{Experiment, Status, StoreError};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(continue_experiment))
}

/// The experiment's new limits, counted from its very start. One that is left out stays, and null lifts one.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLimits {
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>)]
    time_limit_s: Option<Value>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>)]
    generations: Option<Value>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>)]
    patience: Option<Value>,
}

/// Tells a null from a field that is left out.
fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// Continue an experiment that has ended
///
/// It goes on from its last generation and ends with a new model; the earlier model stays. 422 if the limits leave no
/// room for another generation. 409 if it has not ended, is part of a sweep, or its dataset is deleted.
#[utoipa::path(
    post, path = "/v1/experiments/{id}/continue", tag = "experiments", params(PathId), request_body = NewLimits,
    responses((status = ACCEPTED, description = "The queued experiment", body = Experiment)),
)]
async fn continue_experiment(
    State(service): State<Service>,
    PathId(id): PathId,
    JsonBody(limits): JsonBody<NewLimits>,
) -> Result<(StatusCode, Json<Experiment>), Problem> {
    let conflict = |reason: String| Problem::from(StoreError::Conflict(reason));
    let experiment = service.store.experiment(id).await?;
    if let Some(sweep) = experiment.sweep_id {
        return Err(conflict(format!("the experiment is part of sweep `{sweep}`; post its `params` as a new one")));
    }
    if !experiment.status.has_ended() {
        return Err(conflict(format!("the experiment is {}; only one that has ended can go on", experiment.status)));
    }
    let damaged = || StoreError::Damaged("params");
    let before: Params = serde_json::from_str(experiment.params.get()).map_err(|_| damaged())?;
    let profile = match service.store.dataset(before.dataset_id.parse().map_err(|_| damaged())?).await {
        Err(StoreError::NotFound { .. }) => return Err(conflict("the experiment's dataset has been deleted".into())),
        found => found?.profile,
    };
    let mut settings = fields(&before);
    settings.extend(fields(&limits));
    let params = Params::resolve(settings, &profile)?;
    // One that failed or was cancelled may have only its model left to make.
    if experiment.status == Status::Succeeded {
        check_room(&experiment, &before, &params)?;
        // Starting over would replace the history of a model that is in use.
        if !service.store.checkpoint(id).await?.is_some_and(|saved| saved.is_readable()) {
            return Err(conflict(format!("{Unusable}; post the experiment's `params` as a new one")));
        }
    }
    if let Some(memory) = service.memory_of_workers() {
        Footprint::within(&memory, &params, &profile)?;
    }
    Ok((StatusCode::ACCEPTED, Json(service.store.requeue_ended(&experiment, &params).await?)))
}

fn fields(value: &impl Serialize) -> Map<String, Value> {
    serde_json::json!(value).as_object().cloned().unwrap_or_default()
}

fn check_room(experiment: &Experiment, before: &Params, after: &Params) -> Result<(), Problem> {
    let (progress, ended_by) = (&experiment.progress, |reason| experiment.stop_reason == Some(reason));
    let seconds = before.time_limit_s.filter(|_| ended_by(StopReason::TimeLimit)).unwrap_or(progress.elapsed_s);
    let limits = [
        ("generations", after.generations.map(f64::from), progress.generation.map(f64::from)),
        (
            "patience",
            after.patience.map(f64::from),
            before.patience.filter(|_| ended_by(StopReason::Patience)).map(f64::from),
        ),
        ("time_limit_s", after.time_limit_s, Some((seconds * 100.0).round() / 100.0)),
    ];
    let reached = limits.into_iter().find_map(|(name, limit, used)| (limit? <= used?).then_some((name, used?)));
    reached.map_or(Ok(()), |(name, used)| {
        Err(Problem::unprocessable(format!(
            "`{name}`: the experiment has used {used} already; give a larger total, or null"
        )))
    })
}
