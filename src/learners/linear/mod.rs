//! Linear and additive models. A [`basis::Basis`] turns features into columns, dense or sparse,
//! and `logistic` and `perceptron` are two ways to find a weight for each.

mod basis;
mod block;
mod design;
mod lbfgs;
mod logistic;
mod merged;
mod model;
mod perceptron;
mod spline;

pub use logistic::Logistic;
pub use merged::Merged;
pub use perceptron::Perceptron;
