//! One-way analysis of variance, and the tail of the F distribution that gives its p-value.

#[derive(Debug)]
pub struct FTest {
    pub f: f64,
    pub p: f64,
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Empty groups are left out. `None` without two groups, or without variation inside any.
pub fn one_way(groups: &[Vec<f64>]) -> Option<FTest> {
    let groups: Vec<&[f64]> = groups.iter().map(Vec::as_slice).filter(|group| !group.is_empty()).collect();
    // Equal values are compared directly: their mean can be off by a rounding, which would pass for variation.
    if groups.len() < 2 || groups.iter().all(|group| group.iter().all(|value| *value == group[0])) {
        return None;
    }
    let all = groups.concat();
    let grand_mean = mean(&all);
    let (mut between, mut within) = (0.0, 0.0);
    for group in &groups {
        let centre = mean(group);
        between += group.len() as f64 * (centre - grand_mean).powi(2);
        within += group.iter().map(|value| (value - centre).powi(2)).sum::<f64>();
    }
    let (between_freedom, within_freedom) = (groups.len() - 1, all.len() - groups.len());
    let f = (between / between_freedom as f64) / (within / within_freedom as f64);
    Some(FTest { f, p: f_tail(f, between_freedom, within_freedom) })
}

/// P(F > f) = I_x(d₂/2, d₁/2) at x = d₂ / (d₂ + d₁ f), where I is the regularised incomplete beta function.
fn f_tail(f: f64, d1: usize, d2: usize) -> f64 {
    let x = d2 as f64 / (d2 as f64 + d1 as f64 * f);
    // The series converges quickly below the distribution's mean, and I_x(a, b) = 1 − I_{1−x}(b, a) covers the rest.
    if x < (d2 + 2) as f64 / (d1 + d2 + 4) as f64 {
        incomplete_beta(x, d2, d1)
    } else {
        1.0 - incomplete_beta(1.0 - x, d1, d2)
    }
}

/// I_x(a, b) = xᵃ (1 − x)ᵇ / (a B(a, b)) · Σₙ xⁿ (a + b)ₙ / (a + 1)ₙ, with rising factorials.
fn incomplete_beta(x: f64, twice_a: usize, twice_b: usize) -> f64 {
    let (a, b) = (twice_a as f64 / 2.0, twice_b as f64 / 2.0);
    let (mut sum, mut term, mut n) = (0.0, 1.0, 0.0);
    while term > sum * f64::EPSILON {
        sum += term;
        term *= x * (a + b + n) / (a + 1.0 + n);
        n += 1.0;
    }
    let ln_beta = ln_gamma_of_half(twice_a) + ln_gamma_of_half(twice_b) - ln_gamma_of_half(twice_a + twice_b);
    (a * x.ln() + b * (1.0 - x).ln() - ln_beta).exp() * sum / a
}

/// ln Γ(n / 2), by Γ(z + 1) = z Γ(z) from Γ(1) = 1 or Γ(½) = √π.
fn ln_gamma_of_half(n: usize) -> f64 {
    let (first, start) = if n.is_multiple_of(2) { (2, 0.0) } else { (1, std::f64::consts::PI.ln() / 2.0) };
    start + (first..n).step_by(2).map(|twice| (twice as f64 / 2.0).ln()).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(found: f64, expected: f64) {
        assert!((found / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
    }

    #[test]
    fn f_and_p_are_those_of_scipy_f_oneway() {
        let groups = [vec![0.71, 0.74, 0.69, 0.73], vec![], vec![0.78, 0.80, 0.75], vec![0.70, 0.77, 0.72, 0.74, 0.76]];
        let test = one_way(&groups).unwrap();
        assert_close(test.f, 4.5361195682258515);
        assert_close(test.p, 0.04340476923230782);
    }

    #[test]
    fn the_tail_is_that_of_scipy_f_sf() {
        assert_close(f_tail(0.3, 1, 2), 0.6388424407426925);
        assert_close(f_tail(4.2, 3, 40), 0.011270563257885396);
        assert_close(f_tail(25.0, 7, 248), 1.064306653516883e-25);
        assert_close(f_tail(1.0, 100, 150), 0.4951384287862295);
        assert_close(f_tail(0.0, 2, 5), 1.0);
    }

    #[test]
    fn there_is_no_test_without_two_groups_or_without_variation_inside_them() {
        assert!(one_way(&[vec![1.0, 2.0], vec![]]).is_none());
        assert!(one_way(&[vec![1.0], vec![2.0]]).is_none());
        assert!(one_way(&[vec![0.1; 3], vec![0.7; 3]]).is_none());
    }
}
