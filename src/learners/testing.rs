//! Generated problems for the learners' tests, and the tests that every family must pass.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::json;

use super::{Family, FitError, Fitted, Hyperparameters, Predictor, Problem, Recipe};
use crate::compute::{Generator, Seed, Stop};
use crate::features::{Feature, FeatureKind, Frame};

/// Owns what a [`Problem`] borrows. The first two thirds of the rows train; the rest test.
pub struct Sample {
    pub frame: Frame,
    pub labels: Vec<u32>,
    pub weights: Vec<f32>,
    pub classes: usize,
    pub train: Vec<u32>,
    pub test: Vec<u32>,
    pub stop: Stop,
}

impl Sample {
    pub fn new(features: Vec<Feature>, labels: Vec<u32>, classes: usize) -> Self {
        let rows = labels.len();
        let cut = (rows * 2 / 3) as u32;
        Self {
            frame: Frame::new(rows, features.into_iter().map(Arc::new).collect()),
            labels,
            weights: vec![1.0; rows],
            classes,
            train: (0..cut).collect(),
            test: (cut..rows as u32).collect(),
            stop: Stop::default(),
        }
    }

    /// Overlapping Gaussian classes in `width` numeric features.
    pub fn blobs(rows: usize, width: usize, classes: usize) -> Self {
        let (features, labels) = Self::blob_parts(rows, width, classes);
        Self::new(features, labels, classes)
    }

    /// Blobs with gaps, a telling category, a category of many levels, a constant, an empty
    /// column and a huge value.
    pub fn awkward(rows: usize, classes: usize) -> Self {
        let (mut features, labels) = Self::blob_parts(rows, 4, classes);
        let mut random = Seed(2).generator();
        let mut column = |kind, value: &dyn Fn(u32, f32) -> f32| {
            let values = labels
                .iter()
                .map(|&label| if random.random_bool(0.1) { f32::NAN } else { value(label, random.random()) });
            Feature::new(kind, values.collect())
        };
        features.extend([
            column(FeatureKind::Numeric, &|label, noise| label as f32 + 3.0 * noise),
            column(FeatureKind::Categorical { levels: classes as u32 + 2 }, &|label, noise| {
                label as f32 + (3.0 * noise).floor()
            }),
            column(FeatureKind::Categorical { levels: 400 }, &|_, noise| (400.0 * noise).floor()),
            column(FeatureKind::Numeric, &|_, noise| if noise < 0.01 { f32::INFINITY } else { noise }),
            column(FeatureKind::Numeric, &|_, _| f32::NAN),
            Feature::new(FeatureKind::Numeric, vec![7.0; rows]),
        ]);
        Self::new(features, labels, classes)
    }

    fn blob_parts(rows: usize, width: usize, classes: usize) -> (Vec<Feature>, Vec<u32>) {
        let mut random = Seed(1).generator();
        let labels: Vec<u32> = (0..rows).map(|_| random.random_range(0..classes as u32)).collect();
        let features = (0..width).map(|column| {
            let centre = |label: u32| if column % classes == label as usize { 1.5 } else { 0.0 };
            Feature::new(
                FeatureKind::Numeric,
                labels.iter().map(|&label| centre(label) + random.sample::<f32, _>(StandardNormal)).collect(),
            )
        });
        (features.collect(), labels)
    }

    pub fn problem(&self) -> Problem<'_> {
        Problem {
            frame: &self.frame,
            labels: &self.labels,
            weights: &self.weights,
            groups: None,
            classes: self.classes,
            rows: &self.train,
            watch: &[],
            seed: Seed(3),
            stop: &self.stop,
            threads: 1,
        }
    }

    pub fn test_accuracy(&self, model: &impl Predictor) -> f32 {
        let predicted = model.predict(self.frame.matrix(&self.test).view());
        let is_hit = |&(at, &row): &(usize, &u32)| {
            predicted.row(at).all(|p| p <= predicted.get(at, self.labels[row as usize] as usize))
        };
        self.test.iter().enumerate().filter(is_hit).count() as f32 / self.test.len() as f32
    }
}

fn defaults() -> impl Iterator<Item = Recipe> {
    Family::ALL.iter().map(|&family| Recipe::new(family, &Hyperparameters::new()).unwrap())
}

/// The defaults, then a few points of each family's space.
fn recipes(sample: &Sample) -> Vec<Recipe> {
    let mut random = Seed(4).generator();
    let drawn = Family::ALL.iter().flat_map(|&family| [family; 4]).map(|family| {
        let space = family.space(&sample.problem().shape());
        let params = space.iter().map(|dimension| (dimension.name.to_owned(), dimension.at(random.random()))).collect();
        Recipe::new(family, &params).unwrap()
    });
    defaults().chain(drawn).collect()
}

fn assert_sound(recipe: &Recipe, model: &Fitted, sample: &Sample) {
    model.check(&sample.frame.kinds(), sample.classes).unwrap();
    let predicted = model.predict(sample.frame.matrix(&sample.test).view());
    for row in 0..sample.test.len() {
        assert!(predicted.row(row).all(|p| (0.0..=1.0001).contains(&p)), "{recipe:?}");
        assert!((predicted.row(row).sum::<f32>() - 1.0).abs() < 1e-4, "{recipe:?}");
    }
}

#[test]
fn every_family_learns_from_awkward_columns() {
    for classes in [2, 3] {
        let sample = Sample::awkward(600, classes);
        for recipe in defaults() {
            let accuracy = sample.test_accuracy(&recipe.fit(&sample.problem()).unwrap());
            assert!(accuracy > 0.7, "{accuracy} from {recipe:?}");
        }
    }
}

#[test]
fn a_model_is_the_same_on_any_threads_after_saving_and_row_by_row() {
    for classes in [2, 3] {
        let sample = Sample::awkward(240, classes);
        let rows = sample.frame.matrix(&sample.test);
        for recipe in recipes(&sample) {
            let problem = Problem { watch: &sample.test, ..sample.problem() };
            let model = recipe.fit(&problem).unwrap();
            assert_sound(&recipe, &model, &sample);
            let expected = model.predict(rows.view());
            let saved = rmp_serde::to_vec_named(&recipe.fit(&Problem { threads: 2, ..problem }).unwrap()).unwrap();
            assert!(rmp_serde::from_slice::<Fitted>(&saved).unwrap().predict(rows.view()) == expected, "{recipe:?}");
            let alone = model.predict(sample.frame.matrix(&sample.test[5..6]).view());
            assert!(alone.row(0).eq(expected.row(5)), "{recipe:?}");
        }
    }
}

#[test]
fn compiling_changes_no_probability_of_a_few_rows_or_of_many() {
    for classes in [2, 3] {
        let sample = Sample::awkward(240, classes);
        for recipe in recipes(&sample) {
            let model = recipe.fit(&sample.problem()).unwrap();
            let by_size = || {
                let blocks = [1, 3, 70].into_iter().flat_map(|size| sample.test.chunks(size).take(12));
                blocks.map(|rows| model.predict(sample.frame.matrix(rows).view())).collect::<Vec<_>>()
            };
            let before = by_size();
            model.compile();
            assert!(by_size() == before, "{recipe:?}");
        }
    }
}

#[test]
fn a_few_rows_or_an_absent_class_still_give_probabilities() {
    for (rows, classes) in [(1, 2), (3, 2), (2, 3), (40, 4)] {
        let mut sample = Sample::awkward(60, classes);
        sample.train.truncate(rows);
        sample.labels.iter_mut().for_each(|label| *label = (*label).min(2));
        for recipe in recipes(&sample) {
            assert_sound(&recipe, &recipe.fit(&sample.problem()).unwrap(), &sample);
        }
    }
}

#[test]
fn light_rows_with_wrong_labels_do_little_harm() {
    let mut sample = Sample::blobs(900, 4, 2);
    for row in (0..600).filter(|row| row % 5 < 3) {
        (sample.labels[row], sample.weights[row]) = (1 - sample.labels[row], 0.001);
    }
    for recipe in defaults() {
        let accuracy = sample.test_accuracy(&recipe.fit(&sample.problem()).unwrap());
        assert!(accuracy > 0.7, "{accuracy} from {recipe:?}");
    }
}

#[test]
fn a_stop_interrupts_every_family() {
    let sample = Sample::blobs(300, 4, 2);
    sample.stop.request();
    for recipe in defaults() {
        assert!(matches!(recipe.fit(&sample.problem()), Err(FitError::Interrupted(_))), "{recipe:?}");
    }
}

#[test]
fn weights_set_the_class_shares_where_the_features_tell_nothing() {
    let mut sample = Sample::blobs(2400, 2, 2);
    sample.labels.rotate_left(1);
    sample.weights = sample.labels.iter().map(|&label| [0.5, 1.5][label as usize]).collect();
    for recipe in defaults() {
        let predicted = recipe.fit(&sample.problem()).unwrap().predict(sample.frame.matrix(&sample.test).view());
        let mean = predicted.class(1).iter().sum::<f32>() / sample.test.len() as f32;
        assert!((mean - 0.75).abs() < 0.06, "{mean} from {recipe:?}");
    }
}

/// Patients with a random label and `visits` identical rows each, and the patient of each row.
fn patients(count: usize, visits: usize, numbers: usize) -> (Sample, Vec<u32>) {
    let mut random = Seed(5).generator();
    let groups: Vec<u32> = (0..count * visits).map(|row| (row / visits) as u32).collect();
    let mut column = |draw: &dyn Fn(&mut Generator) -> f32| {
        let values: Vec<f32> = (0..count).map(|_| draw(&mut random)).collect();
        groups.iter().map(|&group| values[group as usize]).collect::<Vec<_>>()
    };
    let labels = column(&|random| random.random()).iter().map(|&draw| u32::from(draw < 0.5)).collect();
    let number = |_| Feature::new(FeatureKind::Numeric, column(&|random| random.sample(StandardNormal)));
    (Sample::new((0..numbers).map(number).collect(), labels, 2), groups)
}

/// How far the probabilities for these rows are from a half, on average.
fn confidence(recipe: &Recipe, problem: &Problem, rows: &[u32]) -> f32 {
    let predicted = recipe.fit(problem).unwrap().predict(problem.frame.matrix(rows).view());
    predicted.class(1).iter().map(|p| (p - 0.5).abs()).sum::<f32>() / rows.len() as f32
}

#[test]
fn twins_do_not_vouch_for_each_other_in_a_calibration() {
    let (few, many) = (patients(75, 5, 40), patients(96, 100, 40));
    let cases = [
        (&few, Family::RandomForest, json!({})),
        (&few, Family::ExtraTrees, json!({})),
        (&few, Family::Perceptron, json!({})),
        (&few, Family::Mlp, json!({"early_stopping": true})),
        (&few, Family::Svm, json!({})),
        (&many, Family::Svm, json!({"landmarks": 128})),
        (&few, Family::Knn, json!({"neighbours": 5, "relevance": 0})),
        (&few, Family::NaiveBayes, json!({})),
        (&few, Family::Qda, json!({})),
    ];
    let outcomes = cases.map(|((sample, groups), family, params)| {
        let recipe = Recipe::from_json(family, params);
        let [fooled, grouped] = [None, Some(&groups[..])]
            .map(|groups| confidence(&recipe, &Problem { groups, ..sample.problem() }, &sample.test));
        (family, grouped, fooled)
    });
    assert!(outcomes.iter().all(|&(_, grouped, fooled)| grouped < 0.15 && fooled > grouped + 0.1), "{outcomes:?}");
}

#[test]
fn twins_do_not_show_each_other_their_label_in_a_target_statistic() {
    let (sample, groups) = patients(75, 5, 0);
    let names =
        Feature::new(FeatureKind::Categorical { levels: 75 }, groups.iter().map(|&group| group as f32).collect());
    let (sample, recipe) =
        (Sample::new(vec![names], sample.labels, 2), Recipe::from_json(Family::ObliviousGbdt, json!({})));
    let [fooled, grouped] = [None, Some(&groups[..])]
        .map(|groups| confidence(&recipe, &Problem { groups, ..sample.problem() }, &sample.train));
    assert!(grouped < 0.15 && fooled > 0.4, "{grouped} with groups and {fooled} without");
}

#[test]
fn one_or_two_groups_still_give_probabilities() {
    let sample = Sample::awkward(90, 3);
    for count in [1, 2] {
        let groups: Vec<u32> = (0..90).map(|row| row % count).collect();
        for recipe in defaults() {
            assert_sound(
                &recipe,
                &recipe.fit(&Problem { groups: Some(&groups), ..sample.problem() }).unwrap(),
                &sample,
            );
        }
    }
}
