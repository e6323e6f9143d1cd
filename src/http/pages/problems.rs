//! Errors for people: a browser that asked for a page gets the API's problem as a page.

use axum::extract::Request;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::Value;

use super::layout::Frame;
use super::{parts, protected, sign_in};
use crate::http::Service;
use crate::report::words::{capitalised, prose};

const MOST_PROBLEM_BYTES: usize = 1 << 20;

pub fn wants_page(request: &Request) -> bool {
    // Java's client asks for `text/html` by default, so within the API only a browser's own header counts.
    let wanted = if request.uri().path().starts_with("/v1/") { "text/html,application/xhtml+xml" } else { "text/html" };
    request.headers().get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(wanted.as_bytes()))
}

/// `response` is the problem that a request for `uri` met.
pub async fn show_problem(service: &Service, uri: &Uri, response: Response) -> Response {
    let status = response.status();
    let (mut head, body) = response.into_parts();
    let problem = axum::body::to_bytes(body, MOST_PROBLEM_BYTES).await.unwrap_or_default();
    let problem: Value = serde_json::from_slice(&problem).unwrap_or_default();
    let detail = problem["detail"].as_str().unwrap_or_default();
    let page = match (head.extensions.get::<sign_in::Refused>(), status) {
        (Some(sign_in::Refused { next }), _) => sign_in::form(service, next, Some(detail)),
        (None, StatusCode::UNAUTHORIZED) => sign_in::form(service, &uri.to_string(), None),
        _ => explained(service, status, detail),
    };
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    protected((status, head.headers, page).into_response())
}

fn explained(service: &Service, status: StatusCode, detail: &str) -> Markup {
    let (title, advice) = match status {
        StatusCode::NOT_FOUND => ("This is not here", "It may have been deleted, or the address may be mistyped."),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            ("The server is busy", "Try again in a moment.")
        }
        _ if status.is_server_error() => ("Something went wrong", "The server's log has the details."),
        _ => ("This page cannot be shown", ""),
    };
    let content = html! {
        p { (prose(&capitalised(detail))) ". " (advice) }
        a.button href="/" { "Go to the start" }
    };
    Frame { title, ..Frame::default() }.around(service, parts::empty(title, content))
}
