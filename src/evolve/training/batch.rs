//! Runs the fits of a batch of genes on the training pool. Earlier genes go first, so that a
//! deadline finds whole learners rather than parts of many. The order of finishing changes nothing.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::fit::{Fitter, SharedInputs, common_rounds};
use super::{Archive, Entry, Models, Race, Split};
use crate::compute::{Schedule, Stop, TrainingPool, map_parts};
use crate::evolve::genes::Gene;
use crate::evolve::latency::{self, UNLIMITED};
use crate::evolve::task::Task;
use crate::learners::{FitError, Predictor};
use crate::metrics::Probabilities;
use crate::model::FoldModel;

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Trained,
    /// It lost its race.
    Dropped,
    /// Its price is more than the room.
    TooSlow,
    Failed(String),
    Interrupted,
}

#[derive(Debug)]
pub struct Report {
    pub gene: Arc<Gene>,
    pub ending: Ending,
    /// Summed over the threads.
    pub seconds: f64,
    /// The share of the split's folds that it was fitted on.
    pub fold_share: f64,
    /// For a booster, the rounds that an average fold ran; otherwise 0.
    pub rounds_run: f64,
    /// For a booster that was fitted on every fold, the rounds that it keeps.
    pub rounds_kept: Option<usize>,
    /// Of one that is trained or too slow.
    pub price: Option<Duration>,
}

/// What a batch's learners must pass to be kept.
#[derive(Clone, Copy)]
struct Hurdles<'a> {
    race: Option<&'a Race>,
    highest_price: Duration,
}

/// Trains `genes`, which are distinct and untried, and files each in the archive or rejects it.
pub fn train(
    genes: &[Arc<Gene>],
    task: &Task,
    archive: &mut Archive,
    race: Option<&Race>,
    pool: &TrainingPool,
    stop: &Stop,
    generation: u32,
) -> Vec<Report> {
    let jobs = run(genes, task, &archive.split, Hurdles { race, highest_price: task.room }, archive.room(), pool, stop);
    let file = |job: Job| {
        match (job.entry, &job.report.ending) {
            (Some(entry), _) => archive.insert(entry, generation),
            (None, Ending::Interrupted) => {}
            (None, _) => archive.reject(&job.report.gene),
        }
        super::tally::add(&job.report);
        job.report
    };
    jobs.into_iter().map(file).collect()
}

/// Trains one gene that is not to be filed.
pub fn train_apart(gene: &Arc<Gene>, task: &Task, split: &Split, pool: &TrainingPool, stop: &Stop) -> Option<Entry> {
    let hurdles = Hurdles { race: None, highest_price: UNLIMITED };
    run(std::slice::from_ref(gene), task, split, hurdles, usize::MAX, pool, stop).pop()?.entry
}

fn run(
    genes: &[Arc<Gene>],
    task: &Task,
    split: &Split,
    hurdles: Hurdles,
    room: usize,
    pool: &TrainingPool,
    stop: &Stop,
) -> Vec<Job> {
    let fitter = Fitter { task, stop, threads: split.threads_per_fit(pool.threads()) };
    let mut batch = Batch::new(genes, split, hurdles, room);
    pool.drive(&mut batch, fitter.threads, |(job, step)| {
        let started = stop.now();
        let run = AssertUnwindSafe(|| step.run(&fitter, &genes[job], split));
        let result = catch_unwind(run)
            .unwrap_or_else(|_| Err(FitError::Failed("it hit a fault in Menagerie and was stopped".to_owned())));
        (job, result, stop.seconds_since(started) * fitter.threads as f64)
    });
    batch.jobs
}

/// The entry that `train` made of a gene, on the current rayon pool.
pub(super) fn train_again(gene: &Arc<Gene>, task: &Task, split: &Split, stop: &Stop) -> Result<Entry, FitError> {
    let (threads, shared) = (rayon::current_num_threads(), SharedInputs::default());
    let fitter = Fitter { task, stop, threads: split.threads_per_fit(threads) };
    let fit = |fold| Ok(FoldFit { model: fitter.fit(gene, fold, &shared)?, predictions: None });
    let fits = map_parts(threads, split.folds.iter(), fit).into_iter().collect::<Result<_, FitError>>()?;
    conclude(fits, &fitter, gene, split)
}

struct FoldFit {
    model: FoldModel,
    /// A booster's are left until its round count is known, unless a race needs them sooner.
    predictions: Option<Probabilities>,
}

enum Step {
    Fit { fold: usize, shared: Arc<SharedInputs>, is_raced: bool },
    Conclude(Vec<FoldFit>),
}

enum Done {
    Fit(usize, FoldFit),
    Concluded(Entry),
}

impl Step {
    fn run(self, fitter: &Fitter, gene: &Arc<Gene>, split: &Split) -> Result<Done, FitError> {
        match self {
            Self::Fit { fold: index, shared, is_raced } => {
                let fold = &split.folds[index];
                let model = fitter.fit(gene, fold, &shared)?;
                let predictions = match common_rounds(std::iter::once(&model)) {
                    None => Some(fitter.predict(&model, fold)?),
                    Some(rounds) if is_raced => {
                        let mut best = model.clone();
                        best.fitted.truncate(rounds);
                        Some(fitter.predict(&best, fold)?)
                    }
                    Some(_) => None,
                };
                Ok(Done::Fit(index, FoldFit { model, predictions }))
            }
            Self::Conclude(fits) => conclude(fits, fitter, gene, split).map(Done::Concluded),
        }
    }
}

fn conclude(fits: Vec<FoldFit>, fitter: &Fitter, gene: &Arc<Gene>, split: &Split) -> Result<Entry, FitError> {
    let rounds = common_rounds(fits.iter().map(|fit| &fit.model)).map(|best| match fitter.task.room {
        UNLIMITED => best,
        room if split.refit.is_none() && split.repeats == 1 => latency::rounds_within(&fits[0].model, best, room),
        // Other models than the first fold's serve too, and may be a little larger.
        room => latency::rounds_within(&fits[0].model, best, room.mul_f64(0.9) / split.fewest_models() as u32),
    });
    let (mut models, mut by_fold) = (Vec::new(), Vec::new());
    for (FoldFit { mut model, predictions }, fold) in fits.into_iter().zip(&split.folds) {
        rounds.inspect(|&rounds| model.fitted.truncate(rounds));
        by_fold.push(predictions.filter(|_| rounds.is_none()).map_or_else(|| fitter.predict(&model, fold), Ok)?);
        models.push(model);
    }
    let refit = split.refit.as_ref().map(|all| fitter.refit(gene, all, rounds)).transpose()?;
    let models = Models { folds: models.into(), refit: refit.map(|model| [model].into()) };
    let mut entry = Entry::new(gene.clone(), models, &by_fold, split, fitter.task.params.metric);
    entry.rounds = rounds;
    Ok(entry)
}

struct Job {
    report: Report,
    /// None once no more fits are to start.
    shared: Option<Arc<SharedInputs>>,
    fits: Vec<Option<FoldFit>>,
    /// How many folds have been released to run.
    released: usize,
    entry: Option<Entry>,
}

struct Batch<'a> {
    jobs: Vec<Job>,
    /// (job, fold), where the fold after the last stands for the conclusion.
    ready: BTreeSet<(usize, usize)>,
    split: &'a Split,
    hurdles: Hurdles<'a>,
    /// The bytes of further models that the archive can hold.
    room: usize,
}

impl<'a> Batch<'a> {
    fn new(genes: &[Arc<Gene>], split: &'a Split, hurdles: Hurdles<'a>, room: usize) -> Self {
        let job = |gene: &Arc<Gene>| Job {
            report: Report {
                gene: gene.clone(),
                ending: Ending::Interrupted,
                seconds: 0.0,
                fold_share: 0.0,
                rounds_run: 0.0,
                rounds_kept: None,
                price: None,
            },
            shared: Some(Arc::default()),
            fits: split.folds.iter().map(|_| None).collect(),
            released: 0,
            entry: None,
        };
        let mut batch = Self { jobs: genes.iter().map(job).collect(), ready: BTreeSet::new(), split, hurdles, room };
        (0..genes.len()).for_each(|job| batch.advance(job));
        batch
    }

    /// Once a job's released folds are all done: concludes it, drops it, or releases more.
    fn advance(&mut self, index: usize) {
        let (job, folds) = (&mut self.jobs[index], self.split.folds.len());
        let done: Vec<&FoldFit> = job.fits.iter().flatten().collect();
        if done.len() < job.released {
            return;
        }
        job.report.fold_share = done.len() as f64 / folds as f64;
        job.report.rounds_run =
            done.iter().map(|fit| fit.model.fitted.curve().len() as f64).sum::<f64>() / done.len().max(1) as f64;
        if done.len() == folds {
            self.ready.insert((index, folds));
            return;
        }
        // A booster is cut to size later. Any other learner shows on its first fold whether it can fit.
        let (Hurdles { race, highest_price }, models) = (self.hurdles, self.split.fewest_models());
        let whole = done.first().filter(|fit| highest_price < UNLIMITED && fit.model.fitted.curve().is_empty());
        if let Some(price) = whole
            .map(|fit| FoldModel::joint_row_cost(repeat_n(&fit.model, models)))
            .filter(|&price| price > highest_price)
        {
            job.report.price = Some(price);
            return self.end(index, Ending::TooSlow);
        }
        let predictions: Vec<_> = done.iter().filter_map(|fit| fit.predictions.as_ref()).collect();
        if race.is_some_and(|race| !race.continues(self.split, &predictions)) {
            return self.end(index, Ending::Dropped);
        }
        let until = match race {
            Some(_) => Race::next_verdict(folds, job.released),
            None if highest_price < UNLIMITED && job.released == 0 => 1,
            None => folds,
        };
        self.ready.extend((job.released..until).map(|fold| (index, fold)));
        job.released = until;
    }

    fn end(&mut self, index: usize, ending: Ending) {
        let job = &mut self.jobs[index];
        (job.report.ending, job.shared, job.fits) = (ending, None, Vec::new());
        self.ready.retain(|&(job, _)| job != index);
    }
}

impl Schedule for Batch<'_> {
    type Task = (usize, Step);
    type Outcome = (usize, Result<Done, FitError>, f64);

    fn next(&mut self) -> Option<Self::Task> {
        let (index, fold) = self.ready.pop_first()?;
        let (job, folds) = (&mut self.jobs[index], self.split.folds.len());
        let step = match job.shared.clone().filter(|_| fold < folds) {
            Some(shared) => Step::Fit { fold, shared, is_raced: job.released < folds },
            None => Step::Conclude(job.fits.drain(..).flatten().collect()),
        };
        Some((index, step))
    }

    fn record(&mut self, (index, result, seconds): Self::Outcome) {
        let job = &mut self.jobs[index];
        job.report.seconds += seconds;
        if job.shared.is_none() {
            return;
        }
        match result {
            Ok(Done::Fit(fold, fit)) => {
                job.fits[fold] = Some(fit);
                self.advance(index);
            }
            Ok(Done::Concluded(mut entry)) => {
                (job.report.price, job.report.rounds_kept) = (Some(entry.price), entry.rounds);
                if entry.price > self.hurdles.highest_price {
                    return self.end(index, Ending::TooSlow);
                }
                entry.seconds = job.report.seconds;
                entry.fit_into(&mut self.room);
                job.entry = Some(entry);
                self.end(index, Ending::Trained);
            }
            Err(FitError::Failed(reason)) => self.end(index, Ending::Failed(reason)),
            Err(FitError::Interrupted(_)) => {
                self.end(index, Ending::Interrupted);
                self.ready.retain(|&(_, fold)| fold == self.split.folds.len());
            }
        }
    }
}
