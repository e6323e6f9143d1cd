//! The plots of a sweep's results: settings and their interactions, costs, families and columns.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::history::axis_title;
use crate::evolve::sweep::Effect;
use crate::http::api::sweeps::{Entry, RankedSweep};
use crate::metrics::Metric;
use crate::model::Makeup;
use crate::report::plot::{Axis, Chart, Pen, Rows, Shade, figure, shaded_table};
use crate::report::words::{self, counted, decimal, whole_percent};

const MOST_LEVELS: usize = 12;
/// The pairs among this many of the clearest settings are shown.
const INTERACTING: usize = 3;
const MOST_COLUMNS: usize = 12;
const MOST_PAIRED: usize = 7;

/// The experiments that have a score, best first.
pub struct Results<'a> {
    metric: Metric,
    effects: &'a [Effect],
    scored: Vec<Scored<'a>>,
}

struct Scored<'a> {
    entry: &'a Entry,
    score: f64,
    makeup: &'a Makeup,
}

impl Scored<'_> {
    /// Which of the setting's levels it has.
    fn level(&self, effect: &Effect) -> Option<usize> {
        let value = self.entry.settings.get(&effect.setting)?;
        effect.levels.iter().position(|level| level.value == *value)
    }

    fn leans_on(&self, column: &str) -> bool {
        self.makeup.leading_columns.iter().any(|leading| leading == column)
    }
}

impl<'a> Results<'a> {
    pub fn new(ranked: &'a RankedSweep) -> Self {
        let scored = |entry: &'a Entry| Some(Scored { entry, score: entry.score?, makeup: entry.makeup.as_ref()? });
        let scored = ranked.experiments.iter().filter_map(scored).collect();
        Self { metric: ranked.sweep.design.metric, effects: &ranked.effects, scored }
    }

    fn score_axis(&self) -> Axis {
        Axis::covering(axis_title(self.metric), self.scored.iter().map(|one| one.score))
    }

    fn share(&self, count: usize) -> f64 {
        count as f64 / self.scored.len() as f64
    }

    pub fn effects(&self) -> Markup {
        html! { .columns { @for effect in self.effects { (self.effect(effect)) } } }
    }

    fn effect(&self, effect: &Effect) -> Markup {
        let mut rows = Rows::new(self.score_axis());
        let mut scores = vec![Vec::new(); effect.levels.len()];
        for (level, score) in self.scored.iter().filter_map(|one| Some((one.level(effect)?, one.score))) {
            scores[level].push(score);
        }
        let levels = effect.levels.iter().zip(scores);
        let mut levels: Vec<_> =
            levels.filter_map(|(level, scores)| Some((&level.value, level.mean?, scores))).collect();
        let is_cut = levels.len() > MOST_LEVELS;
        if is_cut {
            levels.sort_by(|a, b| self.metric.oriented(b.1).total_cmp(&self.metric.oriented(a.1)));
        }
        for (value, mean, scores) in levels.into_iter().take(MOST_LEVELS) {
            rows.spread(words::setting(value), &scores, mean, &decimal(mean, 4));
        }
        let reading = html! {
            @match effect.p {
                Some(..0.001) => "It made a clear difference (ANOVA, p < 0.001).",
                Some(p @ ..0.05) => { "It made a difference (ANOVA, p = " (decimal(p, 3)) ")." }
                Some(p) => { "No clear difference (ANOVA, p = " (decimal(p, 2)) ")." }
                None => "Too few different results to test.",
            }
            " Dots are means, and ticks are experiments."
            @if is_cut { " The best " (MOST_LEVELS) " values are shown." }
        };
        figure(html! { "Effect of " code { (effect.setting) } }, reading, rows)
    }

    pub fn interactions(&self) -> Markup {
        let few = self.effects.iter().filter(|effect| (2..=MOST_LEVELS).contains(&effect.levels.len()));
        let clearest: Vec<_> = few.take(INTERACTING).collect();
        html! {
            @if clearest.len() > 1 {
                .columns {
                    @for (at, down) in clearest.iter().enumerate() {
                        @for across in &clearest[at + 1..] { (self.interaction(down, across)) }
                    }
                }
            }
        }
    }

    fn interaction(&self, down: &Effect, across: &Effect) -> Markup {
        let mut totals = vec![vec![(0.0, 0.0); across.levels.len()]; down.levels.len()];
        for one in &self.scored {
            if let (Some(row), Some(column)) = (one.level(down), one.level(across)) {
                totals[row][column] = (totals[row][column].0 + one.score, totals[row][column].1 + 1.0);
            }
        }
        let merits = totals.iter().flatten().map(|(sum, count)| self.metric.oriented(sum / count));
        let (worst, best) = (merits.clone().fold(f64::NAN, f64::min), merits.fold(f64::NAN, f64::max));
        let shade = |row: usize, column: usize| match totals[row][column] {
            (_, 0.0) => Shade::default(),
            (sum, count) => Shade {
                text: decimal(sum / count, 4),
                depth: (self.metric.oriented(sum / count) - worst) / (best - worst),
            },
        };
        let names =
            |effect: &Effect| effect.levels.iter().map(|level| words::setting(&level.value)).collect::<Vec<_>>();
        let table = shaded_table((&down.setting, &names(down)), (&across.setting, &names(across)), shade);
        let title = html! { code { (down.setting) } " with " code { (across.setting) } };
        figure(title, "The mean score of each pair of values. A stronger blue is better.", table)
    }

    pub fn against_time(&self) -> Markup {
        let seconds = |one: &Scored| one.entry.elapsed_s.unwrap_or_default();
        let x = Axis::covering("Seconds", self.scored.iter().map(seconds).chain([0.0]));
        figure("Score and run time", "Each dot is an experiment.", self.scatter(x, seconds))
    }

    pub fn against_size(&self) -> Markup {
        let members = |one: &Scored| one.makeup.members as f64;
        let x = Axis::counting("Members", self.scored.iter().map(members).fold(0.0, f64::max) + 1.0);
        figure("Score and ensemble size", "Fewer members predict faster.", self.scatter(x, members))
    }

    fn scatter(&self, x: Axis, place: impl Fn(&Scored) -> f64) -> Chart {
        let mut chart = Chart::new(x, self.score_axis());
        for (at, one) in self.scored.iter().enumerate().rev() {
            chart.dot(
                if at == 0 { Pen::OTHER } else { Pen::MAIN },
                (place(one), one.score),
                &format!("Rank {}", at + 1),
            );
        }
        chart.dot_key(Pen::OTHER, "Rank 1");
        chart
    }

    pub fn families(&self) -> Markup {
        let mut counts = BTreeMap::new();
        for (&family, &weight) in self.scored.iter().flat_map(|one| &one.makeup.families) {
            let (models, total) = counts.entry(family).or_insert((0, 0.0));
            (*models, *total) = (*models + 1, *total + f64::from(weight));
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, (models, _))| Reverse(*models));
        let mut rows = Rows::new(Axis::shares("Share of the models"));
        for (family, (models, total)) in counts {
            let name = html! { (words::family(family)) span.quiet { " (" (whole_percent(total / models as f64)) ")" } };
            rows.bar(name, Pen::of(family), self.share(models), None, &whole_percent(self.share(models)));
        }
        let models = counted(self.scored.len(), "model");
        figure(
            "Family frequency",
            format!("How many of the {models} use each family. In brackets, its mean weight in those."),
            rows,
        )
    }

    /// Each column that some model leans on, with the number that do, commonest first.
    fn leading_columns(&self) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::new();
        for column in self.scored.iter().flat_map(|one| &one.makeup.leading_columns) {
            *counts.entry(column.as_str()).or_default() += 1;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, models)| Reverse(*models));
        counts
    }

    pub fn stability(&self) -> Markup {
        let columns = self.leading_columns();
        if columns.is_empty() {
            return figure("Feature stability", "No column is clearly important to any of the models.", "");
        }
        let mut rows = Rows::new(Axis::shares("Share of the models"));
        for (column, models) in columns.into_iter().take(MOST_COLUMNS) {
            rows.bar(column, Pen::MAIN, self.share(models), None, &whole_percent(self.share(models)));
        }
        let reading =
            format!("How often a column is clearly important, and among a model's first {}.", Makeup::MOST_LEADING);
        figure("Feature stability", reading, rows)
    }

    pub fn co_occurrence(&self) -> Markup {
        let columns: Vec<_> = self.leading_columns().into_iter().take(MOST_PAIRED).map(|(column, _)| column).collect();
        let numbers: Vec<_> = (1..=columns.len()).map(|number| number.to_string()).collect();
        let names: Vec<_> =
            columns.iter().zip(&numbers).map(|(column, number)| format!("{column}\u{a0}({number})")).collect();
        let shade = |row: usize, column: usize| {
            let both = self.scored.iter().filter(|one| one.leans_on(columns[row]) && one.leans_on(columns[column]));
            let depth = self.share(both.count());
            if row == column { Shade::default() } else { Shade { text: whole_percent(depth), depth } }
        };
        let table = shaded_table(("Column", &names), ("With column", &numbers), shade);
        let reading = "How often two columns are both important. A rare pair may be standing in for each other.";
        html! { @if columns.len() > 1 { (figure("Feature co-occurrence", reading, table)) } }
    }
}
