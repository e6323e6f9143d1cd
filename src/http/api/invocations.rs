//! MLflow's scoring protocol.

use axum::extract::{Query, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::data::{Gathered, Given, Keep, ReadOptions, Source, Table};
use crate::http::capacity::Held;
use crate::http::extract::Format;
use crate::http::naming::ModelName;
use crate::http::python_json::{each_item, mended, parse};
use crate::http::scored::{Records, Scored};
use crate::http::spool::{Received, Reply};
use crate::http::turn::{Bulk, Question, Turn, in_turn};
use crate::http::upload::Upload;
use crate::http::{Problem, Service};

/// The media types of files. Any other body is JSON, since `curl -d` calls every body a form.
const FILES: [&str; 2] = ["text/csv", "application/vnd.apache.parquet"];

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(invoke))
}

/// One of `dataframe_split` and `dataframe_records`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Invocation<'a> {
    #[serde(borrow)]
    dataframe_split: Option<SplitFrame<'a>>,
    /// Each row's values, by column name.
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<Object>>)]
    dataframe_records: Option<&'a RawValue>,
    /// Empty, since a model takes none.
    #[serde(rename = "params")]
    #[schema(value_type = Option<Object>)]
    _params: Option<NoParams>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoParams {}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SplitFrame<'a> {
    #[serde(borrow)]
    #[schema(value_type = Vec<String>)]
    columns: &'a RawValue,
    /// Each row's values, in the order of `columns`.
    #[serde(borrow)]
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    data: &'a RawValue,
    /// Not used.
    #[serde(rename = "index")]
    #[schema(value_type = Option<Vec<serde_json::Value>>)]
    _index: Option<IgnoredAny>,
}

/// Predict, by MLflow's scoring protocol
///
/// The body is a data frame as JSON, or a file with the `Content-Type` of CSV or Parquet.
#[utoipa::path(
    post, path = "/v1/models/{id}/invocations", tag = "models", params(ModelName, ReadOptions),
    request_body(content((Invocation = "application/json"), (String = "text/csv"))),
    responses((status = OK, description = "A prediction for each row", body = Records)),
)]
async fn invoke(
    State(service): State<Service>,
    ModelName(name): ModelName,
    Query(options): Query<ReadOptions>,
    headers: HeaderMap,
    upload: Upload,
) -> Result<Response, Problem> {
    let kind = headers.get(header::CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase()).unwrap_or_default();
    let body = if FILES.iter().any(|file| kind.starts_with(file.as_bytes())) {
        Body::File(upload.into_spool(&service).await?)
    } else {
        Body::Frame(upload.into_memory().await?)
    };
    in_turn(&service, &name, Asked { body, options }).await
}

enum Body {
    File(Received),
    Frame(Held),
}

struct Asked {
    body: Body,
    options: ReadOptions,
}

impl Question for Asked {
    fn bulk(&self) -> Bulk {
        match &self.body {
            Body::File(file) => file.bulk(),
            Body::Frame(json) => Bulk::of(json),
        }
    }

    async fn answer(&self, turn: &Turn<'_>) -> Result<Response, Problem> {
        let json;
        let keep = Keep::default();
        let read = |source| Scored::new(turn.model, source, &self.options, &turn.limits, &keep);
        let (scored, on_disk) = match &self.body {
            Body::File(file) => (read(file.source())?, file.bytes()),
            Body::Frame(body) => {
                json = mended(body);
                match Frame::parse(&json)? {
                    Frame::Split(frame) => (Scored::of(turn.model, frame.read(turn, &self.options)?), 0),
                    Frame::Records(records) => (read(Source::Bytes(records.get().as_bytes()))?, 0),
                }
            }
        };
        let scored = scored.in_company(turn).await?;
        let reply = Reply::written(turn.service, on_disk, |reply| scored.write_records(reply))?;
        Ok(([(header::CONTENT_TYPE, Format::Json.media_type())], reply).into_response())
    }
}

enum Frame<'a> {
    Split(SplitFrame<'a>),
    Records(&'a RawValue),
}

impl<'a> Frame<'a> {
    fn parse(json: &'a [u8]) -> Result<Self, Problem> {
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::bad_request("the body is not a JSON object; for CSV, send `Content-Type: text/csv`"));
        }
        let Invocation { dataframe_split, dataframe_records, .. } = parse(json)?;
        match (dataframe_split, dataframe_records) {
            (Some(frame), None) => Ok(Self::Split(frame)),
            (None, Some(records)) => {
                let first = records.get().strip_prefix('[').map(str::trim_start);
                if !first.is_some_and(|first| first.starts_with('{')) {
                    return Err(Problem::unprocessable("`dataframe_records` must be an array of one or more objects"));
                }
                Ok(Self::Records(records))
            }
            _ => Err(Problem::unprocessable("the body must have one of `dataframe_split` and `dataframe_records`")),
        }
    }
}

impl SplitFrame<'_> {
    fn read(&self, turn: &Turn, options: &ReadOptions) -> Result<Table, Problem> {
        let malformed = |field| Problem::unprocessable(format!("`dataframe_split.{field}` must be an array"));
        let mut names: Vec<String> = Vec::new();
        let listed = each_item(self.columns, |index, name| {
            // pandas numbers the columns of a frame that has no names.
            names.push(serde_json::from_str(name.get()).unwrap_or_else(|_| name.get().to_owned()));
            Ok(turn.limits.check_shape(0, index + 1)?)
        });
        let width = listed?.ok_or_else(|| malformed("columns"))?;
        let mut gathered = Gathered::new(&names, options, &turn.limits, turn.model.schema())?;
        let rows = each_item(self.data, |row, cells| {
            let found = each_item(cells, |position, cell| {
                if position < width {
                    gathered.push(position, Given::Json(cell))?;
                }
                Ok(())
            });
            found?.filter(|&found| found == width).map(drop).ok_or_else(|| {
                let row = row + 1;
                Problem::unprocessable(format!(
                    "row {row} of `data` must be an array of {width} values, as `columns` is"
                ))
            })
        });
        rows?.ok_or_else(|| malformed("data"))?;
        Ok(gathered.finish()?)
    }
}
