//! What the service does, apart from how it is asked: the steps that join the store to the engine.
//! Handlers and the demo both go through here.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::capacity::{Bounds, Capacity, Held};
use super::gathering::Gatherings;
use super::mirror::Mirror;
use super::model_cache::ModelCache;
use super::monitor::Monitor;
use super::naming::Aliases;
use super::{Access, Problem};
use crate::compute::Memory;
use crate::data::{self, Limits, Profile, ReadOptions, Source};
use crate::evolve::sweep::{MAX_POINTS, SweepRequest};
use crate::evolve::{Footprint, Params};
use crate::metrics::Estimate;
use crate::model::{HeldOut, Model};
use crate::store::{Dataset, Experiment, Id, NewModel, SavedModel, Staged, Store, StoreError};

const MAX_NAME_CHARACTERS: usize = 200;
const DIFFERENCE_CACHE_BYTES: usize = 1 << 20;

/// Each of a sweep's experiments has its own copy of the settings. This bounds them all together.
const MAX_SWEEP_BYTES: usize = 16 << 20;

/// A handle that is cheap to clone, as every request does several times.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

impl Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

#[derive(Clone)]
pub struct Shared {
    pub store: Store,
    pub access: Access,
    pub(super) limits: Limits,
    pub(super) capacity: Arc<Capacity>,
    pub(super) aliases: Arc<Mirror<Aliases>>,
    pub(super) monitor: Arc<Monitor>,
    pub(super) memory: Memory,
    /// Ends event streams, which would otherwise hold the server open.
    pub(super) shutdown: CancellationToken,
    pub(super) models: Arc<ModelCache<Id, Model>>,
    pub(super) gatherings: Arc<Gatherings>,
    /// By model and leader: the paired difference in their sweep's metric, if they have one.
    pub(super) differences: Arc<ModelCache<(Id, Id), Option<Estimate>>>,
}

impl Service {
    pub fn new(
        store: Store,
        access: Access,
        limits: Limits,
        bounds: &Bounds,
        memory: Memory,
        shutdown: CancellationToken,
    ) -> Self {
        Self(Arc::new(Shared {
            aliases: Arc::new(Mirror::new(store.clone(), Aliases::default())),
            store: store.with_max_queue(bounds.max_queue),
            access,
            limits,
            capacity: Arc::new(Capacity::new(bounds, memory.figures().budget)),
            monitor: Arc::default(),
            gatherings: Arc::default(),
            shutdown,
            differences: Arc::new(ModelCache::new(DIFFERENCE_CACHE_BYTES)),
            models: Arc::new(ModelCache::new(memory.figures().model_cache)),
            memory,
        }))
    }

    /// The same service on another handle to its store.
    pub(super) fn with_store(&self, store: Store) -> Self {
        Self(Arc::new(Shared { store, ..Shared::clone(self) }))
    }

    /// Runs a request's work with a model on a thread of its own, when its turn comes.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Problem> {
        self.capacity.predictions.run(work).await
    }

    /// As [`compute`](Self::compute), among the batches. Each has a pool of its own: in the shared one,
    /// a smaller prediction would find no free thread until a whole block had been scored.
    pub async fn compute_batch<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let in_own_pool = move || {
            let (pool, span) = (rayon::ThreadPoolBuilder::new().build().map_err(Problem::internal)?, Span::current());
            Ok(pool.install(|| span.in_scope(work)))
        };
        self.capacity.batches.run(in_own_pool).await?
    }

    /// Keeps the file only if it reads as a table.
    pub async fn add_dataset(&self, name: &str, mut file: Staged, options: ReadOptions) -> Result<Dataset, Problem> {
        check_name(name)?;
        let (path, limits, reading) = (file.flushed_path().await?, self.limits.clone(), options.clone());
        let _turn = self.capacity.readings.acquire().await;
        let profile = spawn_blocking(move || data::profile(Source::Path(&path), &reading, &limits)).await??;
        let id = self.store.add_dataset(name, file, &options, &profile).await?;
        Ok(self.store.dataset(id).await?)
    }

    pub async fn submit(&self, settings: Map<String, Value>) -> Result<Experiment, Problem> {
        let dataset = self.dataset_named_in(&settings).await?;
        let params = Params::resolve(settings, &dataset.profile)?;
        dataset.profile.check_target(&params.target, &self.limits)?;
        if let Some(memory) = self.memory_of_workers() {
            Footprint::within(&memory, &params, &dataset.profile)?;
        }
        self.check_test_set(&params, &dataset.profile).await?;
        Ok(self.store.submit(dataset.id, &params).await?)
    }

    pub async fn submit_sweep(&self, request: SweepRequest) -> Result<Id, Problem> {
        check_name(request.name.as_deref().unwrap_or_default())?;
        check_sweep_size(&request)?;
        let Dataset { id, profile, .. } = self.dataset_named_in(&request.base).await?;
        let (limits, memory) = (self.limits.clone(), self.memory_of_workers());
        let plan = spawn_blocking(move || {
            let plan = request.plan(&profile)?;
            profile.check_target(&plan.points[0].params.target, &limits)?;
            if let Some(memory) = memory {
                for point in &plan.points {
                    Footprint::within(&memory, &point.params, &profile)?;
                }
            }
            Ok::<_, Problem>((plan, profile))
        });
        let (plan, profile) = plan.await??;
        for point in &plan.points {
            self.check_test_set(&point.params, &profile).await?;
        }
        Ok(self.store.submit_sweep(id, &plan).await?)
    }

    /// Unknown where workers can be on other machines. The one that takes an experiment then checks that it fits.
    pub(super) fn memory_of_workers(&self) -> Option<Memory> {
        (!self.store.is_shared()).then(|| self.memory.clone())
    }

    async fn check_test_set(&self, params: &Params, training: &Profile) -> Result<(), Problem> {
        let Some(id) = &params.test_dataset_id else { return Ok(()) };
        Ok(params.check_test_set(training, &self.dataset_with_id("test_dataset_id", id).await?.profile)?)
    }

    async fn dataset_named_in(&self, settings: &Map<String, Value>) -> Result<Dataset, Problem> {
        let text = settings.get("dataset_id").and_then(Value::as_str);
        let text = text.ok_or_else(|| Problem::unprocessable("`dataset_id` is required: the `id` of an upload"))?;
        self.dataset_with_id("dataset_id", text).await
    }

    /// `text` is the value of a request's `field`.
    pub(super) async fn dataset_with_id(&self, field: &str, text: &str) -> Result<Dataset, Problem> {
        let unknown = || Problem::unprocessable(format!("`{field}`: there is no dataset with the id `{text}`"));
        match self.store.dataset(text.parse().map_err(|_| unknown())?).await {
            Err(StoreError::NotFound { .. }) => Err(unknown()),
            found => Ok(found?),
        }
    }

    /// A model that is in the cache costs no query.
    pub async fn model(&self, id: Id) -> Result<Arc<Model>, Problem> {
        self.models.get(id, || load_model(self.store.clone(), id)).await
    }

    pub(super) fn cached_model_bytes(&self) -> usize {
        self.models.bytes()
    }

    /// The predictions that a model's evaluation scored; None if it was imported.
    pub(super) async fn held_out(&self, id: Id) -> Result<Option<HeldOut>, Problem> {
        let Some(file) = self.store.predictions_file(id).await? else { return Ok(None) };
        let held_out = spawn_blocking(move || HeldOut::from_bytes(&file)).await?;
        held_out
            .map(Some)
            .ok_or_else(|| Problem::internal(format!("the stored predictions of model `{id}` are damaged")))
    }

    pub async fn import_model(&self, file: Held) -> Result<SavedModel, Problem> {
        let _turn = self.capacity.readings.acquire().await;
        let model = spawn_blocking(move || Model::from_bytes(&file).map(|model| NewModel::of(&model))).await?;
        let id = self.store.import_model(&model.map_err(Problem::unprocessable)?).await?;
        Ok(self.store.model(id).await?)
    }

    pub async fn delete_model(&self, id: Id) -> Result<(), Problem> {
        let deleted = self.store.delete_model(id).await;
        // A model that an alias keeps from being deleted is in use.
        if !matches!(deleted, Err(StoreError::Conflict(_))) {
            self.models.remove(id);
        }
        Ok(deleted?)
    }
}

async fn load_model(store: Store, id: Id) -> Result<(Model, usize), Problem> {
    let file = tokio::fs::read(store.model_file(id).await?).await?;
    let model = spawn_blocking(move || Model::from_bytes(&file)).await?;
    // The loader's own message could quote the file, which holds a user's labels.
    let model = model.map_err(|_| Problem::internal(format!("the stored file of model `{id}` is damaged")))?;
    let bytes = model.bytes();
    Ok((model, bytes))
}

fn check_sweep_size(SweepRequest { base, grid, samples, .. }: &SweepRequest) -> Result<(), Problem> {
    let length = |value: &Value| value.to_string().len();
    let longest = grid.values().filter_map(|values| values.iter().map(length).max());
    let each: usize = base.values().map(length).chain(longest).sum();
    let points = grid.values().map(Vec::len).fold(1, usize::saturating_mul);
    if each * points.min(samples.unwrap_or(points)).min(MAX_POINTS) <= MAX_SWEEP_BYTES {
        return Ok(());
    }
    let limit = MAX_SWEEP_BYTES >> 20;
    Err(Problem::unprocessable(format!("the settings of all the points come to more than {limit} MiB; shrink `grid`")))
}

fn check_name(name: &str) -> Result<(), Problem> {
    if name.chars().count() <= MAX_NAME_CHARACTERS && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(Problem::unprocessable(format!("`name` must be one line of at most {MAX_NAME_CHARACTERS} characters")))
}
