//! From a typed table to what learners see: a frame of numbers, its bins, and dense matrices.

mod binning;
mod bins;
mod components;
pub mod correlation;
mod dense;
mod derived;
mod encoder;
pub mod folds;
mod frame;
mod inputs;
mod keys;
mod points;
pub mod relevance;
mod row_block;
mod slots;
mod wiring;

pub use binning::Binning;
pub use bins::{Bins, GAP_BIN};
pub use components::Components;
pub use dense::{DenseEncoder, Scaler, Scaling, centre_and_scale, clip_softly, standardise};
pub use derived::{Derivation, INNER_PARTS, Operator, Training};
pub use encoder::{Encoder, Origin};
pub use frame::{Feature, FeatureKind, Frame, LARGEST_VALUE};
pub use inputs::Inputs;
pub use keys::{GroupTable, Grouping, Key};
pub use points::{PointEncoder, PointSettings};
pub use row_block::{BlockView, RowBlock};
pub use slots::LevelSlots;
pub use wiring::{Plug, Wiring};
