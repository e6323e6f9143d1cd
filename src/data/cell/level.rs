//! Which spellings are gaps, and which are the same level of a category.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::{Decimal, Number, tidy};

/// The code of a gap.
pub const NO_LEVEL: u32 = u32::MAX;

const USUAL_GAPS: [&str; 9] = ["na", "n/a", "?", "null", "nan", "<na>", "nat", "\\n", "n.a."];
const SPREADSHEET_ERRORS: [&str; 8] = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#na"];

#[derive(Debug, Default)]
pub struct Gaps {
    /// The user's spellings, which replace the usual ones.
    chosen: Option<Vec<String>>,
    numbers: Vec<f64>,
}

impl Gaps {
    pub fn new(missing: Option<&str>) -> Self {
        let chosen: Option<Vec<String>> =
            missing.map(|list| list.split(',').map(|text| level_key(text).into()).collect());
        let numbers = chosen.iter().flatten().filter_map(|text| Number::parse(text)).map(|number| number.written);
        Self { numbers: numbers.collect(), chosen }
    }

    pub fn has_text(&self, text: &str) -> bool {
        match &self.chosen {
            _ if text.is_empty() => true,
            Some(chosen) => {
                let key = level_key(text);
                chosen.iter().any(|gap| *gap == key)
            }
            None => Self::is_usual(text),
        }
    }

    #[inline(always)]
    pub fn has_number(&self, number: f64) -> bool {
        !self.numbers.is_empty() && self.numbers.iter().any(|gap| (gap - number).abs() <= gap.abs() * 1e-13)
    }

    pub fn numbers(&self) -> &[f64] {
        &self.numbers
    }

    /// `Na` is sodium, and `Nat` and `Nan` are names.
    pub fn is_usual(text: &str) -> bool {
        let usual = if text.starts_with('#') { &SPREADSHEET_ERRORS[..] } else { &USUAL_GAPS[..] };
        usual.iter().any(|gap| gap.eq_ignore_ascii_case(text)) && !matches!(text, "Na" | "Nat" | "nat" | "NAT" | "Nan")
    }
}

/// Without padding, visible or not.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\0' | '\u{200B}' | '\u{FEFF}')
    })
}

/// In lower case, with accents composed and single spaces between words.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        let has_capital = text.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_capital { text.to_ascii_lowercase().into() } else { text.into() };
    }
    let spaced = trim(text).split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    if spaced.is_ascii() { spaced.into() } else { spaced.nfc().collect::<String>().into() }
}

/// Equal for spellings of one level: `Yes` and ` yes`, or `1`, `1.0` and `01`.
pub fn level_key(text: &str) -> Cow<'_, str> {
    let text = trim(text);
    if !text.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '-' | '+' | '.')) {
        return fold(text);
    }
    // A long code has more digits than a float keeps.
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text[text.len() - text.trim_start_matches('0').len().max(1)..].into();
    }
    // `038.9` and `38.9` are different diagnoses.
    if text.starts_with('0') && text.as_bytes().get(1).is_some_and(u8::is_ascii_digit) {
        return fold(text);
    }
    // `12E3` is a code.
    let is_float = text.contains(['.', '+', '-']) && text.ends_with(|last: char| last.is_ascii_digit());
    let decimal = Decimal::parse(text.as_bytes()).map(|decimal| decimal.number().written);
    match decimal.or_else(|| text.parse().ok().filter(|_| is_float)) {
        Some(value) if value.abs() < 1e15 => tidy(value).to_string().into(),
        _ => fold(text),
    }
}
