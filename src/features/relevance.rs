//! Orders features by what they say about the target, on the rows of one training fold.

use super::{Feature, FeatureKind, Frame};
use crate::compute::{Interrupted, Stop};

pub const LARGEST_BLANKET: usize = 16;

/// Features from the highest score to the lowest.
pub fn ranked(scores: &[f64]) -> Vec<u32> {
    let mut order: Vec<u32> = (0..scores.len() as u32).collect();
    order.sort_by(|&a, &b| scores[b as usize].total_cmp(&scores[a as usize]));
    order
}

/// One-way ANOVA F of a number across the classes. A category has no mean, so it gets the
/// statistic that F approaches for a flag: the test of independence over its degrees of freedom.
pub fn anova_f(feature: &Feature, labels: &[u32], classes: usize, rows: &[u32]) -> f64 {
    if feature.kind() != FeatureKind::Numeric {
        let test = Independence::test(&coarse(feature, rows), &vec![0; rows.len()], labels, classes, rows);
        return test.statistic / test.freedom.max(1.0);
    }
    let mut moments = vec![(0.0f64, 0.0, 0.0); classes];
    for &row in rows {
        let value = f64::from(feature.values()[row as usize]);
        if !value.is_nan() {
            // Welford's update of count, mean and sum of squared deviations.
            let (count, mean, squares) = &mut moments[labels[row as usize] as usize];
            let step = value - *mean;
            *count += 1.0;
            *mean += step / *count;
            *squares += step * (value - *mean);
        }
    }
    moments.retain(|class| class.0 > 0.0);
    let (total, groups) = (moments.iter().map(|class| class.0).sum::<f64>(), moments.len() as f64);
    let mean = moments.iter().map(|class| class.0 * class.1).sum::<f64>() / total;
    let between = moments.iter().map(|class| class.0 * (class.1 - mean).powi(2)).sum::<f64>() / (groups - 1.0);
    let within = moments.iter().map(|class| class.2).sum::<f64>() / (total - groups);
    // `max` turns the NaN of a constant or empty feature into 0.
    (between / within).max(0.0)
}

/// The target's Markov blanket by incremental association: add the feature that depends most on
/// the target given those chosen, while one does; then drop those that the rest make redundant.
/// In the order found, and never empty.
pub fn markov_blanket(
    frame: &Frame,
    labels: &[u32],
    classes: usize,
    rows: &[u32],
    stop: &Stop,
) -> Result<Vec<u32>, Interrupted> {
    /// One-sided, 1%.
    const SIGNIFICANT: f64 = 2.33;

    let columns: Vec<Vec<u8>> = frame.features().iter().map(|feature| coarse(feature, rows)).collect();
    let dependence = |feature: usize, strata: &[u32]| {
        stop.check().map(|()| Independence::test(&columns[feature], strata, labels, classes, rows).normal_score())
    };
    let mut blanket: Vec<u32> = Vec::new();
    while blanket.len() < LARGEST_BLANKET {
        let strata = strata(&columns, &blanket, rows.len());
        let scores = (0..columns.len()).map(|feature| dependence(feature, &strata)).collect::<Result<Vec<_>, _>>()?;
        let best = ranked(&scores)[0];
        if scores[best as usize] < SIGNIFICANT && !blanket.is_empty() {
            break;
        }
        blanket.push(best);
    }
    for feature in blanket.clone() {
        let others: Vec<u32> = blanket.iter().copied().filter(|&other| other != feature).collect();
        if !others.is_empty() && dependence(feature as usize, &strata(&columns, &others, rows.len()))? < SIGNIFICANT {
            blanket = others;
        }
    }
    Ok(blanket)
}

/// Values that [`coarse`] gives: a gap, and thirds of a number or the commonest levels.
const COARSE: usize = 8;

fn coarse(feature: &Feature, rows: &[u32]) -> Vec<u8> {
    let bins = feature.bins();
    let value_bins = bins.count() - 1;
    let group = |bin: usize| match feature.kind() {
        FeatureKind::Numeric => (bin * 3).div_ceil(value_bins),
        FeatureKind::Categorical { .. } => bin.min(COARSE - 1),
    };
    rows.iter().map(|&row| group(bins.codes[row as usize].into()) as u8).collect()
}

/// Numbers, from 0, the sets of rows that agree in all of `given`.
fn strata(columns: &[Vec<u8>], given: &[u32], rows: usize) -> Vec<u32> {
    let mut strata = vec![0; rows];
    for &feature in given {
        let mut numbers = foldhash::HashMap::default();
        for (stratum, &value) in strata.iter_mut().zip(&columns[feature as usize]) {
            let next = numbers.len() as u32;
            *stratum = *numbers.entry((*stratum, value)).or_insert(next);
        }
    }
    strata
}

/// Pearson's chi-squared test of a feature against the target, summed over strata.
struct Independence {
    statistic: f64,
    freedom: f64,
}

impl Independence {
    fn test(values: &[u8], strata: &[u32], labels: &[u32], classes: usize, rows: &[u32]) -> Self {
        let stratum_count = strata.iter().max().map_or(0, |&last| last as usize + 1);
        let mut counts = ndarray::Array3::<f64>::zeros((stratum_count, COARSE, classes));
        for ((&value, &stratum), &row) in values.iter().zip(strata).zip(rows) {
            counts[[stratum as usize, value.into(), labels[row as usize] as usize]] += 1.0;
        }
        let mut test = Self { statistic: 0.0, freedom: 0.0 };
        for table in counts.outer_iter() {
            let (by_value, by_class) = (table.sum_axis(ndarray::Axis(1)), table.sum_axis(ndarray::Axis(0)));
            let total = by_class.sum();
            let free = |margin: &ndarray::Array1<f64>| margin.iter().filter(|&&count| count > 0.0).count() as f64 - 1.0;
            test.freedom += free(&by_value) * free(&by_class);
            for ((value, class), observed) in table.indexed_iter() {
                let expected = by_value[value] * by_class[class] / total;
                if expected > 0.0 {
                    // The factor gives the statistic its exact mean in a stratum of a few rows.
                    test.statistic += (observed - expected).powi(2) / expected * (total - 1.0) / total;
                }
            }
        }
        test
    }

    /// The Wilson–Hilferty cube root, which is close to standard normal under independence.
    fn normal_score(&self) -> f64 {
        if self.freedom == 0.0 {
            return f64::MIN;
        }
        let variance = 2.0 / (9.0 * self.freedom);
        ((self.statistic / self.freedom).cbrt() - 1.0 + variance) / variance.sqrt()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::RngExt;

    use super::*;
    use crate::compute::Seed;

    #[test]
    fn f_matches_a_worked_example() {
        // Class means 2 and 6 about 4: between = 24 on 1 degree, within = 4 on 4.
        let feature = Feature::new(FeatureKind::Numeric, vec![1.0, 2.0, 3.0, 5.0, 6.0, 7.0, f32::NAN]);
        assert!((anova_f(&feature, &[0, 0, 0, 1, 1, 1, 0], 2, &[0, 1, 2, 3, 4, 5, 6]) - 24.0).abs() < 1e-9);
    }

    #[test]
    fn the_blanket_holds_the_causes_and_neither_their_echo_nor_noise() {
        let mut random = Seed(1).generator();
        let mut flips = |chance| (0..3000).map(|_| random.random_bool(chance)).collect::<Vec<bool>>();
        let (first, second, noise, blur, luck) = (flips(0.5), flips(0.5), flips(0.5), flips(0.2), flips(0.1));
        let echo: Vec<bool> = first.iter().zip(blur).map(|(a, b)| a ^ b).collect();
        let labels: Vec<u32> = (0..3000).map(|row| u32::from((first[row] && second[row]) ^ luck[row])).collect();
        let feature =
            |flags: Vec<bool>| Arc::new(Feature::new(FeatureKind::Numeric, flags.into_iter().map(f32::from).collect()));
        let frame = Frame::new(3000, [echo, first, noise, second].map(feature).to_vec());
        let mut blanket = markov_blanket(&frame, &labels, 2, &(0..3000).collect::<Vec<_>>(), &Stop::default()).unwrap();
        blanket.sort_unstable();
        assert_eq!(blanket, [1, 3]);
    }
}
