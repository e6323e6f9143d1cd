//! Names that stand for models, and the moves by which each came to point where it does.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::database::{Columns, Record, Transaction, storable};
use super::{Id, Notice, Page, PageRequest, Result, SavedModel, Store, StoreError};

const MAX_ALIASES: i64 = 1000;
const MAX_NAME_BYTES: usize = 64;
const MOVES_KEPT: i64 = 100;

/// Needs no escaping in a path, and cannot be taken for an id.
#[derive(Clone, Debug)]
pub struct AliasName(String);

impl TryFrom<String> for AliasName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if is_plain && name.len() <= MAX_NAME_BYTES && name.parse::<Id>().is_err() {
            return Ok(Self(name));
        }
        Err(format!(
            "an alias's name has up to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`, \
             starts with a letter or digit, and is not a UUID"
        ))
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Alias {
    pub name: String,
    pub model_id: Id,
    #[schema(value_type = String, format = DateTime)]
    pub moved_at: Timestamp,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AliasMove {
    /// The model may since have been deleted.
    pub model_id: Id,
    #[schema(value_type = String, format = DateTime)]
    pub moved_at: Timestamp,
    /// Whether a rollback made this move.
    pub rollback: bool,
    #[serde(skip)]
    number: i64,
    /// The move that a rollback from this one repeats; 0 if there is none.
    #[serde(skip)]
    previous: i64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AliasHistory {
    #[serde(flatten)]
    pub alias: Alias,
    /// The last 100 moves, newest first.
    pub history: Vec<AliasMove>,
}

impl AliasMove {
    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            model_id: row.try_get("model_id")?,
            moved_at: row.time("moved_at")?,
            rollback: row.count("is_rollback")? > 0,
            number: row.try_get("number")?,
            previous: row.try_get("previous")?,
        })
    }
}

impl AliasHistory {
    async fn read(connection: &mut sqlx::AnyConnection, name: &str) -> Result<Option<Self>> {
        let query = sqlx::query("SELECT * FROM alias_moves WHERE name = $1 ORDER BY number DESC").bind(storable(name));
        let history = query.fetch_all(connection).await?.iter().map(AliasMove::read).collect::<Result<Vec<_>>>()?;
        let Some(&AliasMove { model_id, moved_at, .. }) = history.first() else { return Ok(None) };
        Ok(Some(Self { alias: Alias { name: name.to_owned(), model_id, moved_at }, history }))
    }

    /// Where a rollback leads. One rollback after another goes further back, rather than to and fro.
    pub fn previous(&self) -> Result<&AliasMove> {
        let previous = self.history.iter().find(|earlier| earlier.number == self.history[0].previous);
        let name = &self.alias.name;
        previous.ok_or_else(|| StoreError::Conflict(format!("the alias `{name}` has no earlier model to go back to")))
    }
}

fn unknown(name: &str) -> StoreError {
    StoreError::NoAlias(name.to_owned())
}

impl Store {
    /// Every alias, for resolving them in memory.
    pub async fn alias_targets(&self) -> Result<HashMap<String, Id>> {
        let query = sqlx::query_as::<_, (String, Id)>("SELECT name, model_id FROM aliases");
        Ok(query.fetch_all(self.database.reader()).await?.into_iter().collect())
    }

    pub async fn alias(&self, name: &str) -> Result<AliasHistory> {
        let mut connection = self.database.reader().acquire().await?;
        AliasHistory::read(&mut connection, name).await?.ok_or_else(|| unknown(name))
    }

    /// In the order of their names.
    pub async fn aliases(&self, page: &PageRequest) -> Result<Page<Alias>> {
        let query = sqlx::query("SELECT * FROM aliases WHERE name > $1 ORDER BY name LIMIT $2");
        let query = query.bind(storable(&page.cursor(String::new())?)).bind(page.rows_to_fetch());
        let read = |row: &AnyRow| -> Result<(String, Alias)> {
            let (name, model_id, moved_at) = (row.try_get("name")?, row.try_get("model_id")?, row.time("moved_at")?);
            let alias = Alias { name, model_id, moved_at };
            Ok((alias.name.clone(), alias))
        };
        Ok(page.page(query.fetch_all(self.database.reader()).await?.iter().map(read).collect::<Result<_>>()?))
    }

    /// Pointing an alias where it points already changes nothing, so this can be repeated.
    pub async fn set_alias(&self, AliasName(name): &AliasName, model: Id) -> Result<AliasHistory> {
        let mut transaction = self.database.begin().await?;
        let last = match AliasHistory::read(&mut transaction, name).await? {
            Some(current) if current.alias.model_id == model => return Ok(current),
            Some(current) => current.history[0].number,
            None => check_room(&mut transaction).await.map(|()| 0)?,
        };
        record_move(self, transaction, name, Move { model, number: last + 1, previous: last, rollback: false }).await
    }

    /// Refused if the alias has moved since it was `seen`, so that it cannot land on a model that was not meant.
    pub async fn roll_back_alias(&self, seen: &AliasHistory) -> Result<AliasHistory> {
        let (name, target) = (&seen.alias.name, seen.previous()?);
        let mut transaction = self.database.begin().await?;
        let current = AliasHistory::read(&mut transaction, name).await?.ok_or_else(|| unknown(name))?;
        let last = current.history[0].number;
        if (last, current.alias.moved_at) != (seen.history[0].number, seen.alias.moved_at) {
            return Err(StoreError::Conflict(format!(
                "the alias `{name}` has just been moved; see where it points now"
            )));
        }
        let back = Move { model: target.model_id, number: last + 1, previous: target.previous, rollback: true };
        record_move(self, transaction, name, back).await
    }

    pub async fn delete_alias(&self, name: &str) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        let deleted =
            sqlx::query("DELETE FROM aliases WHERE name = $1").bind(storable(name)).execute(&mut *transaction).await?;
        if deleted.rows_affected() == 0 {
            return Err(unknown(name));
        }
        self.commit_and_tell(transaction, Notice::Aliases).await
    }
}

/// A model that an alias points to cannot be deleted.
pub(super) async fn check_unaliased(transaction: &mut Transaction, model: Id) -> Result<()> {
    let query = sqlx::query_scalar::<_, String>("SELECT name FROM aliases WHERE model_id = $1 ORDER BY name LIMIT 1");
    query.bind(model).fetch_optional(&mut **transaction).await?.map_or(Ok(()), |name| {
        Err(StoreError::Conflict(format!("the alias `{name}` points to this model; move or delete the alias first")))
    })
}

async fn check_room(transaction: &mut Transaction) -> Result<()> {
    let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM aliases");
    if count.fetch_one(&mut **transaction).await? < MAX_ALIASES {
        return Ok(());
    }
    Err(StoreError::Conflict(format!("there are {MAX_ALIASES} aliases, which is the limit; delete one")))
}

struct Move {
    model: Id,
    number: i64,
    previous: i64,
    rollback: bool,
}

async fn record_move(store: &Store, mut transaction: Transaction, name: &str, next: Move) -> Result<AliasHistory> {
    let point = sqlx::query(
        "INSERT INTO aliases (name, model_id, moved_at) SELECT $1, id, now_ms FROM models, clock WHERE id = $2
         ON CONFLICT (name) DO UPDATE SET model_id = excluded.model_id, moved_at = excluded.moved_at",
    );
    if point.bind(name).bind(next.model).execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(StoreError::not_found(SavedModel::KIND, next.model));
    }
    let remember = sqlx::query(
        "INSERT INTO alias_moves (name, number, model_id, previous, is_rollback, moved_at)
         SELECT name, $2, model_id, $3, $4, moved_at FROM aliases WHERE name = $1",
    );
    let remember = remember.bind(name).bind(next.number).bind(next.previous).bind(i64::from(next.rollback));
    remember.execute(&mut *transaction).await?;
    let forget = sqlx::query("DELETE FROM alias_moves WHERE name = $1 AND number <= $2");
    forget.bind(name).bind(next.number - MOVES_KEPT).execute(&mut *transaction).await?;
    let moved = AliasHistory::read(&mut transaction, name).await?.ok_or_else(|| unknown(name))?;
    store.commit_and_tell(transaction, Notice::Aliases).await?;
    Ok(moved)
}
