//! Keeps users' text from running as a formula when a spreadsheet opens a CSV file that we wrote.

use std::borrow::Cow;

const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Puts an apostrophe before text that could start a formula. A number such as `-1` is unchanged,
/// and so is a bare sign, which is a common label and computes nothing.
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    let visible = text.trim_start();
    let is_number =
        || visible.ends_with(|last: char| last.is_ascii_digit()) && visible.replace(',', ".").parse::<f64>().is_ok();
    let is_formula = visible.starts_with(FORMULA_STARTS) && !is_number() && !matches!(visible, "+" | "-");
    if is_formula || text.starts_with(['\t', '\r', '\n']) { format!("'{text}").into() } else { text.into() }
}
