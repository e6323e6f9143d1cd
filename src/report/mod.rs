//! Models and searches for people to read: plots in inline SVG, the sections that describe a model,
//! and the printable report. The service's pages are made from the same parts.

mod document;
pub mod plot;
pub mod sections;
pub mod words;

pub use document::{POLICY, html};

/// Type, colours, tables and plots. Markup has no `style` attributes, which the pages' policy forbids.
pub const STYLE: &str = include_str!("style.css");
