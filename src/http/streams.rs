//! What holds for every stream of events: there are only so many, and each ends with its reader's right to it.

use axum::body::Body;
use axum::http::header;
use axum::response::Response;
use futures_util::StreamExt;

use super::{Problem, Service};

/// `withdrawn` returns when the reader's right ends.
pub fn supervise(
    service: &Service,
    response: Response,
    withdrawn: impl Future<Output = ()> + Send + 'static,
) -> Result<Response, Problem> {
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != "text/event-stream") {
        return Ok(response);
    }
    let place = service.capacity.streams.try_enter()?;
    let end = async move {
        let _place = place;
        withdrawn.await;
    };
    Ok(response.map(|events| Body::from_stream(events.into_data_stream().take_until(end))))
}
