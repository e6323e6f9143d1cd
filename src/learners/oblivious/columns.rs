//! What a tree can split on: one byte for each training row, followed by one for each watched row.

use super::ObliviousGbdt;
use super::inputs::Input;
use crate::compute::{Interrupted, map_parts, spaced};
use crate::features::{Bins, FeatureKind, GAP_BIN, Scaler, Scaling};
use crate::learners::Problem;

/// Bins are merged by their share of at most this many rows.
const SAMPLE: usize = 8192;

#[derive(Debug)]
pub enum Source {
    /// A value is above code `i` when it exceeds `thresholds[i]`. Code 0 holds the gaps.
    Number { feature: u32, thresholds: Vec<f32>, has_gaps: bool },
    /// Code `i + 1` is `levels[i]`. Code 0 holds the gaps.
    Levels { feature: u32, levels: Vec<u32> },
    /// The codes are one column of a table of statistics.
    Statistic { table: u32, column: u32 },
}

#[derive(Debug)]
pub struct Column {
    pub source: Source,
    /// Every code is below this.
    pub bins: usize,
    /// A target statistic has a version for each order of the rows.
    pub versions: Vec<Vec<u8>>,
    /// For linear leaves, if it is a number with more than two values.
    pub ranks: Option<Ranks>,
}

#[derive(Debug)]
pub struct Ranks {
    pub feature: u32,
    pub scaler: Scaler,
    pub values: Vec<f32>,
}

impl Ranks {
    fn new(feature: u32, raw: &[f32], problem: &Problem) -> Self {
        let scaler = Scaler::fit(Scaling::Quantile, raw, problem.rows);
        let mut values = gather(problem, |row| raw[row]);
        scaler.apply_all(&mut values);
        Self { feature, scaler, values }
    }
}

/// Rows whose code is above `bin` go to the high side. For levels, those whose code is not `bin` do.
#[derive(Clone, Copy, Debug)]
pub struct Split<'a> {
    pub column: &'a Column,
    pub bin: u8,
    pub gaps_high: bool,
}

impl Split<'_> {
    /// The codes from the first value to the second, both included, go to the low side.
    pub fn low_codes(&self) -> (u8, u8) {
        if self.column.is_ordered() { (u8::from(self.gaps_high), self.bin) } else { (self.bin, self.bin) }
    }

    /// The same question, asked of raw values: whether the input exceeds the threshold.
    pub fn question(&self) -> (Input, f32) {
        let bin = usize::from(self.bin);
        match self.column.source {
            Source::Number { feature, ref thresholds, .. } => {
                (Input::Number { feature, gaps_high: self.gaps_high }, thresholds[bin])
            }
            Source::Levels { feature, .. } if self.bin == GAP_BIN => {
                (Input::Number { feature, gaps_high: false }, f32::MIN)
            }
            Source::Levels { feature, ref levels } => (Input::OtherThan { feature, level: levels[bin - 1] }, 0.5),
            Source::Statistic { table, column } => (Input::Statistic { table, column }, f32::from(self.bin)),
        }
    }
}

impl Column {
    pub fn codes(&self, order: usize) -> &[u8] {
        &self.versions[order % self.versions.len()]
    }

    pub fn is_ordered(&self) -> bool {
        !matches!(self.source, Source::Levels { .. })
    }

    pub fn has_gaps(&self) -> bool {
        matches!(self.source, Source::Number { has_gaps: true, .. })
    }

    /// Whether it is a number that has no gap on the training rows.
    pub fn lacks_gaps(&self) -> bool {
        matches!(self.source, Source::Number { has_gaps: false, .. })
    }

    /// Whether it is a number with just two values, coded 1 and 2.
    pub fn is_flag(&self) -> bool {
        self.bins == 3 && self.lacks_gaps()
    }

    /// The columns of the numbers and one-hot categories that vary on the training rows.
    pub fn plain(settings: &ObliviousGbdt, problem: &Problem) -> Result<Vec<Self>, Interrupted> {
        let columns = map_parts(problem.threads, (0..).zip(problem.frame.features()), |(index, feature)| {
            problem.stop.check()?;
            let column = match feature.kind() {
                FeatureKind::Numeric => {
                    let has_slope = settings.linear_leaves && feature.bins().edges.len() > 1;
                    let ranks = has_slope.then(|| Ranks::new(index, feature.values(), problem));
                    Self { ranks, ..Self::number(index, feature.bins(), problem, settings.max_bins) }
                }
                FeatureKind::Categorical { levels } if levels as usize > settings.one_hot_levels => return Ok(None),
                FeatureKind::Categorical { .. } => Self::levels(index, feature.bins(), problem),
            };
            let trained = &column.codes(0)[..problem.rows.len()];
            Ok(trained.iter().any(|&code| code != trained[0]).then_some(column))
        });
        columns.into_iter().filter_map(Result::transpose).collect()
    }

    fn levels(feature: u32, bins: &Bins, problem: &Problem) -> Self {
        let source = Source::Levels { feature, levels: bins.levels.clone() };
        Self { source, bins: bins.count(), versions: vec![gather(problem, |row| bins.codes[row])], ranks: None }
    }

    fn number(feature: u32, bins: &Bins, problem: &Problem, max_bins: usize) -> Self {
        let kept = kept_edges(bins, max_bins);
        let mut merged = [GAP_BIN; 256];
        for (bin, code) in merged[1..bins.count()].iter_mut().enumerate() {
            *code = 1 + kept.partition_point(|&edge| edge < bin) as u8;
        }
        let codes = gather(problem, |row| merged[usize::from(bins.codes[row])]);
        let edges = kept.iter().map(|&edge| bins.edges[edge]);
        let thresholds = [f32::MIN].into_iter().chain(edges).chain([f32::MAX]).collect();
        let has_gaps = codes[..problem.rows.len()].contains(&GAP_BIN);
        Self {
            source: Source::Number { feature, thresholds, has_gaps },
            bins: kept.len() + 2,
            versions: vec![codes],
            ranks: None,
        }
    }
}

/// The value of each training row, then of each watched row.
pub fn gather<T>(problem: &Problem, value: impl Fn(usize) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(problem.rows.len() + problem.watch.len());
    for rows in [problem.rows, problem.watch] {
        values.extend(rows.iter().map(|&row| value(row as usize)));
    }
    values
}

/// Which edges survive when neighbouring bins are merged into at most `max_bins`. A bin weighs the
/// root of its count, so that a frequent value stays apart without starving the rest.
fn kept_edges(bins: &Bins, max_bins: usize) -> Vec<usize> {
    let edges = 0..bins.edges.len();
    if edges.len() < max_bins {
        return edges.collect();
    }
    let mut counts = [1.0f32; 256];
    for row in spaced(bins.codes.len(), SAMPLE) {
        counts[usize::from(bins.codes[row])] += 1.0;
    }
    let weights = counts[1..bins.count()].iter().map(|count| count.sqrt());
    let scale = max_bins as f32 / weights.clone().sum::<f32>();
    let mut before = 0.0;
    let group_of = |weight: f32| {
        before += weight;
        ((before - weight / 2.0) * scale) as usize
    };
    let groups: Vec<usize> = weights.map(group_of).collect();
    edges.filter(|&edge| groups[edge] != groups[edge + 1]).collect()
}
