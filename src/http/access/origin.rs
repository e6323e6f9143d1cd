//! Keeping out the other sites that a user's browser visits. They matter wherever a request needs nothing
//! that they lack: on an open server, and where the browser adds a cookie by itself.

use std::net::IpAddr;
use std::time::Duration;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use tower_http::cors::{AllowHeaders, CorsLayer};

use super::text;
use crate::http::Problem;
use crate::http::naming::MODEL_ID;
use crate::http::request_log::REQUEST_ID;

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_DESTINATION: HeaderName = HeaderName::from_static("sec-fetch-dest");

fn authority(origin: &str) -> Option<&str> {
    origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"))
}

/// An origin as browsers write it.
pub fn parse(origin: &str) -> Result<HeaderValue, &'static str> {
    let origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_exact =
        authority(&origin).is_some_and(|host| !host.contains(['*', '@']) && host.parse::<Authority>().is_ok());
    let value = HeaderValue::try_from(origin).ok().filter(|_| is_exact);
    value.ok_or("an origin is a scheme and a host, such as https://app.example.org, with no path or wildcard")
}

/// Cookies are never allowed across origins: another site's script brings a token of its own.
pub fn cors(allowed: &[HeaderValue]) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(allowed.to_vec())
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::LOCATION, header::RETRY_AFTER, REQUEST_ID, MODEL_ID])
        .max_age(Duration::from_secs(600))
}

/// A page can reach loopback by pointing its own name there, which shows in `Host`,
/// or by a request across origins.
pub fn check_local(headers: &HeaderMap, allowed: &[HeaderValue]) -> Result<(), Problem> {
    if text(headers, header::HOST).is_some_and(|host| !is_loopback(host)) {
        let detail = "the `Host` is not this machine; use localhost, or give the server a token";
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    match headers.get(header::ORIGIN) {
        Some(origin) if allowed.contains(origin) => Ok(()),
        Some(_) if !origin_is_host(headers) => Err(foreign()),
        _ => check_same_origin(headers),
    }
}

/// Passes the server's own pages, a link that the user follows, and clients that are not browsers.
pub fn check_same_origin(headers: &HeaderMap) -> Result<(), Problem> {
    // Browsers put an `Origin` on every request but a plain GET or HEAD.
    let has_origin = headers.contains_key(header::ORIGIN);
    let is_ours = match text(headers, FETCH_SITE) {
        // This holds even behind a proxy that rewrites `Host`.
        Some("same-origin" | "none") => true,
        Some(_) => !has_origin && text(headers, FETCH_DESTINATION) == Some("document"),
        None => !has_origin || origin_is_host(headers),
    };
    if is_ours { Ok(()) } else { Err(foreign()) }
}

fn origin_is_host(headers: &HeaderMap) -> bool {
    let origin = text(headers, header::ORIGIN).and_then(authority);
    origin.is_some() && origin == text(headers, header::HOST)
}

fn foreign() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "the `Origin` is another site, and other sites may not call this server")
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

    #[test]
    fn an_allowed_origin_names_one_site() {
        assert_eq!(parse("https://App.example.test:8443/").unwrap(), "https://app.example.test:8443");
        for origin in ["*", "null", "", "example.test", "https://*.example.test", "https://example.test/app"] {
            assert!(parse(origin).is_err(), "{origin}");
        }
    }
}
