//! A sweep's result: its experiments in order of score, and the same as a spreadsheet.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::leaders::Contender;
use crate::data::spreadsheet_safe;
use crate::evolve::sweep::{Comparison, Effect, effects, verdict};
use crate::metrics::{Estimate, Metric};
use crate::model::Makeup;
use crate::store::{Id, Status, Sweep, SweepMember};

#[derive(Serialize, ToSchema)]
pub struct RankedSweep {
    #[serde(flatten)]
    pub sweep: Sweep,
    /// The best first, and those without a score last.
    pub experiments: Vec<Entry>,
    /// Whether the leader can be told apart from the next best, in a sentence. Null until two have a score.
    pub verdict: Option<String>,
    /// The clearest first.
    pub effects: Vec<Effect>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SweepEntry)]
pub struct Entry {
    /// From 1; null without a score.
    pub rank: Option<usize>,
    pub id: Id,
    pub status: Status,
    /// Its point of the grid.
    #[schema(value_type = Object)]
    pub settings: Map<String, Value>,
    /// The sweep's metric, from the evaluation of the experiment's model.
    pub score: Option<f64>,
    /// For the 20 that follow the leader.
    pub against_leader: Option<Comparison>,
    /// Every metric of that evaluation.
    pub metrics: BTreeMap<String, Estimate>,
    #[serde(skip)]
    pub makeup: Option<Makeup>,
    pub elapsed_s: Option<f64>,
    pub model_id: Option<Id>,
    pub error: Option<String>,
}

impl RankedSweep {
    pub fn new(sweep: Sweep, members: Vec<SweepMember>) -> Self {
        let metric = sweep.design.metric;
        let mut experiments: Vec<_> = members.into_iter().map(|member| Entry::new(member, metric)).collect();
        let scored: Vec<_> = experiments.iter().filter_map(|entry| Some((&entry.settings, entry.score?))).collect();
        let effects = effects(&sweep.design.grid, &scored);
        let merit = |entry: &Entry| entry.score.map_or(f64::NEG_INFINITY, |score| metric.oriented(score));
        experiments.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        for (rank, entry) in (1..).zip(&mut experiments) {
            entry.rank = entry.score.map(|_| rank);
        }
        Self { sweep, experiments, verdict: None, effects }
    }

    /// Those with a score, best first; none where the scores do not compare.
    pub(super) fn contenders(&self) -> Vec<Contender> {
        if !self.sweep.design.is_like_for_like() {
            return Vec::new();
        }
        let contender = |entry: &Entry| Some((*entry.metrics.get(self.sweep.design.metric.name())?, entry.model_id));
        self.experiments.iter().map_while(contender).collect()
    }

    /// `comparisons` begin with the runner-up's.
    pub(super) fn add_comparisons(&mut self, comparisons: Vec<Comparison>) {
        self.verdict = verdict(&comparisons, self.contenders().len().saturating_sub(1));
        for (entry, comparison) in self.experiments.iter_mut().skip(1).zip(comparisons) {
            entry.against_leader = Some(comparison);
        }
    }

    pub fn to_csv(&self) -> csv::Result<Vec<u8>> {
        let (design, mut bytes) = (&self.sweep.design, Vec::new());
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(&mut bytes);
        let settings: Vec<_> = design.grid.keys().map(|setting| spreadsheet_safe(setting)).collect();
        let (first, last) = (["rank", "id", "status"], ["tied_with_leader", "elapsed_s", "model_id", "error"]);
        writer.serialize((first, settings, ["score", "low", "high"], Metric::ALL.map(Metric::name), last))?;
        for entry in &self.experiments {
            let settings: Vec<_> = design.grid.keys().map(|setting| entry.settings.get(setting).map(cell)).collect();
            let estimate = entry.metrics.get(design.metric.name());
            writer.serialize((
                (entry.rank, entry.id, entry.status),
                settings,
                (entry.score, estimate.map(|estimate| estimate.low), estimate.map(|estimate| estimate.high)),
                Metric::ALL.map(|metric| entry.metrics.get(metric.name()).map(|estimate| estimate.value)),
                entry.against_leader.map(|comparison| comparison.tied),
                (entry.elapsed_s, entry.model_id, entry.error.as_deref().map(spreadsheet_safe)),
            ))?;
        }
        writer.flush()?;
        drop(writer);
        Ok(bytes)
    }
}

impl Entry {
    fn new(member: SweepMember, metric: Metric) -> Self {
        let SweepMember { id, status, settings, scores: metrics, makeup, elapsed_s, model_id, error } = member;
        let score = metrics.get(metric.name()).map(|estimate| estimate.value);
        Self {
            rank: None,
            id,
            status,
            settings,
            score,
            against_leader: None,
            metrics,
            makeup,
            elapsed_s,
            model_id,
            error,
        }
    }
}

/// Text as itself, and anything else as JSON.
fn cell(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| spreadsheet_safe(text).into())
}
