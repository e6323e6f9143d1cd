//! Features that a gene makes from the table's own: arithmetic pairs, category combinations,
//! counts, target encodings, differences from a group's mean, and principal components.
//! Whatever looks at the target is fitted inside the fold.

use std::hash::BuildHasher;
use std::sync::Arc;

use ndarray::{Array2, ArrayView1};
use serde::{Deserialize, Serialize};

use super::correlation::Standardised;
use super::keys::{Grouping, Key, NO_GROUP};
use super::{Components, Feature, FeatureKind, Frame, LARGEST_VALUE};
use crate::compute::vectorised;

/// The rows that a target encoding pretends each group has at the overall rate.
const SMOOTHING: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Sum,
    Difference,
    Product,
    Ratio,
}

impl Operator {
    pub const ALL: [Operator; 4] = [Self::Sum, Self::Difference, Self::Product, Self::Ratio];

    #[inline(always)]
    fn apply(self, left: f32, right: f32) -> f32 {
        let value = match self {
            Self::Sum => left + right,
            Self::Difference => left - right,
            Self::Product => left * right,
            Self::Ratio if right == 0.0 => f32::NAN,
            Self::Ratio => left / right,
        };
        value.clamp(-LARGEST_VALUE, LARGEST_VALUE)
    }
}

/// The recipe for one derived feature.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Derivation {
    Arithmetic {
        operator: Operator,
        left: u32,
        right: u32,
    },
    /// The group as a category.
    Combination {
        key: Key,
    },
    /// The logarithm of how many other training rows are in the group.
    Count {
        key: Key,
    },
    /// The log odds of `class` in the group, against its log odds overall.
    Target {
        key: Key,
        class: u32,
    },
    /// A number less its mean in the group.
    Deviation {
        key: Key,
        value: u32,
    },
    /// A principal component of some standardised numbers; rank 0 has the most variance.
    Component {
        features: Vec<u32>,
        rank: u32,
    },
}

/// What a fold's training rows tell a derivation.
#[derive(Clone, Copy, Debug)]
pub struct Training<'a> {
    pub rows: &'a [u32],
    pub labels: &'a [u32],
    pub weights: &'a [f32],
    /// The inner part of each of `rows`. A row's target encoding comes from the other parts.
    pub parts: &'a [u32],
}

/// How many inner parts [`Training::parts`] has.
pub const INNER_PARTS: usize = 8;

/// A derivation with the figures that it took from the training rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Derived {
    pub derivation: Derivation,
    /// One for each group. For arithmetic, the scale of the right operand; for a component, the
    /// mean and the loading of each feature.
    figures: Vec<f32>,
}

impl Derivation {
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Arithmetic { .. } | Self::Component { .. } => None,
            Self::Combination { key }
            | Self::Count { key }
            | Self::Target { key, .. }
            | Self::Deviation { key, .. } => Some(key),
        }
    }

    /// The features that it reads.
    pub fn sources(&self) -> Vec<u32> {
        match self {
            Self::Arithmetic { left, right, .. } => vec![*left, *right],
            Self::Component { features, .. } => features.clone(),
            Self::Deviation { key, value } => [&[*value], key.0.as_slice()].concat(),
            Self::Combination { key } | Self::Count { key } | Self::Target { key, .. } => key.0.clone(),
        }
    }

    /// Whether it comes out differently in each fold.
    pub fn depends_on_fold(&self) -> bool {
        !matches!(self, Self::Arithmetic { .. } | Self::Combination { .. } | Self::Component { .. })
    }

    pub fn describe(&self, name: impl Fn(u32) -> String, class_name: impl Fn(u32) -> String) -> String {
        let group = |key: &Key| key.0.iter().map(|&feature| name(feature)).collect::<Vec<_>>().join(" & ");
        match self {
            Self::Arithmetic { operator, left, right } => {
                format!("{} {} {}", name(*left), ["+", "-", "*", "/"][*operator as usize], name(*right))
            }
            Self::Component { rank, .. } => format!("principal component {}", rank.saturating_add(1)),
            Self::Combination { key } => format!("category of {}", group(key)),
            Self::Count { key } => format!("count of {}", group(key)),
            Self::Target { key, class } => format!("rate of {} by {}", class_name(*class), group(key)),
            Self::Deviation { key, value } => format!("{} less its mean by {}", name(*value), group(key)),
        }
    }

    /// The fitted form, and the feature for every row of `frame`. Rows outside `training` get
    /// the values that prediction would give them.
    pub fn fit(&self, frame: &Frame, training: &Training) -> (Derived, Arc<Feature>) {
        let (figures, feature) = if self.depends_on_fold() {
            self.compute(frame, training)
        } else {
            let name = foldhash::fast::FixedState::default().hash_one(self);
            Arc::unwrap_or_clone(frame.memo().get(name, 5 * frame.rows(), || self.compute(frame, training)))
        };
        (Derived { derivation: self.clone(), figures }, feature)
    }

    fn compute(&self, frame: &Frame, training: &Training) -> (Vec<f32>, Arc<Feature>) {
        let feature = |index: u32| &*frame.features()[index as usize];
        let mut kind = FeatureKind::Numeric;
        let (figures, values) = match self {
            Self::Arithmetic { operator, left, right } => arithmetic(*operator, feature(*left), feature(*right)),
            Self::Combination { key } => {
                let grouping = Grouping::of(frame, key);
                kind = FeatureKind::Categorical { levels: grouping.table.groups() as u32 };
                (Vec::new(), grouping.codes.iter().map(|&group| group as f32).collect())
            }
            Self::Component { features, rank } => component(frame, features, *rank as usize),
            Self::Count { key } => counts(&Grouping::of(frame, key), training),
            Self::Target { key, class } => log_odds(&Grouping::of(frame, key), *class, training),
            Self::Deviation { key, value } => deviations(&Grouping::of(frame, key), feature(*value).values(), training),
        };
        (figures, Arc::new(Feature::new(kind, values)))
    }
}

impl Derived {
    /// The kind of feature that it gives, or None if it does not fit the features and groups.
    pub fn kind(&self, features: usize, groups_of: impl Fn(&Key) -> Option<usize>) -> Option<FeatureKind> {
        let size = match &self.derivation {
            Derivation::Component { features, .. } => 2 * features.len(),
            other => other.key().map_or(Some(1), groups_of)?,
        };
        let sound = self.derivation.sources().iter().all(|&feature| (feature as usize) < features);
        match self.derivation {
            Derivation::Combination { .. } => {
                sound.then_some(FeatureKind::Categorical { levels: u32::try_from(size).ok()? })
            }
            _ => (sound && self.figures.len() == size).then_some(FeatureKind::Numeric),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(self.figures.as_slice())
    }

    /// Whether the two always give the same values.
    pub fn is_same(&self, other: &Self) -> bool {
        let bits = bytemuck::cast_slice::<f32, u32>;
        self.derivation == other.derivation && bits(&self.figures) == bits(&other.figures)
    }

    /// Nanoseconds for a row alone, with the search for its group.
    pub fn row_cost(&self) -> f64 {
        match &self.derivation {
            Derivation::Arithmetic { .. } => 15.0,
            Derivation::Component { features, .. } => 15.0 + 4.0 * features.len() as f64,
            _ => 50.0,
        }
    }

    /// `cells` has the table's features in turn, each with as many rows as `out`. `groups` are those of the key.
    pub fn apply(&self, cells: &[f32], groups: &[u32], out: &mut [f32]) {
        apply(self, cells, groups, out);
    }
}

vectorised! {
    fn apply(derived: &Derived, cells: &[f32], groups: &[u32], out: &mut [f32]) {
        let (rows, figures) = (out.len(), &derived.figures[..]);
        let column = |feature: u32| &cells[feature as usize * rows..][..rows];
        let figure = |group: u32| figures.get(group as usize).copied();
        match derived.derivation {
            Derivation::Arithmetic { operator, left, right } => {
                for ((out, &left), &right) in out.iter_mut().zip(column(left)).zip(column(right)) {
                    *out = operator.apply(left, figures[0] * right);
                }
            }
            Derivation::Component { ref features, .. } => project(figures, features, column, out),
            Derivation::Combination { .. } => {
                for (out, &group) in out.iter_mut().zip(groups) {
                    *out = if group == NO_GROUP { f32::NAN } else { group as f32 };
                }
            }
            Derivation::Count { .. } | Derivation::Target { .. } => {
                for (out, &group) in out.iter_mut().zip(groups) {
                    *out = figure(group).unwrap_or(0.0);
                }
            }
            Derivation::Deviation { value, .. } => {
                for ((out, &group), &value) in out.iter_mut().zip(groups).zip(column(value)) {
                    *out = Operator::Difference.apply(value, figure(group).unwrap_or(f32::NAN));
                }
            }
        }
    }
}

/// Operands of a similar spread probably share a unit and meet as they are; others are first
/// brought to the same spread, or the wider one would drown the other in a sum.
fn arithmetic(operator: Operator, left: &Feature, right: &Feature) -> (Vec<f32>, Vec<f32>) {
    let moments = Standardised::sample(&[left, right], 1024).moments;
    let ratio = moments[1].1 / moments[0].1;
    let needs_scale = matches!(operator, Operator::Sum | Operator::Difference) && !(0.33..3.0).contains(&ratio);
    let scale = if needs_scale && ratio.is_normal() { ratio } else { 1.0 };
    (
        vec![scale],
        left.values().iter().zip(right.values()).map(|(&left, &right)| operator.apply(left, scale * right)).collect(),
    )
}

fn component(frame: &Frame, features: &[u32], rank: usize) -> (Vec<f32>, Vec<f32>) {
    let column = |feature: u32| frame.features()[feature as usize].values();
    let all =
        frame.memo().get(foldhash::fast::FixedState::default().hash_one(features), 0, || loadings(frame, features));
    // A component that could not be found is a constant, which every learner takes.
    let figures = all.get(rank).cloned().unwrap_or_else(|| vec![0.0; 2 * features.len()]);
    let mut values = vec![0.0; frame.rows()];
    project(&figures, features, column, &mut values);
    (figures, values)
}

/// The figures of each component.
fn loadings(frame: &Frame, features: &[u32]) -> Vec<Vec<f32>> {
    let columns: Vec<&Feature> = features.iter().map(|&feature| &*frame.features()[feature as usize]).collect();
    let sample = Standardised::sample(&columns, Components::sample_rows(features.len()));
    let Ok(components) = Components::fit(sample.values.t(), features.len()) else { return Vec::new() };
    let axes = components.project(Array2::eye(features.len()).view());
    let figures = |axis: ArrayView1<f32>| {
        sample.moments.iter().zip(axis).flat_map(|(&(mean, scale), loading)| [mean, scale * loading]).collect()
    };
    axes.columns().into_iter().map(figures).collect()
}

/// Adds the component to `out`, which is 0. A gap counts as the feature's mean.
#[inline(always)]
fn project<'a>(figures: &[f32], features: &[u32], column: impl Fn(u32) -> &'a [f32], out: &mut [f32]) {
    for (&[mean, loading], &feature) in figures.as_chunks().0.iter().zip(features) {
        for (out, value) in out.iter_mut().zip(column(feature)) {
            let term = (value - mean) * loading;
            *out += if term.is_finite() { term } else { 0.0 };
        }
    }
    out.iter_mut().for_each(|out| *out = out.clamp(-LARGEST_VALUE, LARGEST_VALUE));
}

fn spread_over_rows(grouping: &Grouping, figures: &[f32]) -> Vec<f32> {
    grouping.codes.iter().map(|&group| figures[group as usize]).collect()
}

fn counts(grouping: &Grouping, training: &Training) -> (Vec<f32>, Vec<f32>) {
    let mut counts = vec![0.0f32; grouping.table.groups()];
    for &row in training.rows {
        counts[grouping.codes[row as usize] as usize] += 1.0;
    }
    let figures: Vec<f32> = counts.iter().map(|count| (count + 1.0).ln()).collect();
    let mut values = spread_over_rows(grouping, &figures);
    // A new row is not among the training rows, so a training row does not count itself either.
    for &row in training.rows {
        values[row as usize] = counts[grouping.codes[row as usize] as usize].ln();
    }
    (figures, values)
}

fn log_odds(grouping: &Grouping, class: u32, training: &Training) -> (Vec<f32>, Vec<f32>) {
    // Weight without and with the class: overall, by group, and by group and inner part.
    let mut overall = [0.5f64; 2];
    let mut totals = vec![[0.0f32; 2]; grouping.table.groups()];
    let mut by_part = vec![[0.0f32; 2]; totals.len() * INNER_PARTS];
    let cells = || {
        training
            .rows
            .iter()
            .zip(training.parts)
            .map(|(&row, &part)| (row as usize, grouping.codes[row as usize] as usize, part as usize))
    };
    for (row, group, part) in cells() {
        let (side, weight) = (usize::from(training.labels[row] == class), training.weights[row]);
        overall[side] += f64::from(weight);
        totals[group][side] += weight;
        by_part[group * INNER_PARTS + part][side] += weight;
    }
    let prior = overall.map(|side| SMOOTHING * (side / (overall[0] + overall[1])) as f32);
    let lift =
        |[without, with]: [f32; 2]| ((1.0 + with.max(0.0) / prior[1]) / (1.0 + without.max(0.0) / prior[0])).ln();
    let figures: Vec<f32> = totals.iter().copied().map(lift).collect();
    let mut values = spread_over_rows(grouping, &figures);
    for (row, group, part) in cells() {
        let own = by_part[group * INNER_PARTS + part];
        values[row] = lift([totals[group][0] - own[0], totals[group][1] - own[1]]);
    }
    (figures, values)
}

fn deviations(grouping: &Grouping, values: &[f32], training: &Training) -> (Vec<f32>, Vec<f32>) {
    let mut sums = vec![(0.0f64, 0.0f64); grouping.table.groups()];
    for row in training.rows.iter().map(|&row| row as usize).filter(|&row| !values[row].is_nan()) {
        let (sum, count) = &mut sums[grouping.codes[row] as usize];
        (*sum, *count) = (*sum + f64::from(values[row]), *count + 1.0);
    }
    let means: Vec<f32> = sums.iter().map(|(sum, count)| (sum / count) as f32).collect();
    let deviations = values.iter().zip(spread_over_rows(grouping, &means)).map(|(value, mean)| value - mean).collect();
    (means, deviations)
}
