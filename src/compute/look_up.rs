//! Adds to each row what a small table holds for it: the last step of every tree, and most of its
//! time if rows are taken one by one.

use std::iter::zip;

use multiversion::target::match_target;

use super::vectorised;

vectorised! {
    /// `totals[row] += factors[row] × values[places[row]]`, with no factors standing for 1. Places are below
    /// `count`, which is at most 256. It is quickest if `values` runs on past that.
    pub fn add_looked_up<P: Copy + Into<u32>>(values: &[f32], count: usize, places: &[P], factors: Option<&[f32]>, totals: &mut [f32]) {
        let rows = Rows { places, factors, totals };
        match_target! {
            "x86_64+avx512f" => match count {
                ..=32 => window(values, #[inline(always)] |table| rows.add(#[inline(always)] |places| avx512::among::<32>(table, places))),
                33..=64 => window(values, #[inline(always)] |table| rows.add(#[inline(always)] |places| avx512::among::<64>(table, places))),
                _ => window(values, #[inline(always)] |table| rows.add(#[inline(always)] |places| avx512::among::<256>(table, places))),
            },
            "x86_64+avx2" => match count {
                ..=16 => window(values, #[inline(always)] |table| rows.add(#[inline(always)] |places| avx2::among_16(table, places))),
                17..=32 => window(values, #[inline(always)] |table| rows.add(#[inline(always)] |places| avx2::among_32(table, places))),
                _ => rows.add_loaded(values),
            },
            _ => {
                debug_assert!(count <= 256);
                rows.add_loaded(values)
            }
        }
    }
}

struct Rows<'a, P> {
    places: &'a [P],
    factors: Option<&'a [f32]>,
    totals: &'a mut [f32],
}

impl<P: Copy + Into<u32>> Rows<'_, P> {
    /// A byte cannot pass the end of 256 values, so no load is checked.
    #[inline(always)]
    fn add_loaded(self, values: &[f32]) {
        window(
            values,
            #[inline(always)]
            |table: &[f32; 256]| {
                self.add::<8>(
                    #[inline(always)]
                    |places| {
                        each(
                            #[inline(always)]
                            |lane| table[usize::from(places[lane] as u8)],
                        )
                    },
                )
            },
        );
    }

    /// `STEP` rows are looked up together.
    #[inline(always)]
    fn add<const STEP: usize>(self, find: impl Fn([u32; STEP]) -> [f32; STEP]) {
        let (whole, rest) = self.totals.as_chunks_mut::<STEP>();
        let done = whole.len() * STEP;
        let steps = zip(whole, self.places.as_chunks::<STEP>().0);
        match self.factors {
            Some(factors) => {
                for ((totals, places), factors) in zip(steps, factors.as_chunks::<STEP>().0) {
                    let found = find(each(|lane| places[lane].into()));
                    *totals = each(
                        #[inline(always)]
                        |lane| factors[lane].mul_add(found[lane], totals[lane]),
                    );
                }
            }
            None => {
                for (totals, places) in steps {
                    let found = find(each(|lane| places[lane].into()));
                    *totals = each(|lane| totals[lane] + found[lane]);
                }
            }
        }
        for (row, total) in zip(done.., rest) {
            let factor = self.factors.map_or(1.0, |factors| factors[row]);
            *total = factor.mul_add(find([self.places[row].into(); STEP])[0], *total);
        }
    }
}

#[inline(always)]
fn each<T: Copy + Default, const STEP: usize>(value: impl Fn(usize) -> T) -> [T; STEP] {
    let mut values = [T::default(); STEP];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// Gives `work` the first `N` of `values`, with zeros for any that they lack.
#[inline(always)]
fn window<const N: usize>(values: &[f32], work: impl FnOnce(&[f32; N])) {
    let mut padded;
    let table = match values.first_chunk() {
        Some(table) => table,
        None => {
            padded = [0.0; N];
            padded[..values.len()].copy_from_slice(values);
            &padded
        }
    };
    work(table);
}

/// A table that fits in registers is read by permuting them, which compilers do not think of.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn among_16(table: &[f32; 16], places: [u32; 8]) -> [f32; 8] {
        let (places, [low, high]) = (cast(places), cast::<_, [__m256; 2]>(*table));
        let (low, high) = (_mm256_permutevar8x32_ps(low, places), _mm256_permutevar8x32_ps(high, places));
        cast(_mm256_blendv_ps(low, high, cast(_mm256_slli_epi32::<28>(places))))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn among_32(table: &[f32; 32], places: [u32; 8]) -> [f32; 8] {
        let [low, high] = bytemuck::cast_ref::<_, [[f32; 16]; 2]>(table);
        let (low, high) = (cast(among_16(low, places)), cast(among_16(high, places)));
        cast(_mm256_blendv_ps(low, high, cast(_mm256_slli_epi32::<27>(cast(places)))))
    }
}

/// Left to itself the compiler would gather here, which is slower than loading the values one by one.
#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// `N` is a multiple of 32, which is what one permutation reaches.
    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn among<const N: usize>(table: &[f32; N], places: [u32; 16]) -> [f32; 16] {
        let (places, mut found) = (cast(places), _mm512_setzero_ps());
        for (part, values) in table.as_chunks::<32>().0.iter().enumerate() {
            let [low, high] = cast::<_, [__m512; 2]>(*values);
            let reaches = _mm512_cmpge_epu32_mask(places, _mm512_set1_epi32(32 * part as i32));
            found = _mm512_mask_mov_ps(found, reaches, _mm512_permutex2var_ps(low, places, high));
        }
        cast(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_of_every_size_add_what_a_plain_loop_does() {
        let values: Vec<f32> = (0..300).map(|at| (at as f32).sin()).collect();
        for (count, rows) in [(1, 3), (9, 64), (16, 29), (17, 8), (32, 75), (33, 40), (64, 70), (65, 99), (256, 300)] {
            let places: Vec<u8> = (0..rows).map(|row| (row * 7 % count) as u8).collect();
            for (table, factors) in [(&values[..count], None), (&values[..], Some(&values[..]))] {
                let mut totals = vec![0.5; rows];
                add_looked_up(table, count, &places, factors, &mut totals);
                let factor = |row: usize| factors.map_or(1.0, |factors| factors[row]);
                let expected = (0..rows).map(|row| factor(row).mul_add(values[usize::from(places[row])], 0.5));
                assert_eq!(totals, expected.collect::<Vec<_>>(), "{count} values");
            }
        }
    }
}
