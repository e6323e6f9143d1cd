//! A fitted ensemble with everything needed to predict: the encoder, the members, their
//! combiner, a calibration and a threshold. It is saved as one file.

mod combiner;
mod differential;
mod file;
mod member;
mod summary;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use combiner::{Combiner, Weighting};
pub use file::ModelFileError;
pub use member::{BLOCK_ROWS, FoldModel, Member};
pub use summary::{MemberSummary, Summary};

use crate::data::{Schema, Table};
use crate::features::{Encoder, Frame, GroupCodes, GroupTable};
use crate::learners::{Calibration, Damaged, Objective};
use crate::metrics::{DecisionRule, Evaluation, Probabilities, Truth};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub(crate) target: String,
    pub(crate) classes: Vec<String>,
    pub(crate) encoder: Encoder,
    /// The groups of every key that a member derives a feature from.
    pub(crate) groups: Vec<GroupTable>,
    pub(crate) members: Vec<Member>,
    pub(crate) combiner: Combiner,
    pub(crate) calibration: Recalibration,
    /// For two classes only.
    pub(crate) cutoff: Option<Cutoff>,
    pub(crate) evaluation: Evaluation,
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cutoff {
    pub positive: usize,
    pub threshold: f32,
}

impl Cutoff {
    pub fn rule(cutoff: Option<Self>) -> DecisionRule {
        cutoff.map_or(DecisionRule::Likeliest, |Self { positive, threshold }| DecisionRule::Threshold {
            positive,
            threshold,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    pub probabilities: Probabilities,
    /// Each row's class, as an index into [`Model::classes`].
    pub labels: Vec<u32>,
}

impl Model {
    pub fn schema(&self) -> &Schema {
        self.encoder.schema()
    }

    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.members.iter().map(Member::bytes).chain(self.groups.iter().map(GroupTable::bytes)).sum()
    }

    /// `table` was read with this model's schema. A large one uses the current rayon pool.
    pub fn predict(&self, table: &Table) -> Predictions {
        let frame = self.encoder.encode(table);
        let rows: Vec<u32> = (0..frame.rows() as u32).collect();
        let blocks: Vec<_> = rows.par_chunks(BLOCK_ROWS).map(|rows| self.predict_block(&frame, rows)).collect();
        let probabilities = Probabilities::concatenate(&blocks, self.classes.len());
        Predictions { labels: Cutoff::rule(self.cutoff).decide(&probabilities), probabilities }
    }

    fn predict_block(&self, frame: &Frame, rows: &[u32]) -> Probabilities {
        let matrix = frame.matrix(rows);
        let codes: GroupCodes = self.groups.iter().map(|table| (&table.key, table.look_up(matrix.view()))).collect();
        let members: Vec<_> = self.members.iter().map(|member| member.predict(matrix.view(), &codes)).collect();
        self.calibration.apply(self.combiner.combine(&members.iter().collect::<Vec<_>>()))
    }

    fn check(&self) -> Result<(), Damaged> {
        let classes = self.classes.len();
        Damaged::unless(
            classes >= 2
                && self.cutoff.is_none_or(|cutoff| {
                    classes == 2 && cutoff.positive < 2 && (0.0..=1.0).contains(&cutoff.threshold)
                }),
            "classes",
        )?;
        Damaged::unless(self.encoder.check(), "columns and features")?;
        let features: Vec<_> = self.encoder.origins().iter().map(|origin| origin.kind).collect();
        let keys_fit =
            self.groups.iter().flat_map(|table| &table.key.0).all(|&feature| (feature as usize) < features.len());
        Damaged::unless(keys_fit && !self.members.is_empty(), "members and features")?;
        self.members.iter().try_for_each(|member| member.check(&features, &self.groups, classes))?;
        self.combiner.check(self.members.len(), classes)?;
        self.calibration.0.iter().try_for_each(|calibration| calibration.check(classes))
    }
}

/// Corrects an ensemble that is too sure or too timid, where the rows show that it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recalibration(Option<Calibration>);

impl Recalibration {
    pub fn fit(truth: &Truth, held_out: &Probabilities) -> Self {
        let objective = Objective { classes: truth.classes };
        let before = scores(held_out);
        let calibration = Calibration::fit(&before, &truth.labels, &truth.weights, truth.classes);
        let mut after = before.clone();
        calibration.rescale(&mut after);
        let loss = |scores: &[f32]| objective.loss(scores, &truth.labels, &truth.weights);
        // Akaike's rule: each fitted number must buy one unit of log likelihood.
        let is_worth_it = (loss(&before) - loss(&after)) * truth.rows() as f32 > truth.classes as f32;
        Self(is_worth_it.then_some(calibration))
    }

    pub fn apply(&self, predicted: Probabilities) -> Probabilities {
        match &self.0 {
            Some(calibration) => calibration.probabilities(scores(&predicted)),
            None => predicted,
        }
    }
}

/// The inverse of the objective's link.
fn scores(predicted: &Probabilities) -> Vec<f32> {
    let ln = |p: &f32| p.max(1e-9).ln();
    match predicted.classes() {
        2 => predicted.class(1).iter().zip(predicted.class(0)).map(|(second, first)| ln(second) - ln(first)).collect(),
        _ => predicted.values().iter().map(ln).collect(),
    }
}
