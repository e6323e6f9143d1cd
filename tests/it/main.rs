//! Tests of the real binary, through HTTP and the command line. `server` starts one for each test.

mod access;
mod command_line;
mod datasets;
mod experiments;
mod layers;
mod models;
mod openapi;
mod process;
mod reading;
mod readme;
mod restarts;
mod server;
mod sweeps;
