//! Ordered target statistics. A training row sees only the labels of the units that come before its own in
//! a random order, so neither its label nor its group's can leak; any other row sees all the training labels.

use super::columns::{Column, Source, gather};
use super::table::{Digits, Table};
use crate::compute::vector::ln;
use crate::compute::{Interrupted, vectorised};
use crate::learners::Problem;
use crate::learners::units::Units;

const ODDS_BINS: usize = 32;
const COUNT_BINS: usize = 24;
/// With more classes, a statistic follows one bit of the class number instead of one class.
const MOST_CLASSES_APART: usize = 8;

/// How many target statistics each table has, beside its count.
pub fn targets_for(classes: usize) -> usize {
    match classes {
        2 => 1,
        ..=MOST_CLASSES_APART => classes,
        _ => classes.next_power_of_two().ilog2() as usize,
    }
}

/// The weight of the rows outside a set of classes, and of those inside.
type Tally = [f32; 2];

/// A set of classes whose share among a level's rows is a statistic.
struct Target {
    /// What each training row adds.
    rows: Vec<Tally>,
    prior: Tally,
}

impl Target {
    fn new(problem: &Problem, smoothing: f32, includes: impl Fn(usize) -> bool) -> Self {
        let shares = problem.priors();
        let side = |inside| {
            (0..problem.classes).filter(|&class| includes(class) == inside).map(|class| shares[class]).sum::<f32>()
        };
        let tally = |&row: &u32| {
            let weight = problem.weights[row as usize];
            if includes(problem.labels[row as usize] as usize) { [0.0, weight] } else { [weight, 0.0] }
        };

        Self {
            rows: problem.rows.iter().map(tally).collect(),
            prior: [false, true].map(|inside| smoothing * side(inside)),
        }
    }
}

pub struct Encoder<'a> {
    problem: &'a Problem<'a>,
    targets: Vec<Target>,
    units: Units,
    /// At least one.
    orders: Vec<Vec<u32>>,
}

/// The rows of a fit, with a bucket for each key.
struct Buckets {
    /// The keys of the training rows, ascending.
    keys: Vec<u64>,
    /// Each row's place in `keys`; one past the end for a key that only watched rows have.
    of_row: Vec<u32>,
}

impl<'a> Encoder<'a> {
    pub fn new(problem: &'a Problem, smoothing: f32, orders: usize) -> Result<Self, Interrupted> {
        let target = |index: usize| {
            problem.stop.check()?;
            Ok(Target::new(problem, smoothing, |class| match problem.classes {
                2 => class == 1,
                ..=MOST_CLASSES_APART => class == index,
                _ => class >> index & 1 == 1,
            }))
        };
        let (units, mut random) = (Units::of(problem), problem.seed.named("orders").generator());
        let order = |_| problem.stop.check().map(|()| units.shuffled(&mut random));
        let orders = (0..orders).map(order).collect::<Result<_, _>>()?;
        let targets = (0..targets_for(problem.classes)).map(target).collect::<Result<_, _>>()?;
        Ok(Self { problem, targets, units, orders })
    }

    /// The table numbered `table`, and its columns: the target statistics, then the count.
    pub fn encode(&self, digits: Digits, table: u32) -> Result<(Table, Vec<Column>), Interrupted> {
        let buckets = self.bucket(&digits)?;
        let (mut codes, mut columns) = (Vec::new(), Vec::new());
        for index in 0..=self.targets.len() {
            let (bins, (last, mut versions)) = match self.targets.get(index) {
                Some(target) => (ODDS_BINS, self.statistic(target, &buckets)?),
                None => (COUNT_BINS, self.count(&buckets)),
            };
            for version in &mut versions {
                version.extend(buckets.of_row[version.len()..].iter().map(|&bucket| last[bucket as usize]));
            }
            codes.extend(last);
            columns.push(Column {
                source: Source::Statistic { table, column: index as u32 },
                bins,
                versions,
                ranks: None,
            });
        }
        Ok((Table::new(digits, buckets.keys, codes), columns))
    }

    /// A radix sort, with one pass for each category.
    fn bucket(&self, digits: &Digits) -> Result<Buckets, Interrupted> {
        let problem = self.problem;
        let mut order: Vec<u32> = (0..(problem.rows.len() + problem.watch.len()) as u32).collect();
        let (mut keys, mut place) = (vec![0; order.len()], 1);
        for (&feature, &levels) in digits.features.iter().zip(&digits.levels).rev() {
            problem.stop.check()?;
            let values = problem.frame.features()[feature as usize].values();
            let row_digits = gather(problem, |row| Digits::digit(values[row], levels));
            order = sort_by_digit(&order, &row_digits, levels);
            for (key, &digit) in keys.iter_mut().zip(&row_digits) {
                *key += place * u64::from(digit);
            }
            place *= u64::from(levels) + 1;
        }
        // The sort is stable, so a key's training rows come before its watched rows.
        let mut buckets = Buckets { keys: vec![0; problem.rows.len() + 1], of_row: vec![0; order.len()] };
        let (mut count, mut latest) = (0, u64::MAX);
        for row in order.into_iter().map(|row| row as usize) {
            let opens = (keys[row] != latest) & (row < problem.rows.len());
            buckets.keys[count] = keys[row];
            count += usize::from(opens);
            latest = std::hint::select_unpredictable(opens, keys[row], latest);
            buckets.of_row[row] = if keys[row] == latest { count as u32 - 1 } else { u32::MAX };
        }
        buckets.keys.truncate(count);
        buckets.keys.shrink_to_fit();
        buckets.of_row.iter_mut().for_each(|bucket| *bucket = (*bucket).min(count as u32));
        Ok(buckets)
    }

    /// The code of each bucket, and of each training row in each order.
    fn statistic(&self, target: &Target, buckets: &Buckets) -> Result<(Vec<u8>, Vec<Vec<u8>>), Interrupted> {
        let mut totals = vec![[0.0; 2]; buckets.keys.len() + 1];
        let mut seen = vec![[0.0; 2]; target.rows.len()];
        let mut versions = Vec::new();
        for order in &self.orders {
            self.problem.stop.check()?;
            totals.fill([0.0; 2]);
            for unit in self.units.runs(order) {
                let rows = unit.iter().map(|&row| row as usize);
                rows.clone().for_each(|row| seen[row] = totals[buckets.of_row[row] as usize]);
                for row in rows {
                    let total = &mut totals[buckets.of_row[row] as usize];
                    *total = [total[0] + target.rows[row][0], total[1] + target.rows[row][1]];
                }
            }
            versions.push(odds_codes(&seen, target.prior));
        }
        Ok((odds_codes(&totals, target.prior), versions))
    }

    /// A training row does not count its own unit, since a new row cannot.
    fn count(&self, buckets: &Buckets) -> (Vec<u8>, Vec<Vec<u8>>) {
        let trained = &buckets.of_row[..self.problem.rows.len()];
        let mut counts = vec![0u32; buckets.keys.len() + 1];
        trained.iter().for_each(|&bucket| counts[bucket as usize] += 1);
        // Two codes for each doubling of a small count; fewer where the rows are many.
        let top = (trained.len() as u64 + 1).pow(2).ilog2().max(COUNT_BINS as u32 - 1);
        let code = |count: u32| ((u64::from(count) + 1).pow(2).ilog2() * (COUNT_BINS as u32 - 1) / top) as u8;
        let of_others = if self.units.count() == trained.len() {
            let less_one: Vec<u8> = counts.iter().map(|count| code(count.saturating_sub(1))).collect();
            trained.iter().map(|&bucket| less_one[bucket as usize]).collect()
        } else {
            let mut codes = vec![0; trained.len()];
            for unit in self.units.runs(&self.orders[0]) {
                let rows = unit.iter().map(|&row| (row as usize, trained[row as usize] as usize));
                rows.clone().for_each(|(_, bucket)| counts[bucket] -= 1);
                rows.clone().for_each(|(row, bucket)| codes[row] = code(counts[bucket]));
                rows.for_each(|(_, bucket)| counts[bucket] += 1);
            }
            codes
        };
        (counts.into_iter().map(code).collect(), vec![of_others])
    }
}

/// A stable counting sort of rows.
fn sort_by_digit(order: &[u32], digits: &[u32], highest: u32) -> Vec<u32> {
    let mut next = vec![0u32; highest as usize + 1];
    digits.iter().for_each(|&digit| next[digit as usize] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut sorted = vec![0; order.len()];
    for &row in order {
        let at = &mut next[digits[row as usize] as usize];
        sorted[*at as usize] = row;
        *at += 1;
    }
    sorted
}

vectorised! {
    /// Bins the smoothed log odds relative to the prior's, more finely near the prior.
    fn odds_codes(tallies: &[Tally], prior: Tally) -> Vec<u8> {
        // Adding 2^23 rounds to an integer and leaves it in the low bits.
        const ROUNDER: f32 = 8_388_608.0;
        const MIDDLE: f32 = ODDS_BINS as f32 / 2.0;
        let mut codes = vec![0; tallies.len()];

        for (code, [outside, inside]) in codes.iter_mut().zip(tallies) {
            let odds = ln((1.0 + inside / prior[1]) / (1.0 + outside / prior[0]));
            let place = MIDDLE + 1.4 * MIDDLE * odds / (3.0 + odds.abs());
            *code = (place.clamp(0.0, ODDS_BINS as f32 - 1.0) + ROUNDER).to_bits() as u8;
        }
        codes
    }
}
