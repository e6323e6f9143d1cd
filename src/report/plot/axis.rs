//! An axis: its range, and ticks at round values.

use jiff::Timestamp;

use crate::report::words::{count, decimal};

/// As many labels, and characters in all of them, as fit across a phone.
const MOST_STEPS: f64 = 5.0;
const MOST_CHARACTERS: usize = 26;

#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) title: String,
    low: f64,
    high: f64,
    /// Each tick's value and label.
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From the round value below all of `values` to the one above them.
    pub fn covering(title: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let step = round_step(high - low);
        Self::stepped(title.into(), (low / step + 1e-9).floor() * step, (high / step - 1e-9).ceil() * step, step)
    }

    /// From the least of `values` to the greatest.
    pub fn spanning(title: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        Self::stepped(title.into(), low, high, round_step(high - low))
    }

    /// For whole numbers from 0 to `most`.
    pub fn counting(title: impl Into<String>, most: f64) -> Self {
        Self::stepped(title.into(), 0.0, most.max(1.0), round_step(most.max(MOST_STEPS)))
    }

    /// For values that are given as their logarithms to base 10.
    pub fn powers_of_ten(title: impl Into<String>, logarithms: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(logarithms);
        let mut axis = Self::stepped(title.into(), low.floor(), high.ceil(), 1.0);
        for (power, label) in &mut axis.ticks {
            *label = tick_label(10_f64.powf(*power), 10_f64.powf(*power));
        }
        axis
    }

    /// From 0% to 100%.
    pub fn shares(title: impl Into<String>) -> Self {
        Self::spanning(title, [0.0, 1.0]).in_percent()
    }

    /// For seconds since 1970. Dates are long, so there are three.
    pub fn dates(title: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let pattern = if high - low < 3.0 * 86_400.0 { "%d %b %H:%M" } else { "%Y-%m-%d" };
        let tick = |part: f64| {
            let seconds = low + part * (high - low);
            Some((seconds, Timestamp::from_second(seconds as i64).ok()?.strftime(pattern).to_string()))
        };
        Self { title: title.into(), low, high, ticks: [0.1, 0.5, 0.9].into_iter().filter_map(tick).collect() }
    }

    pub fn in_percent(mut self) -> Self {
        let step = self.ticks.windows(2).next().map_or(1.0, |pair| pair[1].0 - pair[0].0);
        for (value, label) in &mut self.ticks {
            *label = format!("{}%", tick_label(100.0 * *value, 100.0 * step));
        }
        self
    }

    fn stepped(title: String, low: f64, high: f64, step: f64) -> Self {
        let (first, last) = ((low / step - 1e-6).ceil() as i64, (high / step + 1e-6).floor() as i64);
        let ticks = (first..=last).map(|at| (at as f64 * step, tick_label(at as f64 * step, step)));
        Self { title, low, high, ticks: ticks.collect() }
    }

    /// 0 at the low end and 100 at the high one.
    pub(super) fn place(&self, value: f64) -> f64 {
        100.0 * (value - self.low) / (self.high - self.low)
    }

    /// For a mark that nothing clips.
    pub(super) fn place_within(&self, value: f64) -> f64 {
        self.place(value).clamp(0.0, 100.0)
    }

    /// Each tick's place and label.
    pub(super) fn ticks(&self) -> impl Iterator<Item = (f64, &str)> {
        self.ticks.iter().map(|(value, label)| (self.place(*value), label.as_str()))
    }

    /// The ticks to label when the axis lies flat: every other one, if all would run together.
    pub(super) fn spaced_ticks(&self) -> impl Iterator<Item = (f64, &str)> {
        let characters: usize = self.ticks.iter().map(|(_, label)| label.chars().count()).sum();
        self.ticks().step_by(if characters > MOST_CHARACTERS && self.ticks.len() > 3 { 2 } else { 1 })
    }
}

/// The least and greatest finite value, moved apart if they are one.
fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let usable = values.into_iter().filter(|value| value.abs() < 1e300).map(|value| (value, value));
    match usable.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
        Some((low, high)) if high - low > 1e-9 * high.abs().max(1e-200) => (low, high),
        Some((only, _)) if only.abs() > 1e-200 => (only - 0.05 * only.abs(), only + 0.05 * only.abs()),
        _ => (0.0, 1.0),
    }
}

/// 1, 2 or 5 times a power of ten.
fn round_step(span: f64) -> f64 {
    let least = span / MOST_STEPS;
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= least * 0.999).unwrap_or(10.0 * power)
}

fn tick_label(value: f64, step: f64) -> String {
    match step {
        _ if value == 0.0 => "0".into(),
        1e9.. | ..1e-6 => format!("{:e}", value as f32),
        1e6.. => format!("{}M", decimal(value / 1e6, 0)),
        1e4.. => format!("{}k", decimal(value / 1e3, 0)),
        100.0.. if value > 0.0 => count(value.round() as usize),
        _ => decimal(value, (-step.log10() - 1e-6).ceil().max(0.0) as usize),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<&str> {
        axis.ticks().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_and_few() {
        assert_eq!(labels(&Axis::covering("", [0.083, 0.117])), ["0.08", "0.09", "0.10", "0.11", "0.12"]);
        assert_eq!(labels(&Axis::covering("", [-0.3, 0.45])), ["−0.4", "−0.2", "0", "0.2", "0.4", "0.6"]);
        assert_eq!(labels(&Axis::counting("", 2000.0)), ["0", "500", "1,000", "1,500", "2,000"]);
        assert_eq!(labels(&Axis::counting("", 2.0)), ["0", "1", "2"]);
        assert_eq!(labels(&Axis::powers_of_ten("", [-0.2, 2.5])), ["0.1", "1", "10", "100", "1,000"]);
        assert_eq!(labels(&Axis::shares("")), ["0%", "20%", "40%", "60%", "80%", "100%"]);
    }

    #[test]
    fn any_values_get_a_usable_axis() {
        let cases: [&[f64]; 7] =
            [&[], &[0.0], &[-3.0, -3.0], &[f64::NAN, 2.0], &[-1e38, 1e38], &[1e-30, 2e-30], &[1e15, 1e15 + 1.0]];
        for values in cases {
            let axis = Axis::covering("", values.iter().copied());
            assert!((2..=8).contains(&axis.ticks.len()), "{values:?}");
            for value in values.iter().filter(|value| value.is_finite()) {
                assert!((-1e-6..=100.000_001).contains(&axis.place(*value)), "{values:?}");
            }
        }
    }
}
