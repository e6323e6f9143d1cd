//! A gradient and a hessian in fixed point, packed in one integer. One instruction adds both, and
//! sums are exact: they do not depend on the order of rows, and a sibling can be subtracted.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use crate::compute::vectorised;

/// The gradient is the high half. The hessian is the low half, and positive for every row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Sums(i64);

impl Sums {
    pub const ZERO: Self = Self(0);

    #[inline(always)]
    pub fn new(gradient: i32, hessian: i32) -> Self {
        Self(i64::from(gradient) << 32 | i64::from(hessian as u32))
    }

    #[inline(always)]
    pub fn gradient(self) -> i32 {
        (self.0 >> 32) as i32
    }

    #[inline(always)]
    pub fn hessian(self) -> i32 {
        self.0 as i32
    }

    /// The gradient and hessian of each. Read as 32-bit halves, twice as many fit a vector instruction.
    #[inline(always)]
    pub fn halves(all: &[Self]) -> impl Iterator<Item = [i32; 2]> {
        // SAFETY: `Sums` is an `i64`, which has the size of two `i32`s and at least their alignment.
        let halves = unsafe { std::slice::from_raw_parts(all.as_ptr().cast::<[i32; 2]>(), all.len()) };
        halves
            .iter()
            .map(|&[first, second]| if cfg!(target_endian = "little") { [second, first] } else { [first, second] })
    }
}

impl Add for Sums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Sub for Sums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Sums {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for Sums {
    #[inline(always)]
    fn sum<I: Iterator<Item = Self>>(sums: I) -> Self {
        sums.fold(Self::ZERO, Add::add)
    }
}

/// How many fixed-point units make 1.
#[derive(Clone, Copy, Debug)]
pub struct Units {
    pub gradient: f32,
    pub hessian: f32,
}

impl Units {
    /// What all rows add up to. Half of the range is left for rounding, which adds at most 1 a row.
    pub const TOTAL: f32 = (1 << 30) as f32;

    /// The finest units in which no sum of rows overflows, given Σ|gradient| and Σ hessian over all.
    pub fn new(gradients: f32, hessians: f32) -> Self {
        let unit = |total: f32| Self::TOTAL / total.max(1e-9);
        Self { gradient: unit(gradients), hessian: unit(hessians) }
    }

    pub fn pack(self, gradients: &[f32], hessians: &[f32], packed: &mut [Sums]) {
        pack(self, gradients, hessians, packed);
    }
}

vectorised! {
    fn pack(units: Units, gradients: &[f32], hessians: &[f32], packed: &mut [Sums]) {
        // Adding 1.5 × 2^52 rounds to an integer and leaves it in the low bits; a cast would not vectorise.
        let round = |value: f32| (f64::from(value) + 6_755_399_441_055_744.0).to_bits() as i32;
        for ((packed, gradient), hessian) in packed.iter_mut().zip(gradients).zip(hessians) {
            *packed = Sums::new(round(gradient * units.gradient), round((hessian * units.hessian).max(1.0)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_sums_match_sums_of_floats() {
        let gradients: Vec<f32> = (0..1000).map(|row| (row as f32).sin() - 0.3).collect();
        let hessians: Vec<f32> = (0..1000).map(|row| (row % 5) as f32 / 20.0).collect();
        let units = Units::new(gradients.iter().map(|gradient| gradient.abs()).sum(), hessians.iter().sum());
        let mut packed = vec![Sums::ZERO; 1000];
        units.pack(&gradients, &hessians, &mut packed);
        assert!(packed.iter().all(|sums| sums.hessian() > 0));
        let rest = packed.iter().copied().sum::<Sums>() - packed[..400].iter().copied().sum();
        assert!((rest.gradient() as f32 / units.gradient - gradients[400..].iter().sum::<f32>()).abs() < 1e-3);
        assert!((rest.hessian() as f32 / units.hessian - hessians[400..].iter().sum::<f32>()).abs() < 1e-3);
    }
}
