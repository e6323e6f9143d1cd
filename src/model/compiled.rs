//! The members as they are served: each row is encoded once for all of them, trees are laid out
//! flat and the folds of a linear member are merged. The probabilities are those of the members.

use std::iter::zip;
use std::sync::OnceLock;
use std::time::Duration;

use super::{FoldModel, Member, Model};
use crate::features::{GroupTable, Plug, RowBlock, Wiring};
use crate::learners::linear::Merged;
use crate::learners::{Fitted, Predictor};
use crate::metrics::Probabilities;

#[derive(Debug)]
pub(super) struct Compiled {
    wiring: Wiring,
    /// For each of the wiring's keys, the place of its table among the model's.
    tables: Vec<usize>,
    members: Vec<Served>,
}

#[derive(Debug)]
enum Served {
    /// A plug for each fold.
    Apart(Vec<Plug>),
    Merged(Merged),
}

impl Served {
    fn new(member: &Member, wiring: &mut Wiring, room: &mut usize) -> Self {
        member.folds.iter().for_each(|fold| fold.fitted.compile());
        let plugs: Vec<Plug> = member.folds.iter().map(|fold| fold.connect(wiring)).collect();
        let linear = zip(&*member.folds, &plugs).map(|(fold, plug)| match &fold.fitted {
            Fitted::Logistic(model) => Some((&**model, plug.places())),
            _ => None,
        });
        let merged = linear.collect::<Option<Vec<_>>>().and_then(|models| Merged::new(&models, room));
        merged.map_or(Self::Apart(plugs), Self::Merged)
    }

    /// The mean of the folds.
    fn predict(&self, folds: &[FoldModel], block: &RowBlock) -> Probabilities {
        let share = 1.0 / folds.len() as f32;
        match self {
            Self::Apart(plugs) => {
                Probabilities::mix(zip(folds, plugs).map(|(fold, plug)| (fold.predict(block, plug), share)))
            }
            Self::Merged(merged) => Probabilities::mix(
                zip(folds, merged.predict(block)).map(|(fold, own)| (fold.undo_resampling(own), share)),
            ),
        }
    }
}

/// Compiled on first use. A copy starts empty, since it may be given other members.
#[derive(Debug, Default)]
pub(crate) struct Lazy {
    members: OnceLock<Compiled>,
    pub(super) row_cost: OnceLock<Duration>,
}

impl Clone for Lazy {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Model {
    pub(super) fn compiled(&self) -> &Compiled {
        self.compiled.members.get_or_init(|| {
            let (mut wiring, mut room) = (Wiring::new(self.encoder.origins().len()), Merged::ROOM);
            let members = self.members.iter().map(|member| Served::new(member, &mut wiring, &mut room)).collect();
            let tables = wiring.keys().iter().map(|key| GroupTable::place(&self.groups, key)).collect();
            Compiled { wiring, tables, members }
        })
    }

    /// `block` has the table's own features.
    pub(crate) fn predict_block(&self, block: RowBlock) -> Probabilities {
        let Compiled { wiring, tables, members } = self.compiled();
        let block = wiring.complete(block, |key, block, groups| self.groups[tables[key]].look_up(block, groups));
        let members = zip(members, &self.members).map(|(served, member)| served.predict(&member.folds, &block));
        self.combine(&members.collect::<Vec<_>>())
    }

    /// The memory that merged members hold beside their folds.
    pub(super) fn merged_bytes(&self) -> usize {
        let members = self.compiled.members.get().into_iter().flat_map(|compiled| &compiled.members);
        members.map(|served| if let Served::Merged(merged) = served { merged.bytes() } else { 0 }).sum()
    }
}
