//! Deals the training rows into batches, in a new order each epoch. Rows are encoded a window at a
//! time, so that a large table is never held twice; a table that fits one window is encoded once.

use rand::seq::SliceRandom;

use super::inputs::Inputs;
use crate::compute::{Generator, Interrupted, map_parts, transpose, vectorised};
use crate::learners::Problem;

const WINDOW_CELLS: usize = 1 << 22;
/// Neighbouring rows join a window together, which keeps the reading of columns fast.
const GROUP_ROWS: usize = 32;
const ENCODED_TOGETHER: usize = 256;

pub struct Batches<'a> {
    problem: &'a Problem<'a>,
    groups: Vec<&'a [u32]>,
    /// How many groups a window has, and how many of this epoch are still to come.
    window_groups: usize,
    groups_left: usize,
    /// The window's rows, and their cells row by row.
    rows: Vec<u32>,
    cells: Vec<f32>,
    width: usize,
    /// Places in the window, of which the first `dealt` have had their turn.
    order: Vec<u32>,
    dealt: usize,
    random: Generator,
}

impl<'a> Batches<'a> {
    pub fn new(problem: &'a Problem, rows: &'a [u32], width: usize) -> Self {
        Self::with_window(problem, rows, width, WINDOW_CELLS)
    }

    fn with_window(problem: &'a Problem, rows: &'a [u32], width: usize, window_cells: usize) -> Self {
        let groups: Vec<_> = rows.chunks(GROUP_ROWS).collect();
        let window_groups = groups.len().div_ceil((rows.len() * width).div_ceil(window_cells));
        let random = problem.seed.named("order").generator();
        let (rows, cells, order) = Default::default();
        Self { problem, groups, window_groups, groups_left: 0, rows, cells, width, order, dealt: 0, random }
    }

    /// Writes the next rows' labels and weights, and their cells one cell after another. A batch
    /// runs on into the next epoch, so that all have the same size.
    pub fn deal(
        &mut self,
        inputs: &Inputs,
        cells: &mut [f32],
        labels: &mut [u32],
        weights: &mut [f32],
    ) -> Result<(), Interrupted> {
        let mut filled = 0;
        while filled < labels.len() {
            if self.dealt == self.order.len() {
                self.next_window(inputs)?;
            }
            let places = &self.order[self.dealt..self.order.len().min(self.dealt + labels.len() - filled)];
            gather(&self.cells, self.width, places, &mut cells[filled..], labels.len());
            for &place in places {
                let row = self.rows[place as usize] as usize;
                (labels[filled], weights[filled]) = (self.problem.labels[row], self.problem.weights[row]);
                filled += 1;
            }
            self.dealt += places.len();
        }
        Ok(())
    }

    fn next_window(&mut self, inputs: &Inputs) -> Result<(), Interrupted> {
        if self.rows.is_empty() || self.window_groups < self.groups.len() {
            if self.groups_left == 0 {
                self.groups.shuffle(&mut self.random);
                self.groups_left = self.groups.len();
            }
            let first = self.groups_left.saturating_sub(self.window_groups);
            let groups = &mut self.groups[first..std::mem::replace(&mut self.groups_left, first)];
            groups.sort_unstable_by_key(|group| group[0]);
            self.rows = groups.concat();
            self.order = (0..self.rows.len() as u32).collect();
            self.encode(inputs)?;
        }
        self.order.shuffle(&mut self.random);
        self.dealt = 0;
        Ok(())
    }

    fn encode(&mut self, inputs: &Inputs) -> Result<(), Interrupted> {
        let (problem, width) = (self.problem, self.width);
        self.cells.resize(self.rows.len() * width, 0.0);
        let parts = self.rows.chunks(ENCODED_TOGETHER).zip(self.cells.chunks_mut(ENCODED_TOGETHER * width));
        let outcomes = map_parts(problem.threads, parts, |(rows, out)| {
            problem.stop.check()?;
            let mut cells = vec![0.0; out.len()];
            inputs.encode(rows.len(), |feature, out| problem.frame.features()[feature].read(rows, out), &mut cells);
            transpose(width, rows.len(), |cell| &cells[cell * rows.len()..], out, width);
            Ok(())
        });
        outcomes.into_iter().collect()
    }
}

vectorised! {
    fn gather(cells: &[f32], width: usize, places: &[u32], out: &mut [f32], stride: usize) {
        transpose(places.len(), width, |row| &cells[places[row] as usize * width..], out, stride);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::{Feature, FeatureKind, Scaler, Scaling};
    use crate::learners::testing::Sample;

    #[test]
    fn each_epoch_deals_every_row_once_with_its_own_cells_whatever_the_window() {
        let values: Vec<f32> = (0..450).map(|row| row as f32).collect();
        let sample = Sample::new(vec![Feature::new(FeatureKind::Numeric, values.clone())], (0..450).collect(), 450);
        let problem = sample.problem();
        let inputs = Inputs::fit(&problem, problem.rows, Scaling::Standard, false).unwrap();
        let scaler = Scaler::fit(Scaling::Standard, &values, problem.rows);
        for window_cells in [70, 1000] {
            let mut batches = Batches::with_window(&problem, problem.rows, 1, window_cells);
            let mut dealt = Vec::new();
            for _ in 0..15 {
                let (mut cells, mut labels, mut weights) = ([0.0; 40], [0; 40], [0.0; 40]);
                batches.deal(&inputs, &mut cells, &mut labels, &mut weights).unwrap();
                assert_eq!(cells, labels.map(|row| scaler.apply(row as f32)));
                dealt.extend(labels);
            }
            assert_ne!(dealt[..300], dealt[300..]);
            for epoch in dealt.chunks_mut(300) {
                epoch.sort_unstable();
                assert_eq!(epoch, problem.rows);
            }
        }
    }
}
