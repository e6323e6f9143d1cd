//! Grows a classification tree depth first, trying a random few features at each node.

use std::hint::select_unpredictable;
use std::ops::Range;

use rand::RngExt;

use super::gini::{BATCH, Search};
use super::partition::partition;
use super::routing::REPLAYED_LEAVES;
use super::tally::{Column, GROUP, Mass, Members, Sample, rows_of, weight_of};
use super::tree::{MOST_LEAVES, Rule, Sapling, Tree};
use crate::compute::{Generator, Interrupted, Stop};

use crate::learners::Problem;

/// About a millisecond's work.
const STEPS_BETWEEN_CHECKS: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub max_depth: usize,
    pub min_leaf_rows: usize,
    /// How many features a node draws.
    pub features: usize,
    pub random_thresholds: bool,
    /// A node's class shares count those of its parent as this much weight.
    pub smoothing: f32,
}

/// What all the trees of one fit share.
pub struct Cart<'a> {
    growth: Growth,
    columns: Vec<Column<'a>>,
    pub labels: Vec<u32>,
    pub priors: Vec<f32>,
    stop: &'a Stop,
}

struct Node {
    samples: Range<usize>,
    leaf: usize,
    depth: usize,
    /// So many of the first `features` are known to be constant here.
    constants: usize,
    /// What the builder's `marks` hold for its rows. The larger child inherits it.
    mark: u32,
}

/// The state of one tree's growth.
struct Builder<'a> {
    cart: &'a Cart<'a>,
    samples: Vec<Sample>,
    spare: Vec<Sample>,
    /// These two have an entry for each training row.
    by_row: Vec<Sample>,
    marks: Vec<u32>,
    /// A permutation. A node reorders only the part after its constants.
    features: Vec<u32>,
    search: Search,
    sapling: Sapling,
    /// These two go by leaf, then by class.
    masses: Vec<Mass>,
    shares: Vec<f32>,
    /// In fixed-point weight.
    smoothing: f32,
    min_rows: usize,
    unchecked_steps: usize,
}

impl<'a> Cart<'a> {
    pub fn new(problem: &Problem<'a>, codes: &[&'a [u8]], growth: Growth) -> Self {
        let columns = problem
            .frame
            .features()
            .iter()
            .zip(codes)
            .map(|(feature, codes)| Column::new(feature, codes, problem.rows.len()));
        Self {
            growth,
            columns: columns.collect(),
            labels: problem.labels_of(problem.rows),
            priors: problem.priors(),
            stop: problem.stop,
        }
    }

    /// A tree whose leaves hold class shares. Training rows of weight 0 are left out; one must be positive.
    pub fn grow(&self, weights: &[f32], random: &mut Generator) -> Result<Tree, Interrupted> {
        self.stop.check()?;
        let mut builder = Builder::new(self, weights);
        self.stop.check()?;
        let mut pending = vec![Node { samples: 0..builder.samples.len(), leaf: 0, depth: 0, constants: 0, mark: 0 }];
        let mut sizes = Vec::new();
        while let Some(mut node) = pending.pop() {
            if builder.can_split(&node)
                && let Some((feature, rule)) = builder.best_split(&mut node, random)?
            {
                sizes.push(node.samples.len());
                pending.extend(builder.split(&node, feature, &rule));
            }
        }
        Ok(builder.sapling.into_tree(builder.shares).busiest_first(&sizes, REPLAYED_LEAVES - 1))
    }
}

impl<'a> Builder<'a> {
    fn new(cart: &'a Cart<'a>, weights: &[f32]) -> Self {
        let classes = cart.priors.len();
        // Rounding up adds at most 1 a row, so that every row weighs something and sums fit in 32 bits.
        let unit = f64::from(1 << 30) / weights.iter().map(|&weight| f64::from(weight)).sum::<f64>();
        let mass = |weight: f32| (Mass::from((f64::from(weight) * unit) as u32) + 1) << 32 | 1;
        let rows = weights.iter().zip(&cart.labels).enumerate();
        let by_row: Vec<Sample> =
            rows.map(|(row, (&weight, &class))| Sample { row: row as u32, class, mass: mass(weight) }).collect();
        let (mut samples, mut count) = (by_row.clone(), 0);
        for (&sample, &weight) in by_row.iter().zip(weights) {
            samples[count] = sample;
            count += usize::from(weight > 0.0);
        }
        samples.truncate(count);
        let min_rows = cart.growth.min_leaf_rows.clamp(count.div_ceil(MOST_LEAVES), count);
        let (mut masses, mut shares) = (vec![0; classes], cart.priors.clone());
        let smoothing = cart.growth.smoothing.clamp(0.0, 1e6) * unit as f32;
        add_masses(&samples, &mut masses);
        refine_shares(&mut shares, &masses, smoothing);
        Self {
            cart,
            spare: vec![Sample::default(); count],
            by_row,
            marks: weights.iter().map(|&weight| if weight > 0.0 { 0 } else { u32::MAX }).collect(),
            samples,
            features: (0..cart.columns.len() as u32).collect(),
            search: Search::new(classes, min_rows as u32, cart.growth.random_thresholds),
            sapling: Sapling::new(),
            masses,
            shares,
            smoothing,
            min_rows,
            unchecked_steps: 0,
        }
    }

    fn classes_of(&self, leaf: usize) -> Range<usize> {
        leaf * self.cart.priors.len()..(leaf + 1) * self.cart.priors.len()
    }

    fn can_split(&self, node: &Node) -> bool {
        let rows = node.samples.len();
        let is_mixed = self.masses[self.classes_of(node.leaf)].iter().all(|&mass| rows_of(mass) as usize != rows);
        is_mixed & (rows >= 2 * self.min_rows) & (node.depth < self.cart.growth.max_depth)
    }

    /// Draws features without replacement. Constant ones use up a draw, until none is left and no
    /// feature has varied yet.
    fn best_split(&mut self, node: &mut Node, random: &mut Generator) -> Result<Option<(usize, Rule)>, Interrupted> {
        self.search.start(&self.masses[self.classes_of(node.leaf)]);
        let (samples, all) = (&self.samples[node.samples.clone()], self.features.len());
        let mut wanted = self.varying_draws(node.constants, random);
        let mut next = node.constants;
        let members = Members { samples, by_row: &self.by_row, marks: &self.marks, mark: node.mark };
        // Small batches let a tiny node end at a perfect split, and a huge one notice a stop.
        let batch = if (8..STEPS_BETWEEN_CHECKS).contains(&samples.len()) { BATCH } else { GROUP };
        while next < all && (wanted > 0 || next == node.constants) && !self.search.is_perfect() {
            let group = next..all.min(next + if wanted > 0 { wanted.min(batch) } else { 1 });
            for at in group.clone() {
                self.features.swap(at, random.random_range(at as u32..all as u32) as usize);
            }
            let mut constants =
                self.search.try_features(members, &self.cart.columns, &self.features[group.clone()], random);
            while constants != 0 {
                self.features.swap(next + constants.trailing_zeros() as usize, node.constants);
                node.constants += 1;
                constants &= constants - 1;
            }
            (next, wanted) = (group.end, wanted.saturating_sub(group.len()));
            self.unchecked_steps += (samples.len() + 16) * group.len();
            if self.unchecked_steps > STEPS_BETWEEN_CHECKS {
                self.unchecked_steps = 0;
                self.cart.stop.check()?;
            }
        }
        Ok(self.search.best)
    }

    /// How many of a node's draws miss its known constants: their expected number, rounded at random.
    fn varying_draws(&self, constants: usize, random: &mut Generator) -> usize {
        let all = self.features.len();
        (self.cart.growth.features * (all - constants) + random.random_range(0..all as u32) as usize) / all
    }

    fn split(&mut self, node: &Node, feature: usize, rule: &Rule) -> [Node; 2] {
        let Column { codes, bins, .. } = self.cart.columns[feature];
        let samples = &mut self.samples[node.samples.clone()];
        let left_rows = partition(samples, &mut self.spare, rule, |sample| codes[sample.row as usize]);
        let new_leaf = self.sapling.split(node.leaf, feature, bins, rule);
        let middle = node.samples.start + left_rows;
        let child = |samples, leaf| Node { samples, leaf, depth: node.depth + 1, ..*node };
        let mut children = [child(middle..node.samples.end, new_leaf), child(node.samples.start..middle, node.leaf)];
        self.describe(&mut children);
        children
    }

    /// Gives both children their marks, masses and shares. The left one still holds its parent's.
    fn describe(&mut self, [right, left]: &mut [Node; 2]) {
        let (old, new) = (self.classes_of(left.leaf), self.classes_of(right.leaf));
        self.masses.resize(new.end, 0);
        self.shares.extend_from_within(old.clone());
        let (earlier, right_masses) = self.masses.split_at_mut(new.start);
        let left_masses = &mut earlier[old.clone()];
        let is_left_smaller = left.samples.len() < right.samples.len();
        let mark = right.leaf as u32;
        let smaller = select_unpredictable(is_left_smaller, left, right);
        smaller.mark = mark;
        let samples = &self.samples[smaller.samples.clone()];
        samples.iter().for_each(|sample| self.marks[sample.row as usize] = mark);
        add_masses(samples, right_masses);
        for (left, right) in left_masses.iter_mut().zip(right_masses.iter_mut()) {
            let (smaller, larger) = (*right, *left - *right);
            (*left, *right) = select_unpredictable(is_left_smaller, (smaller, larger), (larger, smaller));
        }
        refine_shares(&mut self.shares[old], left_masses, self.smoothing);
        refine_shares(&mut self.shares[new], right_masses, self.smoothing);
    }
}

fn add_masses(samples: &[Sample], masses: &mut [Mass]) {
    if let [first, second] = masses {
        // Sums in registers, where a table would wait on the same entry row after row.
        for sample in samples {
            *first += sample.mass * Mass::from(1 - sample.class);
            *second += sample.mass * Mass::from(sample.class);
        }
    } else {
        samples.iter().for_each(|sample| masses[sample.class as usize] += sample.mass);
    }
}

/// Turns a parent's class shares into those of a child with these masses.
fn refine_shares(shares: &mut [f32], masses: &[Mass], smoothing: f32) {
    // Also keeps shares clear of the slow subnormal numbers.
    const LEAST_SHARE: f32 = 1e-7;
    let scale = (weight_of(masses.iter().sum()) as f32 + smoothing).recip();
    for (share, &mass) in shares.iter_mut().zip(masses) {
        *share = ((weight_of(mass) as f32 + smoothing * *share) * scale).max(LEAST_SHARE);
    }
}

impl Growth {
    /// The number of `features` to this `power`, rounded down.
    pub fn drawn_features(features: usize, power: f32) -> usize {
        (((features as f64).powf(f64::from(power)) + 1e-6) as usize).clamp(1, features)
    }

    /// About how many leaves a tree on this many rows has, and how deep a row goes.
    pub fn size(&self, rows: f64) -> (f64, f64) {
        let rows_a_leaf = if self.random_thresholds { 1.0 } else { 3.0 } + 1.8 * self.min_leaf_rows as f64;
        let leaves = (rows / rows_a_leaf).clamp(1.0, (self.max_depth.min(60) as f64).exp2());
        (leaves, (1.4 * leaves.log2()).min(self.max_depth as f64))
    }

    /// Nanoseconds to grow a tree on this many rows.
    pub fn cost(&self, rows: f64, classes: usize) -> f64 {
        let ((leaves, depth), features) = (self.size(rows), self.features as f64);
        // The bins that a node fills are read class by class.
        let cells = depth.min(5.0) * rows.min(2000.0) * classes.min(20) as f64;
        let search = 0.9 * rows * depth + 0.25 * cells + leaves * (35.0 + 12.0 * classes.min(20) as f64);
        2000.0 + rows * (8.0 + 2.0 * depth) + 150.0 * leaves + features * search
    }
}
