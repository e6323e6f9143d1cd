//! What a model keeps of its training data in order to explain itself: the spread of each column, and
//! a few made-up rows. Each cell of such a row is drawn by itself, so none is the record of anyone.

use std::cmp::Reverse;
use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::compute::Seed;
use crate::data::Kind;
use crate::features::{Encoder, Feature, FeatureKind, Frame, LARGEST_VALUE};
use crate::learners::Damaged;
use crate::metrics::Truth;

const MOST_ROWS: usize = 32;
/// A table with more features than this gets half of the rows.
const WIDE: usize = 256;
const MOST_POINTS: usize = 20;
const MOST_LEVELS: usize = 30;
/// Rows × features that are looked at.
const SAMPLED_CELLS: usize = 400_000;
/// Cells drawn from a smaller class could add up to one of its members.
const SMALLEST_POOL: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Background {
    /// The made-up rows, one after another, as features.
    cells: Vec<f32>,
    /// One for each column of the schema.
    spreads: Vec<Spread>,
}

/// In values of the column's first feature.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Spread {
    /// Ascending: quantiles of a number or a date, or the commonest levels.
    pub points: Vec<f32>,
    /// The median or the commonest level; None where most cells are gaps.
    pub typical: Option<f32>,
    pub has_gaps: bool,
}

impl Background {
    /// `truth` is for every row of `frame`.
    pub fn of(encoder: &Encoder, frame: &Frame, truth: &Truth, seed: Seed) -> Self {
        let (features, spans) = (frame.features(), encoder.spans());
        let size = (SAMPLED_CELLS / features.len()).clamp(256, 4000);
        let sample = sample_by_weight(&truth.weights, size, seed.named("sample"));
        let count = if features.len() > WIDE { MOST_ROWS / 2 } else { MOST_ROWS };
        let pools = pools(&sample, truth, count);
        let kinds: Vec<Kind> = encoder.schema().columns().map(|(_, kind)| kind).collect();
        // The parts of a date stay together. The words of a text do not, so no text is kept.
        let pieces = spans.iter().zip(&kinds).flat_map(|(span, &kind)| {
            let length = if kind == Kind::Text { 1 } else { span.len() };
            span.clone().step_by(length).map(move |start| start..start + length)
        });
        let draw = |piece: Range<usize>| (draw(&features[piece.start], &pools, seed.at(piece.start as u64)), piece);
        let mut cells = vec![0.0; count * features.len()];
        for (sources, piece) in pieces.collect::<Vec<_>>().into_par_iter().map(draw).collect::<Vec<_>>() {
            for (row, source) in cells.chunks_mut(features.len()).zip(sources) {
                piece.clone().for_each(|feature| row[feature] = features[feature].values()[source as usize]);
            }
        }
        let spread = |(span, &kind): (&Range<usize>, &Kind)| match kind {
            Kind::Text => Spread::default(),
            _ => Spread::of(&features[span.start], &sample, &truth.weights),
        };
        Self { cells, spreads: spans.par_iter().zip(&kinds).map(spread).collect() }
    }

    pub(super) fn rows(&self, width: usize) -> Vec<&[f32]> {
        self.cells.chunks(width).collect()
    }

    pub(super) fn spread(&self, column: usize) -> &Spread {
        &self.spreads[column]
    }

    pub(in crate::model) fn bytes(&self) -> usize {
        size_of_val(self.cells.as_slice()) + self.spreads.iter().map(|spread| 4 * spread.points.len()).sum::<usize>()
    }

    /// `encoder` has passed its own check.
    pub(in crate::model) fn check(&self, encoder: &Encoder) -> Result<(), Damaged> {
        let (origins, spans) = (encoder.origins(), encoder.spans());
        let is_value = |value: f32, feature: usize| match origins[feature].kind {
            FeatureKind::Numeric => value.abs() <= LARGEST_VALUE,
            FeatureKind::Categorical { levels } => (0.0..levels as f32).contains(&value) && value.fract() == 0.0,
        };
        let has_rows = (1..=MOST_ROWS).any(|rows| rows * origins.len() == self.cells.len()) && !origins.is_empty();
        let mut cells = self.cells.iter().zip((0..origins.len()).cycle());
        let spread_fits = |(spread, span): (&Spread, &Range<usize>)| {
            let mut values = spread.points.iter().chain(&spread.typical);
            !span.is_empty() && spread.points.len() <= MOST_LEVELS && values.all(|&value| is_value(value, span.start))
        };
        Damaged::unless(
            has_rows
                && cells.all(|(&cell, feature)| cell.is_nan() || is_value(cell, feature))
                && self.spreads.len() == spans.len()
                && self.spreads.iter().zip(&spans).all(spread_fits),
            "background and columns",
        )
    }
}

/// Ascending rows, one from each of at most `size` equal slices of the total weight.
fn sample_by_weight(weights: &[f32], size: usize, seed: Seed) -> Vec<u32> {
    let size = size.min(weights.iter().filter(|&&weight| weight > 0.0).count());
    let slice = weights.iter().copied().map(f64::from).sum::<f64>() / size as f64;
    let mut random = seed.generator();
    let mut marks = (0..size).map(|at| (at as f64 + random.random::<f64>()) * slice).peekable();
    let (mut sample, mut passed) = (Vec::with_capacity(size), 0.0);
    for (row, &weight) in (0..).zip(weights) {
        passed += f64::from(weight);
        while marks.next_if(|&mark| mark < passed).is_some() {
            sample.push(row);
        }
    }
    sample
}

/// The rows that cells are drawn from, each set with how many of the `count` made-up rows it fills.
/// A set is a class, which keeps much of how the columns go together.
fn pools(sample: &[u32], truth: &Truth, count: usize) -> Vec<(Vec<u32>, usize)> {
    let (mut by_class, labels) = (sample.to_vec(), &truth.labels);
    by_class.sort_by_key(|&row| labels[row as usize]);
    let rows_before = |place: usize| (place * count + sample.len() / 2) / sample.len();
    let (mut pools, mut place) = (Vec::new(), 0);
    for class in by_class.chunk_by(|&a, &b| labels[a as usize] == labels[b as usize]) {
        let filled = rows_before(place + class.len()) - rows_before(place);
        place += class.len();
        if filled > 0 {
            pools.push((if is_crowd(class, truth) { class } else { sample }.to_vec(), filled));
        }
    }
    pools
}

/// Whether `rows` are spread over enough people, each being a group or else a row, that none stands out.
fn is_crowd(rows: &[u32], truth: &Truth) -> bool {
    let person = |&row: &u32| truth.groups.as_ref().map_or(row, |groups| groups[row as usize]);
    let mut people: Vec<u32> = rows.iter().map(person).collect();
    people.sort_unstable();
    // Two draws come from one person no more often than among that many equal people.
    let same: usize = people.chunk_by(|a, b| a == b).map(|run| run.len().pow(2)).sum();
    same * SMALLEST_POOL <= rows.len().pow(2)
}

/// For each made-up row, the row to take this feature from: evenly spaced in its order, then shuffled.
fn draw(feature: &Feature, pools: &[(Vec<u32>, usize)], seed: Seed) -> Vec<u32> {
    let (values, mut random, mut sources) = (feature.values(), seed.generator(), Vec::new());
    for (pool, count) in pools {
        let mut ordered = pool.clone();
        ordered.sort_unstable_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]));
        let (offset, start) = (random.random_range(0..pool.len()), sources.len());
        sources.extend((0..*count).map(|at| ordered[(at * pool.len() + offset) / count]));
        sources[start..].shuffle(&mut random);
    }
    sources
}

impl Spread {
    fn of(feature: &Feature, sample: &[u32], weights: &[f32]) -> Self {
        let filled = |value: &f32| !value.is_nan();
        let mut values: Vec<f32> = sample.iter().map(|&row| feature.values()[row as usize]).filter(filled).collect();
        values.sort_unstable_by(f32::total_cmp);
        let mut runs: Vec<&[f32]> = values.chunk_by(|a, b| a == b).collect();
        let (mut points, typical): (Vec<f32>, _) = if feature.kind() != FeatureKind::Numeric {
            runs.sort_by_key(|run| Reverse(run.len()));
            (runs.iter().take(MOST_LEVELS).map(|run| run[0]).collect(), runs.first().map(|run| run[0]))
        } else if runs.len() <= MOST_POINTS {
            (runs.iter().map(|run| run[0]).collect(), values.get(values.len() / 2).copied())
        } else {
            (quantiles(&values), Some(values[values.len() / 2]))
        };
        // The sample can miss the few rows in which a sparse column differs.
        while points.len() < 2 {
            let mut counted = feature.values().iter().zip(weights).filter(|&(_, &weight)| weight > 0.0);
            let Some((&other, _)) = counted.find(|(value, _)| filled(value) && !points.contains(value)) else { break };
            points.push(other);
        }
        points.sort_unstable_by(f32::total_cmp);
        let typical = typical.filter(|_| 2 * values.len() >= sample.len());
        Self { points, typical, has_gaps: values.len() < sample.len() }
    }
}

/// Distinct quantiles from the 1st centile to the 99th. A value that fills much of the column,
/// such as 0 among amounts, counts for one step only, which leaves points for the other values.
fn quantiles(ascending: &[f32]) -> Vec<f32> {
    let tail = ascending.len() / 100;
    let runs = || ascending[tail..ascending.len() - tail].chunk_by(|a, b| a == b);
    let step = (ascending.len() - runs().map(<[f32]>::len).max().unwrap_or(0)).div_ceil(MOST_POINTS).max(1);
    let evened: Vec<f32> = runs().flat_map(|run| run.iter().copied().take(step)).collect();
    let mut points: Vec<f32> = (0..MOST_POINTS).map(|at| evened[at * (evened.len() - 1) / (MOST_POINTS - 1)]).collect();
    points.dedup();
    points
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::data::{Limits, ReadOptions, Source, read_labelled};

    /// Each of four numbers tells its row. Row 0 is alone in its class; of the others, the first 99 are `low`.
    fn background(weight_of: impl Fn(usize) -> f32) -> (Background, Encoder) {
        let line = |row: usize| {
            let class = ["alone", "low", "high"][usize::from(row > 0) + usize::from(row >= 100)];
            format!("{row}.5,{row}.5,{row}.5,{row}.5,{},{class}\n", ["red", "blue"][row % 2])
        };
        let csv = format!("a,b,c,d,colour,y\n{}", (0..400).map(line).collect::<String>());
        let source = Source::Bytes(csv.as_bytes());
        let data = read_labelled(source, &ReadOptions::default(), &Limits::default(), "y", &BTreeMap::new()).unwrap();
        let (encoder, truth) = (Encoder::fit(&data.table, &[]), (0..400).map(weight_of).collect());
        (
            Background::of(&encoder, &encoder.encode(&data.table), &Truth::new(data.labels, truth, 3, 0), Seed(1)),
            encoder,
        )
    }

    #[test]
    fn no_made_up_row_is_a_training_row_even_where_one_row_is_a_heavy_class() {
        let (background, _) = background(|row| if row == 0 { 20.0 } else { 1.0 });
        assert!(background.rows(5).iter().all(|row| row[1..4].iter().any(|&cell| cell != row[0])));
    }

    #[test]
    fn made_up_rows_keep_the_classes_shares_and_leave_out_rows_of_no_weight() {
        let (background, _) = background(|row| f32::from((1..=297).contains(&row)));
        let rows = background.rows(5);
        let all_within =
            |range: Range<f32>| rows.iter().filter(|row| row[..4].iter().all(|cell| range.contains(cell))).count();
        assert_eq!([all_within(1.0..100.0), all_within(100.0..298.0)], [11, 21]);
        assert_eq!(background.spread(0).typical, Some(149.5));
    }

    #[test]
    fn the_many_visits_of_one_patient_are_not_drawn_from_by_themselves() {
        let (rows, labels): (Vec<u32>, _) = (0..200).map(|row| (row, u32::from(row < 25))).unzip();
        let truth = Truth::new(labels, vec![1.0; 200], 2, 1);
        assert_eq!(pools(&rows, &truth, 32)[1].0.len(), 25);
        let patients = rows.iter().map(|&row| row.max(24)).collect();
        assert_eq!(pools(&rows, &truth.grouped(Some(patients)), 32)[1].0.len(), 200);
    }

    #[test]
    fn a_column_of_mostly_zeros_still_gets_points_among_its_other_values() {
        let values: Vec<f32> = (0..1000).map(|row| (row as f32 - 899.0).max(0.0)).collect();
        let points = quantiles(&values);
        assert!(points.len() >= 18 && points[0] == 0.0 && points.last() == Some(&90.0), "{points:?}");
    }

    #[test]
    fn every_length_and_level_is_checked() {
        let (sound, encoder) = background(|_| 1.0);
        assert_eq!(sound.check(&encoder), Ok(()));
        let damages: [fn(&mut Background); 7] = [
            |background| background.cells.clear(),
            |background| background.cells.truncate(7),
            |background| background.cells[0] = f32::INFINITY,
            |background| background.cells[4] = 2.0,
            |background| background.spreads.truncate(4),
            |background| background.spreads[4].typical = Some(-1.0),
            |background| background.spreads[0].points = vec![0.0; 1000],
        ];
        for damage in damages {
            let mut damaged = sound.clone();
            damage(&mut damaged);
            assert!(damaged.check(&encoder).is_err());
        }
    }
}
