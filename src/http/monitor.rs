//! What `/metrics` reports. Requests are counted as they end; all else is read when it is asked for.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::capacity::Capacity;
use super::{Problem, Service};
use crate::compute::{Memory, MemoryFigures};
use crate::evolve::tally;
use crate::store::{Status, Store};

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const BUCKET_SECONDS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Route {
    method: &'static str,
    route: String,
}

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Monitor {
    requests: Family<(Route, Labels<1>), Counter>,
    durations: Family<Route, Histogram>,
}

impl Default for Monitor {
    fn default() -> Self {
        Self { requests: Family::default(), durations: Family::new_with_constructor(|| Histogram::new(BUCKET_SECONDS)) }
    }
}

impl Monitor {
    pub fn count_request(&self, method: &'static str, route: &str, status: StatusCode, taken: Duration) {
        let route = Route { method, route: route.to_owned() };
        self.durations.get_or_create(&route).observe(taken.as_secs_f64());
        self.requests.get_or_create(&(route, [("status", status.as_str().to_owned())])).inc();
    }
}

/// Every metric, as OpenMetrics text.
pub async fn report(service: &Service) -> Result<String, Problem> {
    let counts = service.store.experiment_counts().await?;
    let mut registry = of_process();
    let ours = registry.sub_registry_with_prefix("menagerie");
    ours.register("http_requests", "Requests answered", service.monitor.requests.clone());
    ours.register(
        "http_request_duration_seconds",
        "Time to the start of the answer",
        service.monitor.durations.clone(),
    );
    ours.register("model_cache_bytes", "Memory held by loaded models", ConstGauge::new(service.cached_model_bytes()));
    register_memory(ours, service.memory.figures());
    register_queue(ours, &Status::ALL, &counts);
    register_learners(ours);
    register_capacity(ours, &service.capacity);
    encode(&registry)
}

/// The metrics of a process that only trains.
pub async fn report_of_worker(store: &Store, memory: &Memory) -> Result<String, Problem> {
    let counts = store.unfinished_counts().await?;
    let mut registry = of_process();
    let ours = registry.sub_registry_with_prefix("menagerie");
    register_memory(ours, memory.figures());
    register_queue(ours, &[Status::Queued, Status::Running], &counts);
    register_learners(ours);
    encode(&registry)
}

fn of_process() -> Registry {
    let mut registry = Registry::default();
    if let Some(bytes) = resident_bytes() {
        registry.register("process_resident_memory_bytes", "Memory in use", ConstGauge::new(bytes));
    }
    registry
}

fn encode(registry: &Registry) -> Result<String, Problem> {
    let mut report = String::new();
    text::encode(&mut report, registry).map_err(Problem::internal)?;
    Ok(report)
}

fn gauges<'a>(label: &'static str, values: impl IntoIterator<Item = (&'a str, i64)>) -> Family<Labels<1>, Gauge> {
    let family = Family::<Labels<1>, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name.to_owned())]).set(value);
    }
    family
}

fn register_queue(registry: &mut Registry, statuses: &[Status], counts: &[(String, i64)]) {
    let zeros = statuses.iter().map(|status| (status.name(), 0));
    let counts = zeros.chain(counts.iter().map(|(status, count)| (status.as_str(), *count)));
    registry.register("experiments", "Experiments in the store; those queued are the queue", gauges("status", counts));
}

fn register_memory(registry: &mut Registry, figures: MemoryFigures) {
    for (name, help, bytes) in [
        ("memory_budget_bytes", "Memory for training and loaded models", figures.budget),
        ("memory_reserved_bytes", "Memory that the running searches cannot do without", figures.reserved),
        ("learner_memory_bytes", "Memory held by the models of the running searches", figures.learners),
    ] {
        registry.register(name, help, ConstGauge::new(bytes as i64));
    }
}

fn register_learners(registry: &mut Registry) {
    let learners = Family::<Labels<2>, Counter>::default();
    let seconds = Family::<Labels<1>, Counter<f64, AtomicU64>>::default();
    for ((family, outcome), total) in tally::totals() {
        learners.get_or_create(&[("family", family.name()), ("outcome", outcome.to_owned())]).inc_by(total.learners);
        seconds.get_or_create(&[("family", family.name())]).inc_by(total.seconds);
    }
    registry.register("learners", "Learners that this process has tried", learners);
    registry.register("learner_seconds", "Time spent fitting them, summed over threads", seconds);
}

fn register_capacity(registry: &mut Registry, capacity: &Capacity) {
    let gates = capacity.gates();
    let used = gauges("kind", gates.map(|gate| (gate.what, gate.in_use() as i64)));
    registry.register("capacity_used", "Connections, streams, uploads and predictions under way", used);
    let limits = gauges("kind", gates.map(|gate| (gate.what, gate.places as i64)));
    registry.register("capacity_limit", "How many of each there may be", limits);
    registry.register(
        "body_memory_bytes",
        "Memory held by requests and answers",
        ConstGauge::new(capacity.body_bytes()),
    );
}

/// Known on Linux only.
fn resident_bytes() -> Option<usize> {
    let pages: usize = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}
