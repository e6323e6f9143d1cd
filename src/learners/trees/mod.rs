//! Trees on binned features, one stage a file.
//!
//! Boosting goes `layout` → `matrix` → `histogram` → `splitting` → `grower` → `gbdt`.
//! The other families count classes: `tally` → `gini` → `cart` → `forest`, `decision_tree` and `adaboost`.
//! All families keep a flat `tree`, and predict through `ensemble` and `routing`.

mod adaboost;
mod booster;
mod cart;
mod columns;
mod decision_tree;
mod ensemble;
mod forest;
mod gbdt;
mod gini;
mod grower;
mod histogram;
mod layout;
mod matrix;
mod parallel;
mod partition;
mod routing;
mod sampling;
mod scores;
mod splitting;
mod sums;
mod tally;
#[cfg(test)]
mod tests;
mod tree;
mod walker;

pub use adaboost::Adaboost;
pub use decision_tree::DecisionTree;
pub use forest::{ExtraTrees, RandomForest};
pub use gbdt::Gbdt;
