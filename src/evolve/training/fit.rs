//! One gene on one fold. Whatever looks at the target happens here, on the training rows alone.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::ranking;
use super::split::Fold;
use crate::compute::{Stop, map_parts};
use crate::evolve::genes::{Draft, Gene, Subset};
use crate::evolve::task::Task;
use crate::features::{Derivation, Frame, Grouping, Inputs, Training, Wiring, folds};
use crate::learners::{FitError, Predictor, Problem};
use crate::metrics::Probabilities;
use crate::model::{BLOCK_ROWS, FoldModel};

/// A gene's inputs where they are the same in every fold, so that its fits share one frame.
pub type SharedInputs = OnceLock<(Inputs, Arc<Frame>)>;

#[derive(Clone, Copy)]
pub struct Fitter<'a> {
    pub task: &'a Task,
    pub stop: &'a Stop,
    /// How many threads one fit may use.
    pub threads: usize,
}

impl Fitter<'_> {
    pub fn fit(&self, gene: &Gene, fold: &Fold, shared: &SharedInputs) -> Result<FoldModel, FitError> {
        self.stop.check()?;
        let (truth, seed) = (&self.task.truth, fold.seed.at(gene.id.0));
        let selected = self.selected(gene, fold)?;
        let depends_on_fold = gene.derived.iter().any(Derivation::depends_on_fold);
        let parts = if depends_on_fold { fold.inner_parts(truth) } else { &[] };
        let training = Training { rows: &fold.train, labels: &truth.labels, weights: &truth.weights, parts };
        let make = || Inputs::fit(&self.task.frame, selected, &gene.derived, &training);
        let is_shared = !depends_on_fold && !matches!(gene.subset, Subset::Best(_));
        let (inputs, frame) = if is_shared { shared.get_or_init(make).clone() } else { make() };

        let (mut rows, mut weights, mut resampled_by) = (Cow::from(&fold.train), Cow::from(&truth.weights), None);
        if let Some(resample) = self.task.params.resample {
            let balanced = resample.balance(&truth.labels, &weights, &rows, truth.classes, seed.named("resample"));
            (rows, weights, resampled_by) = (balanced.rows.into(), balanced.weights.into(), Some(balanced.factors));
        }
        if let Some(count) = gene.max_rows {
            rows = folds::subsample(&truth.labels, &rows, truth.classes, count, seed.named("rows")).into();
        }
        let fitted = gene.recipe.fit(&Problem {
            frame: &frame,
            labels: &truth.labels,
            weights: &weights,
            groups: truth.groups.as_deref(),
            classes: truth.classes,
            rows: &rows,
            watch: &fold.held_out,
            seed,
            stop: self.stop,
            threads: self.threads,
        })?;
        Ok(FoldModel { inputs, fitted, resampled_by })
    }

    /// A booster has no rows to watch here, so it runs the `rounds` that the folds agreed on.
    pub fn refit(&self, gene: &Gene, all: &Fold, rounds: Option<usize>) -> Result<FoldModel, FitError> {
        let mut draft = Draft::clone(gene);
        draft.params.extend(rounds.map(|rounds| ("rounds".to_owned(), rounds.into())));
        self.fit(&draft.seal(), all, &SharedInputs::new())
    }

    fn selected(&self, gene: &Gene, fold: &Fold) -> Result<Vec<u32>, FitError> {
        Ok(match &gene.subset {
            Subset::All => (0..self.task.feature_count() as u32).collect(),
            Subset::Listed(features) => features.clone(),
            Subset::Best(count) => {
                let ranking = fold
                    .ranking
                    .get_or_init(|| ranking::rank(self.task, fold, self.stop))
                    .as_ref()
                    .map_err(Clone::clone)?;
                let mut best: Vec<u32> = ranking.iter().copied().take(*count).collect();
                best.sort_unstable();
                best
            }
        })
    }

    /// The fold's held-out rows, by the same path as a saved model's predictions.
    pub fn predict(&self, model: &FoldModel, fold: &Fold) -> Result<Probabilities, FitError> {
        let frame = &self.task.frame;
        let mut wiring = Wiring::new(frame.features().len());
        let plug = model.connect(&mut wiring);
        let groupings: Vec<_> = wiring.keys().iter().map(|key| Grouping::of(frame, key)).collect();
        let predict_block = |rows: &[u32]| {
            self.stop.check()?;
            let block = wiring.complete(frame.block(rows), |key, _, groups| {
                groups.iter_mut().zip(rows).for_each(|(group, &row)| *group = groupings[key].codes[row as usize]);
            });
            Ok(model.predict(&block, &plug))
        };
        let blocks = map_parts(self.threads, fold.held_out.chunks(BLOCK_ROWS), predict_block);
        let blocks = blocks.into_iter().collect::<Result<Vec<_>, FitError>>()?;
        let predicted = Probabilities::concatenate(&blocks, self.task.truth.classes);
        if predicted.values().iter().all(|p| p.is_finite()) {
            Ok(predicted)
        } else {
            Err(FitError::Failed("its probabilities are not numbers".to_owned()))
        }
    }
}

/// The round count with the least loss summed over the folds of a booster; None for other learners.
/// A fold that stopped sooner stays at its last loss.
pub fn common_rounds<'a>(models: impl Iterator<Item = &'a FoldModel>) -> Option<usize> {
    let curves: Vec<&[f32]> = models.map(|model| model.fitted.curve()).filter(|curve| !curve.is_empty()).collect();
    let loss = |round: usize| curves.iter().map(|curve| curve[round.min(curve.len() - 1)]).sum::<f32>();
    let longest = curves.iter().map(|curve| curve.len()).max()?;
    (0..longest).min_by(|&a, &b| loss(a).total_cmp(&loss(b))).map(|round| round + 1)
}
