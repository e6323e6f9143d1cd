//! Numbers the levels of a category that training saw, so that a learner can keep weights for
//! those alone and find them with one look-up.

use serde::{Deserialize, Serialize};

/// A gap counts as one more level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LevelSlots {
    /// For the gap and then each level: its slot from 1 to `count`, or 0 for none.
    slots: Vec<u32>,
    count: u32,
}

impl LevelSlots {
    /// Gives a slot to each level with at least `fewest_rows` of `rows`, or to the `most` commonest of them.
    pub fn fit(values: &[f32], levels: u32, rows: &[u32], fewest_rows: u32, most: usize) -> Self {
        let mut slots = vec![0u32; levels as usize + 1];
        for &row in rows {
            slots[Self::index(values[row as usize])] += 1;
        }
        let too_few = if slots.len() > most { *slots.clone().select_nth_unstable(levels as usize - most).1 } else { 0 };
        let mut count = 0;
        for slot in &mut slots {
            let is_kept = *slot > too_few && *slot >= fewest_rows;
            count += u32::from(is_kept);
            *slot = if is_kept { count } else { 0 };
        }
        Self { slots, count }
    }

    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// How many levels the category has.
    pub fn levels(&self) -> usize {
        self.slots.len().saturating_sub(1)
    }

    /// From 1 to `count`, or 0 for a level that has no slot.
    #[inline(always)]
    pub fn slot(&self, value: f32) -> u32 {
        self.slots.get(Self::index(value)).copied().unwrap_or(0)
    }

    pub fn is_sound(&self) -> bool {
        self.count() <= self.slots.len() && self.slots.iter().all(|&slot| slot <= self.count)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    #[inline(always)]
    fn index(value: f32) -> usize {
        if value.is_nan() { 0 } else { (value as u32 as usize).saturating_add(1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_common_levels_of_the_training_rows_get_slots() {
        let values = [3.0, 3.0, 3.0, f32::NAN, f32::NAN, 0.0, 1.0];
        let slots = |fewest_rows, most| {
            let fitted = LevelSlots::fit(&values, 4, &[0, 1, 2, 3, 4, 5], fewest_rows, most);
            [f32::NAN, 0.0, 1.0, 3.0, 9.0].map(|value| fitted.slot(value))
        };
        assert_eq!(slots(1, 9), [1, 2, 0, 3, 0]);
        assert_eq!(slots(2, 9), [1, 0, 0, 2, 0]);
        assert_eq!(slots(1, 1), [0, 0, 0, 1, 0]);
    }
}
