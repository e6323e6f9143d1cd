//! A piecewise linear curve of one number, as a sum of ramps between quantile knots. A ramp's weight
//! is the rise between two knots, so a penalty on weights asks for a smooth curve, as in P-splines.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ramp {
    from: f32,
    slope: f32,
    height: f32,
    /// Its mean on the training rows. Centred columns converge sooner.
    centre: f32,
}

impl Ramp {
    /// At most `pieces` ramps over `sample`, which has no gaps; none if a straight line can do as much.
    pub fn cover(mut sample: Vec<f32>, pieces: usize, scale: f32) -> Vec<Self> {
        sample.sort_unstable_by(f32::total_cmp);
        let knots = knots(&sample, pieces);
        if knots.len() < 3 {
            return Vec::new();
        }
        // Independent rises then add up to the same variance, however many there are.
        let height = scale / ((knots.len() - 1) as f32).sqrt();
        let ramp = |ends: &[f32]| {
            let slope = (height / (ends[1] - ends[0])).min(f32::MAX);
            let ramp = Self { from: ends[0], slope, height, centre: 0.0 };
            let [below, within] = [ends[0], ends[1]].map(|end| sample.partition_point(|&value| value < end));
            let rising: f32 = sample[below..within].iter().map(|&value| ramp.at(value)).sum();
            Self { centre: (rising + height * (sample.len() - within) as f32) / sample.len() as f32, ..ramp }
        };
        knots.windows(2).map(ramp).collect()
    }

    /// Where it starts to rise, and where it stops.
    pub fn ends(&self) -> [f32; 2] {
        [self.from, self.from + self.height / self.slope]
    }

    /// A gap gives 0, the centre.
    #[inline(always)]
    pub fn at(&self, value: f32) -> f32 {
        let rise = (value - self.from) * self.slope;
        let rise = if rise > 0.0 { rise } else { 0.0 };
        let rise = if rise < self.height { rise } else { self.height };
        if value.is_nan() { 0.0 } else { rise - self.centre }
    }
}

/// Quantiles with ties counted only so often, or a column of mostly zeros would get no knots elsewhere.
fn knots(sorted: &[f32], pieces: usize) -> Vec<f32> {
    let runs = || sorted.chunk_by(|a, b| a == b);
    let distinct = runs().count();
    let spread: Vec<f32> = runs().flat_map(|run| run.iter().take(distinct.div_ceil(pieces))).copied().collect();
    let Some(last) = spread.len().checked_sub(1) else { return Vec::new() };
    let mut knots: Vec<f32> = (0..=pieces).map(|knot| spread[knot * last / pieces]).collect();
    knots.dedup();
    knots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_of_mostly_zeros_gets_its_knots_among_the_other_values() {
        let sample: Vec<f32> = (-900..100).map(|value| value.max(0) as f32).collect();
        assert_eq!(knots(&sample, 4), [0.0, 6.0, 37.0, 68.0, 99.0]);
        for ramp in Ramp::cover(sample.clone(), 4, 2.0) {
            assert!(sample.iter().map(|&value| ramp.at(value)).sum::<f32>().abs() < 1e-2);
            assert!((ramp.at(1e30) - ramp.at(-1e30) - 1.0).abs() < 1e-6);
        }
    }

    #[test]
    fn a_flag_gets_no_ramps() {
        assert!(Ramp::cover(vec![0.0, 1.0, 1.0, 0.0], 8, 1.0).is_empty());
    }
}
