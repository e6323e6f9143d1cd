//! The plain numbers that fill most files, held as digits and a scale. That keeps the spelling,
//! so whether `1.230` is a number, a level or 1230 can be decided once the whole column is known.

use std::fmt;

use super::{Number, NumberForm};
use crate::data::DecimalMark;

const POWERS_OF_TEN: [f64; Decimal::SCALES] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19];

/// The value is `digits / 10^scale`, and `digits` has at most 17 places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub digits: i64,
    pub scale: u8,
    /// None when the format itself says that this is a number, so that no mark is in doubt.
    pub mark: Option<DecimalMark>,
}

impl Decimal {
    pub const SCALES: usize = 20;

    /// Accepts only what `Display` writes back byte for byte.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let negative = *text.first()? == b'-';
        let body = &text[usize::from(negative)..];
        if body.len() > Self::SCALES {
            return None;
        }
        let (mut digits, mut mark_at) = (0u64, body.len());
        for (index, &byte) in body.iter().enumerate() {
            let digit = byte.wrapping_sub(b'0');
            if digit < 10 {
                digits = digits.wrapping_mul(10).wrapping_add(u64::from(digit));
            } else if (byte == b'.' || byte == b',') && mark_at == body.len() {
                mark_at = index;
            } else {
                return None;
            }
        }
        // Twenty digits with no mark may have wrapped round.
        let fits = digits < 10u64.pow(17) && mark_at < Self::SCALES;
        let canonical = mark_at > 0 && mark_at + 1 != body.len() && (mark_at == 1 || body[0] != b'0');
        if !fits || !canonical || (negative && digits == 0) {
            return None;
        }
        Some(Self {
            digits: if negative { -(digits as i64) } else { digits as i64 },
            scale: body.len().saturating_sub(mark_at + 1) as u8,
            mark: Some(if body.get(mark_at) == Some(&b',') { DecimalMark::Comma } else { DecimalMark::Point }),
        })
    }

    #[inline(always)]
    pub fn number(self) -> Number {
        let form = match self.mark {
            Some(mark) if self.scale == 3 && (1_000..1_000_000).contains(&self.digits.abs()) => {
                NumberForm::Either(mark)
            }
            Some(mark) if self.scale > 0 => NumberForm::Proves(mark),
            _ => NumberForm::Plain,
        };
        Number { written: self.digits as f64 / POWERS_OF_TEN[usize::from(self.scale)], form, percent: false }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.scale == 0 {
            return write!(out, "{}", self.digits);
        }
        let (size, unit) = (self.digits.unsigned_abs(), 10u64.pow(self.scale.into()));
        let sign = if self.digits < 0 { "-" } else { "" };
        let mark = if self.mark == Some(DecimalMark::Comma) { ',' } else { '.' };
        write!(out, "{sign}{}{mark}{:0places$}", size / unit, size % unit, places = self.scale.into())
    }
}

/// Rounds a fraction to 13 significant digits, so that spellings of one number compare and print alike.
pub fn tidy(value: f64) -> f64 {
    if value.fract() == 0.0 { value + 0.0 } else { format!("{value:.12e}").parse().unwrap_or(value) }
}
