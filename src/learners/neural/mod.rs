//! The multilayer perceptron, after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
//! A batch is held unit by unit, so vector instructions run along its rows whatever the widths are.

mod activation;
mod adam;
mod batches;
mod inputs;
mod mlp;
mod network;
mod pass;
mod periodic;
mod training;

pub use activation::Activation;
pub use mlp::Mlp;
