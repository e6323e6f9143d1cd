//! The bins of one fit's rows, feature by feature. Inside the engine a row is an index into
//! these: the training rows come first, then the watched ones.

use std::borrow::Cow;

use crate::compute::Interrupted;
use crate::learners::Problem;

pub struct Columns<'a>(Vec<Cow<'a, [u8]>>);

impl<'a> Columns<'a> {
    /// Bins the features that no earlier fit has binned.
    pub fn new(problem: &Problem<'a>) -> Result<Self, Interrupted> {
        let rows = [problem.rows, problem.watch].concat();
        let is_prefix = rows.iter().zip(0..).all(|(&row, at)| row == at);
        let columns = problem.try_map(problem.frame.features().len(), |feature| {
            let codes = &problem.frame.features()[feature].bins().codes[..];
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

/// How many `codes` differ from `bin`. Counting in bytes fills a vector register with 32 of them.
pub fn count_other(codes: &[u8], bin: u8) -> usize {
    let in_block = |block: &[u8]| block.iter().fold(0u8, |count, &code| count.wrapping_add(u8::from(code != bin)));
    codes.chunks(224).map(|block| usize::from(in_block(block))).sum()
}
