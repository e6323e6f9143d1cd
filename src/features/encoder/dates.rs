//! A date as numbers: its place in time, and its place in the year, the month, the week and the day.

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use super::varies;

const DAY: f64 = 86_400.0;
/// Counting days from 2020 rather than 1970 leaves an `f32` precise to seconds for recent dates.
const DAYS_TO_2020: f64 = 18_262.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DatePart {
    Time,
    Month,
    Day,
    Weekday,
    Hour,
}

impl DatePart {
    pub const ALL: [Self; 5] = [Self::Time, Self::Month, Self::Day, Self::Weekday, Self::Hour];

    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Month => "month",
            Self::Day => "day of month",
            Self::Weekday => "weekday",
            Self::Hour => "hour",
        }
    }

    pub fn of_all(self, moments: &[f64]) -> impl Iterator<Item = f32> {
        moments.iter().map(move |&seconds| if seconds.is_nan() { f32::NAN } else { self.of(seconds) })
    }

    fn of(self, seconds: f64) -> f32 {
        let civil = |part: fn(jiff::civil::DateTime) -> i8| {
            Timestamp::from_second(seconds.floor() as i64)
                .map_or(f32::NAN, |moment| part(Offset::UTC.to_datetime(moment)).into())
        };
        match self {
            Self::Time => (seconds / DAY - DAYS_TO_2020) as f32,
            Self::Month => civil(|moment| moment.month()),
            Self::Day => civil(|moment| moment.day()),
            Self::Weekday => civil(|moment| moment.weekday().to_monday_one_offset()),
            Self::Hour => (seconds.rem_euclid(DAY) / 3600.0) as f32,
        }
    }
}

/// The moment, to the minute, whose [`DatePart::Time`] is `time`.
pub fn moment_at(time: f32) -> f64 {
    ((f64::from(time) + DAYS_TO_2020) * DAY / 60.0).round() * 60.0
}

/// The parts that vary. Time alone tells which rows are gaps.
pub fn useful_parts(moments: &[f64]) -> Vec<DatePart> {
    let is_useful = |&part: &DatePart| {
        varies(part.of_all(moments).filter(|value| part == DatePart::Time || !value.is_nan()).map(f32::to_bits))
    };
    DatePart::ALL.into_iter().filter(is_useful).collect()
}
