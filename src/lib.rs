//! Menagerie evolves an ensemble of classifiers for a table and serves its predictions.
//!
//! Each module imports only those listed before it; `docs/architecture.md` says what each is for.

pub mod compute;

pub mod data;

pub mod metrics;

pub mod features;

pub mod learners;

pub mod model;

pub mod evolve;

pub mod report;

pub mod store;

pub mod worker;

pub mod http;

pub mod cli;
