//! Signing in and out. The cookie is a secret of its own rather than the token, because a browser sends
//! a host's cookies to every port of it.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, header};

use super::keyring::Credential;
use super::{Access, only_predicts, origin, text, unknown, unreadable};
use crate::http::Problem;
use crate::store::{Digest, Scope};

const COOKIE: &str = "menagerie_session=";
const LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// Each is tried against every token, so there must be few.
const MAX_COOKIES: usize = 3;

/// There can be several, since a neighbouring site can set one of the same name.
pub fn cookies(headers: &HeaderMap) -> Vec<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes);
    let pairs = lines.flat_map(|line| line.split(|&byte| byte == b';'));
    let values = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(COOKIE));
    values.filter(|value| value.len() <= 64).take(MAX_COOKIES).map(str::to_owned).collect()
}

fn set_cookie(value: &str, lifetime: Duration, headers: &HeaderMap) -> Result<HeaderValue, Problem> {
    let is_https = text(headers, header::ORIGIN).is_some_and(|origin| origin.starts_with("https://"));
    let (seconds, secure) = (lifetime.as_secs(), if is_https { "; Secure" } else { "" });
    let line = format!("{COOKIE}{value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    line.try_into().map_err(Problem::internal)
}

impl Access {
    /// Trades a full token for the value of a `Set-Cookie` header.
    pub async fn sign_in(&self, token: &str, headers: &HeaderMap) -> Result<HeaderValue, Problem> {
        origin::check_same_origin(headers)?;
        let digest = Digest::of(token.trim());
        let credential = Credential::Token(digest.clone());
        match self.keyring.scope_of(&credential).await.map_err(unreadable)? {
            Some(Scope::Full) => set_cookie(&self.store.open_session(&digest, LIFETIME).await?, LIFETIME, headers),
            Some(Scope::Predict) => Err(only_predicts()),
            None => Err(unknown(&credential)),
        }
    }

    /// Ends the session, and returns the value of a `Set-Cookie` header that removes its cookie.
    pub async fn sign_out(&self, headers: &HeaderMap) -> Result<HeaderValue, Problem> {
        origin::check_same_origin(headers)?;
        if let Some(session) = self.keyring.fresh().await.map_err(unreadable)?.session(&cookies(headers)) {
            self.store.close_session(&session).await?;
            self.refresh().await;
        }
        set_cookie("", Duration::ZERO, headers)
    }
}
