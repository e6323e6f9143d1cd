//! Which kind a column is, when neither the user nor the file says.

use foldhash::HashSet;

use super::Surveyed;
use crate::data::Kind;
use crate::data::cell::{Gaps, Meaning};

/// With fewer rows, all values differ by chance.
const ROWS_TO_JUDGE: usize = 20;
const SAMPLED_TEXTS: usize = 2_000;
/// Typed for "no value". Among categories each may be a real level; among numbers none is.
const PLACEHOLDERS: [&str; 8] = ["-", "--", "–", "—", ".", "none", "missing", "unknown"];

#[derive(Clone, Copy)]
pub struct Place {
    pub first: bool,
    pub unnamed: bool,
}

/// Numeric, datetime or categorical, by what most cells hold.
pub fn by_content(column: &Surveyed) -> Kind {
    let (numbers, dates) = (column.survey.numbers, column.survey.dates);
    if numbers + dates == 0 {
        return if column.filled() == 0 { Kind::Numeric } else { Kind::Categorical };
    }
    let is_placeholder =
        |text: &str| Gaps::is_usual(text) || PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(text));
    let filled =
        column.filled() - column.texts().filter(|text| is_placeholder(text.0)).map(|text| text.2).sum::<usize>();
    // Beside the titre `1:64`, `1:16` is no time of day.
    let is_ratio = |text: &str| text.contains(':') && text.bytes().all(|byte| byte == b':' || byte.is_ascii_digit());
    if dates * 5 >= filled * 4 && !column.texts().any(|text| text.1 == Meaning::Other && is_ratio(text.0)) {
        return Kind::Datetime;
    }
    let strays = filled.saturating_sub(numbers);
    let varied = |least: usize| {
        let mut seen = HashSet::default();
        column.numbers().any(|number| seen.insert(number.to_bits()) && seen.len() > least)
    };
    let few_spellings = || column.texts().filter(|text| !matches!(text.1, Meaning::Number(_))).nth(5).is_none();
    // Among a handful of numbers, a word that recurs (`3+`) is one more level. Among many it is a stray (`<0.1`).
    let numeric = strays * 50 <= filled
        || (strays <= 2 && strays * 4 <= filled)
        || (strays * 10 <= filled && varied(10))
        || (strays * 2 <= filled && few_spellings() && varied(20));
    match numeric {
        true if is_date_name(&column.cells.name) && column.count_strays(Kind::Datetime) == 0 => Kind::Datetime,
        true => Kind::Numeric,
        false => Kind::Categorical,
    }
}

/// Under such a name, 45322 and 20240131 are dates.
fn is_date_name(name: &str) -> bool {
    let is_date =
        |word: &str| ["date", "datetime", "timestamp", "dob"].iter().any(|known| known.eq_ignore_ascii_case(word));
    let is_running_total = name.to_lowercase().replace([' ', '_', '-'], "").ends_with("todate");
    !is_running_total
        && (name.ends_with("Date") || name.split(|character: char| !character.is_alphabetic()).any(is_date))
}

/// Tells identifiers, codes and free text from measurements and categories.
pub fn refine(column: &Surveyed, kind: Kind, place: Place) -> Kind {
    match kind {
        Kind::Numeric if column.survey.numbers > 0 => refine_numbers(column, place),
        Kind::Categorical => refine_labels(column),
        _ => kind,
    }
}

fn refine_numbers(column: &Surveyed, place: Place) -> Kind {
    let (name, count) = (column.cells.name.as_str(), column.survey.numbers);
    let is_code =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()) && (text.starts_with('0') || text.len() > 17);
    let codes: usize = column.texts().filter(|text| is_code(text.0)).map(|text| text.2).sum();
    if column.numbers().any(|number| number.fract() != 0.0) {
        return Kind::Numeric;
    }
    // Padded hours and months are still quantities; postcodes are not.
    if is_identifier_name(name) || (codes * 50 > count && column.texts().any(|text| text.0.len() > 3)) {
        return refine_labels(column);
    }
    let steps = || column.numbers().zip(column.numbers().skip(1)).map(|(before, after)| after - before);
    let counts_rows = count == column.cells.cells.len() && steps().all(|step| step == 1.0);
    let from_start = column.numbers().next().is_some_and(|first| first == 0.0 || first == 1.0);
    let is_index = || {
        let distinct = column.distinct();
        let serial = distinct * 10 >= count * 9 && column.numbers().all(|number| number >= 1e4);
        let extent = column.numbers().fold(0.0, f64::max);
        count >= ROWS_TO_JUDGE && (serial || (distinct * 100 >= count * 99 && extent <= 5.0 * count as f64))
    };
    let is_unnamed_index = column.cells.unnamed && column.distinct() * 10 >= count * 9;
    let identifies = (counts_rows && count >= ROWS_TO_JUDGE && (from_start || place.first))
        || (place.first && (is_unnamed_index || (place.unnamed && is_index())));
    if identifies { Kind::Identifier } else { Kind::Numeric }
}

fn refine_labels(column: &Surveyed) -> Kind {
    let (filled, distinct) = (column.filled(), column.distinct());
    if is_identifier_name(&column.cells.name) && distinct * 2 > filled && distinct > 2 {
        return Kind::Identifier;
    }
    let is_word = |word: &&str| word.contains(char::is_alphabetic);
    // Chinese and Japanese have no spaces, and about two characters to a word.
    let words = |text: &str| {
        text.split_whitespace().filter(is_word).count().max(text.chars().filter(|&c| c >= '\u{3040}').count() / 2)
    };
    let sampled: Vec<usize> = column.texts().take(SAMPLED_TEXTS).map(|text| words(text.0)).collect();
    let mean_words = sampled.iter().sum::<usize>() as f64 / sampled.len().max(1) as f64;
    let share = distinct as f64 / filled.max(1) as f64;
    let is_text = (mean_words >= 1.8 && share > 0.9)
        || (mean_words >= 3.0 && share > 0.5)
        || (mean_words >= 6.0 && distinct > 100);
    match filled >= ROWS_TO_JUDGE {
        true if is_text => Kind::Text,
        true if share >= 0.95 => Kind::Identifier,
        _ => Kind::Categorical,
    }
}

/// `id`, `patient_id`, `PassengerId`, `Unnamed: 0`; not `valid` or `body mass index`.
fn is_identifier_name(name: &str) -> bool {
    let lower = name.to_lowercase();
    let last_word = lower.rsplit(|character: char| !character.is_alphanumeric()).next().unwrap_or_default();
    let camel =
        name.strip_suffix("Id").or(name.strip_suffix("ID")).is_some_and(|stem| stem.ends_with(char::is_lowercase));
    camel
        || ["id", "uuid", "guid", "mrn"].contains(&last_word)
        || ["index", "idx", "row", "rowid", "rownames", "row.names", "unnamed: 0", "__index_level_0__"]
            .contains(&lower.as_str())
        || lower.starts_with("id_")
}
