//! A model in a few lines of text: what it is made of, and how well it can be expected to do.

use std::collections::BTreeMap;

use crate::metrics::Metric;
use crate::model::Model;

pub fn describe(model: &Model) -> String {
    let summary = model.summary();
    let mut families: BTreeMap<String, usize> = BTreeMap::new();
    for member in &summary.members {
        *families.entry(member.family.name()).or_default() += 1;
    }
    let families: Vec<_> = families.iter().map(|(family, count)| format!("{count} {family}")).collect();
    let mut text =
        format!("Ensemble: {}\n\n{:<18} {:>8}   95% interval\n", families.join(", "), "On unseen rows", "expected");
    for name in Metric::ALL.map(Metric::name) {
        if let Some(score) = summary.evaluation.metrics.get(name) {
            text += &format!("{name:<18} {:>8.3}   {:.3} to {:.3}\n", score.value, score.low, score.high);
        }
    }
    text
}
