//! A fitted ensemble with everything needed to predict: the encoder, the members, their
//! combiner, a calibration and a threshold. It is saved as one file.

mod combiner;
mod compiled;
mod differential;
mod explain;
mod external;
mod file;
mod held_out;
mod makeup;
mod member;
mod provenance;
mod recalibration;
mod summary;

use std::time::Duration;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use combiner::{Combiner, Weighting};
pub use explain::{
    Background, Cell, ClassExplanation, ColumnImportance, Dependence, DependencePoint, ExplainError, Explanations,
    Importance, InputColumn, RowExplanation,
};
pub use external::{ExternalEvaluation, Subgroup};
pub use file::{FORMAT_VERSION, ModelFileError};
pub use held_out::HeldOut;
pub use makeup::Makeup;
pub use member::{BLOCK_ROWS, FoldModel, Member};
pub use provenance::{ColumnFacts, Provenance};
pub use recalibration::Recalibration;
pub use summary::{MemberSummary, Summary};

use crate::data::{Schema, Table};
use crate::features::{Encoder, GroupTable, RowBlock};
use crate::learners::Damaged;
pub use crate::metrics::Predictions;
use crate::metrics::{DecisionRule, Evaluation, Probabilities};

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
    pub(crate) provenance: Provenance,
    pub(crate) importance: Importance,
    pub(crate) background: Background,
    pub(crate) notes: Vec<String>,
    #[serde(skip)]
    pub(crate) compiled: compiled::Lazy,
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

impl Model {
    pub fn schema(&self) -> &Schema {
        self.encoder.schema()
    }

    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let parts = self.members.iter().map(Member::bytes).chain(self.groups.iter().map(GroupTable::bytes));
        self.background.bytes() + self.merged_bytes() + parts.sum::<usize>()
    }

    /// About how long a row alone takes. It follows from the model's structure, and is the same on any machine.
    pub fn row_cost(&self) -> Duration {
        *self.compiled.row_cost.get_or_init(|| {
            self.encoder.row_cost()
                + self.members.iter().map(Member::row_cost).sum::<Duration>()
                + self.combiner.row_cost()
        })
    }

    /// `table` was read with this model's schema. One that takes long enough uses the current rayon pool.
    pub fn predict(&self, table: &Table) -> Predictions {
        let (rows, size) = (table.rows(), self.block_rows(table.rows()));
        let predict = |first: usize| self.predict_block(self.encoder.block(table, first..rows.min(first + size)));
        let probabilities = if (1..=size).contains(&rows) {
            predict(0)
        } else {
            let blocks: Vec<_> = (0..rows).into_par_iter().step_by(size).map(predict).collect();
            Probabilities::concatenate(&blocks, self.classes.len())
        };
        Predictions::new(probabilities, Cutoff::rule(self.cutoff))
    }

    /// A small table that was read with this model's schema, for [`Model::predict_together`].
    pub fn encode(&self, table: &Table) -> RowBlock {
        self.encoder.block(table, 0..table.rows())
    }

    /// Scores `parts` as one block on the calling thread, and gives the predictions of each.
    pub fn predict_together(&self, parts: Vec<RowBlock>) -> Vec<Predictions> {
        let lengths: Vec<usize> = parts.iter().map(RowBlock::rows).collect();
        let block = RowBlock::concatenate(parts, self.encoder.origins().len());
        let (all, mut rows) = (Predictions::new(self.predict_block(block), Cutoff::rule(self.cutoff)), 0..);
        if lengths.len() == 1 {
            return vec![all];
        }
        lengths.into_iter().map(|length| all.select(&Vec::from_iter(rows.by_ref().take(length)))).collect()
    }

    /// Equal blocks of whole vectors, as many for each thread if that is worth waking one for.
    fn block_rows(&self, rows: usize) -> usize {
        const WORTH_SHARING: Duration = Duration::from_millis(2);
        let is_shared = rows >= 64 && self.row_cost().saturating_mul(rows as u32) > WORTH_SHARING;
        let threads = if is_shared { rayon::current_num_threads() } else { 1 };
        let blocks = rows.div_ceil(BLOCK_ROWS).max(1).next_multiple_of(threads);
        rows.div_ceil(blocks).max(1).next_multiple_of(32)
    }

    /// From each member's probabilities to the model's.
    pub(crate) fn combine(&self, members: &[Probabilities]) -> Probabilities {
        let mut combined = self.calibration.apply(self.combiner.combine(&members.iter().collect::<Vec<_>>()));
        // Numbers that each pass the loader's checks can still overflow together.
        combined.level_unsound_rows();
        combined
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
        self.background.check(&self.encoder)?;
        let features: Vec<_> = self.encoder.origins().iter().map(|origin| origin.kind).collect();
        let keys_fit =
            self.groups.iter().flat_map(|table| &table.key.0).all(|&feature| (feature as usize) < features.len());
        Damaged::unless(keys_fit && !self.members.is_empty(), "members and features")?;
        self.members.iter().try_for_each(|member| member.check(&features, &self.groups, classes))?;
        self.combiner.check(self.members.len(), classes)?;
        self.calibration.check(classes)?;
        let Evaluation { class_rows, confusion, curves, .. } = &self.evaluation;
        let mut lengths =
            confusion.iter().map(Vec::len).chain([confusion.len(), class_rows.len(), self.provenance.class_rows.len()]);
        let fits = lengths.all(|length| length == classes) && curves.iter().all(|curves| curves.class < classes);
        Damaged::unless(fits, "evaluation and classes")
    }
}
