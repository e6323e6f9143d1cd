//! Folds by class, group and time, and the balancing of classes inside a training fold.

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::compute::Seed;

/// Undersampling keeps this many rows of a class, so that one tiny class does not empty the table.
const FEWEST_KEPT: usize = 10;

/// Deals `rows` into `parts` so that each part gets its share of every class, and no group is parted.
/// Gives the part of each of `rows`, in their order.
pub fn deal(labels: &[u32], groups: Option<&[u32]>, rows: &[u32], parts: usize, seed: Seed) -> Vec<u32> {
    if let Some(groups) = groups {
        return deal_groups(labels, groups, rows, parts, seed);
    }
    let mut order: Vec<(u32, u32)> = rows.iter().map(|&row| labels[row as usize]).zip(0..).collect();
    order.shuffle(&mut seed.generator());
    order.sort_by_key(|&(label, _)| label);
    let mut dealt = vec![0; rows.len()];
    for (part, (_, at)) in (0..parts as u32).cycle().zip(order) {
        dealt[at as usize] = part;
    }
    dealt
}

/// Each group goes to the part that is shortest of its classes, which least raises the sum of the
/// squared class counts; then to the smallest part. Large groups go first, so that small ones can even out.
fn deal_groups(labels: &[u32], groups: &[u32], rows: &[u32], parts: usize, seed: Seed) -> Vec<u32> {
    let label = |at: &u32| labels[rows[*at as usize] as usize] as usize;
    let group = |at: &u32| groups[rows[*at as usize] as usize];
    let mut places: Vec<u32> = (0..rows.len() as u32).collect();
    places.sort_by_key(|at| (group(at), label(at)));
    let mut members: Vec<&[u32]> = places.chunk_by(|a, b| group(a) == group(b)).collect();
    members.shuffle(&mut seed.generator());
    members.sort_by_key(|members| std::cmp::Reverse(members.len().ilog2()));
    let totals = class_counts(labels, rows, places.iter().map(label).max().map_or(0, |last| last + 1));
    let (mut counts, mut sizes) = (vec![vec![0; totals.len()]; parts], vec![0; parts]);
    let mut dealt = vec![0; rows.len()];
    for members in members {
        let classes: Vec<_> =
            members.chunk_by(|a, b| label(a) == label(b)).map(|run| (label(&run[0]), run.len())).collect();
        let crowding = |part: usize| {
            let term = |&(class, own): &(usize, usize)| (own * counts[part][class]) as f64 / totals[class] as f64;
            classes.iter().map(term).sum::<f64>()
        };
        let best = (0..parts).min_by(|&a, &b| crowding(a).total_cmp(&crowding(b)).then(sizes[a].cmp(&sizes[b])));
        let part = best.unwrap_or(0);
        classes.iter().for_each(|&(class, own)| counts[part][class] += own);
        sizes[part] += members.len();
        members.iter().for_each(|&at| dealt[at as usize] = part as u32);
    }
    dealt
}

/// Cuts the rows after the earliest `past` share into up to `blocks` spans of time. Gives the rows of each span,
/// and all rows before it. Equal times stay together. A group belongs to the span in which it
/// begins, so that no row of a span has a row of its group before it.
pub fn forward(times: &[f64], groups: Option<&[u32]>, past: f64, blocks: usize) -> Vec<(Vec<u32>, Vec<u32>)> {
    let group = |row: usize| groups.map_or(row, |groups| groups[row] as usize);
    let mut earliest = vec![f64::INFINITY; (0..times.len()).map(group).max().map_or(0, |last| last + 1)];
    times.iter().enumerate().for_each(|(row, &time)| earliest[group(row)] = time.min(earliest[group(row)]));
    let starts: Vec<f64> = (0..times.len()).map(|row| earliest[group(row)]).collect();
    let mut sorted = starts.clone();
    sorted.sort_by(f64::total_cmp);
    // The first time is always past.
    let first_future = sorted.partition_point(|&time| time <= sorted[0]);
    let cut = |block: usize| {
        let share = past + (1.0 - past) * block as f64 / blocks as f64;
        sorted.get(((share * sorted.len() as f64).round() as usize).min(sorted.len() - 1).max(first_future)).copied()
    };
    let mut cuts: Vec<f64> = (0..blocks).filter_map(cut).chain([f64::INFINITY]).collect();
    cuts.dedup();
    let rows_where =
        |holds: &dyn Fn(usize) -> bool| (0..times.len() as u32).filter(|&row| holds(row as usize)).collect();
    let span = |cuts: &[f64]| {
        (rows_where(&|row| (cuts[0]..cuts[1]).contains(&starts[row])), rows_where(&|row| times[row] < cuts[0]))
    };
    cuts.windows(2).map(span).collect()
}

/// The rows that `deal` put in `part`, and the others.
pub fn take_part(rows: &[u32], dealt: &[u32], part: u32) -> (Vec<u32>, Vec<u32>) {
    let side =
        |inside| rows.iter().zip(dealt).filter(|&(_, &dealt)| (dealt == part) == inside).map(|(&row, _)| row).collect();
    (side(true), side(false))
}

/// About `count` of `rows`, in order: an even share of each class, and one of each at least.
pub fn subsample(labels: &[u32], rows: &[u32], classes: usize, count: usize, seed: Seed) -> Vec<u32> {
    let share = count as f64 / rows.len() as f64;
    let wanted = class_counts(labels, rows, classes).iter().map(|&all| (all as f64 * share).ceil() as usize).collect();
    draw_by_class(labels, rows, wanted, seed)
}

pub fn class_counts(labels: &[u32], rows: &[u32], classes: usize) -> Vec<usize> {
    let mut counts = vec![0; classes];
    for &row in rows {
        counts[labels[row as usize] as usize] += 1;
    }
    counts
}

/// Selection sampling: a row is taken with probability (still wanted) / (still to come).
fn draw_by_class(labels: &[u32], rows: &[u32], mut wanted: Vec<usize>, seed: Seed) -> Vec<u32> {
    let (mut to_come, mut random) = (class_counts(labels, rows, wanted.len()), seed.generator());
    let is_taken = |&row: &u32| {
        let class = labels[row as usize] as usize;
        let taken = random.random_range(0..to_come[class]) < wanted[class];
        to_come[class] -= 1;
        wanted[class] -= usize::from(taken);
        taken
    };
    rows.iter().copied().filter(is_taken).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resample {
    /// Drops rows until every class is as small as the smallest, or has ten.
    Under,
    /// Repeats rows until every class is as large as the largest.
    Over,
}

#[derive(Debug)]
pub struct Balanced {
    pub rows: Vec<u32>,
    /// For every row of the frame. A repeated row is one heavier row, so that its copies cannot
    /// land on both sides of an inner split. Rows outside the fold carry their class's factor.
    pub weights: Vec<f32>,
    /// How many times commoner each class has become.
    pub factors: Vec<f32>,
}

impl Resample {
    pub fn balance(self, labels: &[u32], weights: &[f32], rows: &[u32], classes: usize, seed: Seed) -> Balanced {
        let counts = class_counts(labels, rows, classes);
        let present = counts.iter().copied().filter(|&count| count > 0);
        let (smallest, largest) = (present.clone().min().unwrap_or(1), present.max().unwrap_or(1));
        let size = if self == Self::Under { smallest.max(FEWEST_KEPT).min(largest) } else { largest };
        let factors: Vec<f32> =
            counts.iter().map(|&count| if count == 0 { 1.0 } else { size as f32 / count as f32 }).collect();
        let mut balanced: Vec<f32> =
            labels.iter().zip(weights).map(|(&label, weight)| weight * factors[label as usize]).collect();
        // Each row goes in as often as fits whole; a draw makes up the rest of its class.
        let whole = |class: usize| size / counts[class].max(1);
        let extra =
            draw_by_class(labels, rows, (0..classes).map(|class| size - whole(class) * counts[class]).collect(), seed);
        for &row in rows {
            let copies = whole(labels[row as usize] as usize) + usize::from(extra.binary_search(&row).is_ok());
            balanced[row as usize] = weights[row as usize] * copies as f32;
        }
        let rows = rows.iter().copied().filter(|&row| balanced[row as usize] > 0.0).collect();
        Balanced { rows, weights: balanced, factors }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skewed() -> (Vec<u32>, Vec<u32>) {
        ((0..103).map(|row| u32::from(row % 5 == 0) + u32::from(row % 15 == 0)).collect(), (0..103).collect())
    }

    #[test]
    fn every_part_gets_its_share_of_every_class() {
        let (labels, rows) = skewed();
        let (dealt, totals) = (deal(&labels, None, &rows, 5, Seed(1)), class_counts(&labels, &rows, 3));
        for part in 0..5 {
            let counts = class_counts(&labels, &take_part(&rows, &dealt, part).0, 3);
            assert!(counts.iter().zip(&totals).all(|(&count, total)| count.abs_diff(total / 5) <= 1), "{counts:?}");
        }
    }

    #[test]
    fn groups_stay_whole_and_the_parts_stay_balanced() {
        let rows: Vec<u32> = (0..600).collect();
        let groups: Vec<u32> = rows.iter().map(|row| (row * 24).isqrt()).collect();
        let labels: Vec<u32> = groups.iter().map(|group| u32::from(group % 4 == 0)).collect();
        let (dealt, totals) = (deal(&labels, Some(&groups), &rows, 5, Seed(1)), class_counts(&labels, &rows, 2));
        assert!((1..600).all(|row| groups[row] != groups[row - 1] || dealt[row] == dealt[row - 1]));
        for part in 0..5 {
            let counts = class_counts(&labels, &take_part(&rows, &dealt, part).0, 2);
            assert!(counts.iter().zip(&totals).all(|(&count, total)| count.abs_diff(total / 5) <= 3), "{counts:?}");
        }
    }

    #[test]
    fn a_span_of_time_follows_its_training_rows_and_shares_no_group_with_them() {
        let times = [5.0, 1.0, 2.0, 2.0, 3.0, 4.0, 4.0, 6.0];
        assert_eq!(
            forward(&times, None, 0.5, 2),
            [(vec![5, 6], vec![1, 2, 3, 4]), (vec![0, 7], vec![1, 2, 3, 4, 5, 6])]
        );
        let groups = [0, 0, 2, 3, 4, 5, 6, 7];
        assert_eq!(forward(&times, Some(&groups), 0.5, 1), [(vec![4, 5, 6, 7], vec![1, 2, 3])]);
        assert!(forward(&[1.0; 4], None, 0.5, 2).is_empty());
    }

    #[test]
    fn a_subsample_keeps_the_rarest_class() {
        let (labels, rows) = skewed();
        assert_eq!(class_counts(&labels, &subsample(&labels, &rows, 3, 10, Seed(1)), 3), [8, 2, 1]);
    }

    #[test]
    fn resampling_gives_every_class_the_same_weight() {
        let (labels, rows) = skewed();
        for (resample, size) in [(Resample::Under, 10.0), (Resample::Over, 82.0)] {
            let balanced = resample.balance(&labels, &[1.0; 103], &rows, 3, Seed(1));
            for class in 0..3 {
                let of_class = balanced.rows.iter().filter(|&&row| labels[row as usize] == class);
                assert_eq!(of_class.map(|&row| balanced.weights[row as usize]).sum::<f32>(), size);
            }
        }
    }
}
