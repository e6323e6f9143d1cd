//! A file in a request: the whole body, or the field `file` of a multipart form.
//! It is taken a piece at a time, and refused as soon as it passes its limit.

use axum::body::{BodyDataStream, HttpBody};
use axum::extract::{FromRequest, Multipart, Query, Request};
use axum::http::{StatusCode, Uri, header};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

use super::{Problem, Service};
use crate::store::Staged;

pub struct Upload {
    content: Content,
    max_bytes: u64,
}

enum Content {
    Body(BodyDataStream),
    Form(Multipart),
}

enum Destination<'a> {
    Memory(&'a mut Vec<u8>),
    File(&'a mut Staged),
}

/// Counts what passes to a destination.
struct Sink<'a> {
    destination: Destination<'a>,
    received: u64,
    max_bytes: u64,
}

impl Sink<'_> {
    async fn take(&mut self, piece: &[u8]) -> Result<(), Problem> {
        self.received += piece.len() as u64;
        check_size(self.received, self.max_bytes)?;
        match &mut self.destination {
            Destination::Memory(bytes) => bytes.extend_from_slice(piece),
            Destination::File(file) => file.append(piece).await?,
        }
        Ok(())
    }
}

fn check_size(bytes: u64, max_bytes: u64) -> Result<(), Problem> {
    if bytes <= max_bytes {
        return Ok(());
    }
    Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {max_bytes} bytes")))
}

impl FromRequest<Service> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, service: &Service) -> Result<Self, Problem> {
        Self::new(request, service.limits.max_bytes).await
    }
}

impl Upload {
    pub async fn new(request: Request, max_bytes: u64) -> Result<Self, Problem> {
        let kind = request.headers().get(header::CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        let content = if kind.is_some_and(|kind| kind.starts_with(b"multipart/form-data")) {
            Content::Form(Multipart::from_request(request, &()).await.map_err(Problem::bad_request)?)
        } else {
            check_size(request.body().size_hint().lower(), max_bytes)?;
            Content::Body(request.into_body().into_data_stream())
        };
        Ok(Self { content, max_bytes })
    }

    pub async fn into_memory(self) -> Result<Vec<u8>, Problem> {
        let mut bytes = Vec::new();
        self.pour(Destination::Memory(&mut bytes)).await?;
        Ok(bytes)
    }

    /// Returns the file's name, if the request gives one.
    pub async fn into_file(self, file: &mut Staged) -> Result<Option<String>, Problem> {
        self.pour(Destination::File(file)).await
    }

    async fn pour(self, destination: Destination<'_>) -> Result<Option<String>, Problem> {
        let mut sink = Sink { destination, received: 0, max_bytes: self.max_bytes };
        match self.content {
            Content::Body(mut pieces) => {
                while let Some(piece) = pieces.next().await {
                    let piece = piece.map_err(|error| Problem::bad_request(format!("the body broke off: {error}")))?;
                    sink.take(&piece).await?;
                }
                Ok(None)
            }
            Content::Form(form) => pour_form(form, sink).await,
        }
    }
}

async fn pour_form(mut form: Multipart, mut sink: Sink<'_>) -> Result<Option<String>, Problem> {
    let mut found = None;
    while let Some(mut field) = form.next_field().await? {
        if field.name() != Some("file") || found.is_some() {
            return Err(Problem::unprocessable(format!(
                "the form has a field `{}` too many; send one field, `file`, and put options in the query",
                field.name().unwrap_or_default()
            )));
        }
        found = Some(field.file_name().map(str::to_owned));
        while let Some(piece) = field.chunk().await? {
            sink.take(&piece).await?;
        }
    }
    found.ok_or_else(|| Problem::unprocessable("the form has no field `file`"))
}

/// Reads the parameters of the query whose names are `wanted`. serde cannot split a query between two types
/// and still refuse unknown names.
pub fn query_part<T: DeserializeOwned>(uri: &Uri, wanted: impl Fn(&str) -> bool) -> Result<T, Problem> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let pairs: Vec<_> = pairs.filter(|pair| wanted(pair.split('=').next().unwrap_or_default())).collect();
    let uri = format!("/?{}", pairs.join("&")).parse().map_err(Problem::bad_request)?;
    Ok(Query::try_from_uri(&uri).map_err(Problem::bad_request)?.0)
}

/// A file as the API's description shows it.
pub struct FileBytes;

impl PartialSchema for FileBytes {
    fn schema() -> RefOr<Schema> {
        let binary = SchemaFormat::KnownFormat(KnownFormat::Binary);
        ObjectBuilder::new().schema_type(Type::String).format(Some(binary)).into()
    }
}

impl ToSchema for FileBytes {}

/// A form as the API's description shows it.
pub struct FileForm;

impl PartialSchema for FileForm {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().property("file", FileBytes::schema()).required("file").into()
    }
}

impl ToSchema for FileForm {}
