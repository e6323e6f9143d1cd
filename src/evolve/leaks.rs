//! Signs that a score will not hold on new data: a column that nearly determines the target, and
//! rows that repeat. Both are only noted, since either can be innocent.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::compute::Seed;
use crate::data::{Kind, quoted};
use crate::features::{Encoder, Feature, FeatureKind, Frame, folds};
use crate::metrics::Truth;

/// A column is named if it leaves at most one in this many of the errors of always guessing the commonest class.
const ERRORS_CUT: usize = 10;
/// With fewer errors to cut, one of many columns could do so by chance.
const FEWEST_ERRORS: usize = 10;
/// Neighbouring numbers are pooled until they have this many rows.
const SMALLEST_POOL: usize = 5;
/// Rows × columns that are looked at.
const SAMPLED_CELLS: usize = 1_500_000;
const MOST_NOTES: usize = 5;
/// The share of rows that repeat an earlier one, beyond chance, from which it is noted.
const MANY_REPEATS: f64 = 0.2;

/// `truth` is for every row of `frame`.
pub fn notes(encoder: &Encoder, frame: &Frame, truth: &Truth, seed: Seed) -> Vec<String> {
    let all: Vec<u32> = (0..frame.rows() as u32).collect();
    // Where a set of rows shares its class, any column that they share gives it away. So one row stands for the set.
    let (rows, repeats) = match &truth.groups {
        Some(groups) => {
            (if follows_groups(truth, groups) { first_of_each(&all, |row| groups[row].into()) } else { all }, None)
        }
        None => without_many_repeats(frame, &truth.labels, all),
    };
    let size = (SAMPLED_CELLS / encoder.schema().columns().len()).clamp(500, 20_000);
    // Rare classes need a larger sample to leave any errors to cut.
    let commonest = folds::class_counts(&truth.labels, &rows, truth.classes).into_iter().max().unwrap_or(0);
    let size = size.max(3 * FEWEST_ERRORS * rows.len() / (rows.len() - commonest).max(FEWEST_ERRORS));
    let rows = folds::subsample(&truth.labels, &rows, truth.classes, size, seed);
    let columns: Vec<_> = encoder.schema().columns().zip(encoder.spans()).collect();
    let examine = |((name, kind), span): ((&str, Kind), std::ops::Range<usize>)| {
        // The parts of a date say no more than its time, but any word of a text may give the class away.
        let mut features = frame.features()[span].iter().take(if kind == Kind::Text { usize::MAX } else { 1 });
        Some((quoted(name), features.find_map(|feature| examine(feature, kind, truth, &rows))?))
    };
    let found: Vec<(String, String)> = columns.into_par_iter().filter_map(examine).collect();
    let note = |(name, finding): &(String, String)| {
        format!("{name} may be a leak: {finding}. If it is not known before the outcome, list it in ignore_columns.")
    };
    let rest = (found.len() > MOST_NOTES).then(|| format!("{} more columns may be leaks.", found.len() - MOST_NOTES));
    found.iter().take(MOST_NOTES).map(note).chain(rest).chain(repeats).collect()
}

/// How a column, given by one of its features, nearly determines the target, if it does.
fn examine(feature: &Feature, kind: Kind, truth: &Truth, rows: &[u32]) -> Option<String> {
    let cells = || rows.iter().map(|&row| (feature.values()[row as usize], truth.labels[row as usize]));
    let (mut all, mut empty) = (vec![0; truth.classes], vec![0; truth.classes]);
    for (value, label) in cells() {
        all[label as usize] += 1;
        empty[label as usize] += usize::from(value.is_nan());
    }
    let percent = |errors: usize| 100 * (rows.len() - errors) / rows.len();
    let is_near = |errors: usize, guessing: usize| guessing >= FEWEST_ERRORS && errors * ERRORS_CUT <= guessing;
    let gaps: usize = empty.iter().sum();
    for (&count, &gaps_within) in all.iter().zip(&empty) {
        let disagreements = (count - gaps_within) + (gaps - gaps_within);
        let errors = disagreements.min(rows.len() - disagreements);
        if is_near(errors, count.min(rows.len() - count)) {
            let what = if truth.classes == 2 { "gives the class" } else { "tells one class from the others" };
            return Some(format!("whether it is empty {what} in {}% of rows", percent(errors)));
        }
    }
    let guessing = rows.len() - all.iter().max()?;
    let errors = errors_by_value(cells(), feature.kind(), &all);
    let what = if kind == Kind::Text { "its wording" } else { "its value" };
    is_near(errors, guessing).then(|| format!("{what} alone gives the class in {}% of rows", percent(errors)))
}

/// The errors of giving each row the commonest class among the other rows with its value. A row never votes
/// for itself, so a column with a level for each row gains nothing. `all` counts the rows of each class.
fn errors_by_value(cells: impl Iterator<Item = (f32, u32)>, kind: FeatureKind, all: &[usize]) -> usize {
    // Integers in the order of the floats, with the gaps last.
    let ordered = |bits: u32| if bits >> 31 == 1 { !bits } else { bits | 1 << 31 };
    let key = |value: f32| if value.is_nan() { u32::MAX } else { ordered((value + 0.0).to_bits()) };
    let mut sorted: Vec<u64> = cells.map(|(value, label)| u64::from(key(value)) << 32 | u64::from(label)).collect();
    sorted.sort_unstable();
    let smallest = if kind == FeatureKind::Numeric { SMALLEST_POOL } else { 1 };
    let (mut errors, mut pool) = (0, Vec::new());
    for run in sorted.chunk_by(|a, b| a >> 32 == b >> 32) {
        if pool.len() >= smallest || run.len() >= smallest {
            errors += errors_within(&mut pool, all);
        }
        pool.extend(run.iter().map(|&cell| cell as u32));
    }
    errors + errors_within(&mut pool, all)
}

/// Empties `labels`. A tied vote, or none, goes to the class that is commoner overall.
fn errors_within(labels: &mut Vec<u32>, all: &[usize]) -> usize {
    labels.sort_unstable();
    let mut votes: Vec<_> = labels.chunk_by(|a, b| a == b).map(|run| (run.len(), all[run[0] as usize])).collect();
    votes.push((0, all.iter().max().map_or(0, |most| most - 1)));
    votes.sort_unstable_by(|a, b| b.cmp(a));
    let right = match votes[..] {
        [(count, overall), second, ..] if (count - 1, overall) > second => count,
        _ => 0,
    };
    labels.drain(..).len() - right
}

/// Whether a group's rows mostly have one class, as a patient's may and a hospital's do not.
fn follows_groups(truth: &Truth, groups: &[u32]) -> bool {
    let mut firsts = HashMap::default();
    let strays =
        groups.iter().zip(&truth.labels).filter(|&(group, label)| *firsts.entry(group).or_insert(label) != label);
    2 * strays.count() <= truth.rows() - truth.class_rows().into_iter().max().unwrap_or(0)
}

fn first_of_each(rows: &[u32], key: impl Fn(usize) -> u64) -> Vec<u32> {
    let mut seen = HashSet::default();
    rows.iter().copied().filter(|&row| seen.insert(key(row as usize))).collect()
}

/// Where many rows repeat, the first of each and a note; otherwise `rows` as they are.
fn without_many_repeats(frame: &Frame, labels: &[u32], rows: Vec<u32>) -> (Vec<u32>, Option<String>) {
    let distinct = |shift| {
        let hashes = row_hashes(frame, labels, shift);
        first_of_each(&rows, |row| hashes[row])
    };
    let (firsts, many) = (distinct(0), MANY_REPEATS * rows.len() as f64);
    let repeats = rows.len() - firsts.len();
    // A few columns of few values repeat by chance. Sliding the columns past one another shows how often.
    if (repeats as f64) < many || (distinct(7919).len() as f64) < firsts.len() as f64 + many {
        return (rows, None);
    }
    let note = format!(
        "{repeats} of {} rows are identical to an earlier one, and count as separate observations. \
         If they are copies, or come from one patient or case, set group_column, or the score will be too high.",
        rows.len()
    );
    (firsts, Some(note))
}

/// A hash of each row's class and features, with the nth feature read from n × `shift` rows further on.
fn row_hashes(frame: &Frame, labels: &[u32], shift: usize) -> Vec<u64> {
    const BLOCK: usize = 4096;
    let mut hashes: Vec<u64> = labels.iter().copied().map(u64::from).collect();
    hashes.par_chunks_mut(BLOCK).enumerate().for_each(|(block, hashes)| {
        let mix = |(hash, value): (&mut u64, &f32)| {
            *hash = (hash.rotate_left(29) ^ u64::from(value.to_bits())).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        };
        for (number, feature) in (1..).zip(frame.features()) {
            let (before, from) = feature.values().split_at((block * BLOCK + number * shift) % frame.rows());
            let (first, wrapped) = hashes.split_at_mut(from.len().min(hashes.len()));
            first.iter_mut().zip(from).for_each(mix);
            wrapped.iter_mut().zip(before).for_each(mix);
        }
    });
    hashes
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::RngExt;

    use super::*;
    use crate::compute::Generator;
    use crate::data::{Limits, ReadOptions, Source, read_labelled};

    fn notes_on(csv: &str, target: &str, groups: Option<Vec<u32>>) -> Vec<String> {
        let (source, kinds) = (Source::Bytes(csv.as_bytes()), BTreeMap::new());
        let data = read_labelled(source, &ReadOptions::default(), &Limits::default(), target, &kinds).unwrap();
        let (encoder, weights) = (Encoder::fit(&data.table, &[]), vec![1.0; data.labels.len()]);
        let truth = Truth::new(data.labels, weights, data.classes.len(), 0).grouped(groups.map(Into::into));
        notes(&encoder, &encoder.encode(&data.table), &truth, Seed(1))
    }

    /// 600 rows, each `copies` times: noise, `x` as `cell` makes it from the class, and the class.
    fn table(classes: u32, copies: usize, cell: impl Fn(u32, &mut Generator) -> String) -> String {
        let mut random = Seed(2).generator();
        let line = |_| {
            let class = random.random_range(0..2 * classes - 1) / 2;
            format!("{:.5},{},c{class}\n", random.random::<f64>(), cell(class, &mut random)).repeat(copies)
        };
        format!("noise,x,y\n{}", (0..600).map(line).collect::<String>())
    }

    fn only_note(csv: &str) -> String {
        let [note] = notes_on(csv, "y", None).try_into().unwrap();
        note
    }

    #[test]
    fn a_column_that_is_filled_for_one_class_is_named() {
        let filled = |class, random: &mut Generator| match (class == 1) == random.random_bool(0.99) {
            true => format!("boat {}", random.random_range(0..20)),
            false => String::new(),
        };
        assert!(only_note(&table(2, 1, filled)).starts_with("`x` may be a leak: whether it is empty gives the class"));
        assert!(only_note(&table(4, 1, filled)).contains("tells one class from the others"));
        let hospitals = (0..600).map(|row| row % 4).collect();
        assert_eq!(notes_on(&table(2, 1, filled), "y", Some(hospitals)).len(), 1);
    }

    #[test]
    fn a_number_or_a_code_that_gives_the_class_away_is_named() {
        let number = |class, random: &mut Generator| format!("{:.5}", f64::from(class) - random.random::<f64>());
        let code = |class, random: &mut Generator| format!("code {}", class + 3 * random.random_range(0..15));
        for csv in [table(3, 1, number), table(3, 1, code)] {
            assert!(only_note(&csv).starts_with("`x` may be a leak: its value alone"));
        }
    }

    #[test]
    fn a_word_that_gives_the_class_away_is_named() {
        let letter = |class: u32, random: &mut Generator| {
            let ending = ["went home", "is deceased"][class as usize];
            format!("the patient in bed {} was seen on the ward and {ending}", random.random::<u32>())
        };
        assert!(only_note(&table(2, 1, letter)).starts_with("`x` may be a leak: its wording alone"));
    }

    #[test]
    fn many_levels_and_strong_honest_columns_are_not_named() {
        let many = table(2, 1, |_, random| format!("k{}", random.random_range(0..250)));
        assert_eq!(notes_on(&many, "y", None), [""; 0]);
        let biopsies = notes_on(include_str!("../../examples/breast-cancer.csv"), "Class", None);
        assert!(!biopsies.concat().contains("leak"), "{biopsies:?}");
    }

    #[test]
    fn copied_rows_point_to_group_column_and_make_no_column_look_like_a_leak() {
        let csv = table(2, 5, |_, random| random.random_range(0..9).to_string());
        let note = only_note(&csv);
        assert!(note.contains("of 3000 rows are identical") && note.contains("group_column"), "{note}");
        assert_eq!(notes_on(&csv, "y", Some((0..3000).map(|row| row / 5).collect())), [""; 0]);
    }

    #[test]
    fn rows_that_repeat_only_because_there_are_few_values_are_not_noted() {
        let mut random = Seed(3).generator();
        let line =
            |_| format!("{},{},{}\n", random.random_range(0..3), random.random_range(0..4), random.random::<bool>());
        assert_eq!(notes_on(&format!("a,b,y\n{}", (0..500).map(line).collect::<String>()), "y", None), [""; 0]);
    }
}
