//! The textbook operators. They work on lists of anything, and know nothing of learners.

pub mod crossover;
pub mod mutation;
pub mod selection;
