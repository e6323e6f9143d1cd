//! Search spaces. A family names its dimensions; drawing, nudging and narrowing are written once,
//! on each dimension's unit interval.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::compute::Generator;

/// A nudge's standard deviation, as a share of the range.
const STEP: f64 = 0.2;

/// The part of a dimension that a user wants searched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected a range such as {"min": 1, "max": 5}, or a list of values"#
)]
pub enum Narrowing {
    Between { min: f64, max: f64 },
    OneOf(Vec<Value>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Range {
    Numbers {
        low: f64,
        high: f64,
        log: bool,
        whole: bool,
    },
    /// An option that is listed twice is drawn twice as often.
    Options(Vec<Value>),
}

/// One hyperparameter and the values that the search tries for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    pub name: &'static str,
    pub range: Range,
}

impl Dimension {
    pub fn real(name: &'static str, low: f64, high: f64) -> Self {
        Self { name, range: Range::Numbers { low, high, log: false, whole: false } }
    }

    /// From `low` to `high`, both included.
    pub fn whole(name: &'static str, low: usize, high: usize) -> Self {
        Self { name, range: Range::Numbers { low: low as f64, high: high.max(low) as f64, log: false, whole: true } }
    }

    pub fn options<T: Serialize>(name: &'static str, options: impl IntoIterator<Item = T>) -> Self {
        Self { name, range: Range::Options(options.into_iter().map(|option| serde_json::json!(option)).collect()) }
    }

    pub fn flag(name: &'static str) -> Self {
        Self::options(name, [false, true])
    }

    /// Spreads the numbers evenly on a logarithmic scale. `low` must be positive.
    pub fn log(mut self) -> Self {
        if let Range::Numbers { log, .. } = &mut self.range {
            *log = true;
        }
        self
    }

    /// The value at `position` in [0, 1].
    pub fn at(&self, position: f64) -> Value {
        match self.range {
            Range::Options(ref options) => {
                options[((position * options.len() as f64) as usize).min(options.len() - 1)].clone()
            }
            Range::Numbers { low, high, log, whole } => {
                let value = if log { low * (high / low).powf(position) } else { low + (high - low) * position };
                if whole {
                    return Value::from(value.round() as u64);
                }
                // Three digits are all that matter, and all that a user wants to read.
                Value::from(format!("{value:.2e}").parse().unwrap_or(value).clamp(low, high))
            }
        }
    }

    pub fn draw(&self, random: &mut Generator) -> Value {
        self.at(random.random())
    }

    /// A number near `value`, or any option.
    pub fn nudge(&self, value: &Value, random: &mut Generator) -> Value {
        let (&Range::Numbers { low, high, log, .. }, Some(value)) = (&self.range, value.as_f64()) else {
            return self.draw(random);
        };
        let value = value.clamp(low, high);
        let position = if log { (value / low).ln() / (high / low).ln() } else { (value - low) / (high - low) };
        // `max` also turns the NaN of a range with no width into 0.
        self.at((position.max(0.0) + STEP * random.sample::<f64, _>(StandardNormal)).clamp(0.0, 1.0))
    }

    pub fn contains(&self, value: &Value) -> bool {
        match self.range {
            Range::Options(ref options) => options
                .iter()
                .any(|option| option == value || option.as_f64().is_some_and(|number| value.as_f64() == Some(number))),
            Range::Numbers { low, high, whole, .. } => {
                value.as_f64().is_some_and(|value| (low..=high).contains(&value) && (!whole || value.fract() == 0.0))
            }
        }
    }

    /// The value of this dimension that is nearest to `value`.
    pub fn hold(&self, value: &Value) -> Value {
        match self.range {
            _ if self.contains(value) => value.clone(),
            Range::Numbers { high, .. } if value.as_f64().is_some_and(|value| value > high) => self.at(1.0),
            Range::Numbers { .. } => self.at(0.0),
            Range::Options(ref options) => {
                let distance = |option: &Value| option.as_f64().zip(value.as_f64()).map_or(0.0, |(a, b)| (a - b).abs());
                options.iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).cloned().unwrap_or_default()
            }
        }
    }

    /// How many bits a chromosome spends on it.
    pub fn bits(&self) -> usize {
        let values = match self.range {
            Range::Options(ref options) => options.len(),
            Range::Numbers { low, high, whole, .. } if whole || low == high => (high - low) as usize + 1,
            Range::Numbers { .. } => usize::MAX,
        };
        values.min(256).next_power_of_two().ilog2() as usize
    }

    /// Whether `narrowing` is some part of this dimension, and not an empty one.
    pub fn covers(&self, narrowing: &Narrowing) -> bool {
        match narrowing {
            Narrowing::Between { min, max } => {
                matches!(self.range, Range::Numbers { .. })
                    && min <= max
                    && [min, max].iter().all(|&&end| self.contains(&end.into()))
            }
            Narrowing::OneOf(values) => !values.is_empty() && values.iter().all(|value| self.contains(value)),
        }
    }

    pub fn narrow(&mut self, narrowing: &Narrowing) {
        match (narrowing, &mut self.range) {
            (Narrowing::Between { min, max }, Range::Numbers { low, high, .. }) => (*low, *high) = (*min, *max),
            (Narrowing::Between { .. }, Range::Options(_)) => {}
            (Narrowing::OneOf(values), range) => {
                // JSON does not tell 3.0 from 3, but a field that counts takes only 3.
                let plain = |value: &Value| {
                    value
                        .as_f64()
                        .filter(|number| number.fract() == 0.0)
                        .map_or(value.clone(), |number| (number as i64).into())
                };
                *range = Range::Options(values.iter().map(plain).collect());
            }
        }
    }
}

impl std::fmt::Display for Range {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Numbers { low, high, whole, .. } => {
                write!(formatter, "{}numbers from {low} to {high}", if *whole { "whole " } else { "" })
            }
            Self::Options(options) => {
                let names: std::collections::BTreeSet<String> = options.iter().map(Value::to_string).collect();
                write!(formatter, "a list of any of {}", Vec::from_iter(names).join(", "))
            }
        }
    }
}
