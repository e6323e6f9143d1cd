//! The independent units among a fit's rows: their groups or, with none, the rows themselves.
//! Whatever a learner holds out from itself, it holds out by whole units, or a row's twins would vouch for it.

use std::collections::HashMap;

use rand::seq::SliceRandom;

use super::Problem;
use crate::compute::Generator;

const FEWEST_FOLDS: usize = 3;
/// Enough held-out units to calibrate on.
const HELD_UNITS: usize = 1500;

/// Rows are named by their place among the problem's `rows`.
#[derive(Debug)]
pub struct Units {
    count: usize,
    /// The unit of each row, numbered from 0. None when each row is its own.
    of_row: Option<Vec<u32>>,
}

impl Units {
    pub fn of(problem: &Problem) -> Self {
        let Some(groups) = problem.groups else { return Self { count: problem.rows.len(), of_row: None } };
        let mut numbers = HashMap::<u32, u32, foldhash::fast::FixedState>::default();
        let number = |&row: &u32| {
            let next = numbers.len() as u32;
            *numbers.entry(groups[row as usize]).or_insert(next)
        };
        let of_row = Some(problem.rows.iter().map(number).collect());
        Self { count: numbers.len(), of_row }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Gives each row the value of its unit.
    pub fn spread<T: Copy>(&self, values: Vec<T>) -> Vec<T> {
        match &self.of_row {
            Some(of_row) => of_row.iter().map(|&unit| values[unit as usize]).collect(),
            None => values,
        }
    }

    /// Every row, unit by unit, with the units in a random order.
    pub fn shuffled(&self, random: &mut Generator) -> Vec<u32> {
        let mut units: Vec<u32> = (0..self.count as u32).collect();
        units.shuffle(random);
        let Some(of_row) = &self.of_row else { return units };
        let mut next = vec![0; self.count];
        of_row.iter().for_each(|&unit| next[unit as usize] += 1);
        units.iter().fold(0, |start, &unit| start + std::mem::replace(&mut next[unit as usize], start));
        let mut order = vec![0; of_row.len()];
        for (row, &unit) in (0..).zip(of_row) {
            order[next[unit as usize]] = row;
            next[unit as usize] += 1;
        }
        order
    }

    /// Cuts what `shuffled` gave into its units.
    pub fn runs<'a>(&self, order: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        order.chunk_by(|&a, &b| self.of_row.as_ref().is_some_and(|unit| unit[a as usize] == unit[b as usize]))
    }
}

/// Inner folds for a calibration: each of three is held out in turn, or on large data one of many.
#[derive(Clone, Copy, Debug)]
pub struct InnerSplit {
    pub folds: usize,
    /// How many of them, from the first, are held out.
    pub held: usize,
}

impl InnerSplit {
    pub fn new(units: usize) -> Self {
        let folds = (units / HELD_UNITS).max(FEWEST_FOLDS);
        Self { folds, held: if folds > FEWEST_FOLDS { 1 } else { folds } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Seed;
    use crate::learners::testing::Sample;

    #[test]
    fn the_runs_of_a_shuffle_are_the_groups() {
        let sample = Sample::blobs(60, 1, 2);
        let groups: Vec<u32> = (0..60).map(|row| 1000 * (row * row % 7)).collect();
        let units = Units::of(&Problem { groups: Some(&groups), ..sample.problem() });
        let order = units.shuffled(&mut Seed(1).generator());
        let mut runs: Vec<&[u32]> = units.runs(&order).collect();
        runs.sort();
        let members = |group| (0..40).filter(|&row| groups[row as usize] == group).collect::<Vec<u32>>();
        assert_eq!(runs, [0, 1000, 4000, 2000].map(members));
    }
}
