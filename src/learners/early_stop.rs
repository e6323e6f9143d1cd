//! When a booster gives up. It keeps the rounds past its best one, because the search picks one
//! round count for all folds: a count picked on the fold being scored would flatter the learner.

#[derive(Debug)]
pub struct EarlyStop {
    curve: Vec<f32>,
    best: usize,
    patience: usize,
}

impl EarlyStop {
    pub fn new(learning_rate: f32) -> Self {
        Self { curve: Vec::new(), best: 0, patience: 10 + (1.0 / learning_rate) as usize }
    }

    /// Records the loss on the watched rows after a round, and says whether to stop there.
    pub fn is_done_after(&mut self, loss: f32) -> bool {
        let round = self.curve.len();
        self.curve.push(loss);
        if loss < self.curve[self.best] {
            self.best = round;
        }
        round - self.best >= self.patience + self.best / 8
    }

    pub fn into_curve(self) -> Vec<f32> {
        self.curve
    }
}
