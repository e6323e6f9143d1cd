//! Whether an experiment can be told apart from a sweep's leader. The leader is the luckiest of many as well as
//! the best, so the interval of a difference widens with the number of its rivals.

use serde::Serialize;
use utoipa::ToSchema;

use crate::compute::Seed;
use crate::metrics::{Estimate, Method, Metric, paired_difference};
use crate::model::HeldOut;

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct Comparison {
    /// Its score less the leader's. The interval allows for the leader having been picked from all that have a score.
    pub difference: Estimate,
    /// Whether the two were compared row by row. If not, the interval comes from their own, and is wider.
    pub paired: bool,
    /// Whether the interval holds 0, so that it may be as good as the leader.
    pub tied: bool,
}

impl Comparison {
    /// `paired` is the plain 95% estimate of the difference, where there is one. `rivals` does not count the leader.
    pub fn new(own: Estimate, leader: Estimate, paired: Option<Estimate>, rivals: usize) -> Self {
        let margin_of = |estimate: Estimate| (estimate.high - estimate.low) / 2.0;
        let plain = paired.map_or(margin_of(own).hypot(margin_of(leader)), margin_of);
        // Bonferroni's bound: an experiment that is as good as any is called worse at most one time in forty.
        let margin = plain * normal_quantile(0.025 / rivals as f64) / normal_quantile(0.025);
        let value = own.value - leader.value;
        let difference = Estimate { value, low: value - margin, high: value + margin };
        Self { difference, paired: paired.is_some(), tied: value.abs() <= margin }
    }
}

/// `own` less `leader`, if both were scored on the same rows in the same way.
pub fn paired(method: Method, metric: Metric, own: &HeldOut, leader: &HeldOut) -> Option<Estimate> {
    let (ours, theirs) = (&own.truth, &leader.truth);
    let is_alike = own.rows == leader.rows
        && (&ours.labels, &ours.weights, &ours.groups) == (&theirs.labels, &theirs.weights, &theirs.groups)
        && ours.positive == theirs.positive;
    is_alike.then(|| paired_difference(method, metric, ours, &own.predictions, &leader.predictions, Seed(0)))?
}

/// What the comparisons of the next best with the leader come to, in a sentence. `rivals` counts those not compared too.
pub fn verdict(comparisons: &[Comparison], rivals: usize) -> Option<String> {
    let tied = comparisons.iter().filter(|comparison| comparison.tied).count();
    let among = match comparisons.len() {
        0 => return None,
        1 => "the runner-up".to_owned(),
        count if count < rivals => format!("the next {count}"),
        count => format!("the other {count}"),
    };
    Some(match tied {
        0 => format!("On these rows the leader is ahead of {among} by more than chance."),
        _ if tied == comparisons.len() => format!("The leader cannot be told apart from {among}."),
        _ => format!("The leader cannot be told apart from {tied} of {among}."),
    })
}

/// The z that a standard normal exceeds with a chance of `tail`, to within 0.0005 (Abramowitz and Stegun, 26.2.23).
fn normal_quantile(tail: f64) -> f64 {
    let t = (-2.0 * tail.ln()).sqrt();
    t - (2.515_517 + t * (0.802_853 + t * 0.010_328)) / (1.0 + t * (1.432_788 + t * (0.189_269 + t * 0.001_308)))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::metrics::{DecisionRule, Evaluation, Predictions, Probabilities, Truth};

    /// Predictions of the same 400 rows, each with its own noise of size `blur` on the true log odds.
    fn held_out(blur: f32, seed: u64) -> (HeldOut, Estimate) {
        let (mut shared, mut own) = (Seed(1).generator(), Seed(seed).named("noise").generator());
        let risk = |odds: f32| (1.0 + (-odds).exp()).recip();
        let row = |_| {
            let odds = shared.random_range(-3.0..3.0);
            let predicted = risk(odds + own.random_range(-blur..blur));
            (u32::from(shared.random::<f32>() < risk(odds)), [1.0 - predicted, predicted])
        };
        let (labels, shares): (_, Vec<[f32; 2]>) = (0..400).map(row).unzip();
        let truth = Truth::new(labels, vec![1.0; 400], 2, 1);
        let predictions = Predictions::new(Probabilities::from_rows(shares.as_flattened(), 2), DecisionRule::Likeliest);
        let score = Evaluation::new(Method::Holdout, &truth, &predictions, &[], Seed(1)).metrics["log_loss"];
        (HeldOut { rows: (1..=400).collect(), truth, predictions }, score)
    }

    fn compare(own: &(HeldOut, Estimate), leader: &(HeldOut, Estimate), rivals: usize) -> Comparison {
        Comparison::new(own.1, leader.1, paired(Method::Holdout, Metric::LogLoss, &own.0, &leader.0), rivals)
    }

    #[test]
    fn equally_good_experiments_are_tied_with_the_luckiest_of_them() {
        let mut all: Vec<_> = (0..60).map(|seed| held_out(0.5, seed)).collect();
        all.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
        let told_apart = |rivals| all[1..].iter().filter(|own| !compare(own, &all[0], rivals).tied).count();
        assert!(told_apart(59) <= 2 && told_apart(1) > 6, "{} and {}", told_apart(59), told_apart(1));
    }

    #[test]
    fn pairing_finds_a_difference_that_the_intervals_hide_but_only_on_the_same_rows() {
        let (leader, mut worse) = (held_out(0.01, 1), held_out(1.6, 2));
        let comparison = compare(&worse, &leader, 1);
        assert!(comparison.paired && !comparison.tied, "{comparison:?}");
        worse.0.rows[0] = 401;
        let comparison = compare(&worse, &leader, 1);
        assert!(!comparison.paired && comparison.tied, "{comparison:?}");
    }

    #[test]
    fn the_quantiles_are_those_of_the_tables() {
        assert!((normal_quantile(0.025) - 1.959_96).abs() < 5e-4 && (normal_quantile(1e-5) - 4.264_89).abs() < 5e-4);
    }
}
