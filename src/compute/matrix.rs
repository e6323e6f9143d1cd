//! `f32` matrix products for the small and thin shapes that learners have, on views of any layout.
//! Each cell is one chain of fused multiply-adds in order of depth, so its bits depend neither on
//! the other rows and columns of the product nor on the instruction set.

use std::mem::MaybeUninit;

use multiversion::target::match_target;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::vectorised;

/// A panel of `b` this deep stays in the first-level cache.
const BLOCK_DEPTH: usize = 256;
/// This many rows of `a` stay in the second-level cache.
const BLOCK_ROWS: usize = 258;
/// Copying a panel of `b` pays from this many rows of `a`, if `b` is spread over more cells than this.
const COPY_FROM_ROWS: usize = 24;
const COPY_FROM_CELLS: usize = 4096;

/// `a × b`. Fastest when the rows of `b` are contiguous; the layout of `a` hardly matters.
pub fn product(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Array2<f32> {
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    multiply(a, b, out.view_mut());
    out
}

/// `out = a × b`.
pub fn multiply(a: ArrayView2<f32>, b: ArrayView2<f32>, mut out: ArrayViewMut2<f32>) {
    if a.ncols() == 0 {
        out.fill(0.0);
    }
    run(a, b, out, false);
}

/// `out += a × b`.
pub fn multiply_add(a: ArrayView2<f32>, b: ArrayView2<f32>, out: ArrayViewMut2<f32>) {
    run(a, b, out, true);
}

fn run(a: ArrayView2<f32>, b: ArrayView2<f32>, mut out: ArrayViewMut2<f32>, adds: bool) {
    let (rows, depth, columns) = (a.nrows(), a.ncols(), b.ncols());
    assert!(b.nrows() == depth && out.dim() == (rows, columns), "the shapes of a product do not match");
    let (a, b) = (Grid::new(a.as_ptr(), a.strides()), Grid::new(b.as_ptr(), b.strides()));
    let out = Grid::new(out.as_mut_ptr(), out.strides());
    // Vectors run along the rows of the result, so a narrow result is computed as its transpose.
    let task = if columns < 4 && rows > columns && a.down == 1 {
        Task { a: b.transposed(), b: a.transposed(), out: out.transposed(), rows: columns, depth, columns: rows, adds }
    } else {
        Task { a, b, out, rows, depth, columns, adds }
    };
    dispatch(task);
}

/// The corner of a matrix, and the steps to the next row and the next column.
#[derive(Clone, Copy)]
struct Grid {
    corner: *const f32,
    down: isize,
    across: isize,
}

impl Grid {
    fn new(corner: *const f32, strides: &[isize]) -> Self {
        Self { corner, down: strides[0], across: strides[1] }
    }

    fn transposed(self) -> Self {
        Self { corner: self.corner, down: self.across, across: self.down }
    }

    #[inline(always)]
    fn cell(self, row: usize, column: usize) -> *const f32 {
        self.corner.wrapping_offset(row as isize * self.down + column as isize * self.across)
    }

    #[inline(always)]
    fn starting_at(self, row: usize, column: usize) -> Self {
        Self { corner: self.cell(row, column), ..self }
    }

    /// The first `columns` cells of a row, then zeros.
    ///
    /// # Safety
    /// Those cells are readable.
    #[inline(always)]
    unsafe fn read<const N: usize>(self, row: usize, columns: usize) -> [f32; N] {
        if self.across == 1 && columns == N {
            return unsafe { self.cell(row, 0).cast::<[f32; N]>().read() };
        }
        let mut line = [0.0; N];
        for (column, value) in line.iter_mut().enumerate().take(columns) {
            *value = unsafe { *self.cell(row, column) };
        }
        line
    }
}

/// Invariant: `a` (rows × depth) and `b` (depth × columns) are readable, and `out` (rows × columns)
/// is writable and overlaps neither. `run` takes this from its views; every part lies within its whole.
#[derive(Clone, Copy)]
struct Task {
    a: Grid,
    b: Grid,
    out: Grid,
    rows: usize,
    depth: usize,
    columns: usize,
    adds: bool,
}

#[repr(align(64))]
struct Panel<const N: usize>([MaybeUninit<[f32; N]>; BLOCK_DEPTH]);

vectorised! {
    fn dispatch(task: Task) {
        // Six rows of two registers each: twelve sums in flight keep both multipliers busy.
        match_target! {
            "x86_64+avx512f" => task.in_blocks::<32>(),
            _ => task.in_blocks::<16>(),
        }
    }
}

impl Task {
    #[inline(always)]
    fn in_blocks<const N: usize>(self) {
        for row in (0..self.rows).step_by(BLOCK_ROWS) {
            for step in (0..self.depth).step_by(BLOCK_DEPTH) {
                let block = Task {
                    a: self.a.starting_at(row, step),
                    b: self.b.starting_at(step, 0),
                    out: self.out.starting_at(row, 0),
                    rows: BLOCK_ROWS.min(self.rows - row),
                    depth: BLOCK_DEPTH.min(self.depth - step),
                    columns: self.columns,
                    adds: self.adds || step > 0,
                };
                block.in_panels::<N>();
            }
        }
    }

    #[inline(always)]
    fn in_panels<const N: usize>(mut self) {
        while self.rows == 1 && self.b.across == 1 && self.columns >= 64 {
            self.take_columns(64).tile::<1, 64>(0);
        }
        if self.rows == 1 && self.b.across == 1 && self.columns >= 32 {
            self.take_columns(32).tile::<1, 32>(0);
        }
        while self.columns > 16 {
            self.take_columns(N).panel::<N>();
        }
        match self.columns {
            0 => {}
            1..=8 => self.panel::<8>(),
            _ => self.panel::<16>(),
        }
    }

    /// Splits off up to `most` columns from the left.
    #[inline(always)]
    fn take_columns(&mut self, most: usize) -> Task {
        let part = Task { columns: most.min(self.columns), ..*self };
        self.b = self.b.starting_at(0, part.columns);
        self.out = self.out.starting_at(0, part.columns);
        self.columns -= part.columns;
        part
    }

    /// For at most `N` columns and `BLOCK_DEPTH` steps.
    #[inline(always)]
    fn panel<const N: usize>(mut self) {
        let mut copy = Panel::<N>([const { MaybeUninit::uninit() }; BLOCK_DEPTH]);
        let is_spread = self.rows >= COPY_FROM_ROWS && self.b.down.unsigned_abs() * self.depth > COPY_FROM_CELLS;
        if self.b.across != 1 || self.columns < N || is_spread {
            for (step, line) in copy.0[..self.depth].iter_mut().enumerate() {
                // SAFETY: the task's invariant.
                line.write(unsafe { self.b.read(step, self.columns) });
            }
            self.b = Grid { corner: copy.0.as_ptr().cast(), down: N as isize, across: 1 };
        }
        let mut row = 0;
        while row < self.rows {
            row += match self.rows - row {
                1 => self.tile::<1, N>(row),
                2 | 3 => self.tile::<2, N>(row),
                4 | 5 | 8 => self.tile::<4, N>(row),
                _ => self.tile::<6, N>(row),
            };
        }
    }

    /// Computes `M` rows from `first` in registers, and returns `M`. Each row of `b` has `N` contiguous cells.
    #[inline(always)]
    fn tile<const M: usize, const N: usize>(self, first: usize) -> usize {
        let (a, out) = (self.a.starting_at(first, 0), self.out.starting_at(first, 0));
        let is_whole = out.across == 1 && self.columns == N;
        // A ragged or strided tile goes through `spare`, so that the sums are only ever moved as whole vectors.
        let mut spare = [MaybeUninit::<[f32; N]>::uninit(); M];
        // SAFETY: the task's invariant, with `first + M <= rows`. `spare` is written before it is read.
        unsafe {
            if self.adds && !is_whole {
                for (row, line) in spare.iter_mut().enumerate() {
                    line.write(out.read(row, self.columns));
                }
            }
            let spare = Grid { corner: spare.as_mut_ptr().cast(), down: N as isize, across: 1 };
            let home = if is_whole { out } else { spare };
            let mut sums = [[0.0; N]; M];
            if self.adds {
                for (row, sums) in sums.iter_mut().enumerate() {
                    *sums = home.cell(row, 0).cast::<[f32; N]>().read();
                }
            }
            for step in 0..self.depth {
                let line = self.b.cell(step, 0).cast::<[f32; N]>().read();
                for (row, sums) in sums.iter_mut().enumerate() {
                    let factor = *a.cell(row, step);
                    for lane in 0..N {
                        sums[lane] = factor.mul_add(line[lane], sums[lane]);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                home.cell(row, 0).cast::<[f32; N]>().cast_mut().write(sums);
            }
            for row in 0..if is_whole { 0 } else { M } {
                for column in 0..self.columns {
                    *out.cell(row, column).cast_mut() = *spare.cell(row, column);
                }
            }
        }
        M
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ShapeBuilder, s};
    use rand::RngExt;

    use super::*;
    use crate::compute::Seed;

    fn plain(a: ArrayView2<f32>, b: ArrayView2<f32>, start: ArrayView2<f32>) -> Array2<f32> {
        Array2::from_shape_fn(start.dim(), |(row, column)| {
            a.row(row).iter().zip(b.column(column)).fold(start[(row, column)], |sum, (a, b)| a.mul_add(*b, sum))
        })
    }

    #[test]
    fn products_have_the_bits_of_a_plain_loop_in_every_shape_and_layout() {
        const SIZES: [usize; 14] = [0, 1, 2, 3, 5, 7, 8, 9, 16, 17, 31, 64, 75, 270];
        let mut random = Seed(1).generator();
        for _ in 0..400 {
            let [rows, depth, columns] = [(); 3].map(|()| SIZES[random.random_range(..SIZES.len())]);
            let [a, b, start] = [(rows, depth), (depth, columns), (rows + 2, columns + 2)]
                .map(|shape| Array2::from_shape_simple_fn(shape.set_f(random.random()), || random.random::<f32>()));
            let (a, inside) = (a.slice(s![..;-1, ..]), s![1..=rows, 1..=columns]);
            let (mut actual, mut expected) = (start.clone(), start.clone());
            multiply_add(a, b.view(), actual.slice_mut(inside));
            expected.slice_mut(inside).assign(&plain(a, b.view(), start.slice(inside)));
            assert_eq!(actual, expected);
            multiply(a, b.view(), actual.slice_mut(inside));
            assert_eq!(actual.slice(inside), plain(a, b.view(), Array2::zeros((rows, columns)).view()));
            assert_eq!(actual.slice(inside), product(a, b.view()));
        }
    }
}
