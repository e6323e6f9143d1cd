//! Turns rows into columns, for learners that hold a batch feature by feature.

use ndarray::ArrayView2;

const SIDE: usize = 4;

/// The cells of a matrix in standard layout, column by column.
pub fn transposed(matrix: ArrayView2<f32>) -> Vec<f32> {
    let ((rows, width), cells) = (matrix.dim(), matrix.as_slice().expect("the matrix is in standard layout"));
    let mut columns = vec![0.0; cells.len()];
    transpose(rows, width, |row| &cells[row * width..], &mut columns, rows);
    columns
}

/// `out[column × stride + row] = source(row)[column]`, for `rows` rows of at least `width` values.
#[inline(always)]
pub fn transpose<'a>(rows: usize, width: usize, source: impl Fn(usize) -> &'a [f32], out: &mut [f32], stride: usize) {
    let (whole_rows, whole_width) = (rows - rows % SIDE, width - width % SIDE);
    for row in (0..whole_rows).step_by(SIDE) {
        let lines =
            [&source(row)[..width], &source(row + 1)[..width], &source(row + 2)[..width], &source(row + 3)[..width]];
        let mut put = |column: usize, cells: [f32; SIDE]| out[column * stride + row..][..SIDE].copy_from_slice(&cells);
        let [a, b, c, d] = lines.map(|line| line.as_chunks::<SIDE>().0);
        for at in 0..width / SIDE {
            for (offset, cells) in flipped([a[at], b[at], c[at], d[at]]).into_iter().enumerate() {
                put(at * SIDE + offset, cells);
            }
        }
        for column in whole_width..width {
            put(column, lines.map(|line| line[column]));
        }
    }
    for row in whole_rows..rows {
        for (column, &value) in source(row)[..width].iter().enumerate() {
            out[column * stride + row] = value;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn flipped(square: [[f32; SIDE]; SIDE]) -> [[f32; SIDE]; SIDE] {
    use std::arch::x86_64::{__m128, _MM_TRANSPOSE4_PS};
    // SAFETY: every x86-64 has SSE, and `__m128` is four `f32`.
    unsafe {
        let [mut a, mut b, mut c, mut d] = std::mem::transmute::<[[f32; SIDE]; SIDE], [__m128; SIDE]>(square);
        _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
        std::mem::transmute([a, b, c, d])
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn flipped(square: [[f32; SIDE]; SIDE]) -> [[f32; SIDE]; SIDE] {
    std::array::from_fn(|column| square.map(|line| line[column]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cell_lands_in_its_place_and_the_margin_is_untouched() {
        let cells: Vec<f32> = (0..200).map(|cell| cell as f32).collect();
        for (rows, width) in (0..11).flat_map(|rows| (0..11).map(move |width| (rows, width))) {
            let mut out = vec![-1.0; width * 12];
            transpose(rows, width, |row| &cells[row * 13..], &mut out, 12);
            let expected = |at: usize| if at % 12 < rows { cells[at % 12 * 13 + at / 12] } else { -1.0 };
            assert_eq!(out, (0..width * 12).map(expected).collect::<Vec<_>>());
        }
    }
}
