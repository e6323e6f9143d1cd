//! Why a file cannot be read. Messages may quote cells, so they go to the user and never to a log.

use super::notes::{quoted, quoted_list};

pub type Result<T> = std::result::Result<T, DataError>;

#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("the stored file cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error("the file has more than {limit} {unit}; send less, or raise --{flag}")]
    TooLarge { limit: u64, unit: &'static str, flag: &'static str },
    #[error("{place} has a cell of more than {limit} bytes; look for an unclosed quote, or raise --max-cell-bytes")]
    LongCell { place: String, limit: usize },
    #[error("row {row} is nested more than {limit} deep; flatten it, or raise --max-json-depth")]
    TooDeep { row: usize, limit: usize },
    #[error("the file is empty; send a table with a row of column names and rows of data")]
    Empty,
    #[error("the file has no rows of data; send at least one, or set header=false if its only row is data")]
    NoRows,
    #[error("this is a copy of the file that the model learns from; test on other rows")]
    TrainingFile,
    #[error("the request has no rows; send at least one")]
    NothingToPredict,
    #[error("the file is {0}; save the table as CSV, xlsx, Parquet, ARFF, JSON or JSON Lines")]
    Unsupported(&'static str),
    #[error(
        "the JSON is not a list of rows; send {{\"rows\": [{{\"column\": value}}]}}, or use orient=\"records\" in pandas"
    )]
    NotRows,
    #[error("the file is not valid {format}: {cause}; correct it or export it again")]
    Malformed { format: &'static str, cause: String },
    #[error(
        "line {line} has {found} cells where the table has {expected}; \
         correct the line, quote cells that hold the separator, or set delimiter"
    )]
    Ragged { line: usize, found: usize, expected: usize },
    #[error("a quote in the row at line {line} is never closed; close it, or double it inside a quoted cell")]
    UnclosedQuote { line: usize },
    #[error("the column name {} is repeated; rename one, or set header=false if that row is data", quoted(.0))]
    RepeatedColumn(String),
    #[error("the encoding {} is unknown; set encoding to a name such as utf-8 or windows-1252", quoted(.0))]
    UnknownEncoding(String),
    #[error("the workbook has no sheet {}; set sheet to one of {}", quoted(.name), quoted_list(.sheets))]
    UnknownSheet { name: String, sheets: Vec<String> },
    #[error("there is no column {}{}", quoted(.name), suggestion(.nearest))]
    UnknownColumn { name: String, nearest: Option<String> },
    #[error("the model needs columns that the request lacks: {}; add them, empty or null if unknown", quoted_list(.0))]
    AbsentColumns(Vec<String>),
    #[error(
        "the model was trained on {expected} columns with no header, and this file has {found}; \
         send the same columns, with or without the target"
    )]
    OtherWidth { found: usize, expected: usize },
    #[error(
        "in column {}, {} in row {row} may have its day or its month first; \
         set date_order to day_first or month_first",
        quoted(.column), quoted(.cell)
    )]
    AmbiguousDate { column: String, row: usize, cell: String },
    #[error(
        "in column {}, the mark in {} in row {row} may be decimal or separate thousands; \
         set decimal to point or comma",
        quoted(.column), quoted(.cell)
    )]
    AmbiguousNumber { column: String, row: usize, cell: String },
    #[error("column {} must hold {expected}, but row {row} has {}; correct it or leave it empty", quoted(.column), quoted(.cell))]
    WrongKind { column: String, expected: &'static str, row: usize, cell: String },
    #[error("the target {} has no values; choose a column that holds each row's class", quoted(.0))]
    NoClass(String),
    #[error("the target {} has only one value, so one class; a classifier needs at least two", quoted(.0))]
    OneClass(String),
    #[error(
        "the target {} has a different value in nearly every row ({distinct} in {rows}); \
         choose a column of classes, or group its values",
        quoted(.column)
    )]
    NotClasses { column: String, distinct: usize, rows: usize },
    #[error(
        "the target {} has {distinct} classes, more than {limit}; group its values, or raise --max-classes",
        quoted(.column)
    )]
    TooManyClasses { column: String, distinct: usize, limit: usize },
    #[error(
        "the target {} has {} in row {row}, and the model's classes are {}; correct it or leave it empty",
        quoted(.column), quoted(.cell), quoted_list(.classes)
    )]
    UnknownClass { column: String, row: usize, cell: String, classes: Vec<String> },
    #[error("no row with a class has a weight above 0 in {}; choose a column of numbers", quoted(.0))]
    NoWeight(String),
    #[error("the column {} has more than {limit} values, too many for subgroups; put them in bands", quoted(.column))]
    TooManySubgroups { column: String, limit: usize },
}

impl DataError {
    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::TooLarge { .. })
    }

    /// Whether the fault is the machine's rather than the file's.
    pub fn is_io(&self) -> bool {
        matches!(self, Self::Io(_))
    }

    pub(super) fn malformed(format: &'static str, cause: impl ToString) -> Self {
        Self::Malformed { format, cause: cause.to_string().chars().take(300).collect() }
    }

    pub(super) fn unknown_column<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Self {
        let comparable = |name: &str| name.chars().take(100).collect::<String>().to_lowercase();
        let wanted = comparable(name);
        let scored = names.map(|other| (strsim::jaro_winkler(&wanted, &comparable(other)), other));
        let nearest = scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other.to_owned());
        Self::UnknownColumn { name: name.to_owned(), nearest }
    }
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|name| format!("; the nearest name is {}", quoted(name))).unwrap_or_default()
}
