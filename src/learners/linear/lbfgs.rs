//! Minimises a smooth convex loss plus an elastic net by L-BFGS. With an L1 part it is OWL-QN: each
//! step keeps to one orthant, where the penalty is linear, and a weight that would cross zero stops there.

use std::collections::VecDeque;
use std::iter::zip;

use crate::compute::vector::{add_scaled, dot, sum_pairs};
use crate::compute::{Interrupted, Stop, vectorised};

const MOST_HALVINGS: usize = 20;

pub struct Minimiser<'a> {
    pub l1: f32,
    pub l2: f32,
    /// This many leading weights, the intercepts, have no penalty.
    pub free: usize,
    /// A guess at the inverse of each weight's second derivative.
    pub scales: &'a [f32],
    pub iterations: usize,
    /// The search ends when the next step promises less than this share of the value.
    pub tolerance: f64,
    pub stop: &'a Stop,
}

struct Point {
    weights: Vec<f32>,
    /// Of the loss and the L2 penalty.
    gradient: Vec<f32>,
    /// Of the loss and both penalties.
    value: f64,
}

/// A past step and the change of gradient along it.
struct Secant {
    step: Vec<f32>,
    change: Vec<f32>,
    curvature: f32,
}

impl Minimiser<'_> {
    /// `loss(weights)` gives the loss and its gradient.
    pub fn run(
        &self,
        start: Vec<f32>,
        loss: impl Fn(&[f32]) -> Result<(f64, Vec<f32>), Interrupted>,
    ) -> Result<Vec<f32>, Interrupted> {
        // With many weights, going over the history costs more than the steps that it saves.
        let memory = if start.len() < 20_000 { 16 } else { 5 };
        let evaluate = |weights: Vec<f32>| {
            let (loss, mut gradient) = loss(&weights)?;
            let value = loss + f64::from(add_penalty(self, &weights, &mut gradient));
            Ok(Point { weights, gradient, value })
        };
        let (mut point, mut history) = (evaluate(start)?, VecDeque::new());
        'steps: for _ in 0..self.iterations {
            self.stop.check()?;
            let (direction, promise) = direction(self, &point, &history);
            if f64::from(promise) <= self.tolerance * point.value && !history.is_empty() {
                break;
            }
            let mut length = 1.0;
            for _ in 0..MOST_HALVINGS {
                let next = evaluate(self.moved(&point.weights, &direction, length))?;
                let (gain, promised) = (point.value - next.value, f64::from(length * promise));
                if gain > 1e-4 * promised {
                    history.truncate(memory - 1);
                    let secant = secant(self, std::mem::replace(&mut point, next), &point);
                    if secant.curvature > 0.0 {
                        history.push_front(secant);
                    }
                    continue 'steps;
                }
                // Below this the gain would be lost in the rounding of `f32` sums.
                if promised <= 1e-7 * point.value {
                    break;
                }
                // The lowest point of the parabola through what is known, within bounds.
                length *= (0.5 * promised / (promised - gain)).clamp(0.05, 0.5) as f32;
            }
            break;
        }
        Ok(point.weights)
    }

    fn moved(&self, weights: &[f32], direction: &[f32], length: f32) -> Vec<f32> {
        let mut moved: Vec<f32> = zip(weights, direction).map(|(weight, step)| weight + length * step).collect();
        if self.l1 > 0.0 {
            for (new, old) in zip(&mut moved[self.free..], &weights[self.free..]) {
                *new = if *new * old < 0.0 { 0.0 } else { *new };
            }
        }
        moved
    }

    /// The steepest way down. At a zero weight the L1 penalty opposes either way.
    #[inline(always)]
    fn descent(&self, point: &Point) -> Vec<f32> {
        let mut descent: Vec<f32> = point.gradient.iter().map(|slope| -slope).collect();
        if self.l1 > 0.0 {
            for (pull, &weight) in zip(&mut descent[self.free..], &point.weights[self.free..]) {
                *pull -= if weight == 0.0 { pull.abs().min(self.l1).copysign(*pull) } else { self.l1.copysign(weight) };
            }
        }
        descent
    }
}

vectorised! {
    /// Adds the L2 part to `gradient`, and gives the value of both parts.
    fn add_penalty(minimiser: &Minimiser, weights: &[f32], gradient: &mut [f32]) -> f32 {
        let Minimiser { l1, l2, free, .. } = *minimiser;
        add_scaled(&mut gradient[free..], l2, &weights[free..]);
        let mut total = 0.0;
        for weights in weights[free..].chunks(4096) {
            total += f64::from(sum_pairs(weights, weights, |weight, _| l1 * weight.abs() + 0.5 * l2 * weight * weight));
        }
        total as f32
    }

    /// The two-loop recursion. Also gives the rate at which the value falls along the direction.
    fn direction(minimiser: &Minimiser, point: &Point, history: &VecDeque<Secant>) -> (Vec<f32>, f32) {
        let descent = minimiser.descent(point);
        let (mut direction, mut shares) = (descent.clone(), Vec::with_capacity(history.len()));
        for secant in history {
            let share = dot(&secant.step, &direction) / secant.curvature;
            add_scaled(&mut direction, -share, &secant.change);
            shares.push(share);
        }
        let mut size = 1.0;
        if let Some(last) = history.front() {
            size = last.curvature / sum_pairs(&last.change, minimiser.scales, |change, scale| change * change * scale);
        }
        for (step, scale) in zip(&mut direction, minimiser.scales) {
            *step *= size * scale;
        }
        for (secant, share) in zip(history, shares).rev() {
            let correction = share - dot(&secant.change, &direction) / secant.curvature;
            add_scaled(&mut direction, correction, &secant.step);
        }
        if minimiser.l1 > 0.0 {
            let free = minimiser.free;
            for ((step, &pull), &weight) in zip(&mut direction[free..], &descent[free..]).zip(&point.weights[free..]) {
                *step = if weight == 0.0 && *step * pull <= 0.0 { 0.0 } else { *step };
            }
        }
        let promise = dot(&direction, &descent);
        (direction, promise)
    }

    /// Weights held at zero are left out, so that the history describes the others alone.
    fn secant(minimiser: &Minimiser, old: Point, new: &Point) -> Secant {
        let Point { weights: mut step, gradient: mut change, .. } = old;
        for ((step, change), (weight, slope)) in zip(zip(&mut step, &mut change), zip(&new.weights, &new.gradient)) {
            *step = weight - *step;
            *change = if minimiser.l1 > 0.0 && *step == 0.0 { 0.0 } else { slope - *change };
        }
        Secant { curvature: dot(&step, &change), step, change }
    }
}
