//! The members as they are served: each row is encoded once for all of them, trees are laid out
//! flat and the folds of a linear member are merged. The probabilities are those of the members.

use std::sync::OnceLock;
use std::time::Duration;

use super::Model;
use crate::features::{GroupTable, Plug, RowBlock, Wiring};
use crate::learners::Predictor;
use crate::metrics::Probabilities;

#[derive(Debug)]
pub(super) struct Compiled {
    wiring: Wiring,
    /// For each of the wiring's keys, the place of its table among the model's.
    tables: Vec<usize>,
    /// For each member, one for each fold.
    plugs: Vec<Vec<Plug>>,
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
            let mut wiring = Wiring::new(self.encoder.origins().len());
            let plugs = self.members.iter().map(|member| {
                member.folds.iter().for_each(|fold| fold.fitted.compile());
                member.folds.iter().map(|fold| fold.connect(&mut wiring)).collect()
            });
            let plugs = plugs.collect();
            let tables = wiring.keys().iter().map(|key| GroupTable::place(&self.groups, key)).collect();
            Compiled { wiring, tables, plugs }
        })
    }

    /// `block` has the table's own features.
    pub(super) fn predict_block(&self, block: RowBlock) -> Probabilities {
        let Compiled { wiring, tables, plugs } = self.compiled();
        let block = wiring.complete(block, |key, block, groups| self.groups[tables[key]].look_up(block, groups));
        let members: Vec<_> =
            self.members.iter().zip(plugs).map(|(member, plugs)| member.predict(&block, plugs)).collect();
        self.combine(&members)
    }
}
