//! What one learner reads: some of the table's features, then those that its gene derives.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::derived::{Derivation, Derived, Training};
use super::keys::Key;
use super::{FeatureKind, Frame};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    /// Indices of the table's features, ascending.
    selected: Vec<u32>,
    derived: Vec<Arc<Derived>>,
}

impl Inputs {
    /// Every one of so many features, and no others.
    pub fn all(features: usize) -> Self {
        Self { selected: (0..features as u32).collect(), derived: Vec::new() }
    }

    /// The fitted inputs, and the frame to train on.
    pub fn fit(
        base: &Arc<Frame>,
        selected: Vec<u32>,
        derivations: &[Derivation],
        training: &Training,
    ) -> (Self, Arc<Frame>) {
        let (derived, made): (Vec<_>, Vec<_>) =
            derivations.iter().map(|derivation| derivation.fit(base, training)).unzip();
        let inputs = Self { selected, derived: derived.into_iter().map(Arc::new).collect() };
        if inputs.is_everything(base.features().len()) {
            return (inputs, base.clone());
        }
        let features =
            inputs.selected.iter().map(|&feature| base.features()[feature as usize].clone()).chain(made).collect();
        (inputs, Arc::new(base.with_features(features)))
    }

    fn is_everything(&self, features: usize) -> bool {
        self.selected.len() == features && self.derived.is_empty()
    }

    pub fn selected(&self) -> &[u32] {
        &self.selected
    }

    /// The table's features that it reads, directly or to derive others. Some may be repeated.
    pub fn sources(&self) -> impl Iterator<Item = u32> {
        self.selected.iter().copied().chain(self.derivations().flat_map(Derivation::sources))
    }

    pub fn derivations(&self) -> impl Iterator<Item = &Derivation> {
        self.derived.iter().map(|derived| &derived.derivation)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.selected.as_slice()) + self.derived.iter().map(|derived| derived.bytes()).sum::<usize>()
    }

    /// The kinds of feature that the learner gets, or None if something is out of range.
    pub fn kinds(&self, base: &[FeatureKind], groups_of: impl Fn(&Key) -> Option<usize>) -> Option<Vec<FeatureKind>> {
        self.selected.is_sorted_by(|a, b| a < b).then_some(())?;
        let selected = self.selected.iter().map(|&feature| base.get(feature as usize).copied());
        selected.chain(self.derived.iter().map(|derived| derived.kind(base.len(), &groups_of))).collect()
    }

    pub(super) fn derived(&self) -> &[Arc<Derived>] {
        &self.derived
    }

    /// Nanoseconds for a row alone, to derive the features that all folds share and then the fold's own.
    pub fn row_cost(&self) -> [f64; 2] {
        let cost = |is_own: bool| {
            let wanted = self.derived.iter().filter(|derived| derived.derivation.depends_on_fold() == is_own);
            wanted.map(|derived| derived.row_cost()).sum()
        };
        [cost(false), cost(true)]
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::super::derived::{INNER_PARTS, Operator};
    use super::super::keys::Grouping;
    use super::super::{Feature, Wiring, folds};
    use super::*;
    use crate::compute::Seed;

    fn fit(labels: &[u32]) -> (Arc<Frame>, Inputs, Arc<Frame>) {
        let column = |kind, value: fn(u32) -> f32| Arc::new(Feature::new(kind, (0..90).map(value).collect()));
        let base = Arc::new(Frame::new(
            90,
            vec![
                column(FeatureKind::Numeric, |row| if row % 11 == 0 { f32::NAN } else { (row % 4) as f32 }),
                column(FeatureKind::Numeric, |row| (row * row) as f32),
                column(FeatureKind::Categorical { levels: 9 }, |row| if row < 80 { (row % 7) as f32 } else { 8.0 }),
            ],
        ));
        let key = Key(vec![0, 2]);
        let mut derivations =
            Operator::ALL.map(|operator| Derivation::Arithmetic { operator, left: 1, right: 0 }).to_vec();
        derivations.extend([
            Derivation::Combination { key: key.clone() },
            Derivation::Count { key: key.clone() },
            Derivation::Deviation { key: key.clone(), value: 1 },
            Derivation::Component { features: vec![0, 1], rank: 1 },
            Derivation::Target { key, class: 1 },
        ]);
        let rows: Vec<u32> = (0..60).collect();
        let parts = folds::deal(&[0; 90], None, &rows, INNER_PARTS, Seed(1));
        let (inputs, frame) = Inputs::fit(
            &base,
            vec![1],
            &derivations,
            &Training { rows: &rows, labels, weights: &[1.0; 90], parts: &parts },
        );
        (base, inputs, frame)
    }

    fn labels() -> Vec<u32> {
        (0..90).map(|row| u32::from(row % 3 == 0)).collect()
    }

    fn same(a: &Array2<f32>, b: &Array2<f32>) -> bool {
        a.iter().zip(b).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()))
    }

    #[test]
    fn prediction_derives_what_training_gave_the_held_out_rows() {
        let (base, inputs, frame) = fit(&labels());
        let (held_out, key): (Vec<u32>, _) = ((60..90).collect(), Key(vec![0, 2]));
        let (mut wiring, table) = (Wiring::new(3), &Grouping::of(&base, &key).table);
        let plug = wiring.connect(&inputs, &[]);
        assert_eq!(wiring.connect(&inputs, &[]).places(), plug.places(), "a second learner adds no columns");
        let block = wiring.complete(base.block(&held_out), |_, block, groups| table.look_up(block, groups));
        assert!(same(&block.view(&plug).matrix(), &frame.matrix(&held_out)));
    }

    #[test]
    fn held_out_labels_change_nothing_and_a_rows_own_label_does_not_encode_it() {
        let all: Vec<u32> = (0..90).collect();
        let original = fit(&labels()).2.matrix(&all);
        let mut changed = labels();
        changed[60..].fill(1);
        assert!(same(&fit(&changed).2.matrix(&all), &original));
        // Swapping two labels keeps the overall rate. Rows 3 and 4 are in different groups.
        changed.swap(3, 4);
        let swapped = fit(&changed).2.matrix(&all);
        assert!(same(&swapped.select(ndarray::Axis(0), &[3, 4]), &original.select(ndarray::Axis(0), &[3, 4])));
        assert!(!same(&swapped, &original));
    }
}
