//! The plots of a search's generations.

use std::collections::BTreeSet;

use maud::{Markup, html};
use serde_json::Value;

use crate::evolve::Generation;
use crate::metrics::Metric;
use crate::report::plot::{Axis, Chart, Pen, Rows, figure};
use crate::report::words::{self, Measure, counted, whole_percent};

/// What fitness measures under these settings.
pub fn metric_of(settings: &Value) -> Metric {
    Metric::ALL.into_iter().find(|metric| settings["metric"] == metric.name()).unwrap_or(Metric::LogLoss)
}

/// A metric's name, and which way is better.
pub fn axis_title(metric: Metric) -> String {
    let better = if metric.lower_is_better() { "lower" } else { "higher" };
    format!("{} ({better} is better)", Measure::named(metric.name()).title)
}

fn generation_axis(history: &[Generation]) -> Axis {
    Axis::counting("Generation", history.last().map_or(0.0, |last| last.generation.into()))
}

pub fn fitness(history: &[Generation], metric: Metric) -> Markup {
    let line = |value: fn(&Generation) -> f64| history.iter().map(move |at| (f64::from(at.generation), value(at)));
    // The first means can be so poor that they would flatten all else, so they may start off the plot.
    let means = history[history.len().div_ceil(10).min(history.len() / 2)..].iter().map(|at| at.mean);
    let y = Axis::covering(axis_title(metric), history.iter().map(|at| at.best_ever).chain(means));
    let mut chart = Chart::new(generation_axis(history), y);
    chart.line(Pen::Faint, line(|at| at.mean)).line(Pen::MAIN, line(|at| at.best_ever));
    if let Some(last) = line(|at| at.best_ever).next_back() {
        chart.dot(Pen::MAIN, last, &Measure::named(metric.name()).show(last.1));
    }
    chart.key(Pen::MAIN, "Best so far").key(Pen::Faint, "Mean of the population");
    figure("Fitness", "This guides the search and flatters its winner. The scores to quote are the model's own.", chart)
}

/// A strip for each family, all on one scale: thirteen colours in one plot could not be told apart.
pub fn families(history: &[Generation]) -> Markup {
    let share = |at: &Generation, family| f64::from(at.families.get(&family).copied().unwrap_or_default());
    let present: BTreeSet<_> = history.iter().flat_map(|at| at.families.keys().copied()).collect();
    let most = history.iter().flat_map(|at| at.families.values()).copied().fold(0.0, f32::max).into();
    let mut rows = Rows::new(generation_axis(history));
    for family in present {
        let mut points: Vec<_> = history.iter().map(|at| (at.generation.into(), share(at, family) / most)).collect();
        if let [(_, height)] = points[..] {
            points.push((1.0, height));
        }
        let now = history.last().map_or(0.0, |last| share(last, family));
        rows.area(words::family(family), Pen::of(family), &points, &whole_percent(now));
    }
    let reading =
        format!("Each family's share over the generations, and at the last. A full strip is {}.", whole_percent(most));
    figure("Families in the population", reading, rows)
}

/// The members of the best ensemble so far.
pub fn champion(latest: &Generation) -> Markup {
    const MOST_SHOWN: usize = 8;
    let mut members: Vec<_> = latest.champion.iter().collect();
    members.sort_by(|a, b| b.share.total_cmp(&a.share));
    let shares = members.iter().flat_map(|member| [0.0, member.share.into()]);
    let mut rows = Rows::new(Axis::covering("Share of the ensemble", shares).in_percent());
    for member in members.iter().take(MOST_SHOWN) {
        let share = member.share.into();
        rows.bar(words::family(member.family), Pen::of(member.family), share, None, &whole_percent(share));
    }
    let reading = html! {
        "The best ensemble so far has " (counted(members.len(), "learner")) "."
        @if members.len() > MOST_SHOWN { " These are the " (MOST_SHOWN) " largest." }
    };
    figure("The champion", reading, rows)
}

/// Several searches against the clock. Without a `metric` that they all share, it shows their AUC.
pub fn convergence(searches: &[(Pen, String, Vec<Generation>)], metric: Option<Metric>) -> Markup {
    let value = |at: &Generation| if metric.is_some() { at.best_ever } else { at.auc };
    let all = || searches.iter().flat_map(|search| &search.2);
    let x = Axis::covering("Seconds", all().map(|at| at.elapsed_s).chain([0.0]));
    let mut chart = Chart::new(x, Axis::covering(axis_title(metric.unwrap_or(Metric::Auc)), all().map(value)));
    for (pen, name, history) in searches.iter().rev() {
        chart.line(*pen, history.iter().map(|at| (at.elapsed_s, value(at))));
        if let Some(last) = history.last() {
            chart.dot(*pen, (last.elapsed_s, value(last)), name);
        }
    }
    let mut keys: Vec<_> = searches.iter().map(|(pen, name, _)| (*pen, name)).collect();
    keys.dedup_by_key(|key| key.0);
    for (pen, name) in keys {
        chart.key(pen, if pen == Pen::Faint { "Others" } else { name });
    }
    figure("Convergence", "How each search's best ensemble improved, by the flattering score that guided it.", chart)
}
