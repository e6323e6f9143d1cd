//! How a model's training file was read, so that every later batch is read the same way.
//! These shapes are stored in model files.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cell::{fold, level_key};
use super::typing::MOST_LEVELS;
use super::{DateOrder, DecimalMark, Delimiter};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Numeric,
    Categorical,
    Datetime,
    Text,
    Identifier,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub(super) columns: Vec<Arc<ColumnSchema>>,
    pub(super) file: FileSchema,
    #[serde(skip)]
    index: OnceLock<NameIndex>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct FileSchema {
    pub missing: Option<String>,
    pub delimiter: Option<Delimiter>,
    /// Set when the file had no header, so that its columns are known by position alone.
    pub positions: Option<Positions>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Positions {
    pub width: usize,
    pub target: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ColumnSchema {
    pub name: String,
    pub reading: Reading,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reading {
    Numeric(NumberStyle),
    Categorical(Levels),
    Datetime(DateStyle),
    Text,
    Identifier,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct NumberStyle {
    pub decimal: DecimalMark,
    /// Most numbers had a percent sign.
    pub percent: bool,
    /// No value was beyond ±1.
    pub fraction: bool,
    /// Some cells were not numbers.
    pub strays: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct DateStyle {
    pub order: Option<DateOrder>,
    pub strays: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Levels {
    pub spellings: Vec<String>,
    #[serde(skip)]
    index: OnceLock<LevelIndex>,
}

#[derive(Debug)]
struct LevelIndex {
    by_key: HashMap<String, u32>,
    /// Most cells are spelled as in training, and need no key made for them.
    by_spelling: HashMap<String, u32>,
}

#[derive(Clone, Debug)]
struct NameIndex {
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl Schema {
    pub(super) fn new(columns: Vec<Arc<ColumnSchema>>, file: FileSchema) -> Self {
        Self { columns, file, index: OnceLock::new() }
    }

    /// The name and kind of each column.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, Kind)> {
        self.columns.iter().map(|column| (column.name.as_str(), column.reading.kind()))
    }

    /// The levels of the column at `index`, in the order of their codes; none unless it is categorical.
    pub fn levels(&self, index: usize) -> &[String] {
        self.columns.get(index).map_or(&[], |column| column.reading.levels())
    }

    /// Whether a schema that was loaded from a file is safe to use.
    pub fn check(&self) -> bool {
        self.index().exact.len() == self.columns.len()
            && self.columns.iter().all(|column| column.reading.levels().len() <= MOST_LEVELS)
            && self.file.positions.is_none_or(|positions| positions.target < positions.width)
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.index().exact.get(name).copied()
    }

    pub(super) fn position_in_any_case(&self, name: &str) -> Option<usize> {
        self.position(name).or_else(|| self.index().folded.get(fold(name).as_ref()).copied())
    }

    fn index(&self) -> &NameIndex {
        self.index.get_or_init(|| {
            let names = || self.columns.iter().map(|column| &column.name);
            NameIndex {
                exact: names().cloned().zip(0..).collect(),
                folded: names().map(|name| fold(name).into_owned()).zip(0..).collect(),
            }
        })
    }
}

impl Reading {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Numeric(_) => Kind::Numeric,
            Self::Categorical(_) => Kind::Categorical,
            Self::Datetime(_) => Kind::Datetime,
            Self::Text => Kind::Text,
            Self::Identifier => Kind::Identifier,
        }
    }

    pub fn levels(&self) -> &[String] {
        if let Self::Categorical(levels) = self { &levels.spellings } else { &[] }
    }
}

impl Levels {
    pub fn new(spellings: Vec<String>) -> Self {
        Self { spellings, index: OnceLock::new() }
    }

    pub fn code(&self, text: &str) -> Option<u32> {
        let LevelIndex { by_key, by_spelling } = self.index.get_or_init(|| LevelIndex::new(&self.spellings));
        by_spelling.get(text).or_else(|| by_key.get(level_key(text).as_ref())).copied()
    }
}

impl LevelIndex {
    fn new(spellings: &[String]) -> Self {
        let keys = || spellings.iter().map(|spelling| level_key(spelling));
        let by_key: HashMap<String, u32> = keys().map(Cow::into_owned).zip(0..).collect();
        let by_spelling = spellings.iter().cloned().zip(keys().map(|key| by_key[key.as_ref()])).collect();
        Self { by_key, by_spelling }
    }
}
