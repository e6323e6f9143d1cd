//! From a typed table to what learners see: a frame of numbers, its bins, and dense matrices.

mod bins;
mod components;
mod dense;
mod encoder;
mod frame;
mod points;
mod slots;

pub use bins::{Bins, GAP_BIN};
pub use components::Components;
pub use dense::{DenseEncoder, Scaler, Scaling, centre_and_scale, standardise};
pub use encoder::{Encoder, Origin};
pub use frame::{Feature, FeatureKind, Frame, LARGEST_VALUE};
pub use points::{PointEncoder, PointSettings};
pub use slots::LevelSlots;
