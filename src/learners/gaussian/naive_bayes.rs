//! Naive Bayes: a Gaussian for each number and a table for each category, within each class.
//! A gap, or a level that training did not see, gives no evidence.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::tempering::Tempering;
use crate::compute::vector::{ln, sum_pairs};
use crate::compute::{Interrupted, vectorised};
use crate::features::{BlockView, FeatureKind, LevelSlots, centre_and_scale, standardise};
use crate::learners::strata::Strata;
use crate::learners::{Damaged, Dimension, FitError, Learner, Predictor, Problem, Shape, Work};
use crate::metrics::Probabilities;

/// A category's table has at most this many cells; its rarest levels are left out to keep it so.
const MOST_TABLE_CELLS: usize = 1 << 18;
const BLOCK_ROWS: usize = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NaiveBayes {
    /// Added to a number's variance within each class, as a share of its variance over all rows.
    pub variance_smoothing: f32,
    /// How many more rows each level of a category gets, in the shares of the classes.
    pub level_smoothing: f32,
    /// How strongly large gaps in likelihood are reined in before they are calibrated.
    pub tempering: f32,
}

impl Default for NaiveBayes {
    fn default() -> Self {
        Self { variance_smoothing: 0.2, level_smoothing: 4.0, tempering: 0.2 }
    }
}

fn calibration_rows(shape: &Shape) -> usize {
    ((1 << 21) / (shape.features() * shape.classes)).clamp(512, 4096)
}

impl Learner for NaiveBayes {
    type Model = NaiveBayesModel;

    fn space(shape: &Shape) -> Vec<Dimension> {
        let numbers = (shape.numeric > 0).then(|| Dimension::real("variance_smoothing", 1e-3, 3.0).log());
        let categories = (!shape.levels.is_empty()).then(|| Dimension::real("level_smoothing", 0.5, 30.0).log());
        numbers.into_iter().chain(categories).chain([Tempering::dimension()]).collect()
    }

    fn cost(&self, shape: &Shape) -> Work {
        let (features, classes) = (shape.features() as f64, shape.classes as f64);
        let predict_row = features + classes * (15.0 + 0.4 * features + 1.5 * shape.levels.len() as f64);
        let calibration =
            shape.rows.min(calibration_rows(shape)) as f64 * (predict_row + 3.0 * features + 40.0 * classes);
        Work {
            fit: shape.rows as f64 * (10.0 + 2.0 * features + 5.0 * shape.levels.len() as f64)
                + calibration
                + 100.0 * features * classes,
            predict_row,
        }
    }

    fn fit(&self, problem: &Problem) -> Result<NaiveBayesModel, FitError> {
        let strata = Strata::of(problem);
        let counts = Counts::new(self, problem, &strata)?;
        let densities = counts.densities(problem);
        let limit = calibration_rows(&problem.shape());
        let tempering = if problem.groups.is_some() {
            Tempering::across_groups(self.tempering, problem, limit, |rest, rows| {
                Counts::new(self, rest, &Strata::of(rest))?.densities(rest).of_rows(problem, rows, None)
            })?
        } else {
            let sample = strata.thinned(limit);
            Tempering::fit(self.tempering, densities.of_rows(problem, &sample.rows, Some(&counts))?, &sample)
        };
        Ok(NaiveBayesModel { densities, tempering })
    }
}

/// The weight, sum and sum of squares of a class's standardised values. They include one made-up
/// row of mean 0 and variance 1, so that a class with few values looks like the whole.
#[derive(Clone, Debug)]
struct Moments {
    weights: Vec<f32>,
    sums: Vec<f32>,
    squares: Vec<f32>,
}

/// All that fitting learns from the rows. One row can be taken out of it again.
#[derive(Debug)]
struct Counts {
    centres: Vec<f32>,
    scales: Vec<f32>,
    /// For each class, over all features.
    moments: Vec<Moments>,
    /// Tables of smoothed weight / class share.
    tables: Vec<Table>,
    /// The class shares behind each table.
    shares: Vec<Vec<f32>>,
    variance_smoothing: f32,
}

impl Counts {
    fn new(settings: &NaiveBayes, problem: &Problem, strata: &Strata) -> Result<Self, Interrupted> {
        let features = problem.frame.features();
        let (zeros, ones) = (vec![0.0; features.len()], vec![1.0; features.len()]);
        let mut counts = Self {
            centres: zeros.clone(),
            scales: zeros.clone(),
            moments: vec![Moments { weights: ones.clone(), sums: zeros, squares: ones }; problem.classes],
            tables: Vec::new(),
            shares: Vec::new(),
            variance_smoothing: settings.variance_smoothing.max(1e-5),
        };
        let mut values = vec![0.0; strata.rows.len()];
        for (index, feature) in features.iter().enumerate() {
            problem.stop.check()?;
            feature.read(&strata.rows, &mut values);
            match feature.kind() {
                FeatureKind::Numeric => count_number(&mut counts, index, &values, strata),
                FeatureKind::Categorical { levels } => {
                    let slots =
                        LevelSlots::fit(feature.values(), levels, problem.rows, 1, MOST_TABLE_CELLS / problem.classes);
                    counts.count_category(index, slots, &values, strata, settings.level_smoothing.max(1e-3));
                }
            }
        }
        Ok(counts)
    }

    fn count_category(&mut self, feature: usize, slots: LevelSlots, values: &[f32], strata: &Strata, smoothing: f32) {
        let classes = strata.classes();
        let mut table = Table { feature, cells: Array2::zeros((slots.count() + 1, classes)), slots };
        let mut totals = vec![1e-3; classes];
        for (class, total) in totals.iter_mut().enumerate() {
            for (&value, weight) in values[strata.span(class)].iter().zip(&strata.weights[strata.span(class)]) {
                let slot = table.slot(value);
                table.cells[(slot, class)] += weight;
            }
            *total += table.cells.column(class).iter().skip(1).sum::<f32>();
        }
        let total: f32 = totals.iter().sum();
        let shares: Vec<f32> = totals.iter().map(|class| class / total).collect();
        table.cells.indexed_iter_mut().for_each(|((_, class), cell)| *cell = *cell / shares[class] + smoothing);
        table.cells.row_mut(0).fill(1.0);
        self.tables.push(table);
        self.shares.push(shares);
    }

    fn densities(&self, problem: &Problem) -> Densities {
        let gaussians = self.moments.iter().zip(problem.priors()).map(|(moments, prior)| {
            let mut gaussians = Gaussians::new(self.centres.len(), prior.ln());
            estimate(&mut gaussians, moments, &vec![0.0; self.centres.len()], 0.0, self.variance_smoothing);
            gaussians
        });
        Densities {
            centres: self.centres.clone(),
            scales: self.scales.clone(),
            classes: gaussians.collect(),
            tables: self.tables.iter().map(|table| Table { cells: table.cells.ln(), ..table.clone() }).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Table {
    feature: usize,
    /// The row of `cells` for each level. Row 0 is for the levels that give no evidence.
    slots: LevelSlots,
    /// A column for each class.
    cells: Array2<f32>,
}

impl Table {
    #[inline(always)]
    fn slot(&self, value: f32) -> usize {
        if value.is_nan() { 0 } else { self.slots.slot(value) as usize }
    }
}

/// One class's Gaussian for each standardised feature.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Gaussians {
    ln_prior: f32,
    means: Vec<f32>,
    precisions: Vec<f32>,
    ln_variances: Vec<f32>,
}

impl Gaussians {
    fn new(features: usize, ln_prior: f32) -> Self {
        Self {
            ln_prior,
            means: vec![0.0; features],
            precisions: vec![0.0; features],
            ln_variances: vec![0.0; features],
        }
    }

    /// `present` is 1 for the features that count and 0 for the others. `terms` is scratch space.
    #[inline(always)]
    fn likelihood(&self, values: &[f32], present: &[f32], terms: &mut [f32]) -> f32 {
        let parameters = self.means.iter().zip(&self.precisions).zip(&self.ln_variances);
        for ((term, value), ((mean, precision), ln_variance)) in terms.iter_mut().zip(values).zip(parameters) {
            *term = (value - mean) * (value - mean) * precision + ln_variance;
        }
        -0.5 * sum_pairs(terms, present, |term, present| term * present)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Densities {
    centres: Vec<f32>,
    /// 0 for the features that have no Gaussian: categories and constants.
    scales: Vec<f32>,
    classes: Vec<Gaussians>,
    /// Tables of log likelihoods.
    tables: Vec<Table>,
}

impl Densities {
    /// The likelihoods of rows of the frame, each without its own part in `counts` if they are given.
    fn of_rows(&self, problem: &Problem, rows: &[u32], counts: Option<&Counts>) -> Result<Vec<f32>, Interrupted> {
        let mut likelihoods = vec![0.0; problem.classes * rows.len()];
        for (index, block) in rows.chunks(BLOCK_ROWS).enumerate() {
            problem.stop.check()?;
            let left_out = counts.map(|counts| LeftOut {
                counts,
                labels: problem.labels_of(block),
                weights: problem.weights_of(block),
            });
            let out = &mut likelihoods[index * BLOCK_ROWS..];
            write_likelihoods(self, problem.frame.matrix(block).view(), left_out.as_ref(), out, rows.len());
        }
        Ok(likelihoods)
    }
}

/// Training rows, each to be scored as if it had not been counted.
struct LeftOut<'a> {
    counts: &'a Counts,
    labels: Vec<u32>,
    weights: Vec<f32>,
}

impl LeftOut<'_> {
    /// How much the categories' log likelihood for a row's own class falls without it.
    fn level_correction(&self, at: usize, row: &[f32]) -> f32 {
        let class = self.labels[at] as usize;
        let corrections = self.counts.tables.iter().zip(&self.counts.shares).map(|(table, shares)| {
            let slot = table.slot(row[table.feature]);
            let own_part =
                if slot == 0 { 0.0 } else { self.weights[at] / (shares[class] * table.cells[(slot, class)]) };
            (1.0 - own_part).max(1e-6).ln()
        });
        corrections.sum()
    }
}

vectorised! {
    /// `values` are in the order of `strata`.
    fn count_number(counts: &mut Counts, feature: usize, values: &[f32], strata: &Strata) {
        let (centre, scale) = centre_and_scale(values);
        (counts.centres[feature], counts.scales[feature]) = (centre, scale);
        let scaled: Vec<f32> = values.iter().map(|&value| standardise(value, centre, scale)).collect();
        for (class, moments) in counts.moments.iter_mut().enumerate() {
            let (values, scaled, weights) = (&values[strata.span(class)], &scaled[strata.span(class)], &strata.weights[strata.span(class)]);
            moments.weights[feature] += sum_pairs(values, weights, |value, weight| if value.is_nan() { 0.0 } else { weight });
            moments.sums[feature] += sum_pairs(scaled, weights, |value, weight| weight * value);
            moments.squares[feature] += sum_pairs(scaled, weights, |value, weight| weight * value * value);
        }
    }

    /// Sets the Gaussians from the moments, less a row of these standardised `values` and this weight.
    fn estimate(gaussians: &mut Gaussians, moments: &Moments, values: &[f32], weight: f32, smoothing: f32) {
        let count = values.len();
        let (weights, sums, squares) = (&moments.weights[..count], &moments.sums[..count], &moments.squares[..count]);
        let (means, precisions, ln_variances) =
            (&mut gaussians.means[..count], &mut gaussians.precisions[..count], &mut gaussians.ln_variances[..count]);
        for at in 0..count {
            let inverse = (weights[at] - weight).max(1.0).recip();
            let mean = (sums[at] - weight * values[at]) * inverse;
            let variance = ((squares[at] - weight * values[at] * values[at]) * inverse - mean * mean).max(0.0) + smoothing;
            (means[at], precisions[at], ln_variances[at]) = (mean, variance.recip(), ln(variance));
        }
    }

    /// Writes the log of prior × likelihood for each class and row. Classes start `stride` apart.
    fn write_likelihoods(densities: &Densities, rows: ArrayView2<f32>, left_out: Option<&LeftOut>, out: &mut [f32], stride: usize) {
        let features = rows.ncols();
        let [mut values, mut present, mut terms] = std::array::from_fn(|_| vec![0.0; features]);
        let mut without_row = left_out.map(|left_out| (left_out, Gaussians::new(features, 0.0)));
        for (at, row) in rows.to_slice().expect("standard layout").chunks_exact(features).enumerate() {
            let scalers = densities.centres.iter().zip(&densities.scales);
            for (((value, present), &raw), (&centre, &scale)) in values.iter_mut().zip(&mut present).zip(row).zip(scalers) {
                (*value, *present) = (standardise(raw, centre, scale), f32::from(!raw.is_nan() & (scale > 0.0)));
            }
            for (class, gaussians) in densities.classes.iter().enumerate() {
                out[class * stride + at] = gaussians.ln_prior + match &mut without_row {
                    Some((left_out, own)) if left_out.labels[at] as usize == class => {
                        estimate(own, &left_out.counts.moments[class], &values, left_out.weights[at], left_out.counts.variance_smoothing);
                        own.likelihood(&values, &present, &mut terms) + left_out.level_correction(at, row)
                    }
                    _ => gaussians.likelihood(&values, &present, &mut terms),
                };
            }
            for table in &densities.tables {
                let slot = table.slot(row[table.feature]);
                for class in 0..densities.classes.len() {
                    out[class * stride + at] += table.cells[(slot, class)];
                }
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NaiveBayesModel {
    densities: Densities,
    tempering: Tempering,
}

impl NaiveBayesModel {
    fn likelihoods(&self, rows: ArrayView2<f32>) -> Vec<f32> {
        let mut likelihoods = vec![0.0; self.densities.classes.len() * rows.nrows()];
        write_likelihoods(&self.densities, rows, None, &mut likelihoods, rows.nrows());
        likelihoods
    }
}

impl Predictor for NaiveBayesModel {
    fn score(&self, rows: BlockView) -> Probabilities {
        self.tempering.probabilities(self.likelihoods(rows.matrix().view()))
    }

    fn row_cost(&self) -> f64 {
        let Densities { centres, classes, tables, .. } = &self.densities;
        250.0 + (4 + classes.len()) as f64 * (0.7 * centres.len() as f64 + 1.5 * tables.len() as f64)
    }

    fn check(&self, features: &[FeatureKind], classes: usize) -> Result<(), Damaged> {
        let Densities { centres, scales, classes: gaussians, tables } = &self.densities;
        let lists = gaussians.iter().flat_map(|class| [&class.means, &class.precisions, &class.ln_variances]);
        let is_whole = lists.chain([centres, scales]).all(|list| list.len() == features.len());
        Damaged::unless(is_whole && !features.is_empty() && gaussians.len() == classes, "Gaussians and features")?;
        let is_sound = |table: &Table| {
            table.feature < features.len()
                && table.slots.is_sound()
                && table.cells.dim() == (table.slots.count() + 1, classes)
        };
        Damaged::unless(tables.iter().all(is_sound), "tables and levels")?;
        self.tempering.check(classes)
    }

    fn bytes(&self) -> usize {
        let Densities { centres, classes, tables, .. } = &self.densities;
        let table_cells =
            tables.iter().map(|table| table.slots.bytes() / size_of::<f32>() + table.cells.len()).sum::<usize>();
        size_of::<f32>() * (centres.len() * (2 + 3 * classes.len()) + table_cells)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;
    use smartcore::linalg::basic::matrix::DenseMatrix;
    use smartcore::naive_bayes::gaussian::GaussianNB;

    use super::*;
    use crate::features::Feature;
    use crate::learners::testing::Sample;

    #[test]
    fn the_likeliest_class_is_the_one_that_smartcore_finds() {
        let sample = Sample::blobs(3000, 5, 3);
        let model = NaiveBayes { variance_smoothing: 0.0, ..NaiveBayes::default() }.fit(&sample.problem()).unwrap();
        let matrix = |rows: &[u32]| {
            DenseMatrix::new(rows.len(), 5, sample.frame.matrix(rows).into_iter().collect(), false).unwrap()
        };
        let rival =
            GaussianNB::fit(&matrix(&sample.train), &sample.problem().labels_of(&sample.train), Default::default())
                .unwrap();
        let found = model.likelihoods(sample.frame.matrix(&sample.test).view());
        let chosen: Vec<u32> = rival.predict(&matrix(&sample.test)).unwrap();
        let agrees = |&(row, &class): &(usize, &u32)| {
            (0..3).all(|other| found[other * 1000 + row] <= found[class as usize * 1000 + row])
        };
        assert!(chosen.iter().enumerate().filter(agrees).count() >= 997);
    }

    #[test]
    fn a_level_gives_its_smoothed_odds_and_gaps_give_the_prior_odds() {
        let levels =
            Feature::new(FeatureKind::Categorical { levels: 3 }, vec![0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
        let numbers = Feature::new(FeatureKind::Numeric, (0..9).map(|row| row as f32).collect());
        let sample = Sample::new(vec![levels, numbers], vec![0, 0, 1, 0, 0, 1, 0, 0, 0], 2);
        let sample = Sample { weights: vec![1.0, 1.0, 3.0, 2.0, 2.0, 1.0, 1.0, 1.0, 1.0], ..sample };
        let model = NaiveBayes { level_smoothing: 5.0, ..NaiveBayes::default() }.fit(&sample.problem()).unwrap();
        let found = model.likelihoods(array![[0.0, f32::NAN], [2.0, f32::NAN], [f32::NAN, f32::NAN]].view());
        for (row, odds) in [(3.0 + 2.0) / (2.0 + 3.0), 4.0 / 6.0, 4.0 / 6.0].into_iter().enumerate() {
            assert!(((found[3 + row] - found[row]).exp() - odds).abs() < 1e-3);
        }
    }

    #[test]
    fn a_level_for_each_row_gives_no_confidence() {
        let identifiers =
            Feature::new(FeatureKind::Categorical { levels: 600 }, (0..600).map(|row| row as f32).collect());
        let sample = Sample::new(vec![identifiers], (0..600).map(|row| row % 2).collect(), 2);
        let model = NaiveBayes::default().fit(&sample.problem()).unwrap();
        assert!(
            model.predict(sample.frame.matrix(&sample.train).view()).values().iter().all(|p| (p - 0.5).abs() < 0.02)
        );
    }
}
