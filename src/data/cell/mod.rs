//! What the text of one cell means, before anything is known about its column.

mod date;
mod decimal;
mod level;
mod number;

pub use date::{DateForm, Moment, moment_from_number, moment_text};
pub use decimal::{Decimal, tidy};
pub use level::{Gaps, NO_LEVEL, fold, level_key, trim};
pub use number::{Number, NumberForm};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Gap,
    Number(Number),
    Date(Moment),
    Other,
}

impl Meaning {
    pub fn of(text: &str, gaps: &Gaps) -> Self {
        if gaps.has_text(text) {
            return Self::Gap;
        }
        // Most words need no parsing: only `inf` is a number with no digit.
        if !text.contains(['f', 'F']) && text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_digit()) {
            return Self::Other;
        }
        let number = Number::parse(text).map(Self::Number);
        number.or_else(|| Moment::parse(text).map(Self::Date)).unwrap_or(Self::Other)
    }
}
