//! The bins of one fit's rows, feature by feature. Inside the engine a row is an index into
//! these: the training rows come first, then the watched ones.

use std::borrow::Cow;

use super::parallel;
use crate::compute::Interrupted;
use crate::learners::Problem;

pub struct Columns<'a>(Vec<Cow<'a, [u8]>>);

impl<'a> Columns<'a> {
    /// Bins the features that no earlier fit has binned.
    pub fn new(problem: &Problem<'a>) -> Result<Self, Interrupted> {
        let rows = [problem.rows, problem.watch].concat();
        let is_prefix = rows.iter().zip(0..).all(|(&row, at)| row == at);
        let columns = parallel::try_map(problem.threads, problem.frame.features(), |feature| {
            problem.stop.check()?;
            let codes = &feature.bins().codes[..];
            Ok(if is_prefix {
                Cow::Borrowed(&codes[..rows.len()])
            } else {
                rows.iter().map(|&row| codes[row as usize]).collect()
            })
        });
        columns.map(Self)
    }

    pub fn slices(&self) -> Vec<&[u8]> {
        self.0.iter().map(|column| &column[..]).collect()
    }
}
