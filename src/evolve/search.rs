//! The evolutionary loop: breed, train what is new, score, record. One call is one generation.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::breeding::Breeder;
use super::choice::Choice;
use super::front::Front;
use super::genes::{Gene, GeneId, Guide};
use super::genome::{Genome, Individual};
use super::history::{self, Champion, Generation, Trial};
use super::lab::{Lab, Tally};
use super::operators::selection;
use super::records::{Records, Scored};
use super::settings::Resplit;
use super::task::Task;
use super::training::{Race, Split};
use super::winner::Verdict;
use super::{Params, SettingsError, estimate, founders, local_search, timing, winner};
use crate::compute::{Generator, Stop, TrainingPool};
use crate::data::{DataError, Labelled, Limits, ReadOptions, Source};

use crate::metrics::{Metric, Probabilities, Truth};
use crate::model::{HeldOut, Model, Weighting};

/// Greedy selection looks at every learner in the archive, so it keeps only this many.
pub(super) const GREEDY_POOL: usize = 72;
/// Of a random first population, this many learners are kept to the end.
const MOST_FOUNDERS: usize = 16;

#[derive(Clone, Debug)]
pub struct Run {
    pub pool: TrainingPool,
    /// A request on it ends the search, with the best so far still to be had.
    pub stop: Stop,
    /// When the time limit began to count.
    pub started: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Generations,
    Patience,
    TimeLimit,
    /// A user asked for the best so far.
    Finished,
}

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error("no learner could be fitted; the last was {0}")]
    NoLearner(String),
    #[error("the winner could not be fitted: {0}")]
    Combiner(#[from] crate::learners::FitError),
}

#[derive(Debug)]
pub struct Outcome {
    pub model: Model,
    /// The predictions that the model's evaluation scored.
    pub held_out: HeldOut,
    pub front: Front,
    pub stop_reason: StopReason,
    pub notes: Vec<String>,
    /// Best first.
    pub hall_of_fame: Vec<Champion>,
    pub learners: Vec<Trial>,
}

pub struct Search {
    pub(super) lab: Lab,
    pub(super) guide: Guide,
    pub(super) records: Records,
    /// The number of the next generation.
    pub(super) generation: u32,
    pub(super) population: Vec<Individual>,
    /// What selection goes by; more is better.
    pub(super) merits: Vec<f64>,
    /// The first learners, drawn before any label was seen. Greedy selection and the evaluation turn to them.
    pub(super) founders: Vec<Arc<Gene>>,
    /// Where the split changes, their mean prediction is kept instead: it is for the same rows.
    pub(super) blind: Option<Probabilities>,
    pub(super) started: Instant,
    pub(super) stop: Stop,
    /// The final between champions may run on after the generations have had to stop.
    final_stop: Stop,
}

impl Search {
    /// Call it, and every method, from a thread outside the pool.
    pub fn new(data: Labelled, params: Params, run: Run) -> Result<Self, SearchError> {
        let seconds = timing::seconds_to_search(&params, data.labels.len() * data.classes.len());
        let [deadline, final_deadline] = [0, 1].map(|at| seconds.map(|seconds| run.started + seconds[at]));
        let stop = run.stop.until(deadline);
        let task = run.pool.install(|| Task::new(data, params, &stop))?;
        let mut lab = Lab::new(task, run.pool, deadline, &stop);
        if lab.task.params.max_predict_us.is_some() {
            // A limit that nothing can meet is found out before any time is spent on it.
            lab.ensure_a_learner()?;
        }
        Ok(Self {
            lab,
            guide: Guide::default(),
            records: Records::default(),
            generation: 0,
            population: Vec::new(),
            merits: Vec::new(),
            founders: Vec::new(),
            blind: None,
            started: run.started,
            stop,
            final_stop: run.stop.until(final_deadline),
        })
    }

    /// Reads the rows that the finished model is evaluated on. Call it before the first step, so that a bad file
    /// costs no training.
    pub fn lock_test_set(&mut self, source: Source, options: &ReadOptions, limits: &Limits) -> Result<(), DataError> {
        let Lab { task, pool, .. } = &mut self.lab;
        pool.install(|| task.lock_test_set(source, options, limits))
    }

    /// What was assumed about the data, or left out.
    pub fn notes(&self) -> &[String] {
        &self.lab.task.notes
    }

    /// Runs one generation, or gives None once the search is over. Generation 0 always runs.
    pub fn step(&mut self) -> Result<Option<Generation>, SearchError> {
        if self.stop_reason().is_some() {
            return Ok(None);
        }
        let mut random = self.lab.task.seed("generation").at(self.generation.into()).generator();
        let bred = if self.generation == 0 {
            Some(self.first_population(&mut random))
        } else {
            self.next_population(&mut random)
        };
        let Some((population, tally)) = bred else { return Ok(None) };
        let population = self.viable(population)?;
        if self.generation == 0 && self.params().resplit == Resplit::Folds {
            self.blind = estimate::blind_mean(&self.lab.archive, &self.founders).filter(|_| self.params().folds > 1);
            self.founders.clear();
        }
        let summary = self.evaluate(population, &tally, &mut random);
        self.generation += u32::from(summary.is_some());
        self.keep_time_to_test();
        Ok(summary)
    }

    /// Picks the winner and makes it a model.
    pub fn finish(mut self) -> Result<Outcome, SearchError> {
        if self.population.is_empty() {
            self.step()?;
        }
        let stop_reason = self.stop_reason().unwrap_or(StopReason::Finished);
        if self.params().resplit == Resplit::Folds {
            winner::hold_final(&mut self.lab, &mut self.records, &self.final_stop, self.generation - 1);
        }
        let searched_s = self.stop.seconds_since(self.started);
        let choice = self.lab.pool.install(|| self.choose());
        let blind = self.blind.take().or_else(|| estimate::blind_mean(&self.lab.archive, &self.founders));
        let verdict = Verdict { choice, blind, portfolio: self.portfolio() };
        let (model, held_out, front) = winner::conclude(&self.lab, verdict, self.started, &self.stop)?;
        tracing::debug!(
            searched_s,
            elapsed_s = self.stop.seconds_since(self.started),
            "chose, evaluated and explained"
        );
        let hall_of_fame =
            self.records.hall.iter().map(|best| Champion::new(&best.genome, best.fitness, best.generation)).collect();
        Ok(Outcome {
            model,
            held_out,
            front,
            stop_reason,
            notes: self.lab.task.notes,
            hall_of_fame,
            learners: self.lab.trials,
        })
    }

    pub(super) fn keep_time_to_test(&mut self) {
        let deadline =
            timing::seconds_before_test(&self.lab, genomes(&self.population)).map(|span| self.started + span);
        (self.stop, self.final_stop) = (self.stop.until(deadline), self.final_stop.until(deadline));
    }

    fn choose(&self) -> Choice {
        let (params, judge) = (self.params(), self.lab.judge());
        if params.greedy && params.resplit == Resplit::Rows {
            Choice::consensus(&judge, self.portfolio(), self.lab.trials.len())
        } else {
            Choice::best_ever(&judge, &self.records.hall)
        }
    }

    fn portfolio(&self) -> &[Arc<Gene>] {
        if self.params().portfolio { &self.founders } else { &[] }
    }

    fn params(&self) -> &Params {
        &self.lab.task.params
    }

    fn stop_reason(&self) -> Option<StopReason> {
        let params = self.params();
        let reasons = [
            (params.generations.is_some_and(|last| self.generation > last), StopReason::Generations),
            (params.patience.is_some_and(|patience| self.records.stale >= patience), StopReason::Patience),
            (self.stop.is_requested(), StopReason::Finished),
            (self.stop.check().is_err(), StopReason::TimeLimit),
        ];
        reasons.into_iter().find_map(|(applies, reason)| (applies && !self.population.is_empty()).then_some(reason))
    }

    fn breeder(&self) -> Breeder<'_> {
        let Lab { task, space, budget, archive, .. } = &self.lab;
        Breeder { params: &task.params, space, budget, guide: &self.guide, archive, room: task.room }
    }

    fn first_population(&mut self, random: &mut Generator) -> (Vec<Individual>, Tally) {
        if self.params().portfolio || self.params().greedy {
            let tally = if self.params().portfolio {
                founders::train_portfolio(&mut self.lab, &self.stop, random)
            } else {
                let size = self.params().population_size;
                let genes: Vec<_> = (0..size).map(|_| self.breeder().random_gene(0.5 / size as f64, random)).collect();
                self.lab.train(genes, None, &self.stop, 0)
            };
            self.founders = tally.newcomers.iter().map(|(gene, _)| gene.clone()).collect();
            (founders::mix(&self.lab, random), tally)
        } else {
            let population = self.breeder().first_population(random);
            let tally = self.lab.train(genes_of(&population), None, &self.stop, 0);
            self.founders =
                genes_of(&population).filter(|gene| self.lab.archive.has(gene)).take(MOST_FOUNDERS).collect();
            (population, tally)
        }
    }

    /// A full population of trained learners, whatever has failed.
    fn viable(&mut self, population: Vec<Individual>) -> Result<Vec<Individual>, SearchError> {
        let fallback = Individual::of(Genome(vec![self.lab.ensure_a_learner()?; self.params().ensemble_size.min]));
        let repaired = [population, self.population.clone(), vec![fallback]]
            .into_iter()
            .map(|choice| self.breeder().repair(choice));
        Ok(repaired.into_iter().find(|population| !population.is_empty()).unwrap_or_default())
    }

    /// None if it was cut short, which leaves the last generation standing.
    fn next_population(&mut self, random: &mut Generator) -> Option<(Vec<Individual>, Tally)> {
        let population = self.breeder().next_population(&self.population, &self.merits, random);
        let tally = if self.params().resplit == Resplit::Folds {
            let split = Split::new(&self.lab.task, self.generation, self.params().repeats);
            let genes = genes_of(&population).chain(self.records.hall[0].genome.0.iter().cloned());
            self.lab.resplit(split, genes, &self.stop, self.generation)
        } else {
            let standing = || {
                self.lab
                    .archive
                    .split
                    .truth
                    .hits(&self.lab.archive.mix(&Genome::mean_shares(genomes(&self.population))))
            };
            let race = self.params().racing.then(|| Race { standing: standing() });
            self.lab.train(genes_of(&population), race.as_ref(), &self.stop, self.generation)
        };
        // Greedy selection can use the learners that were finished, whichever ensembles they were meant for.
        let is_usable = self.params().greedy && self.params().resplit != Resplit::Folds && !tally.newcomers.is_empty();
        (!tally.was_interrupted || is_usable).then_some((population, tally))
    }

    fn evaluate(
        &mut self,
        mut population: Vec<Individual>,
        tally: &Tally,
        random: &mut Generator,
    ) -> Option<Generation> {
        let split = &self.lab.archive.split;
        let redrawn = (self.params().resplit == Resplit::Rows)
            .then(|| split.halves(self.lab.task.seed("rows").at(self.generation.into())));
        let environment = redrawn.as_ref().map_or(&split.truth, |[half, _]| half);
        local_search::improve(self, &mut population, tally, environment, random);
        let scores = self.score(&population, environment);
        // With no time to score them all, only a first population or a new split must make do.
        let must_stand = self.generation == 0 || self.params().resplit == Resplit::Folds;
        if scores.len() < population.len() && !must_stand {
            return None;
        }
        population.truncate(scores.len());
        let fitnesses: Vec<f64>;
        (fitnesses, self.merits) = scores.into_iter().unzip();
        self.population = population;
        Some(self.record(&fitnesses, tally))
    }

    /// Each individual's fitness on all rows and its merit in `environment`. Fitting combiners
    /// takes time, so a stop can cut the list short after its first entry.
    fn score(&self, population: &[Individual], environment: &Truth) -> Vec<(f64, f64)> {
        let (judge, truth) = (self.lab.judge(), &self.lab.archive.split.truth);
        let is_quick = self.params().ensemble_weighting_method == Weighting::Unweighted;
        let score = |(at, Individual { genome, .. }): (usize, &Individual)| {
            (is_quick || at == 0 || self.stop.check().is_ok()).then(|| {
                let predictions = judge.predictions(genome);
                let fitness = judge.penalised(genome, &predictions, truth);
                (
                    fitness,
                    judge.merit(if std::ptr::eq(environment, truth) {
                        fitness
                    } else {
                        judge.penalised(genome, &predictions, environment)
                    }),
                )
            })
        };
        let scores: Vec<_> = self.lab.pool.install(|| population.par_iter().enumerate().map(score).collect());
        scores.into_iter().map_while(|score| score).collect()
    }

    fn record(&mut self, fitnesses: &[f64], tally: &Tally) -> Generation {
        let (judge, generation) = (self.lab.judge(), self.generation);
        let order = selection::ranking(&fitnesses.iter().map(|&fitness| judge.merit(fitness)).collect::<Vec<_>>());
        let scored =
            |&at: &usize| Scored { genome: self.population[at].genome.clone(), fitness: fitnesses[at], generation };
        self.records.update(order.iter().map(scored).collect(), &judge);
        self.guide.observe(&tally.newcomers, &Genome::mean_shares(genomes(&self.population)));

        let (best, truth) = (judge.predictions(&self.population[order[0]].genome), &judge.archive.split.truth);
        let (families, features) = history::frequencies(&self.population, judge.task, judge.archive);
        let spread = ndarray::aview1(fitnesses);
        let summary = Generation {
            generation,
            best: fitnesses[order[0]],
            mean: spread.mean().unwrap_or_default(),
            std: spread.std(0.0),
            best_ever: self.records.hall[0].fitness,
            mcc: Metric::Mcc.score(truth, &best),
            auc: Metric::Auc.score(truth, &best),
            diversity: history::diversity(&self.population),
            learners_trained: tally.newcomers.len(),
            learners_reused: tally.reused,
            families,
            features,
            champion: history::seats(&self.records.hall[0].genome),
            elapsed_s: self.stop.seconds_since(self.started),
        };
        self.tidy();
        summary
    }

    fn tidy(&mut self) {
        let ensembles = genomes(&self.population).chain(self.records.hall.iter().map(|best| &best.genome));
        let mut in_use: BTreeSet<GeneId> =
            ensembles.flat_map(Genome::id).chain(self.founders.iter().map(|gene| gene.id)).collect();
        let mut most = usize::MAX;
        if self.params().greedy {
            let leaders = self.params().learners.iter().flat_map(|&family| self.lab.archive.leaders(family, 1));
            in_use.extend(leaders.map(|gene| gene.id));
            most = GREEDY_POOL;
        }
        self.lab.archive.tidy(&in_use, self.generation, most);
    }
}

fn genomes(population: &[Individual]) -> impl Iterator<Item = &Genome> {
    population.iter().map(|individual| &individual.genome)
}

fn genes_of(population: &[Individual]) -> impl Iterator<Item = Arc<Gene>> {
    genomes(population).flat_map(|genome| genome.0.iter().cloned())
}
