//! The Open Inference Protocol (KServe V2) over REST, with Triton's extension for binary tensors.

mod datatype;
mod request;
mod response;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::health;
use crate::data::Kind;
use crate::http::capacity::Held;
use crate::http::naming::ModelName;
use crate::http::python_json::{mended, parse};
use crate::http::turn::{Bulk, Question, Turn, in_turn};
use crate::http::upload::{FileBytes, Upload};
use crate::http::{Problem, Service};
use datatype::Datatype;
use request::InferenceRequest;
use response::{InferenceResponse, Output};

/// How many bytes of a body are JSON, when binary tensors follow.
const JSON_LENGTH: HeaderName = HeaderName::from_static("inference-header-content-length");

const NAME: &str = env!("CARGO_PKG_NAME");

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(server_metadata))
        .routes(routes!(server_live))
        .routes(routes!(server_ready))
        .routes(routes!(model_metadata))
        .routes(routes!(model_ready))
        .routes(routes!(infer))
}

#[derive(Serialize, ToSchema)]
struct ServerMetadata {
    name: &'static str,
    version: &'static str,
    extensions: Vec<&'static str>,
}

/// Get the server's name, version and extensions
#[utoipa::path(
    get, path = "/v2", tag = "inference protocol",
    responses((status = OK, description = "The server", body = ServerMetadata)),
)]
async fn server_metadata() -> Json<ServerMetadata> {
    Json(ServerMetadata { name: NAME, version: env!("CARGO_PKG_VERSION"), extensions: vec!["binary_tensor_data"] })
}

#[derive(Serialize, ToSchema)]
struct Live {
    live: bool,
}

/// Whether the process answers, as /healthz
#[utoipa::path(
    get, path = "/v2/health/live", tag = "inference protocol",
    responses((status = OK, description = "It does", body = Live)),
)]
async fn server_live() -> Json<Live> {
    Json(Live { live: true })
}

#[derive(Serialize, ToSchema)]
struct Ready {
    /// Of the model, if one was asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    ready: bool,
}

/// Whether the server can take work, as /readyz
#[utoipa::path(
    get, path = "/v2/health/ready", tag = "inference protocol",
    responses((status = OK, description = "It can", body = Ready)),
)]
async fn server_ready(State(service): State<Service>) -> Result<Json<Ready>, Problem> {
    health::check_ready(&service).await?;
    Ok(Json(Ready { name: None, ready: true }))
}

/// Whether a model can predict
///
/// Asking loads it.
#[utoipa::path(
    get, path = "/v2/models/{id}/ready", tag = "inference protocol", params(ModelName),
    responses((status = OK, description = "It can", body = Ready)),
)]
async fn model_ready(State(service): State<Service>, ModelName(name): ModelName) -> Result<Json<Ready>, Problem> {
    service.named_model(&name).await?;
    Ok(Json(Ready { name: Some(name), ready: true }))
}

#[derive(Serialize, ToSchema)]
struct ModelMetadata {
    name: String,
    platform: &'static str,
    /// One for each column. Any datatype is taken; this one suits the column.
    inputs: Vec<TensorMetadata>,
    /// The classes stand here in the order of the columns of `probabilities`.
    outputs: Vec<TensorMetadata>,
}

#[derive(Serialize, ToSchema)]
struct TensorMetadata {
    name: String,
    datatype: Datatype,
    /// -1 stands for the number of rows.
    shape: Vec<i64>,
}

/// Get a model's inputs and outputs
#[utoipa::path(
    get, path = "/v2/models/{id}", tag = "inference protocol", params(ModelName),
    responses((status = OK, description = "The model", body = ModelMetadata)),
)]
async fn model_metadata(
    State(service): State<Service>,
    ModelName(name): ModelName,
) -> Result<Json<ModelMetadata>, Problem> {
    let (_, model) = service.named_model(&name).await?;
    let tensor = |name, datatype, width: usize| TensorMetadata { name, datatype, shape: vec![-1, width as i64] };
    let inputs = model.schema().columns().map(|(name, kind)| {
        tensor(name.to_owned(), if kind == Kind::Numeric { Datatype::Fp64 } else { Datatype::Bytes }, 1)
    });
    let outputs = Output::all(&model).map(|(name, output)| tensor(name, output.datatype(), output.width(&model)));
    Ok(Json(ModelMetadata { name, platform: NAME, inputs: inputs.collect(), outputs: outputs.collect() }))
}

/// Predict, by the Open Inference Protocol
///
/// Each input is a column, of shape `[rows]` or `[rows, 1]`. With the header `Inference-Header-Content-Length`,
/// that much of a body is JSON and binary tensors follow it.
#[utoipa::path(
    post, path = "/v2/models/{id}/infer", tag = "inference protocol",
    params(
        ModelName,
        ("Inference-Header-Content-Length" = Option<u64>, Header, description = "The bytes of JSON in the body."),
    ),
    request_body(content((InferenceRequest = "application/json"), (FileBytes = "application/octet-stream"))),
    responses((
        status = OK, description = "The outputs",
        content((InferenceResponse = "application/json"), (FileBytes = "application/octet-stream")),
    )),
)]
async fn infer(
    State(service): State<Service>,
    ModelName(name): ModelName,
    headers: HeaderMap,
    upload: Upload,
) -> Result<Response, Problem> {
    let body = upload.into_memory().await?;
    in_turn(&service, &name, Asked { model_name: name.clone(), headers, body }).await
}

struct Asked {
    model_name: String,
    headers: HeaderMap,
    body: Held,
}

impl Question for Asked {
    fn bulk(&self) -> Bulk {
        Bulk::of(&self.body)
    }

    async fn answer(&self, turn: &Turn<'_>) -> Result<Response, Problem> {
        let (json, binary) = self.body.split_at(json_length(&self.headers, self.body.len())?);
        let json = mended(json);
        let request: InferenceRequest = parse(&json)?;
        let (outputs, table) = (request.wanted_outputs(turn.model)?, request.read(binary, turn)?);
        response::write(turn, &self.model_name, &request, &outputs, &table, &turn.predict(&table).await?)
    }
}

fn json_length(headers: &HeaderMap, body_bytes: usize) -> Result<usize, Problem> {
    if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "tensors are not taken compressed; send them plain",
        ));
    }
    let Some(stated) = headers.get(JSON_LENGTH) else { return Ok(body_bytes) };
    stated.to_str().ok().and_then(|text| text.parse().ok()).filter(|&length| length <= body_bytes).ok_or_else(|| {
        Problem::bad_request(format!(
            "`Inference-Header-Content-Length` must be from 0 to the body's {body_bytes} bytes"
        ))
    })
}
