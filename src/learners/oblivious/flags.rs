//! Two-valued numbers, stored row by row as the list of those that have their rarer value.
//! On sparse data a histogram then costs a tenth of what it would column by column.

use super::columns::Column;

use crate::compute::{Interrupted, map_parts};
use crate::learners::Problem;

/// A flag's number within its group fits in a byte.
pub const GROUP_FLAGS: usize = 256;
/// With fewer, walking each row's list costs more than it saves.
const FEWEST_FLAGS: usize = 24;

#[derive(Debug)]
pub struct Flags {
    pub columns: Vec<Column>,
    /// For each column, whether its rarer value is the higher one.
    pub rare_is_high: Vec<bool>,
    starts: Vec<u32>,
    raised: Vec<u8>,
}

impl Flags {
    /// Moves the flags out of `columns`, if there are enough of them.
    pub fn extract(columns: &mut Vec<Column>, problem: &Problem) -> Result<Vec<Self>, Interrupted> {
        let count = columns.iter().filter(|column| column.is_flag()).count();
        if count < FEWEST_FLAGS {
            return Ok(Vec::new());
        }
        let mut flags = columns.extract_if(.., |column| column.is_flag());
        let group_count = count.div_ceil(GROUP_FLAGS);
        let groups = (0..group_count).map(|_| flags.by_ref().take(count.div_ceil(group_count)).collect());
        map_parts(problem.threads, groups, |group| Self::new(group, problem)).into_iter().collect()
    }

    fn new(columns: Vec<Column>, problem: &Problem) -> Result<Self, Interrupted> {
        const BLOCK_ROWS: usize = 64;
        let rows = problem.rows.len();
        let mostly_low =
            |column: &Column| 2 * column.codes(0)[..rows].iter().filter(|&&code| code == 2).count() <= rows;
        let rare_is_high: Vec<bool> = columns.iter().map(mostly_low).collect();
        let (mut starts, mut raised) = (vec![0], Vec::new());
        let mut lists = [[0; GROUP_FLAGS + 1]; BLOCK_ROWS];
        for first in (0..rows).step_by(BLOCK_ROWS) {
            problem.stop.check()?;
            let block = first..rows.min(first + BLOCK_ROWS);
            let mut lengths = [0; BLOCK_ROWS];
            for (flag, (column, &high)) in columns.iter().zip(&rare_is_high).enumerate() {
                for ((list, length), &code) in lists.iter_mut().zip(&mut lengths).zip(&column.codes(0)[block.clone()]) {
                    list[*length] = flag as u8;
                    *length += usize::from(code == 1 + u8::from(high));
                }
            }
            for (list, &length) in lists.iter().zip(&lengths[..block.len()]) {
                raised.extend(&list[..length]);
                starts.push(raised.len() as u32);
            }
        }
        Ok(Self { columns, rare_is_high, starts, raised })
    }

    /// The columns in which this training row has the rarer value.
    #[inline(always)]
    pub fn raised(&self, row: usize) -> &[u8] {
        &self.raised[self.starts[row] as usize..self.starts[row + 1] as usize]
    }
}
