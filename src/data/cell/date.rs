//! Dates and times as seconds since 1970. A time with an offset is moved to UTC; any other stays as written.
//! A time with no date falls on the first day of 1970.

use jiff::civil::{Date, DateTime, Time, date};
use jiff::tz::Offset;
use jiff::{Timestamp, fmt::temporal::DateTimeParser};

use crate::data::DateOrder::{self, DayFirst, MonthFirst};

const DAY: f64 = 86_400.0;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    /// With a doubtful date taken day first.
    seconds: f64,
    pub form: DateForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateForm {
    Plain,
    /// Only this order gives a date.
    Proves(DateOrder),
    /// As in `01/02/2024`. Month first, the date is `shift` days later. Those who write `dotted` dates put the day first.
    Either {
        shift: i16,
        dotted: bool,
    },
}

impl Moment {
    pub fn seconds(self, order: Option<DateOrder>) -> f64 {
        match self.form {
            DateForm::Either { shift, .. } if order == Some(MonthFirst) => self.seconds + f64::from(shift) * DAY,
            _ => self.seconds,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        if !(4..=60).contains(&text.len()) || !text.bytes().any(|byte| !byte.is_ascii_alphanumeric()) {
            return None;
        }
        let (day, clock) = match text.find(':') {
            Some(colon) => {
                let (day, clock) = text.split_at(text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
                (
                    if day.is_empty() { "1970-01-01" } else { day.trim_end_matches(['T', ' ', ',']) },
                    seconds_of_clock(clock)?,
                )
            }
            None => (text, 0.0),
        };
        let (day, form) = parse_day(day)?;
        Some(Self { seconds: seconds_of(day) + clock, form })
    }
}

fn seconds_of(day: Date) -> f64 {
    day.duration_since(date(1970, 1, 1)).as_secs_f64()
}

fn abbreviates(word: &str, name: &str) -> bool {
    word.len() >= 3
        && word.as_bytes()[0].is_ascii_alphabetic()
        && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

fn parse_day(text: &str) -> Option<(Date, DateForm)> {
    let mut parts = text
        .split(['-', '/', '.', ' ', ',', '年', '月', '日'])
        .filter(|part| !part.is_empty())
        .skip_while(|part| WEEKDAYS.iter().any(|name| abbreviates(part, name)));
    let (first, second, third) = (parts.next()?, parts.next()?, parts.next());
    if parts.next().is_some() {
        return None;
    }
    let named = |word| MONTHS.iter().zip(1..).find(|(name, _)| abbreviates(word, name)).map(|(_, month)| month);
    let plain = |year, month, day| Some((Date::new(year, month, day).ok()?, DateForm::Plain));
    match third {
        None if first.len() == 4 && second.len() == 2 && text.contains('-') => plain(year(first)?, small(second)?, 1),
        None if second.len() == 4 => plain(year(second)?, named(first)?, 1),
        None => None,
        Some(third) if first.len() == 4 && named(first).is_none() => {
            plain(year(first)?, named(second).or_else(|| small(second))?, small(third)?)
        }
        Some(third) => match (named(first), named(second)) {
            (Some(month), _) => plain(year(third)?, month, small(second)?),
            (_, Some(month)) => plain(year(third)?, month, small(first)?),
            // `1.2.10` is a version or a code.
            _ if third.len() == 2 && !text.contains('/') && first.len() + second.len() < 4 => None,
            _ if !text.contains(['-', '/', '.']) => None,
            _ => numbered_day(small(first)?, small(second)?, year(third)?, text.contains('.')),
        },
    }
}

fn numbered_day(first: i8, second: i8, year: i16, dotted: bool) -> Option<(Date, DateForm)> {
    match (Date::new(year, second, first).ok(), Date::new(year, first, second).ok()) {
        (Some(day), Some(_)) if first == second => Some((day, DateForm::Plain)),
        (Some(day), Some(other)) => {
            Some((day, DateForm::Either { shift: other.day_of_year() - day.day_of_year(), dotted }))
        }
        (Some(day), None) => Some((day, DateForm::Proves(DayFirst))),
        (None, other) => Some((other?, DateForm::Proves(MonthFirst))),
    }
}

/// A day, a month or an hour.
fn small(text: &str) -> Option<i8> {
    let digits = if text.len() <= 2 {
        text
    } else {
        ["st", "nd", "rd", "th"].iter().find_map(|ending| text.strip_suffix(ending))?
    };
    digits.parse().ok().filter(|_| digits.len() <= 2)
}

/// Two digits mean 1969 to 2068, as in POSIX.
fn year(text: &str) -> Option<i16> {
    match (text.len(), text.parse().ok()?) {
        (4, year @ 1000..) => Some(year),
        (2, year @ 69..) => Some(1900 + year),
        (2, year) => Some(2000 + year),
        _ => None,
    }
}

fn seconds_of_clock(text: &str) -> Option<f64> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | '.' | ',')).unwrap_or(text.len());
    let (clock, suffix) = (&text[..end], text[end..].trim());
    let time: Time = if clock.find(':') == Some(1) { format!("0{clock}").parse() } else { clock.parse() }.ok()?;
    let is = |word| suffix.eq_ignore_ascii_case(word);
    let shift = match suffix {
        "" | "Z" | "UTC" | "GMT" => 0,
        _ if is("am") => -43_200 * i32::from(time.hour() == 12),
        _ if is("pm") => 43_200 * i32::from(time.hour() < 12),
        _ if suffix.starts_with(['+', '-']) => {
            -DateTimeParser::new().parse_time_zone(suffix).ok()?.to_fixed_offset().ok()?.seconds()
        }
        _ => return None,
    };
    Some(time.duration_since(Time::midnight()).as_secs_f64() + f64::from(shift))
}

/// In a column known to hold dates, a number's size tells its unit.
pub fn moment_from_number(number: f64) -> Option<f64> {
    const SERIAL_OF_1970: f64 = 25_569.0;
    match number {
        1e4..1e5 => Some(((number - SERIAL_OF_1970) * DAY).round()),
        1e7..3e7 => {
            let digits = number as i32;
            Date::new((digits / 10_000) as i16, (digits / 100 % 100) as i8, (digits % 100) as i8).ok().map(seconds_of)
        }
        1e8..1e10 => Some(number),
        1e10..1e13 | -1e13..-1e10 => Some(number / 1e3),
        _ => None,
    }
}

/// ISO 8601, with no time at midnight. None beyond the year 9999.
pub fn moment_text(seconds: f64) -> Option<String> {
    let moment: DateTime = Offset::UTC.to_datetime(Timestamp::from_millisecond((seconds * 1e3).round() as i64).ok()?);
    Some(match moment.time() {
        time if time == Time::midnight() => moment.date().to_string(),
        time if (0.0..DAY).contains(&seconds) => time.to_string(),
        _ => moment.to_string(),
    })
}
