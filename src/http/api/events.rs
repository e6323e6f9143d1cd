//! An experiment's history as server-sent events. The stream only ever reads the event table.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::extract::PathId;
use crate::http::{Problem, Service};
use crate::store::{Event, StoreError};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(stream_events))
}

/// One event as the API's description shows it.
struct Frame;

impl PartialSchema for Frame {
    fn schema() -> RefOr<Schema> {
        let text = || ObjectBuilder::new().schema_type(Type::String);
        ObjectBuilder::new()
            .property("id", text())
            .property("event", text().enum_values(Some(["generation", "status"])))
            .property("data", text().content_media_type("application/json"))
            .into()
    }
}

impl ToSchema for Frame {}

/// Follow an experiment as server-sent events
///
/// `generation` events carry a `Generation`, and `status` events a `StatusChange`. The stream starts at the first
/// event, or after `Last-Event-ID`, and closes after the experiment's last.
#[utoipa::path(
    get, path = "/v1/experiments/{id}/events", tag = "experiments",
    params(PathId, ("Last-Event-ID" = Option<u64>, Header, description = "The `id` of the last event received")),
    responses(
        (status = OK, description = "A stream of these", body = Frame, content_type = "text/event-stream"),
        (status = NO_CONTENT, description = "The experiment has ended, and the client has all of its events"),
    ),
)]
async fn stream_events(
    State(service): State<Service>,
    PathId(id): PathId,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let after = last_event_id(&headers)?;
    if service.store.events(id, after).await?.is_none() {
        // A browser reconnects to a stream that closes, until it is given this status.
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let batches = stream::try_unfold(service.store.follow(id, after), |mut follower| async move {
        Ok::<_, StoreError>(follower.next().await?.map(|events| (events, follower)))
    });
    let events = batches
        .map_ok(|events| stream::iter(events).map(|event| Ok::<_, StoreError>(frame(event))))
        .try_flatten()
        .take_until(service.shutdown.clone().cancelled_owned());
    // The header asks nginx not to hold events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

fn last_event_id(headers: &HeaderMap) -> Result<i64, Problem> {
    let Some(value) = headers.get("last-event-id").filter(|value| !value.is_empty()) else { return Ok(0) };
    let number = value.to_str().ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| Problem::bad_request("`Last-Event-ID` must be the `id` of an event, which is a number"))
}

fn frame(event: Event) -> sse::Event {
    sse::Event::default().id(event.number.to_string()).event(event.kind).data(event.data)
}
