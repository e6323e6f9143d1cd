//! Exit codes, which tell a script whose fault a failure was. `docs/command-line.md` lists them.

use std::error::Error;
use std::fmt::Display;
use std::path::Path;

use super::about;

pub const FAILED: u8 = 1;
/// The code that clap gives too.
pub const WRONG_USAGE: u8 = 2;
pub const BAD_INPUT: u8 = 3;
/// 128 plus the number of SIGINT, as a shell reports it.
pub const ABORTED: u8 = 130;

/// An error with a code other than [`FAILED`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    code: u8,
    message: String,
}

impl Fault {
    /// A flag or a setting is wrong.
    pub fn usage(error: impl Display) -> Self {
        Self { code: WRONG_USAGE, message: error.to_string() }
    }

    /// This table or model cannot be used.
    pub fn input<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self { code: BAD_INPUT, message: about(path)(error) }
    }
}

pub fn code(error: &(dyn Error + 'static)) -> u8 {
    error.downcast_ref::<Fault>().map_or(FAILED, |fault| fault.code)
}
