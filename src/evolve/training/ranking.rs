//! Ranks the features on one fold's training rows, for genes that take the best few.

use rand::seq::SliceRandom;

use super::split::Fold;
use crate::compute::Stop;
use crate::evolve::settings::FeatureSelection;
use crate::evolve::task::Task;
use crate::features::{folds, relevance};
use crate::learners::{Family, FitError, Predictor, Problem, Recipe};
use crate::metrics::Metric;

/// A ranking settles long before this many rows.
const MOST_ROWS: usize = 10_000;

pub fn rank(task: &Task, fold: &Fold, stop: &Stop) -> Result<Vec<u32>, FitError> {
    let (labels, classes) = (&task.truth.labels, task.truth.classes);
    let rows = folds::subsample(labels, &fold.train, classes, MOST_ROWS, fold.seed.named("ranking"));
    let scores = match task.params.feature_selection {
        FeatureSelection::MarkovBlanket => {
            return Ok(relevance::markov_blanket(&task.frame, labels, classes, &rows, stop)?);
        }
        FeatureSelection::Importance if rows.len() >= 8 => importance(task, fold, &rows, stop)?,
        _ => task.frame.features().iter().map(|feature| relevance::anova_f(feature, labels, classes, &rows)).collect(),
    };
    Ok(relevance::ranked(&scores))
}

/// How much worse a forest predicts rows that it did not see once a feature is shuffled among them.
fn importance(task: &Task, fold: &Fold, rows: &[u32], stop: &Stop) -> Result<Vec<f64>, FitError> {
    let (truth, seed) = (&task.truth, fold.seed.named("importance"));
    let (held_out, train) =
        folds::take_part(rows, &folds::deal(&truth.labels, truth.groups.as_deref(), rows, 4, seed), 0);
    if held_out.is_empty() || train.is_empty() {
        return Ok(vec![0.0; task.feature_count()]);
    }
    let forest = Recipe::from_json(Family::RandomForest, serde_json::json!({"trees": 40})).fit(&Problem {
        frame: &task.frame,
        labels: &truth.labels,
        weights: &truth.weights,
        groups: truth.groups.as_deref(),
        classes: truth.classes,
        rows: &train,
        watch: &[],
        seed,
        stop,
        threads: 1,
    })?;
    let (mut matrix, truth, mut random) = (task.frame.matrix(&held_out), truth.select(&held_out), seed.generator());
    let loss_without = |feature| {
        stop.check()?;
        let original = matrix.column(feature).to_owned();
        let mut shuffled = original.to_vec();
        shuffled.shuffle(&mut random);
        matrix.column_mut(feature).assign(&ndarray::Array1::from(shuffled));
        let loss = Metric::Brier.score(&truth, &forest.predict(matrix.view()));
        matrix.column_mut(feature).assign(&original);
        Ok(loss)
    };
    (0..task.feature_count()).map(loss_without).collect()
}
