//! Shapley values of a prediction. Turn a background row into the row to explain, a column at a time:
//! a column's value is the change that it makes, averaged over the orders and the background rows.
//! The changes along any one order add up to the whole difference, so a sample of orders does too.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1};
use rand::seq::SliceRandom;

use super::predict_made_up;
use crate::compute::Seed;
use crate::metrics::Probabilities;

/// The most predictions for one explanation. It is exact if they suffice for that.
const MOST_PREDICTIONS: usize = 4096;
/// However dear they are, the first pair of orders may take this many.
const FIRST_PREDICTIONS: usize = 2048;

type Predict<'a> = &'a (dyn Fn(ArrayView2<f32>) -> Probabilities + Sync);

pub struct Game<'a> {
    predict: Predict<'a>,
    background: Vec<&'a [f32]>,
    /// The background rows' probabilities, by row and class.
    starts: Array2<f64>,
    /// The features of each column.
    spans: &'a [Range<usize>],
    /// How many predictions a sample of orders should take.
    budget: usize,
}

/// One background row, and the columns in which it differs from the row to explain. The others change nothing.
#[derive(Clone)]
struct Walk {
    start: usize,
    columns: Vec<usize>,
}

/// Some consecutive columns of a walk, with the probabilities before and after them.
struct Stretch {
    walk: usize,
    steps: Range<usize>,
    before: Array1<f64>,
    after: Array1<f64>,
}

impl<'a> Game<'a> {
    pub fn new(predict: Predict<'a>, background: Vec<&'a [f32]>, spans: &'a [Range<usize>], budget: usize) -> Self {
        let shape = (background.len(), background[0].len());
        let starts = widened(&predict_made_up(predict, shape, |number, row| row.copy_from_slice(background[number])));
        Self { predict, background, starts, spans, budget: budget.min(MOST_PREDICTIONS) }
    }

    pub fn base(&self, class: usize) -> f64 {
        self.starts.column(class).sum() / self.background.len() as f64
    }

    /// The values by column and class for a row whose probabilities are `predicted`, and whether they are exact.
    pub fn values(&self, row: &[f32], predicted: &[f64]) -> (Array2<f64>, bool) {
        let walk = |(start, other): (usize, &&[f32])| {
            let differs =
                |&column: &usize| self.spans[column].clone().any(|at| row[at].to_bits() != other[at].to_bits());
            Walk { start, columns: (0..self.spans.len()).filter(differs).collect() }
        };
        let walks: Vec<Walk> = self.background.iter().enumerate().map(walk).collect();
        let subsets: f64 = walks.iter().map(|walk| (walk.columns.len() as f64).exp2()).sum();
        if subsets <= MOST_PREDICTIONS as f64 {
            (self.by_subsets(row, &walks), true)
        } else {
            let pair = 2 * walks.iter().map(|walk| walk.columns.len()).sum::<usize>();
            let budget = self.budget.max(pair.min(FIRST_PREDICTIONS));
            (self.by_orders(row, predicted, &shuffled(&walks, budget / pair), budget), false)
        }
    }

    /// Predicts background rows that have taken some columns from `row`. `mix` gives both for each number.
    fn predict_mixed<C: Iterator<Item = usize>>(
        &self,
        row: &[f32],
        count: usize,
        mix: impl Fn(usize) -> (usize, C) + Sync,
    ) -> Array2<f64> {
        widened(&predict_made_up(self.predict, (count, row.len()), |number, mixed| {
            let (start, columns) = mix(number);
            mixed.copy_from_slice(self.background[start]);
            columns.flat_map(|column| self.spans[column].clone()).for_each(|at| mixed[at] = row[at]);
        }))
    }

    /// Of all orders of n columns, a share of 1 / (n C(n − 1, k)) puts a given k of them just before another.
    fn by_subsets(&self, row: &[f32], walks: &[Walk]) -> Array2<f64> {
        let subsets: Vec<(&Walk, usize)> =
            walks.iter().flat_map(|walk| (0..1 << walk.columns.len()).map(move |subset| (walk, subset))).collect();
        let predicted = self.predict_mixed(row, subsets.len(), |number| {
            let (walk, subset) = subsets[number];
            let taken = walk.columns.iter().enumerate().filter(move |(bit, _)| subset >> bit & 1 == 1);
            (walk.start, taken.map(|(_, &column)| column))
        });
        let mut values = Array2::zeros((self.spans.len(), predicted.ncols()));
        for (number, &(walk, subset)) in subsets.iter().enumerate() {
            let (all, taken) = (walk.columns.len() as f64, subset.count_ones());
            let ways: f64 = (1..=taken).map(f64::from).map(|count| (all - count) / count).product();
            for (bit, &column) in walk.columns.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 0) {
                let change = &predicted.row(number + (1 << bit)) - &predicted.row(number);
                values.row_mut(column).scaled_add((all * ways * walks.len() as f64).recip(), &change);
            }
        }
        values
    }

    /// Halves the walks again and again, down to single columns. Where the predictions `left` do not reach that far
    /// they go to the stretches that change most, and the columns of any other share its change equally.
    fn by_orders(&self, row: &[f32], predicted: &[f64], walks: &[Walk], mut left: usize) -> Array2<f64> {
        let whole = |(walk, Walk { start, columns }): (usize, &Walk)| Stretch {
            walk,
            steps: 0..columns.len(),
            before: self.starts.row(*start).to_owned(),
            after: aview1(predicted).to_owned(),
        };
        let mut stretches: Vec<Stretch> = walks.iter().enumerate().map(whole).collect();
        while let Some(count) = choose_to_halve(&mut stretches, left) {
            let middles = self.predict_mixed(row, count, |number| {
                let (stretch, walk) = (&stretches[number], &walks[stretches[number].walk]);
                (walk.start, walk.columns[..stretch.middle()].iter().copied())
            });
            for (number, middle) in middles.axis_iter(Axis(0)).enumerate() {
                let second_half = stretches[number].split_off(middle.to_owned());
                stretches.push(second_half);
            }
            left -= count;
        }
        let mut values = Array2::zeros((self.spans.len(), predicted.len()));
        for Stretch { walk, steps, before, after } in stretches {
            let (change, share) = (after - before, ((steps.len() * walks.len()) as f64).recip());
            walks[walk].columns[steps].iter().for_each(|&column| values.row_mut(column).scaled_add(share, &change));
        }
        values
    }
}

/// Random orders of each walk in opposite `pairs`, which is exact for whatever involves no more than two
/// columns at a time. With no pairs, one order of each.
fn shuffled(walks: &[Walk], pairs: usize) -> Vec<Walk> {
    let (mut random, mut orders) = (Seed(0).named("orders").generator(), Vec::new());
    for mut walk in (0..pairs.max(1)).flat_map(|_| walks.iter().cloned()) {
        walk.columns.shuffle(&mut random);
        if pairs > 0 {
            orders.push(Walk { start: walk.start, columns: walk.columns.iter().rev().copied().collect() });
        }
        orders.push(walk);
    }
    orders
}

/// Moves the stretches to halve next to the front and counts them; None when it is over.
fn choose_to_halve(stretches: &mut [Stretch], left: usize) -> Option<usize> {
    const SMALLEST_ROUND: usize = 128;
    let change = |stretch: &Stretch| stretch.after.iter().zip(&stretch.before).map(|(a, b)| (a - b).abs()).sum::<f64>();
    // Floats that are not negative have the order of their bits.
    stretches.sort_by_cached_key(|stretch| (stretch.steps.len() < 2, std::cmp::Reverse(change(stretch).to_bits())));
    let long = stretches.partition_point(|stretch| stretch.steps.len() > 1);
    let needed: usize = stretches[..long].iter().map(|stretch| stretch.steps.len() - 1).sum();
    let count = if needed <= left { long } else { long.min((left / 4).max(SMALLEST_ROUND)).min(left) };
    (count > 0).then_some(count)
}

impl Stretch {
    fn middle(&self) -> usize {
        self.steps.start.midpoint(self.steps.end)
    }

    /// Keeps the first half and gives the second. `between` are the probabilities where they meet.
    fn split_off(&mut self, between: Array1<f64>) -> Self {
        let steps = self.middle()..self.steps.end;
        self.steps.end = steps.start;
        Self { walk: self.walk, steps, after: std::mem::replace(&mut self.after, between.clone()), before: between }
    }
}

fn widened(predicted: &Probabilities) -> Array2<f64> {
    Array2::from_shape_fn((predicted.rows(), predicted.classes()), |(row, class)| predicted.get(row, class).into())
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    /// Five features act together in twos and threes, and any others do nothing.
    fn risk(row: &[f32]) -> f32 {
        (1.0 + (1.0 - 3.0 * row[0] * row[1] * row[4] + row[2] - 2.0 * row[3].max(row[0])).exp()).recip()
    }

    fn predict(rows: ArrayView2<f32>) -> Probabilities {
        let risks: Vec<f32> = rows.rows().into_iter().map(|row| risk(row.as_slice().unwrap())).collect();
        Probabilities::from_classes(risks.iter().map(|risk| 1.0 - risk).chain(risks.clone()).collect(), 2)
    }

    /// The row to explain, and 16 background rows, of which some share a cell with it.
    fn rows(width: usize) -> (Vec<f32>, Vec<Vec<f32>>) {
        let mut random = Seed(3).generator();
        let mut background: Vec<Vec<f32>> = (0..16).map(|_| (0..width).map(|_| random.random()).collect()).collect();
        background.iter_mut().step_by(3).for_each(|other| other[2] = 1.5);
        (vec![1.5; width], background)
    }

    /// By the definition: every order of the first four columns, of which the second has two features.
    fn by_definition(row: &[f32], background: &[Vec<f32>]) -> [f64; 4] {
        let orders = (0..256).map(|code| [0, 2, 4, 6].map(|shift| code >> shift & 3));
        let orders: Vec<[usize; 4]> = orders.filter(|order| (0..4).all(|column| order.contains(&column))).collect();
        let mut values = [0.0; 4];
        for (order, start) in orders.iter().flat_map(|order| background.iter().map(move |start| (order, start))) {
            let mut mixed = start.clone();
            for &column in order {
                let before = f64::from(risk(&mixed));
                spans(5)[column].clone().for_each(|at| mixed[at] = row[at]);
                values[column] += (f64::from(risk(&mixed)) - before) / (24.0 * 16.0);
            }
        }
        values
    }

    fn spans(width: usize) -> Vec<Range<usize>> {
        [0..1, 1..3].into_iter().chain((3..width).map(|at| at..at + 1)).collect()
    }

    /// The error of each column, and whether the values claim to be exact. They must add up.
    fn errors(width: usize, budget: usize) -> (Vec<f64>, bool) {
        let ((row, background), spans) = (rows(width), spans(width));
        let game = Game::new(&predict, background.iter().map(Vec::as_slice).collect(), &spans, budget);
        let predicted = [1.0 - risk(&row), risk(&row)].map(f64::from);
        let (values, is_exact) = game.values(&row, &predicted);
        for (class, probability) in predicted.into_iter().enumerate() {
            assert!((values.column(class).sum() + game.base(class) - probability).abs() < 1e-12);
        }
        let expected = by_definition(&row, &background).into_iter().chain(std::iter::repeat(0.0));
        let errors = values.column(1).into_iter().zip(expected).map(|(found, expected)| (found - expected).abs());
        (errors.collect(), is_exact)
    }

    #[test]
    fn few_columns_get_the_values_of_the_definition() {
        let (errors, is_exact) = errors(8, 4096);
        assert!(is_exact && errors.iter().all(|&error| error < 1e-12), "{errors:?}");
    }

    #[test]
    fn sampled_orders_come_close_and_add_up() {
        let (errors, is_exact) = errors(20, 4096);
        assert!(!is_exact && errors.iter().all(|&error| error < 0.01), "{errors:?}");
    }

    #[test]
    fn halving_finds_the_few_columns_that_matter_among_more_than_the_budget_covers() {
        let (errors, _) = errors(1600, 2048);
        assert!(errors[..4].iter().all(|&error| error < 0.1) && errors[4..].iter().all(|&error| error == 0.0));
    }
}
