//! `Idempotency-Key`: a request that makes something can be sent again, and makes it once.
//! The key is committed with the thing, so no crash and no race can leave one without the other.

use std::path::Path;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use futures_util::TryStreamExt;
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use super::{Problem, Service};
use crate::store::{Digest, Id, RequestKey};

const MAX_KEY_BYTES: usize = 255;

/// Bytes hashed before other tasks get a turn.
const PIECE: usize = 256 << 10;

/// A request's key, if it has one, and a hash of what it has said so far.
#[derive(IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
pub struct Idempotency(
    /// Any text that is new for each request. Sent again within 24 hours, the request makes nothing more.
    #[param(value_type = Option<String>, nullable = false, min_length = 1, max_length = 255)]
    Option<(Digest, Sha256)>,
);

impl<S: Send + Sync> FromRequestParts<S> for Idempotency {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Some(key) = parts.headers.get("idempotency-key") else { return Ok(Self(None)) };
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(Problem::bad_request(format!("`Idempotency-Key` must have 1 to {MAX_KEY_BYTES} characters")));
        }
        let target = format!("{}?{}\n", parts.uri.path(), parts.uri.query().unwrap_or_default());
        Ok(Self(Some((Sha256::new_with_prefix(key).into(), Sha256::new_with_prefix(target)))))
    }
}

impl Idempotency {
    /// Spacing and the order of fields make no difference.
    pub fn with_json(mut self, body: &(impl Clone + Into<Value>)) -> Self {
        if let Some((_, said)) = &mut self.0 {
            let mut body: Value = body.clone().into();
            body.sort_all_objects();
            said.update(body.to_string());
        }
        self
    }

    pub async fn with_bytes(mut self, body: &[u8]) -> Self {
        if let Some((_, said)) = &mut self.0 {
            for piece in body.chunks(PIECE) {
                said.update(piece);
                tokio::task::yield_now().await;
            }
        }
        self
    }

    pub async fn with_file(mut self, path: &Path) -> Result<Self, Problem> {
        if let Some((_, said)) = &mut self.0 {
            let mut pieces = ReaderStream::with_capacity(tokio::fs::File::open(path).await?, PIECE);
            while let Some(piece) = pieces.try_next().await? {
                said.update(piece);
            }
        }
        Ok(self)
    }

    /// The id of what `make` makes with the service that it is given, or made when the request first came.
    pub async fn once<F>(self, service: &Service, make: impl FnOnce(Service) -> F) -> Result<Id, Problem>
    where
        F: Future<Output = Result<Id, Problem>>,
    {
        let Some((key, said)) = self.0 else { return make(service.clone()).await };
        let key = RequestKey { key, fingerprint: said.into() };
        if let Some(id) = service.store.made_under(&key).await? {
            return Ok(id);
        }
        let keyed = service.with_store(service.store.clone().with_key(key.clone()));
        match make(keyed).await {
            Ok(id) => Ok(id),
            // Another sending may have got there first.
            Err(problem) => service.store.made_under(&key).await?.ok_or(problem),
        }
    }
}
