//! What it takes to make a full model of a front's point, with no training and without the search or its model.
//! Each learner is kept once, with only the fold models that a point serves with.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::data::{self, DataError, Kind, Labelled, Limits, ReadOptions, Source};
use crate::evolve::assembly::{self, Base, Ensemble};
use crate::evolve::choice::Choice;
use crate::evolve::estimate::{Replay, Tuning};
use crate::evolve::exam::Exam;
use crate::evolve::fitness::Judge;
use crate::evolve::genes::GeneId;
use crate::evolve::importance;
use crate::evolve::training::{Entry, Models};
use crate::features::{Derivation, GroupTable};
use crate::learners::FitError;
use crate::metrics::Predictions;
use crate::model::{Combiner, HeldOut, Importance, Member, Model};

const CHEAPER: &str = "This is a cheaper point of an experiment's latency front, not the experiment's own model.";
const TESTED_AGAIN: &str = "The experiment's own model was scored on the same test rows. The score holds for a point \
                            that was chosen without them; the best of several test scores owes something to luck.";
const NO_DATASET: &str = "Importance was not measured: the dataset had been deleted when this model was saved.";

#[derive(Debug, Serialize, Deserialize)]
pub struct Kit {
    base: Base,
    exam: Exam,
    learners: Vec<Learner>,
    groups: Vec<GroupTable>,
    points: Vec<Plan>,
    /// The places among the scored rows of those that the first fold holds out.
    first_fold: Vec<u32>,
    /// The kinds of column that the search was told to read the dataset with.
    kinds: BTreeMap<String, Kind>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Learner {
    id: GeneId,
    member: Member,
    /// Where the member is a refit, which has seen every row: the first fold's model, to measure importance with.
    witness: Option<Member>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Plan {
    /// Places among the kit's learners.
    members: Vec<usize>,
    combiner: Combiner,
    replay: Replay,
    /// For the locked rows, which are not kept.
    tested: Option<Predictions>,
}

/// An ensemble that may become a point.
pub(super) struct Pick {
    pub choice: Choice,
    pub combiner: Combiner,
}

impl Kit {
    pub(super) fn new(judge: &Judge, base: Base, exam: Exam) -> Self {
        let (first_fold, kinds) = (judge.archive.split.folds[0].places.clone(), judge.task.params.kinds());
        Self { base, exam, learners: Vec::new(), groups: Vec::new(), points: Vec::new(), first_fold, kinds }
    }

    /// Adds a point that costs less than `dearest`, and gives its model, neither tuned nor evaluated.
    pub(super) fn add_if_cheaper(
        &mut self,
        judge: &Judge,
        Pick { choice, combiner }: &Pick,
        dearest: Duration,
    ) -> Result<Option<Model>, FitError> {
        let (learners, groups) = (self.learners.len(), self.groups.len());
        let members = choice.shares.iter().map(|(gene, _)| self.keep(judge, judge.archive.entry(gene)));
        let members = members.collect::<Result<_, _>>()?;
        let mut plan = Plan { members, combiner: combiner.clone(), replay: choice.replay.clone(), tested: None };
        let locked = judge.task.locked.as_ref();
        let tuning = locked.map(|_| self.exam.scoring.tune(&plan.replay.probabilities).0).unwrap_or_default();
        let model = self.assemble(&plan, |learner| learner.member.clone(), &tuning);
        if model.row_cost() >= dearest {
            self.learners.truncate(learners);
            self.groups.truncate(groups);
            return Ok(None);
        }
        plan.tested = locked.map(|locked| model.predict(&locked.table));
        self.points.push(plan);
        Ok(Some(model))
    }

    /// The learner's place.
    fn keep(&mut self, judge: &Judge, entry: &Entry) -> Result<usize, FitError> {
        if let Some(place) = self.learners.iter().position(|learner| learner.id == entry.gene.id) {
            return Ok(place);
        }
        let Models { folds, refit } = entry.models(judge)?;
        let first = |count| assembly::with_folds(&assembly::member(entry, folds.clone()), &Vec::from_iter(0..count));
        let (member, witness) = match refit {
            Some(refit) => (assembly::member(entry, refit), Some(first(1))),
            None => (first(judge.archive.split.fewest_models()), None),
        };
        for table in assembly::group_tables(judge.task, &[entry]) {
            if self.groups.iter().all(|known| known.key != table.key) {
                self.groups.push(table);
            }
        }
        self.learners.push(Learner { id: entry.gene.id, member, witness });
        Ok(self.learners.len() - 1)
    }

    fn assemble(&self, plan: &Plan, member: impl Fn(&Learner) -> Member, tuning: &Tuning) -> Model {
        let members: Vec<Member> = plan.members.iter().map(|&place| member(&self.learners[place])).collect();
        let derivations = members.iter().flat_map(|member| member.folds[0].inputs.derivations());
        let keys: BTreeSet<_> = derivations.filter_map(Derivation::key).collect();
        let groups = self.groups.iter().filter(|table| keys.contains(&table.key)).cloned().collect();
        self.base.model(Ensemble { members, groups, combiner: plan.combiner.clone() }, tuning)
    }

    /// The model of the point with this number, and the predictions that its evaluation scored. `dataset` is
    /// the search's, if it is still there; only importance needs it. None if there is no such point.
    pub fn model(
        &self,
        number: usize,
        dataset: Option<(Source, &ReadOptions, &Limits)>,
    ) -> Result<Option<(Model, HeldOut)>, DataError> {
        let Some(plan) = self.points.get(number) else { return Ok(None) };
        let (tuning, replayed) = self.exam.scoring.tune(&plan.replay.probabilities);
        let mut model = self.assemble(plan, |learner| learner.member.clone(), &tuning);
        let predictions = plan.tested.clone().unwrap_or_else(|| self.exam.expected(&plan.replay));
        let held_out;
        (model.evaluation, held_out) = self.exam.evaluate(predictions, &replayed);
        let notes =
            [Some(CHEAPER), plan.tested.as_ref().map(|_| TESTED_AGAIN), dataset.is_none().then_some(NO_DATASET)];
        model.notes.extend(notes.into_iter().flatten().map(str::to_owned));
        model.importance = match dataset {
            Some((source, options, limits)) => {
                // As the search read it: prediction has other rules for which lines are rows.
                let data = data::read_labelled(source, options, limits, &model.target, &self.kinds)?;
                self.importance(plan, &tuning, &replayed, &data)
            }
            None => Importance {
                columns: Vec::new(),
                unmeasured: model.schema().columns().map(|(name, _)| name.to_owned()).collect(),
            },
        };
        Ok(Some((model, held_out)))
    }

    /// On the rows of `data` that the first fold held out, by the models of that fold.
    fn importance(&self, plan: &Plan, tuning: &Tuning, replayed: &Predictions, data: &Labelled) -> Importance {
        let first = |learner: &Learner| assembly::with_folds(learner.witness.as_ref().unwrap_or(&learner.member), &[0]);
        let (model, scoring) = (self.assemble(plan, first, tuning), &self.exam.scoring);
        let mut places = self.first_fold.clone();
        places.sort_unstable();
        let wanted: Vec<u32> = places.iter().map(|&place| scoring.rows[place as usize]).collect();
        let is_kept: Vec<bool> = data.rows.iter().map(|row| wanted.binary_search(row).is_ok()).collect();
        let frame = model.encoder.encode(&data.table.select(&is_kept));
        let widening = scoring.method.widening(&scoring.truth, replayed);
        importance::measure_apart(&model, &frame, &scoring.truth.select(&places), widening, scoring.seed)
    }

    /// The XXH3-64 of the rest, little-endian, and then MessagePack with named fields.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; 8];
        rmp_serde::encode::write_named(&mut bytes, self).expect("a kit is plain data, written to memory");
        let checksum = xxh3_64(&bytes[8..]).to_le_bytes();
        bytes[..8].copy_from_slice(&checksum);
        bytes
    }

    /// None if they are damaged. Such files are never imported, so one with the right checksum is sound.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.split_first_chunk()?;
        (u64::from_le_bytes(*checksum) == xxh3_64(body)).then(|| rmp_serde::from_slice(body).ok())?
    }
}
