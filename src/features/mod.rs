//! From a typed table to what learners see: a frame of numbers, its bins, and dense matrices.

mod bins;
mod dense;
mod encoder;
mod frame;

pub use bins::{Bins, GAP_BIN};
pub use dense::{DenseEncoder, Scaler, Scaling};
pub use encoder::{Encoder, Origin};
pub use frame::{Feature, FeatureKind, Frame, LARGEST_VALUE};
