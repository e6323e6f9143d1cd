//! Copies the tables of an SQLite database into PostgreSQL, and reads them back.
//! Tables and columns are those that the source is found to have, so none can be forgotten.

use futures_util::TryStreamExt;
use sqlx::any::AnyRow;
use sqlx::{AnyExecutor, AssertSqlSafe, Row};
use xxhash_rust::xxh3::Xxh3Default;

use super::database::{Database, Transaction, storable};
use super::{Result, StoreError};

/// These describe a database or the place of its files, and the target has its own.
const NOT_COPIED: [&str; 3] = ["_sqlx_migrations", "installation", "loose_files"];

/// A statement takes at most 65,535 values.
const BATCH_VALUES: usize = 10_000;
const BATCH_BYTES: usize = 4 << 20;

const FOREIGN_KEYS: &str =
    "SELECT CAST(CAST(conrelid AS regclass) AS TEXT), quote_ident(conname), pg_get_constraintdef(oid)
                            FROM pg_constraint JOIN (SELECT oid AS connamespace, nspname FROM pg_namespace) AS schemas
                            USING (connamespace) WHERE contype = 'f' AND nspname = current_schema()";

/// Gives the number of rows. If any is not in `target` as it is in `source`, that is an error.
pub(super) async fn copy_all(source: &Database, target: &mut Transaction) -> Result<u64> {
    // Without the foreign keys any order will do. Adding them again checks every row.
    let keys: Vec<(String, String, String)> = sqlx::query_as(FOREIGN_KEYS).fetch_all(&mut **target).await?;
    for (table, name, _) in &keys {
        execute(target, format!("ALTER TABLE {table} DROP CONSTRAINT {name}")).await?;
    }
    let mut rows = 0;
    for table in Table::all_in(source).await? {
        let copied = table.copy(source, target).await?;
        if table.tally(&mut **target).await? != copied {
            return Err(StoreError::refusal(format!("the copy of the table `{}` differs from it", table.name)));
        }
        rows += copied.rows;
    }
    for (table, name, definition) in &keys {
        execute(target, format!("ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")).await?;
    }
    Ok(rows)
}

async fn execute(transaction: &mut Transaction, statement: String) -> Result<()> {
    sqlx::query(AssertSqlSafe(statement)).execute(&mut **transaction).await?;
    Ok(())
}

struct Table {
    name: String,
    /// The name and the declared type of each.
    columns: Vec<(String, String)>,
}

impl Table {
    async fn all_in(source: &Database) -> Result<Vec<Self>> {
        let query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'";
        let mut tables = Vec::new();
        for name in sqlx::query_scalar::<_, String>(query).fetch_all(source.reader()).await? {
            if !NOT_COPIED.contains(&name.as_str()) {
                let query = sqlx::query_as("SELECT name, type FROM pragma_table_info($1)").bind(&name);
                tables.push(Self { columns: query.fetch_all(source.reader()).await?, name });
            }
        }
        Ok(tables)
    }

    fn column_list(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|(name, _)| quoted(name))).join(", ")
    }

    fn select(&self) -> AssertSqlSafe<String> {
        AssertSqlSafe(format!("SELECT {} FROM {}", self.column_list(), quoted(&self.name)))
    }

    fn values(&self, row: &AnyRow) -> Result<Vec<Value>> {
        self.columns.iter().enumerate().map(|(index, (_, kind))| Value::read(row, index, kind)).collect()
    }

    async fn copy(&self, source: &Database, target: &mut Transaction) -> Result<Tally> {
        let mut rows = sqlx::query(self.select()).fetch(source.reader());
        let (mut tally, mut batch, mut bytes_sent) = (Tally::default(), Vec::new(), 0);
        while let Some(row) = rows.try_next().await? {
            let values = self.values(&row)?;
            tally.add(&values);
            batch.extend(values);
            if batch.len() >= BATCH_VALUES || tally.bytes - bytes_sent >= BATCH_BYTES {
                self.insert(std::mem::take(&mut batch), target).await?;
                bytes_sent = tally.bytes;
            }
        }
        if !batch.is_empty() {
            self.insert(batch, target).await?;
        }
        Ok(tally)
    }

    /// `values` holds whole rows, one after another.
    async fn insert(&self, values: Vec<Value>, target: &mut Transaction) -> Result<()> {
        let places = Vec::from_iter((1..=values.len()).map(|number| format!("${number}")));
        let rows = Vec::from_iter(places.chunks(self.columns.len()).map(|row| row.join(", "))).join("), (");
        let statement = format!("INSERT INTO {} ({}) VALUES ({rows})", quoted(&self.name), self.column_list());
        let query = values.into_iter().fold(sqlx::query(AssertSqlSafe(statement)), |query, value| match value {
            Value::Integer(integer) => query.bind(integer),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        });
        query.persistent(false).execute(&mut **target).await?;
        Ok(())
    }

    async fn tally(&self, executor: impl AnyExecutor<'_>) -> Result<Tally> {
        let (mut rows, mut tally) = (sqlx::query(self.select()).fetch(executor), Tally::default());
        while let Some(row) = rows.try_next().await? {
            tally.add(&self.values(&row)?);
        }
        Ok(tally)
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Even a null has a type, which PostgreSQL wants to be told.
#[derive(Hash)]
enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Value {
    fn read(row: &AnyRow, index: usize, kind: &str) -> Result<Self> {
        match kind {
            "BIGINT" => Ok(Self::Integer(row.try_get(index)?)),
            "TEXT" => Ok(Self::Text(row.try_get::<Option<String>, _>(index)?.as_deref().map(storable))),
            "BLOB" => Ok(Self::Bytes(row.try_get(index)?)),
            other => Err(StoreError::refusal(format!("a column of the type {other} cannot be moved"))),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Integer(_) => size_of::<i64>(),
            Self::Text(text) => text.as_ref().map_or(0, String::len),
            Self::Bytes(bytes) => bytes.as_ref().map_or(0, Vec::len),
        }
    }
}

/// The same for the same rows in any order.
#[derive(Default, PartialEq, Eq)]
struct Tally {
    rows: u64,
    bytes: usize,
    sum_of_hashes: u64,
}

impl Tally {
    fn add(&mut self, row: &[Value]) {
        let mut hasher = Xxh3Default::new();
        std::hash::Hash::hash(row, &mut hasher);
        self.rows += 1;
        self.bytes += row.iter().map(Value::bytes).sum::<usize>();
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(hasher.digest());
    }
}
