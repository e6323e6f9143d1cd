//! Sizes a learner for `max_predict_us` before it is trained. Its price is guessed from its recipe,
//! and each family's guesses are corrected by the prices of its learners so far.

use rand::RngExt;

use super::{Budget, Draft, GeneSpace, Pace};
use crate::compute::Generator;
use crate::evolve::latency::UNLIMITED;
use crate::evolve::task::Task;
use crate::evolve::training::{Report, Split};
use crate::learners::Family;

/// About how many times more a row costs alone than in a batch.
const ALONE: f64 = 3.0;
/// A new learner is sized to between this part of the room and all of it, so that some leave room for others.
const SMALLEST_PART: f64 = 0.15;
/// What makes a prediction cheaper, each with the least that it is lowered to.
const SIZES: [(&str, f64); 5] =
    [("rounds", 8.0), ("trees", 8.0), ("width", 16.0), ("waves", 0.0), ("landmarks", 128.0)];
const FASTEST_RATE: f64 = 0.5;

#[derive(Debug)]
pub struct Tariff {
    /// In nanoseconds; None without a limit.
    room: Option<f64>,
    most_members: f64,
    fewest_models: f64,
    /// For each family, decayed sums of its learners' prices and of what was modelled.
    pub prices: Pace,
}

impl Tariff {
    pub fn new(task: &Task, split: &Split) -> Self {
        Self {
            room: (task.room < UNLIMITED).then_some(task.room.as_nanos() as f64),
            most_members: task.params.ensemble_size.max as f64,
            fewest_models: split.fewest_models() as f64,
            prices: Pace::new(),
        }
    }

    /// The part of the room for a learner that is to share it with others, if ensembles have others.
    pub fn shared(&self, part: f64) -> f64 {
        part.max(self.most_members.recip())
    }

    /// Without a limit it leaves `random` as it is.
    pub fn draw_part(&self, random: &mut Generator) -> f64 {
        self.room.map_or(1.0, |_| self.shared(SMALLEST_PART.powf(random.random())))
    }
}

impl Budget {
    /// In nanoseconds, if a booster keeps all of its rounds.
    pub fn likely_price(&self, draft: &Draft) -> f64 {
        let Tariff { prices, fewest_models, .. } = &self.tariff;
        let rate = prices.get(&draft.family).map_or(ALONE * fewest_models, |(paid, modelled)| paid / modelled);
        rate * self.per_prediction(draft)
    }

    pub(super) fn learn_price(&mut self, report: &Report) {
        let Some(price) = report.price.filter(|_| self.tariff.room.is_some()) else { return };
        let mut kept = Draft::clone(&report.gene);
        kept.params.extend(report.rounds_kept.map(|rounds| ("rounds".to_owned(), rounds.into())));
        let modelled = self.per_prediction(&kept);
        let sums = self.tariff.prices.entry(kept.family).or_default();
        *sums = (0.7 * sums.0 + price.as_nanos() as f64, 0.7 * sums.1 + modelled);
    }

    fn exceeds(&self, draft: &Draft, part: f64) -> bool {
        self.tariff.room.is_some_and(|room| self.likely_price(draft) > part * room)
    }

    /// Whether it keeps its training rows, and too many of them for `part` of the room.
    pub(super) fn keeps_too_many_rows(&self, draft: &Draft, part: f64) -> bool {
        matches!(draft.family, Family::Knn | Family::Svm) && self.exceeds(draft, part)
    }

    /// Makes the learner smaller, short of dropping rows, until it is within `part` of the room or can be no smaller.
    /// Says whether it is within the whole room.
    pub(super) fn slim(&self, draft: &mut Draft, part: f64, space: &GeneSpace) -> bool {
        // Boosters mostly stop within half of their rounds, so their steps grow only once that half is cut into.
        let reach = draft.number("rounds").zip(draft.number("learning_rate")).map(|(rounds, rate)| rounds * rate / 2.0);
        while self.exceeds(draft, part) {
            let before = self.likely_price(draft);
            shrink(draft, reach.filter(|_| draft.is_gradient_booster()));
            space.confine(draft);
            if self.likely_price(draft) >= before {
                break;
            }
        }
        !self.exceeds(draft, 1.0)
    }
}

/// Takes a fifth off each size. A booster's rounds times its rate stay at `reach` or more, while the rate can rise.
fn shrink(draft: &mut Draft, reach: Option<f64>) {
    for (name, least) in SIZES {
        if let Some(size) = draft.number(name).filter(|&size| size > least) {
            draft.params.insert(name.to_owned(), ((0.8 * size).max(least) as u64).into());
        }
    }
    if let (Some(reach), Some(rounds), Some(rate)) = (reach, draft.number("rounds"), draft.number("learning_rate")) {
        let needed = ((reach / rounds * 1e3).ceil() / 1e3).min(FASTEST_RATE);
        draft.params.insert("learning_rate".to_owned(), rate.max(needed).into());
    }
}
