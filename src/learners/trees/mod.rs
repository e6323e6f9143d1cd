//! Trees on binned features, one stage a file.
//!
//! Boosting goes `layout` → `matrix` → `histogram` → `splitting` → `grower` → `gbdt`.
//! All families keep a flat `tree`, and predict through `ensemble` and `routing`.

mod columns;
mod ensemble;
mod gbdt;
mod grower;
mod histogram;
mod layout;
mod matrix;
mod parallel;
mod partition;
mod routing;
mod scores;
mod splitting;
mod sums;
mod tree;

pub use gbdt::Gbdt;
