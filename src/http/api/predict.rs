//! Scoring rows with a saved model.

use axum::extract::{FromRequestParts, Query, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use utoipa::openapi::{ArrayBuilder, Object, ObjectBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::data::{Keep, ReadOptions};
use crate::http::extract::Format;
use crate::http::naming::ModelName;
use crate::http::scored::{Answer, Scored};
use crate::http::spool::{Received, Reply};
use crate::http::turn::{Bulk, Question, Turn, in_turn};
use crate::http::upload::{FileBytes, FileForm, Upload, query_part};
use crate::http::{Problem, Service};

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

#[derive(Default)]
struct Wanted {
    options: ReadOptions,
    keep: Keep,
}

impl FromRequestParts<Service> for Wanted {
    type Rejection = Problem;

    async fn from_request_parts(Parts { uri, .. }: &mut Parts, _: &Service) -> Result<Self, Problem> {
        if uri.query().is_none() {
            return Ok(Self::default());
        }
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
) -> Result<Response, Problem> {
    let body = upload.into_spool(&service).await?;
    in_turn(&service, &name, Asked { body, wanted, format }).await
}

struct Asked {
    body: Received,
    wanted: Wanted,
    format: Format,
}

impl Question for Asked {
    fn bulk(&self) -> Bulk {
        self.body.bulk()
    }

    async fn answer(&self, turn: &Turn<'_>) -> Result<Response, Problem> {
        let Self { body, wanted: Wanted { options, keep }, format } = self;
        let scored = Scored::new(turn.model, body.source(), options, &turn.limits, keep)?.in_company(turn).await?;
        let reply = Reply::written(turn.service, body.bytes(), |reply| match format {
            Format::Json => scored.write_json(reply),
            Format::Csv => Ok(scored.write_csv(reply)?),
        })?;
        Ok(([(header::CONTENT_TYPE, format.media_type())], reply).into_response())
    }
}
