//! Who may use the service. A closed server wants a token, or the session that a browser traded one for.
//! An open one, which is on loopback and has never had a token, admits any program on this machine.

mod keyring;
mod origin;
mod session;

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use clap::Args;
use clap::builder::BoolishValueParser;
use tower_http::cors::CorsLayer;

use super::Problem;
use super::mirror::REREAD;
use crate::store::{Digest, Scope, Store, StoreError};
use keyring::{Credential, Keyring};

/// The routes that a predict-only token reaches.
pub const PREDICTION: [&str; 6] = [
    "/v1/models/{id}/predict",
    "/v1/models/{id}/invocations",
    "/v2",
    "/v2/models/{id}",
    "/v2/models/{id}/ready",
    "/v2/models/{id}/infer",
];

#[derive(Clone, Debug, Args)]
pub struct Policy {
    /// A full token, beside those that are stored
    #[arg(long, env = "MENAGERIE_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// A site whose scripts may call the API, such as https://app.example.org; repeat it, or use commas
    #[arg(long, env = "MENAGERIE_CORS_ORIGIN", value_name = "ORIGIN", value_delimiter = ',')]
    #[arg(value_parser = origin::parse)]
    cors_origin: Vec<HeaderValue>,
    /// Serve /metrics without a token
    #[arg(long, env = "MENAGERIE_PUBLIC_METRICS", value_parser = BoolishValueParser::new())]
    public_metrics: bool,
}

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Access {
    store: Store,
    keyring: Arc<Keyring>,
    allowed_origins: Arc<[HeaderValue]>,
    public_metrics: bool,
}

/// Probes, the API's description and what signing in needs. None holds any data.
pub fn is_public(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz" | "/openapi.json" | "/docs" | "/sign-in" | "/sign-out")
        || matches!(path, "/v2/health/live" | "/v2/health/ready")
        || path.starts_with("/docs/")
        || path.starts_with("/assets/")
}

impl Access {
    pub async fn new(store: Store, policy: &Policy, is_on_loopback: bool) -> Result<Self, StoreError> {
        let given = policy.token.as_deref().map(Digest::of);
        let keyring = Arc::new(Keyring::read(store.clone(), given, is_on_loopback).await?);
        Ok(Self {
            store,
            keyring,
            allowed_origins: policy.cors_origin.as_slice().into(),
            public_metrics: policy.public_metrics,
        })
    }

    pub fn is_open(&self) -> bool {
        self.keyring.latest().is_open
    }

    /// Never returns. While it runs, no request has to wait for the database to learn of a revocation.
    pub async fn keep_current(self) {
        self.keyring.keep_current().await;
    }

    /// Puts a change that was just committed into effect.
    pub(super) async fn refresh(&self) {
        self.keyring.refresh().await;
    }

    pub(super) fn cors(&self) -> Option<CorsLayer> {
        (!self.allowed_origins.is_empty()).then(|| origin::cors(&self.allowed_origins))
    }

    /// Returns once whoever sent `headers` would no longer be let in.
    pub(super) fn withdrawn(&self, headers: &HeaderMap) -> impl Future<Output = ()> + use<> {
        let (keyring, credential) = (self.keyring.clone(), credential(headers));
        async move {
            while keyring.scope_of(&credential).await.is_ok_and(|scope| scope.is_some()) {
                tokio::time::sleep(REREAD).await;
            }
        }
    }

    pub(super) async fn check(&self, path: &str, route: Option<&str>, headers: &HeaderMap) -> Result<(), Problem> {
        if self.is_open() {
            origin::check_local(headers, &self.allowed_origins)?;
        }
        if is_public(path) || (self.public_metrics && path == "/metrics") {
            return Ok(());
        }
        let credential = credential(headers);
        if matches!(credential, Credential::Cookies(_)) && !self.is_open() {
            origin::check_same_origin(headers)?;
            // A browser gives the cookie to every port of the host, so it must not be worth a lasting token.
            if path.starts_with("/v1/tokens") {
                return Err(Problem::new(StatusCode::FORBIDDEN, "a session cannot manage tokens; send a full token"));
            }
        }
        match self.keyring.scope_of(&credential).await.map_err(unreadable)? {
            Some(Scope::Full) => Ok(()),
            Some(Scope::Predict) if route.is_some_and(|route| PREDICTION.contains(&route)) => Ok(()),
            Some(Scope::Predict) => Err(only_predicts()),
            None => Err(unknown(&credential)),
        }
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn credential(headers: &HeaderMap) -> Credential {
    match text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Credential::Token(Digest::of(token.trim())),
        _ => Some(session::cookies(headers))
            .filter(|all| !all.is_empty())
            .map_or(Credential::Nothing, Credential::Cookies),
    }
}

fn unknown(credential: &Credential) -> Problem {
    let detail = match credential {
        Credential::Nothing => "this server needs a token; send the header `Authorization: Bearer TOKEN`",
        Credential::Token(_) => "the token is wrong, or has been revoked",
        Credential::Cookies(_) => "the session has ended; sign in again",
    };
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

fn only_predicts() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "this token can only ask for predictions; this needs a full one")
}

fn unreadable(error: StoreError) -> Problem {
    tracing::error!(%error, "cannot read the tokens");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "tokens cannot be checked at present; the server's log says why")
}
