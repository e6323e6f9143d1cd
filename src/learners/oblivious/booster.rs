//! The boosting loop: sample rows and columns, grow a tree, and step its leaves by Newton's method.

use rand::RngExt;
use rand::seq::index;

use super::ObliviousGbdt;
use super::categories::Categories;
use super::columns::{Column, Ranks, Split};
use super::flags::Flags;
use super::grower::{Block, Buffer, Group, Level, Scoring};
use super::histogram::{self, LANES};
use super::inputs::Input;
use super::leaves::{self, Layout};
use super::model::{LARGEST_LEAF, Model, ModelBuilder};
use super::shard::{MOST_TERMS, Moments, Shard};
use crate::compute::vector::add_scaled;
use crate::compute::{Generator, Interrupted, map_parts};
use crate::learners::early_stop::EarlyStop;
use crate::learners::{FitError, Objective, Problem};

pub fn fit<const WORDS: usize>(settings: &ObliviousGbdt, problem: &Problem) -> Result<Model, FitError> {
    let mut columns = Column::plain(settings, problem)?;
    let flags = Flags::extract(&mut columns, problem)?;
    let mut categories = Categories::new(settings, problem)?;
    let objective = Objective { classes: problem.classes };
    let baseline = objective.baseline(&problem.priors());
    let orders = if categories.is_some() { settings.orders } else { 1 };
    let mut booster = Booster::<WORDS>::new(settings, problem, &baseline, orders)?;
    let mut builder = ModelBuilder::new(objective, baseline);
    let mut early_stop = EarlyStop::new(settings.learning_rate);
    for round in 0..settings.rounds {
        problem.stop.check()?;
        categories.iter_mut().try_for_each(|categories| categories.advance(&mut booster.random))?;
        let offered = columns.iter().chain(categories.iter().flat_map(Categories::offered)).collect();
        let splits = booster.grow(round, offered, &flags)?;
        let questions: Vec<_> = splits.iter().map(Split::question).collect();
        let (terms, values): (Vec<_>, Vec<_>) =
            terms_of(&splits).into_iter().map(|ranks| ((ranks.feature, &ranks.scaler), &ranks.values[..])).unzip();
        builder.push(&questions, &terms, &booster.step_leaves(Layout { leaves: 1 << splits.len(), terms: &values })?);
        for (input, _) in questions {
            if let (Input::Statistic { table, .. }, Some(categories)) = (input, &mut categories) {
                categories.record_use(table);
            }
        }
        if booster.watched_loss().is_some_and(|loss| early_stop.is_done_after(loss)) {
            break;
        }
    }
    Ok(builder.finish(categories.map(Categories::into_tables).unwrap_or_default(), early_stop.into_curve()))
}

/// The distinct numbers that linear leaves have a slope for.
fn terms_of<'a>(splits: &[Split<'a>]) -> Vec<&'a Ranks> {
    let mut terms: Vec<&Ranks> =
        splits.iter().filter_map(|split| split.column.ranks.as_ref()).take(MOST_TERMS).collect();
    terms.sort_by_key(|ranks| ranks.feature);
    terms.dedup_by_key(|ranks| ranks.feature);
    terms
}

struct Booster<'a, const WORDS: usize> {
    settings: &'a ObliviousGbdt,
    problem: &'a Problem<'a>,
    /// The training rows, boosted apart for each order of their statistics: shared scores would average
    /// the orders, and that gives a row's label away. The tracks take turns to choose the splits.
    tracks: Vec<Vec<Shard<WORDS>>>,
    watched: Vec<Shard<WORDS>>,
    buffers: Vec<Buffer>,
    random: Generator,
}

impl<'a, const WORDS: usize> Booster<'a, WORDS> {
    fn new(
        settings: &'a ObliviousGbdt,
        problem: &'a Problem,
        baseline: &[f32],
        orders: usize,
    ) -> Result<Self, Interrupted> {
        Ok(Self {
            settings,
            problem,
            tracks: (0..orders).map(|_| Shard::cover(problem, problem.rows, 0, baseline)).collect::<Result<_, _>>()?,
            watched: Shard::cover(problem, problem.watch, problem.rows.len(), baseline)?,
            buffers: Vec::new(),
            random: problem.seed.named("trees").generator(),
        })
    }

    /// Chooses a tree's splits and leaves each row in its leaf.
    fn grow<'c>(
        &mut self,
        round: usize,
        offered: Vec<&'c Column>,
        flags: &'c [Flags],
    ) -> Result<Vec<Split<'c>>, Interrupted> {
        let order = round % self.tracks.len();
        let mut level = self.root(round, order)?;
        let (columns, allowed) = self.sample_columns(offered, flags);
        let flag_groups = flags.iter().zip(allowed).map(|(flags, allowed)| Group::Flags(flags, allowed));
        let groups: Vec<Group> =
            columns.chunks(LANES).map(|columns| Group::Columns(columns.to_vec())).chain(flag_groups).collect();
        self.buffers.resize_with(groups.len().max(self.buffers.len()), Buffer::default);
        let block = |(index, (group, buffer))| Block::new(group, buffer, self.settings.depth, order, index);
        let mut blocks: Vec<_> = groups.into_iter().zip(&mut self.buffers).enumerate().map(block).collect();
        let mut splits = Vec::new();
        for depth in 0..self.settings.depth {
            let shards = &mut self.tracks[order];
            let Some(split) = level.split(depth, &mut blocks, shards, self.problem.threads, self.problem.stop)? else {
                break;
            };
            let new_slots = (depth + 1 < self.settings.depth).then(|| level.new_slots());
            map_parts(self.problem.threads, shards, |shard| {
                shard.descend(&split, order, depth);
                new_slots.iter().for_each(|slot_of_leaf| shard.pick(slot_of_leaf));
            });
            splits.push(split);
        }
        let others = self.tracks.iter_mut().chain([&mut self.watched]).enumerate().filter(|(other, _)| *other != order);
        for (other, shards) in others {
            self.problem.stop.check()?;
            map_parts(self.problem.threads, shards, |shard| {
                splits.iter().enumerate().for_each(|(depth, split)| shard.descend(split, other, depth))
            });
        }
        Ok(splits)
    }

    /// The tree's share of the columns, those with like bins together, and its share of each group of flags.
    fn sample_columns<'c>(&mut self, offered: Vec<&'c Column>, flags: &[Flags]) -> (Vec<&'c Column>, Vec<Vec<bool>>) {
        let mut mask = |count: usize| {
            let mut mask = vec![true; count];
            let left_out = (count as f32 * (1.0 - self.settings.feature_fraction)) as usize;
            index::sample(&mut self.random, count, left_out).into_iter().for_each(|at| mask[at] = false);
            mask
        };
        let kept = mask(offered.len());
        let mut columns: Vec<_> =
            offered.into_iter().zip(kept).filter_map(|(column, kept)| kept.then_some(column)).collect();
        columns.sort_by_key(|column| column.bins << usize::from(column.has_gaps()));
        (columns, flags.iter().map(|flags| mask(flags.columns.len())).collect())
    }

    /// Samples the rows and turns their gradients into integers.
    fn root(&mut self, round: usize, order: usize) -> Result<Level<WORDS>, Interrupted> {
        let (settings, problem) = (self.settings, self.problem);
        let (directions, salt) = (self.directions(), self.random.random());
        self.tracks.iter_mut().flatten().chain(&mut self.watched).for_each(Shard::return_to_root);
        let shards = &mut self.tracks[order];
        let mut sums = Moments::default();
        let sample =
            |shard: &mut Shard<WORDS>| problem.stop.check().map(|()| shard.sample(settings, &directions, salt));
        for part in map_parts(problem.threads, &mut *shards, sample) {
            sums += part?;
        }
        // A row stays within 2^21 and, by Cauchy-Schwarz, any sum of rows within 2^30.
        let rows = problem.rows.len() as f32;
        let scale = |squares: f32| 2f32.powi(21).min(2f32.powi(30) / rows.sqrt()) / squares.max(1e-30).sqrt();
        let (weight_scale, gradient_scale) = (scale(sums.weight_squares), scale(sums.gradient_squares));
        let mut total = [0; WORDS];
        for part in map_parts(self.problem.threads, shards, |shard| shard.quantise(weight_scale, gradient_scale)) {
            histogram::add(&mut total, &part);
        }
        // The unit of noise is the root of the gain that a split of pure chance has.
        let chance_gain = sums.gradient_squares * gradient_scale.powi(2) / (sums.weight * weight_scale).max(1.0);
        let noise = settings.split_noise * chance_gain.sqrt();
        let fading = 1.0 / (1.0 + (round as f32 * settings.learning_rate).exp() / rows);
        let scoring = Scoring {
            l2: (settings.l2 * weight_scale).clamp(1.0, 1e12),
            column_noise: noise * fading,
            threshold_noise: noise * (1.0 + fading),
            salt: self.random.random(),
        };
        Ok(Level::root(total, scoring))
    }

    /// How the outputs' gradients map to channels: by Helmert's orthonormal contrasts, which lose
    /// nothing, or by random signs where the classes are too many.
    fn directions(&mut self) -> Vec<f32> {
        let (classes, channels) = (self.problem.classes, 2 * WORDS - 1);
        if classes == 2 {
            return vec![1.0];
        }
        if classes - 1 > channels {
            return (0..channels * classes).map(|_| if self.random.random() { 1.0 } else { -1.0 }).collect();
        }
        let contrast = |last: usize| {
            let unit = ((last * (last + 1)) as f32).sqrt().recip();
            std::iter::repeat_n(unit, last).chain([-unit * last as f32]).chain(std::iter::repeat(0.0)).take(classes)
        };
        (1..classes).flat_map(contrast).collect()
    }

    /// The tree's coefficients: the mean of those that each track finds.
    fn step_leaves(&mut self, layout: Layout) -> Result<Vec<f32>, FitError> {
        let (mut values, share) = (Vec::new(), (self.tracks.len() as f32).recip());
        let step = |shards: &mut Vec<_>| leaves::step(self.settings, self.problem, shards, layout);
        for of_track in map_parts(self.problem.threads, &mut self.tracks, step) {
            let of_track = of_track?;
            values.resize(of_track.len(), 0.0);
            add_scaled(&mut values, share, &of_track);
        }
        if !values.iter().all(|value| value.abs() <= LARGEST_LEAF) {
            return Err(FitError::Failed("the leaf values diverged".into()));
        }
        leaves::shift(self.problem, &mut self.watched, layout, &values)?;
        Ok(values)
    }

    fn watched_loss(&self) -> Option<f32> {
        let parts = map_parts(self.problem.threads, &self.watched, Shard::loss);
        parts.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(loss, weight)| loss / weight)
    }
}
