//! Draws the rows that one tree learns from.

use rand::{Rng, RngExt};

use crate::compute::Generator;

/// Draws each row with probability `share` into the start of `rows`, ascending, and counts them: at least one.
pub fn sample_rows(rows: &mut [u32], share: f32, random: &mut Generator) -> usize {
    if share >= 1.0 {
        rows.iter_mut().zip(0..).for_each(|(row, index)| *row = index);
        return rows.len();
    }
    let limit = (share * 65_536.0) as u16;
    let (mut count, mut bits) = (0, 0);
    for row in 0..rows.len() {
        bits = if row % 4 == 0 { random.next_u64() } else { bits >> 16 };
        rows[count] = row as u32;
        count += usize::from((bits as u16) < limit);
    }
    if count == 0 {
        rows[0] = random.random_range(0..rows.len() as u32);
    }
    count.max(1)
}

/// How often each of `rows` rows is drawn, for a sample of about `share` times their number.
pub fn draw_counts(rows: usize, share: f32, with_replacement: bool, random: &mut Generator) -> Vec<u8> {
    let mut counts = vec![0u8; rows];
    if with_replacement {
        for _ in 0..((rows as f32 * share.min(1.0)) as usize).max(1) {
            let count = &mut counts[random.random_range(0..rows as u32) as usize];
            *count = count.saturating_add(1);
        }
    } else {
        let mut drawn = vec![0; rows];
        let count = sample_rows(&mut drawn, share, random);
        drawn[..count].iter().for_each(|&row| counts[row as usize] = 1);
    }
    counts
}
