//! Grows one tree on gradients, leaf by leaf, always splitting the leaf that gains most.

use std::ops::Range;

use rand::seq::SliceRandom;

use super::gbdt::Gbdt;
use super::histogram::{Histogram, Histograms, Source, subtract};
use super::matrix::{Matrix, Selection};
use super::partition::partition_rows;
use super::sampling::sample_rows;
use super::scores::Scores;
use super::splitting::{Limits, Node, Penalty, Split};
use super::sums::{Sums, Units};
use super::tree::{MOST_LEAVES, Sapling, Tree};
use crate::compute::{Generator, Interrupted, Seed, Stop};

/// A leaf needs some curvature, or its Newton step means nothing.
const MIN_HESSIAN: f32 = 1e-3;
/// The most that one tree moves a score. Newton steps overshoot where a class is rare.
const MAX_STEP: f32 = 2.0;
/// Past this many cells in all, leaves keep no histogram, and both their children are summed.
const KEPT_CELLS: usize = 8 << 20;

struct Leaf {
    /// Its part of the grower's `rows`. Unknown, and empty, where the tree can grow no further.
    rows: Range<usize>,
    depth: usize,
    total: Sums,
    penalty: Penalty,
    histogram: Option<Histogram>,
    split: Option<Split>,
}

/// Holds the buffers that one tree after another reuses.
pub struct Grower<'a> {
    settings: &'a Gbdt,
    columns: &'a [&'a [u8]],
    stop: &'a Stop,
    threads: usize,
    selection: Selection<'a>,
    gradients: Vec<Sums>,
    rows: Vec<u32>,
    spare_rows: Vec<u32>,
    histograms: Histograms,
}

impl<'a> Grower<'a> {
    pub fn new(
        settings: &'a Gbdt,
        matrix: &'a Matrix,
        columns: &'a [&'a [u8]],
        rows: usize,
        threads: usize,
        stop: &'a Stop,
    ) -> Self {
        Self {
            settings,
            columns,
            stop,
            threads,
            selection: Selection::all(matrix),
            gradients: vec![Sums::ZERO; rows],
            rows: vec![0; rows],
            spare_rows: vec![0; rows],
            histograms: Histograms::default(),
        }
    }

    pub fn grow(&mut self, scores: &Scores, output: usize, seed: Seed) -> Result<Tree, Interrupted> {
        self.stop.check()?;
        let units = scores.pack(output, &mut self.gradients, self.threads);
        let random = &mut seed.generator();
        let limits = self.limits(units);
        let count = sample_rows(&mut self.rows, self.settings.row_share, random);
        self.sample_features(count, random);
        let total = self.rows[..count].iter().map(|&row| self.gradients[row as usize]).sum();
        let mut root = Leaf { rows: 0..count, depth: 0, total, penalty: limits.penalty, histogram: None, split: None };
        root.histogram = Some(self.histogram_of(&root)?);
        self.search(&mut root, &limits, true, random);
        let (mut sapling, mut leaves) = (Sapling::new(), vec![root]);
        let max_leaves = self.settings.leaves.min(MOST_LEAVES);
        while leaves.len() < max_leaves
            && let Some((best, split)) = best_leaf(&leaves)
        {
            self.stop.check()?;
            sapling.split(best, split.feature, split.bins, &split.rule);
            let grown = leaves.len() + 1;
            let (left, is_last) = (&mut leaves[best], grown == max_leaves);
            let mut right = self.divide(left, &split, is_last);
            self.fill_histograms(left, &mut right)?;
            for child in [left, &mut right] {
                self.search(child, &limits, grown * self.selection.cells <= KEPT_CELLS, random);
            }
            leaves.push(right);
        }
        let scale = self.settings.learning_rate * units.hessian / units.gradient;
        let values =
            leaves.iter().map(|leaf| (scale * leaf.penalty.step(leaf.total)).clamp(-MAX_STEP, MAX_STEP)).collect();
        leaves.into_iter().for_each(|leaf| self.histograms.recycle(leaf.histogram));
        Ok(sapling.into_tree(values))
    }

    fn limits(&self, units: Units) -> Limits {
        let settings = self.settings;
        // Ceilings far above any sum keep the products in a gain finite.
        let penalty = |l2: f32| Penalty { l1: settings.l1 * units.gradient, l2: (l2 * units.hessian).min(1e18) };
        Limits {
            penalty: penalty(settings.l2),
            group_penalty: penalty(settings.l2 + settings.category_l2),
            min_hessian: MIN_HESSIAN * units.hessian,
            row_hessian: Units::TOTAL / self.rows.len() as f32,
            min_rows: settings.min_leaf_rows.min(self.rows.len()),
            min_group_rows: settings.min_group_rows.min(self.rows.len()),
            smoothing: settings.category_smoothing * units.hessian,
            min_level_rows: settings.category_smoothing,
            random_thresholds: settings.random_thresholds,
        }
    }

    fn sample_features(&mut self, rows: usize, random: &mut Generator) {
        let features = self.selection.matrix.layouts.len();
        let wanted = ((features as f32 * self.settings.feature_share - 1e-3).ceil() as usize).max(1);
        if wanted < features {
            let mut chosen: Vec<bool> = (0..features).map(|feature| feature < wanted).collect();
            chosen.shuffle(random);
            self.selection.choose(&chosen, &self.rows[..rows]);
        }
    }

    /// Turns `leaf` into its left child, which keeps its histogram for now, and gives the right one.
    fn divide(&mut self, leaf: &mut Leaf, split: &Split, is_last: bool) -> Leaf {
        let (depth, Range { start, end }) = (leaf.depth + 1, leaf.rows.clone());
        let (left_rows, right_rows) = if is_last || depth >= self.settings.max_depth {
            (0..0, 0..0)
        } else {
            let (rows, bins) = (&mut self.rows[start..end], self.columns[split.feature]);
            let middle = start + partition_rows(rows, &mut self.spare_rows, &split.rule, bins, self.threads);
            (start..middle, middle..end)
        };
        let child =
            |rows, total, histogram| Leaf { rows, depth, total, penalty: split.penalty, histogram, split: None };
        *leaf = child(left_rows, leaf.total - split.right, leaf.histogram.take());
        child(right_rows, split.right, None)
    }

    /// Sums the smaller child, and subtracts it from the parent's histogram for the larger.
    fn fill_histograms(&mut self, left: &mut Leaf, right: &mut Leaf) -> Result<(), Interrupted> {
        let parent = left.histogram.take();
        let (smaller, larger) = if left.rows.len() < right.rows.len() { (left, right) } else { (right, left) };
        if !self.can_split(larger) {
            self.histograms.recycle(parent);
            return Ok(());
        }
        let summed = self.histogram_of(smaller)?;
        larger.histogram = Some(match parent {
            Some(mut parent) => {
                subtract(&mut parent, &summed);
                parent
            }
            None => self.histogram_of(larger)?,
        });
        smaller.histogram = Some(summed);
        Ok(())
    }

    fn can_split(&self, leaf: &Leaf) -> bool {
        leaf.rows.len() / 2 >= self.settings.min_leaf_rows.max(1)
    }

    fn histogram_of(&mut self, leaf: &Leaf) -> Result<Histogram, Interrupted> {
        let source =
            Source { selection: &self.selection, gradients: &self.gradients, threads: self.threads, stop: self.stop };
        self.histograms.build(source, &self.rows[leaf.rows.clone()], leaf.total)
    }

    fn search(&mut self, leaf: &mut Leaf, limits: &Limits, keeps_histogram: bool, random: &mut Generator) {
        if let Some(histogram) = leaf.histogram.as_ref().filter(|_| self.can_split(leaf)) {
            let node = Node { selection: &self.selection, limits, histogram, total: leaf.total, rows: leaf.rows.len() };
            leaf.split = node.best_split(random);
        }
        if leaf.split.is_none() || !keeps_histogram {
            self.histograms.recycle(leaf.histogram.take());
        }
    }
}

fn best_leaf(leaves: &[Leaf]) -> Option<(usize, Split)> {
    let splits = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.split.as_ref()?)));
    // Gains are positive, so they have the order of their bits.
    splits.max_by_key(|(_, split)| split.gain.to_bits()).map(|(at, split)| (at, *split))
}
