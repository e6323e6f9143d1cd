//! Numbers as people write them: with either decimal mark, grouped digits, currency and percent
//! signs, and the ways of accountants and typesetters with a minus.

use crate::data::DecimalMark::{self, Comma, Point};

const LONGEST: usize = 400;
const CURRENCY_CODES: [&str; 14] =
    ["US$", "R$", "A$", "C$", "USD", "EUR", "GBP", "CHF", "JPY", "INR", "CAD", "AUD", "kr", "zł"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    /// With a doubtful mark taken as decimal, and before any percent sign.
    pub written: f64,
    pub form: NumberForm,
    pub percent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberForm {
    Plain,
    /// Only a writer with this decimal mark spells the number so.
    Proves(DecimalMark),
    /// As in `1,234`: this mark is either decimal or separates thousands.
    Either(DecimalMark),
}

impl Number {
    pub fn plain(written: f64) -> Self {
        Self { written, form: NumberForm::Plain, percent: false }
    }

    #[inline(always)]
    pub fn value(self, decimal: DecimalMark) -> f64 {
        let grouped = matches!(self.form, NumberForm::Either(mark) if mark != decimal);
        let value = if grouped { (self.written * 1000.0).round() } else { self.written };
        if self.percent { value / 100.0 } else { value }
    }

    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > LONGEST {
            return None;
        }
        if text.is_ascii() {
            Self::signed(text)
        } else {
            Self::signed(&text.chars().map(plain_character).collect::<String>())
        }
    }

    fn signed(text: &str) -> Option<Self> {
        let text = without_currency(text);
        let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        // `2-` is a grade.
        let trailing = || text.strip_suffix('-').filter(|rest| rest.len() > 1);
        let negated = bracketed.or_else(|| text.strip_prefix('-')).or_else(trailing);
        let body = without_currency(negated.or_else(|| text.strip_prefix('+')).unwrap_or(text));
        let share = body.strip_suffix('%');
        let (size, form) = unsigned(share.map_or(body, str::trim_end))?;
        Some(Self { written: if negated.is_some() { -size } else { size }, form, percent: share.is_some() })
    }
}

fn plain_character(character: char) -> char {
    match character {
        '！'..='～' => char::from((u32::from(character) - 0xFEE0) as u8),
        '−' | '–' => '-',
        '’' => '\'',
        _ if character.is_whitespace() => ' ',
        _ => character,
    }
}

fn without_currency(text: &str) -> &str {
    let is_symbol = |character| matches!(character, ' ' | '$' | '¢'..='¥' | '\u{20A0}'..='\u{20C0}' | '￥');
    // A code of letters needs its space: `EUR12` is more often a label than a price.
    let prefix = |code: &str| text.strip_prefix(code).filter(|rest| code.ends_with('$') || rest.starts_with(' '));
    let suffix = |code: &str| text.strip_suffix(code).filter(|rest| rest.ends_with(' '));
    let may_have_code = (text.starts_with(char::is_alphabetic)
        || text.ends_with(|last: char| last.is_alphabetic() || last == '$'))
        && text.contains([' ', '$']);
    let uncoded = may_have_code.then(|| CURRENCY_CODES.iter().find_map(|code| prefix(code).or_else(|| suffix(code))));
    uncoded.flatten().unwrap_or(text).trim_matches(is_symbol)
}

fn unsigned(text: &str) -> Option<(f64, NumberForm)> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || first == '.' || first == ',') {
        let infinite = ["inf", "infinity", "∞"].iter().any(|word| text.eq_ignore_ascii_case(word));
        return infinite.then_some((f64::INFINITY, NumberForm::Plain));
    }
    // Dates and most codes end here.
    if text.bytes().any(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b',' | b' ' | b'\'' | b'e' | b'E' | b'+' | b'-')) {
        return None;
    }
    let (body, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let mark_of = |byte| if byte == b',' { Comma } else { Point };
    let last = body.rfind(['.', ',']).map(|at| (at, body.as_bytes()[at]));
    let (whole, fraction, form) = match last {
        None => (body, "", NumberForm::Plain),
        Some((at, byte)) if body.as_bytes()[..at].contains(&byte) => {
            (body, "", NumberForm::Proves(if byte == b',' { Point } else { Comma }))
        }
        Some((at, byte)) => {
            let doubtful =
                (1..=3).contains(&at) && body.len() - at == 4 && !body.starts_with('0') && exponent.is_empty();
            let form = if doubtful { NumberForm::Either(mark_of(byte)) } else { NumberForm::Proves(mark_of(byte)) };
            (&body[..at], &body[at + 1..], form)
        }
    };
    if !is_digits(fraction) || !is_grouped(whole) {
        return None;
    }
    let whole = whole.chars().filter(char::is_ascii_digit);
    let plain: String = whole.chain(['.']).chain(fraction.chars()).chain(exponent.chars()).collect();
    Some((fast_float2::parse(plain).ok()?, form))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Digits alone, or in threes with one kind of separator. India groups by twos before the last three.
fn is_grouped(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|character| !character.is_ascii_digit()) else { return true };
    let Some((first, rest)) = whole.split_once(separator) else { return false };
    let mut groups = rest.rsplit(separator);
    matches!(separator, ',' | '.' | ' ' | '\'')
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.next().is_some_and(|last| last.len() == 3 && is_digits(last))
        && groups.all(|group| is_digits(group) && (group.len() == 3 || (group.len() == 2 && separator == ',')))
}
