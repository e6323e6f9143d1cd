//! The linear models of several folds as one. Each column of a row is read once, and adds to the
//! scores of every fold and output together: one lane each, eight lanes to a vector.

use std::collections::BTreeMap;
use std::iter::zip;

use super::basis::Term;
use super::block::stride;
use super::model::LinearModel;
use crate::compute::vectorised;
use crate::features::{RowBlock, Scaler, clip_softly, standardise};
use crate::learners::Objective;
use crate::metrics::Probabilities;

type Lanes = [f32; 8];

#[derive(Debug)]
pub struct Merged {
    objective: Objective,
    folds: usize,
    /// A line: as many vectors as hold a lane for each fold and output.
    intercepts: Vec<Lanes>,
    /// Each with the place of its column in a block.
    effects: Vec<(u32, Effect)>,
}

#[derive(Debug)]
enum Effect {
    /// A line for a gap, then one for each level.
    Levels(Vec<Lanes>),
    /// Straight between the knots and level beyond them. A line for a gap, then one for each knot.
    Curve { knots: Vec<f32>, lines: Vec<Lanes> },
    /// For each vector, the centres, scales, weights and offsets.
    Scaled(Manner, Vec<[Lanes; 4]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Manner {
    is_soft: bool,
    /// A value of 0 adds nothing.
    is_sparse: bool,
}

/// What one output of one fold makes of a column.
struct Part<'a> {
    lane: usize,
    term: &'a Term,
    /// Those of the term's dense columns and of its sparse ones, `stride` apart.
    weights: [&'a [f32]; 2],
    stride: usize,
}

impl Merged {
    /// The vectors that all merging for one ensemble may take, since tables grow with the square of the folds.
    pub const ROOM: usize = 1 << 20;

    /// Each model comes with the places of its features. None if one reads a column twice, or `room` runs out.
    pub fn new(models: &[(&LinearModel, &[u32])], room: &mut usize) -> Option<Self> {
        let objective = models.first()?.0.objective;
        let (outputs, stride) = (objective.outputs(), stride(objective.outputs()));
        *room = room.checked_sub(outputs * models.iter().map(|(_, places)| places.len()).sum::<usize>())?;
        let mut intercepts = vec![Lanes::default(); (models.len() * outputs).div_ceil(8)];
        let mut parts: BTreeMap<u32, Vec<Part>> = BTreeMap::new();
        for (fold, (model, places)) in models.iter().enumerate() {
            for (output, lane) in (0..outputs).zip(fold * outputs..) {
                intercepts[lane / 8][lane % 8] = model.weights[output];
                for ((term, firsts), &place) in zip(model.basis.terms(), *places) {
                    let weights = firsts.map(|first| model.weights.get(first * stride + output..).unwrap_or_default());
                    let parts = parts.entry(place).or_default();
                    if parts.last().is_some_and(|last| last.lane == lane) {
                        return None;
                    }
                    parts.push(Part { lane, term, weights, stride });
                }
            }
        }
        let mut effects = Vec::new();
        for (&place, parts) in &parts {
            effects.extend(Effect::of(parts, intercepts.len(), room)?.into_iter().map(|effect| (place, effect)));
        }
        Some(Self { objective, folds: models.len(), intercepts, effects })
    }

    /// The probabilities of each fold.
    pub fn predict(&self, block: &RowBlock) -> impl Iterator<Item = Probabilities> {
        let (width, outputs, rows) = (self.intercepts.len(), self.objective.outputs(), block.rows());
        let mut lines = self.intercepts.repeat(rows);
        add_effects(&self.effects, block, &mut lines, width);
        let mut scores = Vec::with_capacity(outputs * rows);
        (0..self.folds).map(move |fold| {
            scores.clear();
            for lane in fold * outputs..(fold + 1) * outputs {
                scores.extend(lines.chunks_exact(width).map(|line| line[lane / 8][lane % 8]));
            }
            self.objective.link(&scores)
        })
    }

    pub fn bytes(&self) -> usize {
        let held = |(_, effect): &(u32, Effect)| match effect {
            Effect::Levels(lines) => size_of_val(&lines[..]),
            Effect::Curve { knots, lines } => size_of_val(&knots[..]) + size_of_val(&lines[..]),
            Effect::Scaled(_, vectors) => size_of_val(&vectors[..]),
        };
        size_of_val(&self.effects[..]) + self.effects.iter().map(held).sum::<usize>()
    }
}

impl Effect {
    /// Those that add up to `parts`, in lines of `width` vectors. Their tables are taken from `room`.
    fn of<'a>(parts: &[Part<'a>], width: usize, room: &mut usize) -> Option<Vec<Self>> {
        let mut table = |values: &[f32], effect: fn(&Part<'a>, f32) -> f32| {
            *room = room.checked_sub((1 + values.len()) * width)?;
            let mut lines = vec![Lanes::default(); (1 + values.len()) * width];
            for (line, &value) in zip(lines.chunks_exact_mut(width), [f32::NAN].iter().chain(values)) {
                parts.iter().for_each(|part| line[part.lane / 8][part.lane % 8] += effect(part, value));
            }
            Some(lines)
        };
        let mut effects = Vec::new();
        if let Some(levels) = parts.iter().filter_map(Part::levels).max() {
            effects.push(Self::Levels(table(&(0..levels).map(|level| level as f32).collect::<Vec<_>>(), Part::level)?));
        }
        let mut knots: Vec<f32> = parts.iter().flat_map(Part::knots).filter(|knot| knot.is_finite()).collect();
        knots.sort_unstable_by(f32::total_cmp);
        knots.dedup();
        if !knots.is_empty() {
            effects.push(Self::Curve { lines: table(&knots, Part::curve)?, knots });
        }
        let mut scaled: BTreeMap<Manner, Vec<[Lanes; 4]>> = BTreeMap::new();
        for (lane, (manner, figures)) in parts.iter().filter_map(|part| Some((part.lane, part.scaled()?))) {
            let vectors = scaled.entry(manner).or_insert_with(|| vec![[Lanes::default(); 4]; width]);
            zip(&mut vectors[lane / 8], figures).for_each(|(lanes, figure)| lanes[lane % 8] = figure);
        }
        *room = room.checked_sub(4 * width * scaled.len())?;
        effects.extend(scaled.into_iter().map(|(manner, vectors)| Self::Scaled(manner, vectors)));
        Some(effects)
    }
}

impl Part<'_> {
    fn dense(&self, column: usize) -> f32 {
        self.weights[0][column * self.stride]
    }

    fn sparse(&self, column: usize) -> f32 {
        self.weights[1][column * self.stride]
    }

    fn levels(&self) -> Option<usize> {
        if let Term::Category { levels } = self.term { Some(levels.levels()) } else { None }
    }

    fn level(&self, value: f32) -> f32 {
        let Term::Category { levels } = self.term else { return 0.0 };
        levels.slot(value).checked_sub(1).map_or(0.0, |slot| self.sparse(slot as usize))
    }

    /// The scaler of a number, with its weight and what is taken from its value.
    fn scaler(&self) -> Option<(&Scaler, f32, f32)> {
        match self.term {
            Term::Dense { scaler, .. } => Some((scaler, self.dense(0), 0.0)),
            Term::Sparse { scaler, .. } => Some((scaler, self.sparse(0), scaler.apply(0.0))),
            Term::Category { .. } => None,
        }
    }

    /// The centre, scale, weight and offset of a number that is not scaled by rank.
    fn scaled(&self) -> Option<(Manner, [f32; 4])> {
        let (scaler, weight, offset) = self.scaler()?;
        let (Scaler::Standard { centre, scale } | Scaler::Robust { centre, scale }) = *scaler else { return None };
        let (is_soft, is_sparse) = (matches!(scaler, Scaler::Robust { .. }), matches!(self.term, Term::Sparse { .. }));
        Some((Manner { is_soft, is_sparse }, [centre, scale, weight, offset]))
    }

    /// Where [`Part::curve`] bends. A curve that only flags gaps has one knot.
    fn knots(&self) -> Vec<f32> {
        let mut knots = Vec::new();
        if let Some((Scaler::Quantile { knots: ranks }, ..)) = self.scaler() {
            knots.extend(ranks.iter().map(|knot| knot.0));
        }
        if let Term::Dense { ramps, .. } = self.term {
            knots.extend(ramps.iter().flat_map(|ramp| ramp.ends()));
        }
        knots.extend((knots.is_empty() && self.term.flags_gaps()).then_some(0.0));
        knots
    }

    /// The effect of ranks, ramps and the flag for gaps.
    fn curve(&self, value: f32) -> f32 {
        let mut effect = 0.0;
        if let Some((scaler @ Scaler::Quantile { .. }, weight, offset)) = self.scaler() {
            effect += weight * (scaler.apply(value) - offset);
        }
        if let Term::Dense { ramps, .. } = self.term {
            effect += zip(1.., ramps).map(|(column, ramp)| self.dense(column) * ramp.at(value)).sum::<f32>();
        }
        if self.term.flags_gaps() && value.is_nan() {
            effect += self.sparse(self.term.sparse_columns() - 1);
        }
        effect
    }
}

#[inline(always)]
fn add(totals: &mut Lanes, term: impl Fn(usize) -> f32) {
    *totals = std::array::from_fn(|lane| totals[lane] + term(lane));
}

vectorised! {
    /// `scores` has a line of `width` vectors for each row.
    fn add_effects(effects: &[(u32, Effect)], block: &RowBlock, scores: &mut [Lanes], width: usize) {
        for (place, effect) in effects {
            let rows = zip(block.column(*place).iter().copied(), scores.chunks_exact_mut(width));
            match effect {
                Effect::Levels(lines) => {
                    for (value, scores) in rows {
                        let line = if value.is_nan() { 0 } else { (value as u32 as usize + 1) * width };
                        for (scores, effect) in zip(scores, lines.get(line..).unwrap_or_default()) {
                            add(scores, |lane| effect[lane]);
                        }
                    }
                }
                Effect::Curve { knots, lines } => {
                    for (value, scores) in rows {
                        let above = knots.partition_point(|&knot| knot <= value);
                        let (low, high) = (above.saturating_sub(1), above.min(knots.len() - 1));
                        let share = if low < high { (value - knots[low]) / (knots[high] - knots[low]) } else { 0.0 };
                        let [low, high] = [low, high].map(|knot| if value.is_nan() { 0 } else { (1 + knot) * width });
                        for (scores, (low, high)) in zip(scores, zip(&lines[low..], &lines[high..])) {
                            add(scores, |lane| share.mul_add(high[lane] - low[lane], low[lane]));
                        }
                    }
                }
                Effect::Scaled(Manner { is_soft, is_sparse }, vectors) => {
                    for (value, scores) in rows {
                        if *is_sparse && value == 0.0 {
                            continue;
                        }
                        for (scores, [centres, scales, weights, offsets]) in zip(scores, vectors) {
                            let scaled = |lane: usize| standardise(value, centres[lane], scales[lane]);
                            match is_soft {
                                true => add(scores, |lane| weights[lane] * (clip_softly(scaled(lane)) - offsets[lane])),
                                false => add(scores, |lane| weights[lane] * (scaled(lane) - offsets[lane])),
                            }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::RngExt;

    use super::super::Logistic;
    use super::*;
    use crate::compute::{Seed, Stop};
    use crate::features::{Feature, FeatureKind, Frame, Scaling};
    use crate::learners::{Learner, Predictor, Problem};

    /// Smooth, tied, mostly zero and categorical columns, each with gaps. The last rows are beyond all others.
    fn frame() -> Frame {
        let mut random = Seed(1).generator();
        let mut column = |kind, value: fn(f32) -> f32| {
            let draws = (0..300).map(|_| random.random::<f32>());
            let mut values: Vec<f32> = draws.map(|draw| if draw < 0.03 { f32::NAN } else { value(draw) }).collect();
            values.extend(if kind == FeatureKind::Numeric { [-1e9, 1e9] } else { [6.0, 6.0] });
            Arc::new(Feature::new(kind, values))
        };
        let features = vec![
            column(FeatureKind::Numeric, |draw| 1000.0 + draw * draw),
            column(FeatureKind::Numeric, |draw| (draw * 5.0).floor()),
            column(FeatureKind::Numeric, |draw| if draw > 0.97 { draw } else { 0.0 }),
            column(FeatureKind::Categorical { levels: 7 }, |draw| (draw * 6.0).floor()),
        ];
        Frame::new(302, features)
    }

    #[test]
    fn merged_folds_give_the_probabilities_of_each_fold() {
        let (frame, all): (_, Vec<u32>) = (frame(), (0..302).collect());
        let scalings = [Scaling::Standard, Scaling::Robust, Scaling::Quantile];
        for ((classes, spline_pieces), scaling) in
            [(2, 0), (2, 5), (3, 0), (5, 4)].into_iter().flat_map(|case| scalings.map(|scaling| (case, scaling)))
        {
            let class = |row: usize| (frame.features()[1].values()[row] as usize + row % 7 / 5) % classes;
            let labels: Vec<u32> = (0..302).map(|row| class(row) as u32).collect();
            let fit = |fold: u32| {
                let rows: Vec<u32> = (0..300).filter(|row| row % 3 != fold).collect();
                let problem = Problem {
                    frame: &frame,
                    labels: &labels,
                    weights: &[1.0; 302],
                    groups: None,
                    classes,
                    rows: &rows,
                    watch: &[],
                    seed: Seed(2),
                    stop: &Stop::default(),
                    threads: 1,
                };
                Logistic { scaling, spline_pieces, ..Logistic::default() }.fit(&problem).unwrap()
            };
            let models = [0, 1, 2].map(fit);
            let placed = models.each_ref().map(|model| (model, &[0, 1, 2, 3][..]));
            assert!(Merged::new(&placed, &mut 20).is_none());
            let merged = Merged::new(&placed, &mut { Merged::ROOM }).unwrap();
            let found: Vec<_> = merged.predict(&frame.block(&all)).collect();
            assert_eq!(found.len(), 3);
            for (model, found) in zip(&models, found) {
                let expected = model.predict(frame.matrix(&all).view());
                let worst = zip(expected.values(), found.values()).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
                assert!(worst < 1e-4, "{classes} classes, {spline_pieces} pieces, {scaling:?}: {worst}");
            }
        }
    }
}
