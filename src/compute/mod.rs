//! What all numeric work stands on: threads, seeds, stopping, and vector kernels.

mod cholesky;
mod key_index;
mod look_up;
pub mod matrix;
mod memo;
mod memory;
mod parts;
mod pool;
mod prefetch;
mod seed;
mod spaced;
mod stop;
mod transpose;
pub mod vector;

pub use cholesky::Cholesky;
pub use key_index::KeyIndex;
pub use look_up::add_looked_up;
pub use memo::Memo;
pub use memory::{Memory, MemoryFigures, Reservation};
pub use parts::map_parts;
pub use pool::{Schedule, TrainingPool};
pub use prefetch::prefetch;
pub use seed::{Generator, Seed};
pub use spaced::spaced;
pub use stop::{Interrupted, Stop};
pub use transpose::{transpose, transposed};

/// Compiles the functions inside it for several instruction sets and picks one at run time.
///
/// Only code inlined into such a function gains, so its helpers are `#[inline(always)]`.
macro_rules! vectorised {
    ($($function:item)+) => {$(
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+fma+bmi1+bmi2+popcnt+lzcnt",
            "x86_64+avx2+fma+bmi1+bmi2+popcnt+lzcnt",
        ))]
        $function
    )+};
}
pub(crate) use vectorised;
