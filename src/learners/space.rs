//! Search spaces. A family names its dimensions; drawing, nudging and narrowing are written once,
//! on each dimension's unit interval.

use serde_json::Value;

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

    pub fn options<T: serde::Serialize>(name: &'static str, options: impl IntoIterator<Item = T>) -> Self {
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
}
