//! From a file to a typed table. `formats` fills a `grid` of cells as they were written, `cell`
//! says what one cell means, and `typing` gives each column its kind and values.

mod answers;
mod batch;
mod blocks;
mod cell;
mod error;
mod formats;
mod gathered;
mod grid;
mod keep;
mod labelled;
mod notes;
mod options;
mod plain;
mod profile;
mod schema;
mod spreadsheet;
mod table;
#[cfg(test)]
mod tests;
mod typing;

pub use answers::{Answered, Roles, read_answers};
pub use batch::read_as;
pub use blocks::{Block, Blocks};
pub use cell::{NO_LEVEL, fold, moment_text};
pub use error::{DataError, Result};
pub use formats::Source;
pub use gathered::{Gathered, Given};
pub use keep::Keep;
pub use labelled::{Labelled, read_labelled};
pub use notes::{counted, quoted, quoted_list};
pub use options::{DateOrder, DecimalMark, Delimiter, Limits, ReadOptions};
pub use profile::{ColumnProfile, HistogramBin, LevelCount, Profile, profile};
pub use schema::{Kind, Schema};
pub use spreadsheet::spreadsheet_safe;
pub use table::{Column, Table, Values};
