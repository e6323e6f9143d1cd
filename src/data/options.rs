//! What a user may say about a file, and how large an operator lets one be.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{DataError, Result};

/// Each setting overrides what would be assumed from the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadOptions {
    /// The spellings of a gap, separated by commas, in place of `NA`, `?`, `NULL` and the like. A blank is always a gap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// Whether the table starts with a row of column names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// What separates the cells of a text file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(inline)]
    pub delimiter: Option<Delimiter>,
    /// The sheet of a workbook: its name, or its position from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// How to read a date such as 01/02/2024.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(inline)]
    pub date_order: Option<DateOrder>,
    /// The decimal mark, which decides how to read a number such as 1,234.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(inline)]
    pub decimal: Option<DecimalMark>,
    /// The encoding of a text file, such as `windows-1252`, `utf-16le` or `shift_jis`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delimiter {
    #[serde(alias = ",")]
    Comma,
    #[serde(alias = ";")]
    Semicolon,
    #[serde(alias = "\t", alias = "\\t")]
    Tab,
    #[serde(alias = "|", alias = "pipe")]
    Bar,
    #[serde(alias = " ")]
    Space,
}

impl Delimiter {
    pub(super) fn byte(self) -> u8 {
        match self {
            Self::Comma => b',',
            Self::Semicolon => b';',
            Self::Tab => b'\t',
            Self::Bar => b'|',
            Self::Space => b' ',
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    #[serde(alias = "dmy")]
    DayFirst,
    #[serde(alias = "mdy")]
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    #[serde(alias = ".")]
    Point,
    #[serde(alias = ",")]
    Comma,
}

#[derive(Clone, Debug, PartialEq, Eq, clap::Args)]
pub struct Limits {
    /// Largest file in bytes, before and after decompression
    #[arg(long, env = "MENAGERIE_MAX_BYTES", default_value_t = Limits::default().max_bytes)]
    pub max_bytes: u64,
    /// Most rows in a file
    #[arg(long, env = "MENAGERIE_MAX_ROWS", default_value_t = Limits::default().max_rows)]
    pub max_rows: usize,
    /// Most columns in a file
    #[arg(long, env = "MENAGERIE_MAX_COLUMNS", default_value_t = Limits::default().max_columns)]
    pub max_columns: usize,
    /// Most cells (rows times columns) in a file; each takes 8 bytes of memory
    #[arg(long, env = "MENAGERIE_MAX_CELLS", default_value_t = Limits::default().max_cells)]
    pub max_cells: usize,
    /// Longest cell in bytes
    #[arg(long, env = "MENAGERIE_MAX_CELL_BYTES", default_value_t = Limits::default().max_cell_bytes)]
    pub max_cell_bytes: usize,
    /// Deepest nesting within a JSON row
    #[arg(long, env = "MENAGERIE_MAX_JSON_DEPTH", default_value_t = Limits::default().max_json_depth)]
    pub max_json_depth: usize,
    /// Most classes in a target column
    #[arg(long, env = "MENAGERIE_MAX_CLASSES", default_value_t = Limits::default().max_classes)]
    pub max_classes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_bytes: 2 << 30,
            max_rows: 20_000_000,
            max_columns: 50_000,
            max_cells: 300_000_000,
            max_cell_bytes: 1 << 20,
            max_json_depth: 16,
            max_classes: 1_000,
        }
    }
}

impl Limits {
    pub(super) fn check_bytes(&self, bytes: u64) -> Result<()> {
        within(bytes, self.max_bytes, "bytes once decompressed", "max-bytes")
    }

    pub fn check_shape(&self, rows: usize, columns: usize) -> Result<()> {
        within(columns as u64, self.max_columns as u64, "columns", "max-columns")?;
        within(rows as u64, self.max_rows as u64, "rows", "max-rows")?;
        self.check_cells(rows, columns)
    }

    pub fn check_cells(&self, rows: usize, columns: usize) -> Result<()> {
        within(rows.saturating_mul(columns) as u64, self.max_cells as u64, "cells", "max-cells")
    }

    /// `place` says where the cell is, as in "line 7".
    pub(super) fn check_cell(&self, bytes: usize, place: impl FnOnce() -> String) -> Result<()> {
        if bytes > self.max_cell_bytes {
            return Err(DataError::LongCell { place: place(), limit: self.max_cell_bytes });
        }
        Ok(())
    }
}

fn within(count: u64, limit: u64, unit: &'static str, flag: &'static str) -> Result<()> {
    if count > limit { Err(DataError::TooLarge { limit, unit, flag }) } else { Ok(()) }
}
