//! A file in a request: the whole body, or the field `file` of a multipart form.
//! It is taken a piece at a time, and refused as soon as it passes its limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Query, Request};
use axum::http::{StatusCode, Uri, header};
use futures_util::{StreamExt, stream};
use serde::de::DeserializeOwned;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

use super::capacity::Held;
use super::spool::Received;
use super::{Problem, Service};
use crate::store::Staged;

/// The most of a form that may arrive with none of it being the file.
const MAX_FORM_BACKLOG: usize = 2 << 20;

pub struct Upload {
    content: Content,
    max_bytes: u64,
    announced_bytes: u64,
    memory: Held,
}

enum Content {
    Body(BodyDataStream),
    Form(Multipart, Backlog),
}

/// The bytes of a form that have arrived since the last piece of its file. Its parser holds them all in memory.
#[derive(Clone, Default)]
struct Backlog(Arc<AtomicUsize>);

impl Backlog {
    fn watch(self, form: Body) -> Body {
        Body::from_stream(stream::try_unfold((self, form.into_data_stream()), |(backlog, mut pieces)| async move {
            // The parser reads for as long as there is more, so it is made to stop and parse. That also goes before
            // the end, which it takes for a form cut short if it meets it together with the first boundary.
            tokio::task::yield_now().await;
            let Some(piece) = pieces.next().await.transpose().map_err(broken_off)? else { return Ok(None) };
            if backlog.0.fetch_add(piece.len(), Ordering::Relaxed) > MAX_FORM_BACKLOG {
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the form has too much that is not its file"));
            }
            Ok(Some((piece, (backlog, pieces))))
        }))
    }

    fn clear(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

fn broken_off(error: axum::Error) -> Problem {
    Problem::within(&error).unwrap_or_else(|| Problem::bad_request(format!("the body broke off: {error}")))
}

enum Destination<'a> {
    Memory(&'a mut Held),
    File(&'a mut Staged),
    Spool(&'a mut Received),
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
            Destination::Memory(bytes) => bytes.append(piece)?,
            Destination::File(file) => file.append(piece).await?,
            Destination::Spool(spool) => spool.append(piece).await?,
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
        Self::new(request, service, service.limits.max_bytes).await
    }
}

impl Upload {
    pub async fn new(mut request: Request, service: &Service, max_bytes: u64) -> Result<Self, Problem> {
        let kind = request.headers().get(header::CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        let mut announced_bytes = request.body().size_hint().lower();
        let content = if kind.is_some_and(|kind| kind.starts_with(b"multipart/form-data")) {
            announced_bytes = announced_bytes.saturating_sub(MAX_FORM_BACKLOG as u64);
            DefaultBodyLimit::disable().apply(&mut request);
            let backlog = Backlog::default();
            let form = Multipart::from_request(request.map(|form| backlog.clone().watch(form)), &()).await;
            Content::Form(form.map_err(Problem::bad_request)?, backlog)
        } else {
            Content::Body(request.into_body().into_data_stream())
        };
        check_size(announced_bytes, max_bytes)?;
        Ok(Self { content, max_bytes, announced_bytes, memory: service.capacity.empty_body() })
    }

    pub async fn into_memory(mut self) -> Result<Held, Problem> {
        self.memory.check_fits(self.announced_bytes)?;
        self.content.pour(Destination::Memory(&mut self.memory), self.max_bytes).await?;
        Ok(self.memory)
    }

    pub async fn into_spool(self, service: &Service) -> Result<Received, Problem> {
        let mut body = Received::new(service, self.announced_bytes)?;
        self.content.pour(Destination::Spool(&mut body), self.max_bytes).await?;
        body.finish().await?;
        Ok(body)
    }

    /// Returns the file's name, if the request gives one.
    pub async fn into_file(self, file: &mut Staged) -> Result<Option<String>, Problem> {
        self.content.pour(Destination::File(file), self.max_bytes).await
    }
}

impl Content {
    async fn pour(self, destination: Destination<'_>, max_bytes: u64) -> Result<Option<String>, Problem> {
        let mut sink = Sink { destination, received: 0, max_bytes };
        match self {
            Self::Body(mut pieces) => {
                while let Some(piece) = pieces.next().await {
                    sink.take(&piece.map_err(broken_off)?).await?;
                }
                Ok(None)
            }
            Self::Form(form, backlog) => Box::pin(pour_form(form, backlog, sink)).await,
        }
    }
}

async fn pour_form(mut form: Multipart, backlog: Backlog, mut sink: Sink<'_>) -> Result<Option<String>, Problem> {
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
            backlog.clear();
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
