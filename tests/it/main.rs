//! Tests of the real binary, through HTTP and the command line. `server` starts one for each test.

mod access;
mod backup;
mod command_line;
mod continuing;
mod datasets;
mod experiments;
mod explanations;
mod idempotency;
mod layers;
mod limits;
mod model_fuzz;
mod models;
mod monitoring;
mod openapi;
mod pages;
mod process;
mod reading;
mod readme;
mod resources;
mod restarts;
mod server;
mod sessions;
mod soak;
mod sweeps;
mod tokens;
