//! Signing in with a token, and out again. Who gets in is decided in `access`.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::Frame;
use crate::http::{Problem, Service};
use crate::report::words::{capitalised, prose};

#[derive(Deserialize)]
pub struct Credentials {
    token: String,
    /// The page that was asked for.
    #[serde(default)]
    next: String,
}

/// Marks the problem of a failed sign-in, which is then shown on the form.
#[derive(Clone, Debug)]
pub struct Refused {
    pub next: String,
}

pub async fn page(State(service): State<Service>) -> Response {
    if service.access.is_open() { Redirect::to("/").into_response() } else { form(&service, "/", None).into_response() }
}

pub async fn enter(State(service): State<Service>, headers: HeaderMap, Form(given): Form<Credentials>) -> Response {
    match service.access.sign_in(given.token.trim(), &headers).await {
        Ok(cookie) => ([(header::SET_COOKIE, cookie)], Redirect::to(local_path(&given.next))).into_response(),
        Err(problem) => (Extension(Refused { next: given.next }), problem).into_response(),
    }
}

pub async fn leave(State(service): State<Service>, headers: HeaderMap) -> Result<impl IntoResponse, Problem> {
    Ok(([(header::SET_COOKIE, service.access.sign_out(&headers).await?)], Redirect::to("/sign-in")))
}

/// Browsers read `//host` and `/\host` as other sites, and skip tabs and line breaks while they do.
fn local_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

pub fn form(service: &Service, next: &str, refusal: Option<&str>) -> Markup {
    let content = html! {
        form.card.stack.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(refusal) = refusal { p.warning role="alert" { (prose(&capitalised(refusal))) "." } }
            input type="hidden" name="next" value=(local_path(next));
            label.field {
                span { "Access token" }
                input type="password" name="token" autocomplete="current-password" required autofocus;
                small { "Whoever runs this server can make you one with " code { "menagerie token" } "." }
            }
            button.button.primary { "Sign in" }
        }
    };
    Frame { title: "Sign in", is_signed_out: true, ..Frame::default() }.around(service, content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_leads_only_to_a_page_of_this_server() {
        assert_eq!(local_path("/compare?id=1&id=2"), "/compare?id=1&id=2");
        for next in ["", "//example.test", "/\\example.test", "/\t/example.test", "https://example.test/", "/a\r\nb: c"]
        {
            assert_eq!(local_path(next), "/", "{next:?}");
        }
    }
}
