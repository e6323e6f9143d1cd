//! How numbers, times, metrics and families are written for people.

use maud::{Markup, html};
use serde_json::Value;

use crate::learners::Family;
use crate::metrics::Estimate;

/// A whole number with its thousands apart.
pub fn count(value: usize) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn counted(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// A sum of rows' weights, which is whole unless the table has a weight column.
pub fn weight(value: f64) -> String {
    if (value - value.round()).abs() < 0.05 { count(value.round() as usize) } else { decimal(value, 1) }
}

/// With a true minus sign, and no sign on a zero.
pub fn decimal(value: f64, places: usize) -> String {
    let digits = format!("{:.places$}", value.abs());
    if value < 0.0 && digits.contains(|digit| !matches!(digit, '0' | '.')) { format!("−{digits}") } else { digits }
}

pub fn signed(value: f64, places: usize) -> String {
    let text = decimal(value, places);
    if value > 0.0 && text != decimal(0.0, places) { format!("+{text}") } else { text }
}

/// Four significant digits, or all of a larger number's whole ones.
pub fn short(value: f64) -> String {
    if value.abs() >= 1e15 || (value != 0.0 && value.abs() < 1e-5) {
        return format!("{value:.1e}");
    }
    let places = (3.0 - value.abs().log10().floor()).clamp(0.0, 8.0) as usize;
    let text = decimal(value, places);
    if places == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

pub fn percent(share: f64) -> String {
    format!("{}%", decimal(100.0 * share, 1))
}

pub fn whole_percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 { "<1%".into() } else { format!("{}%", decimal(100.0 * share, 0)) }
}

/// A predicted probability, which rounding must not turn into a certainty.
pub fn chance(probability: f64) -> String {
    match probability {
        ..0.001 => "<0.1%".into(),
        0.999.. => ">99.9%".into(),
        _ => percent(probability),
    }
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let pair = |large, large_unit, small, small_unit| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match whole {
        _ if seconds < 0.095 => format!("{:.0} ms", 1e3 * seconds),
        ..10 => format!("{seconds:.1} s"),
        10..60 => format!("{whole} s"),
        60..3600 => pair(whole / 60, "min", whole % 60, "s"),
        _ => pair(whole / 3600, "h", whole / 60 % 60, "min"),
    }
}

pub fn latency(microseconds: f64) -> String {
    match microseconds {
        ..9.95 => format!("{microseconds:.1} µs"),
        ..999.5 => format!("{microseconds:.0} µs"),
        _ => format!("{:.1} ms", microseconds / 1e3),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes as f64 {
        bytes @ ..1e6 => format!("{:.0} kB", (bytes / 1e3).ceil()),
        bytes @ ..1e9 => format!("{:.1} MB", bytes / 1e6),
        bytes => format!("{:.1} GB", bytes / 1e9),
    }
}

/// A setting's value: text as itself, and a structure without JSON's quotes.
pub fn setting(value: &Value) -> String {
    let joined = |parts: Vec<String>| if parts.is_empty() { "none".into() } else { parts.join(", ") };
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Array(items) => joined(items.iter().map(setting).collect()),
        Value::Object(fields) => joined(fields.iter().map(|(name, field)| field_of(name, field)).collect()),
    }
}

fn field_of(name: &str, value: &Value) -> String {
    if value.is_object() { format!("{name} ({})", setting(value)) } else { format!("{name} {}", setting(value)) }
}

/// A note or a message, in which names stand between backticks.
pub fn prose(text: &str) -> Markup {
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}

/// A name from the API as the start of a sentence.
pub fn capitalised(name: &str) -> String {
    let mut letters = name.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn family(family: Family) -> &'static str {
    match family {
        Family::Gbdt => "Gradient boosting",
        Family::ObliviousGbdt => "Oblivious boosting",
        Family::Adaboost => "AdaBoost",
        Family::RandomForest => "Random forest",
        Family::ExtraTrees => "Extra trees",
        Family::DecisionTree => "Decision tree",
        Family::Logistic => "Logistic regression",
        Family::Perceptron => "Perceptron",
        Family::Mlp => "Neural network",
        Family::Svm => "Support vector machine",
        Family::Knn => "Nearest neighbours",
        Family::NaiveBayes => "Naive Bayes",
        Family::Qda => "Quadratic discriminant",
    }
}

/// How one of an evaluation's metrics is shown.
#[derive(Clone, Copy, Debug)]
pub struct Measure {
    /// Its name in the API.
    pub key: &'static str,
    pub title: &'static str,
    /// A share of rows, which reads best as a percentage.
    is_share: bool,
}

impl Measure {
    pub const ALL: [Self; 12] = [
        Self { key: "auc", title: "AUC", is_share: false },
        Self { key: "average_precision", title: "Average precision", is_share: false },
        Self { key: "sensitivity", title: "Sensitivity", is_share: true },
        Self { key: "specificity", title: "Specificity", is_share: true },
        Self { key: "ppv", title: "Positive predictive value", is_share: true },
        Self { key: "npv", title: "Negative predictive value", is_share: true },
        Self { key: "accuracy", title: "Accuracy", is_share: true },
        Self { key: "balanced_accuracy", title: "Balanced accuracy", is_share: true },
        Self { key: "f1", title: "F1", is_share: false },
        Self { key: "mcc", title: "MCC", is_share: false },
        Self { key: "log_loss", title: "Log loss", is_share: false },
        Self { key: "brier", title: "Brier score", is_share: false },
    ];

    pub fn named(key: &'static str) -> Self {
        Self::ALL.into_iter().find(|measure| measure.key == key).unwrap_or(Self { key, title: key, is_share: false })
    }

    pub fn show(self, value: f64) -> String {
        if self.is_share { percent(value) } else { decimal(value, 3) }
    }

    pub fn interval(self, estimate: &Estimate) -> String {
        format!("{} to {}", self.show(estimate.low), self.show(estimate.high))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([-0.0001, -0.25].map(|value| decimal(value, 2)), ["0.00", "−0.25"]);
        assert_eq!([0.0, 100.0, 0.123456, 20_000.4, -1.5].map(short), ["0", "100", "0.1235", "20000", "−1.5"]);
        assert_eq!(
            [0.02, 2.0, 59.6, 90.0, 7260.0].map(duration),
            ["20 ms", "2.0 s", "1 min", "1 min 30 s", "2 h 1 min"]
        );
        assert_eq!([0.0, 0.5, 0.99996].map(chance), ["<0.1%", "50.0%", ">99.9%"]);
        assert_eq!(setting(&json!({"min": 1, "max": 10.0, "of": []})), "min 1, max 10, of none");
    }

    #[test]
    fn a_name_in_a_note_stays_text() {
        assert_eq!(prose("`<b>` is <empty>").into_string(), "<code>&lt;b&gt;</code> is &lt;empty&gt;");
    }
}
