//! Who may use the service: whoever has the token or, with none set, only programs on this machine.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Problem;

#[derive(Clone)]
pub enum Access {
    /// For a server on loopback. It still has to keep out the web pages that its user visits.
    Local,
    /// The token's digest, so that comparing takes the same time whatever the length.
    Token([u8; 32]),
}

impl Access {
    pub fn new(token: Option<&str>) -> Self {
        token.map_or(Self::Local, |token| Self::Token(Sha256::digest(token).into()))
    }
}

/// Probes and the API's description hold no data, and their clients cannot send a token.
pub fn is_public(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz" | "/openapi.json" | "/docs") || path.starts_with("/docs/")
}

pub async fn admit(State(access): State<Access>, request: Request, next: Next) -> Response {
    let refusal = match access {
        Access::Local => check_local(request.headers()).err().map(IntoResponse::into_response),
        Access::Token(_) if is_public(request.uri().path()) => None,
        Access::Token(digest) => check_token(request.headers(), &digest)
            .err()
            .map(|problem| ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()),
    };
    match refusal {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn check_token(headers: &HeaderMap, digest: &[u8; 32]) -> Result<(), Problem> {
    let refuse = |detail| Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    match text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            let matches = Sha256::digest(token.trim_start()).as_slice().ct_eq(digest);
            if matches.into() { Ok(()) } else { refuse("the token is wrong") }
        }
        _ => refuse("this server needs a token; send the header `Authorization: Bearer TOKEN`"),
    }
}

/// A page can reach loopback by pointing its own name there, which shows in `Host`,
/// or by a request across origins, which shows in `Origin`.
fn check_local(headers: &HeaderMap) -> Result<(), Problem> {
    let refuse = |detail| Err(Problem::new(StatusCode::FORBIDDEN, detail));
    let host = text(headers, header::HOST);
    if host.is_some_and(|host| !is_loopback(host)) {
        return refuse("the `Host` is not this machine; use localhost, or start the server with --token");
    }
    match text(headers, header::ORIGIN) {
        Some(origin) if host.is_none() || origin.strip_prefix("http://") != host => {
            refuse("the `Origin` is another site, and other sites may not call this server")
        }
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_this_machine_are_loopback() {
        for host in ["localhost", "LocalHost:8080", "127.0.0.1:1", "127.8.8.8", "[::1]:8080"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "example.test", "localhost.example.test", "127.0.0.1.example.test:80", "192.0.2.1", "[::]"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
