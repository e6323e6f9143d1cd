//! The `{id}` of a model's path, which is an id or an alias.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode};
use utoipa::IntoParams;

use super::mirror::{Mirrored, REREAD};
use super::{Problem, Service};
use crate::data::quoted;
use crate::model::Model;
use crate::store::{Id, Notice, Store, StoreError};

/// Says which model answered, since an alias can move.
pub const MODEL_ID: HeaderName = HeaderName::from_static("x-model-id");

#[derive(Default)]
pub struct Aliases(HashMap<String, Id>);

impl Mirrored for Aliases {
    const WHAT: &'static str = "aliases";
    const CHANGED: Notice = Notice::Aliases;

    async fn reread(&self, store: &Store) -> Result<Self, StoreError> {
        store.alias_targets().await.map(Self)
    }
}

/// As it was written, for routes that resolve it only once they have their body.
#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub struct ModelName(
    /// A model's id, or an alias.
    pub String,
);

impl FromRequestParts<Service> for ModelName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Problem> {
        Ok(Self(Path::<String>::from_request_parts(parts, service).await.map_err(Problem::bad_request)?.0))
    }
}

/// What the name stands for as the request arrives.
pub struct ModelId(pub Id);

impl FromRequestParts<Service> for ModelId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Problem> {
        let ModelName(name) = ModelName::from_request_parts(parts, service).await?;
        service.model_id(&name).await.map(Self)
    }
}

impl Service {
    /// Follows what other processes do to aliases and models. Never returns.
    pub async fn keep_names_current(self) {
        tokio::join!(self.aliases.keep_current(), self.evict_deleted_models());
    }

    async fn evict_deleted_models(&self) {
        let mut deletions = self.store.subscribe(Notice::ModelDeleted);
        loop {
            deletions.wait(REREAD).await;
            match self.store.in_time(self.store.deleted_among(self.models.keys())).await {
                Ok(deleted) => deleted.into_iter().for_each(|id| self.models.remove(id)),
                Err(error) => tracing::error!(%error, "cannot look for deleted models"),
            }
        }
    }

    pub(super) async fn model_id(&self, name: &str) -> Result<Id, Problem> {
        if let Ok(id) = name.parse() {
            return Ok(id);
        }
        let found = self.aliases.find(|aliases| aliases.0.get(name).copied()).await?;
        found.ok_or_else(|| {
            Problem::new(StatusCode::NOT_FOUND, format!("no model has the id or alias {}", quoted(name)))
        })
    }

    /// A model can be deleted as soon as its alias has moved on, here or in another process. The alias is then followed.
    pub(super) async fn named_model(&self, name: &str) -> Result<(Id, Arc<Model>), Problem> {
        let mut id = self.model_id(name).await?;
        loop {
            let problem = match self.model(id).await {
                Ok(model) => return Ok((id, model)),
                Err(problem) => problem,
            };
            let moved = Box::pin(self.aliases.fresh()).await?.0.get(name).copied().filter(|&now| now != id);
            id = moved.ok_or(problem)?;
        }
    }
}
