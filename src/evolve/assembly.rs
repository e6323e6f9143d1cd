//! Puts trained learners together as a model: the winner, a baseline, or a point of the latency front.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::estimate::Tuning;
use super::fitness::Judge;
use super::task::Task;
use super::training::Entry;
use crate::features::{Derivation, Encoder, GroupTable, Grouping, Key};
use crate::learners::FitError;
use crate::metrics::{Evaluation, Method};
use crate::model::{Background, Combiner, FoldModel, Importance, Member, Model, Provenance};

/// What all the models of one search have in common.
#[derive(Debug, Serialize, Deserialize)]
pub struct Base {
    target: String,
    classes: Vec<String>,
    encoder: Encoder,
    provenance: Provenance,
    background: Background,
    notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Ensemble {
    pub members: Vec<Member>,
    pub groups: Vec<GroupTable>,
    pub combiner: Combiner,
}

impl Base {
    pub fn new(task: &Task) -> Self {
        Self {
            target: task.params.target.clone(),
            classes: task.classes.clone(),
            encoder: task.encoder.clone(),
            provenance: task.provenance.clone(),
            background: Background::of(&task.encoder, &task.frame, &task.truth, task.seed("background")),
            notes: task.notes.clone(),
        }
    }

    /// It predicts, but its evaluation and its importance are still to be filled in.
    pub fn model(&self, Ensemble { members, groups, combiner }: Ensemble, tuning: &Tuning) -> Model {
        Model {
            target: self.target.clone(),
            classes: self.classes.clone(),
            encoder: self.encoder.clone(),
            groups,
            members,
            combiner,
            calibration: tuning.calibration.clone(),
            cutoff: tuning.cutoff,
            evaluation: unevaluated(),
            provenance: self.provenance.clone(),
            importance: Importance::default(),
            background: self.background.clone(),
            notes: self.notes.clone(),
            compiled: Default::default(),
        }
    }
}

impl Ensemble {
    /// Each member has all the models that can serve.
    pub fn of(judge: &Judge, entries: &[&Entry], combiner: Combiner) -> Result<Self, FitError> {
        let serving = |entry: &&Entry| Ok(member(entry, entry.models(judge)?.serving()));
        let members = entries.iter().map(serving).collect::<Result<_, FitError>>()?;
        Ok(Self { members, groups: group_tables(judge.task, entries), combiner })
    }
}

pub fn member(entry: &Entry, folds: Arc<[FoldModel]>) -> Member {
    Member { family: entry.gene.family, params: entry.gene.params.clone(), folds }
}

/// The same learner, serving with those of its models.
pub fn with_folds(member: &Member, folds: &[usize]) -> Member {
    let is_all = folds.len() == member.folds.len();
    let folds = if is_all { member.folds.clone() } else { folds.iter().map(|&at| member.folds[at].clone()).collect() };
    Member { family: member.family, params: member.params.clone(), folds }
}

pub fn group_tables(task: &Task, entries: &[&Entry]) -> Vec<GroupTable> {
    let keys: BTreeSet<&Key> =
        entries.iter().flat_map(|entry| &entry.gene.derived).filter_map(Derivation::key).collect();
    keys.into_iter().map(|key| Grouping::of(&task.frame, key).table.clone()).collect()
}

fn unevaluated() -> Evaluation {
    Evaluation {
        method: Method::ReplayedSelection,
        rows: 0,
        class_rows: Vec::new(),
        metrics: BTreeMap::new(),
        confusion: Vec::new(),
        curves: Vec::new(),
        differences: BTreeMap::new(),
    }
}
