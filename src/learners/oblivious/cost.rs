//! What a fit and a prediction cost, in nanoseconds. The rates come from the learners' benchmark.

use super::ObliviousGbdt;
use super::categories::{OFFERED_COMBINATIONS, POOL_COMBINATIONS};
use super::histogram::words_for;
use super::statistics::targets_for;
use crate::learners::{Objective, Shape, Work};

/// A shape does not tell flags from other numbers, but numbers beyond this many are mostly flags.
const DENSE_NUMBERS: usize = 100;

pub fn estimate(settings: &ObliviousGbdt, shape: &Shape) -> Work {
    let [rows, rounds, depth] = [shape.rows, settings.rounds, settings.depth].map(|count| count as f64);
    let outputs = Objective { classes: shape.classes }.outputs() as f64;
    let (words, targets) = (words_for(shape.classes) as f64, targets_for(shape.classes) as f64);
    let singles = shape.levels.iter().filter(|&&levels| levels as usize > settings.one_hot_levels).count();
    let combines = singles > 0 && shape.levels.len() > 1 && settings.combination_size > 1;
    let possible = if combines { (1 << shape.levels.len().min(16)) - 1 - shape.levels.len() } else { 0 };
    let pool = possible.min(POOL_COMBINATIONS).min(settings.rounds);
    let orders = if singles > 0 { settings.orders as f64 } else { 1.0 };

    let dense = shape.numeric.min(DENSE_NUMBERS) as f64;
    let flags = shape.numeric as f64 - dense;
    let statistics = (singles + pool.min(OFFERED_COMBINATIONS)) as f64 * (targets + 1.0);
    let one_hot = (shape.levels.len() - singles) as f64;
    let share = f64::from(settings.feature_fraction);
    let columns = share * (dense + statistics + one_hot) + 0.08 * flags;
    let bins = (0.6 * settings.max_bins as f64).min(rows);
    let cells = share * (dense * bins + 32.0 * statistics + 4.0 * one_hot);

    let counted_rows = rows * f64::from(settings.row_fraction) * (0.7 + 0.3 * depth);
    let counting = 0.55 * counted_rows * columns * words.sqrt();
    let scoring = 0.6 * cells * words * (4.0 + depth.exp2().min(rows));
    let terms = if settings.linear_leaves { depth.min(dense) } else { 0.0 };
    let solving = if terms > 0.0 { 400.0 * depth.exp2().min(rows) } else { 0.0 };
    let leaf_step = outputs * (rows * (2.5 + 2.0 * terms) + solving);
    let stepping = rows * (3.0 + 0.7 * depth) + leaf_step * orders * settings.leaf_steps as f64;
    let tables = (singles + pool) as f64;
    let preparing = rows * (3.0 * shape.features() as f64 + tables * (20.0 + 5.0 * targets * orders));
    Work {
        fit: preparing + rounds * (counting + scoring + stepping + 10_000.0),
        predict_row: rounds * (0.8 + 0.5 * outputs * (1.0 + terms)) + 30.0 * tables + shape.features() as f64,
    }
}
