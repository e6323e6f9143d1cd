//! An experiment's history. Events are committed with the changes that they tell of and numbered within
//! the experiment, so a reader that knows its last number misses nothing.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::value::RawValue;
use sqlx::Row;
use sqlx::any::AnyRow;
use utoipa::ToSchema;

use super::database::{Columns, Record, Transaction, to_json};
use super::relay::INTEREST;
use super::{Experiment, Id, Notice, Page, PageRequest, Result, Status, Store, StoreError, Subscription};
use crate::evolve::StopReason;

/// The most events that one read returns.
const BATCH: i64 = 256;

/// How often a follower looks for events that no notice told of.
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, sqlx::FromRow)]
pub struct Event {
    pub number: i64,
    /// `generation` or `status`.
    pub kind: String,
    /// JSON.
    pub data: String,
}

/// The data of a `status` event.
#[derive(Debug, Serialize, ToSchema)]
pub struct StatusChange<'a> {
    status: Status,
    attempt: u64,
    stop_reason: Option<&'a StopReason>,
    model_id: Option<Id>,
    error: Option<&'a str>,
}

/// A list that a search leaves when it succeeds.
#[derive(Clone, Copy, Debug)]
pub enum Listing {
    HallOfFame,
    Learners,
}

impl Listing {
    fn name(self) -> &'static str {
        match self {
            Self::HallOfFame => "hall_of_fame",
            Self::Learners => "learners",
        }
    }
}

/// Takes `count` event numbers and returns the first.
async fn take_numbers(transaction: &mut Transaction, id: Id, count: usize) -> Result<i64> {
    let query = "UPDATE experiments SET last_event = last_event + $2 WHERE id = $1 RETURNING last_event - $2 + 1";
    Ok(sqlx::query_scalar(query).bind(id).bind(count as i64).fetch_one(&mut **transaction).await?)
}

async fn insert(transaction: &mut Transaction, id: Id, number: i64, generation: Option<u32>, data: &str) -> Result<()> {
    sqlx::query("INSERT INTO events (experiment_id, number, kind, generation, data) VALUES ($1, $2, $3, $4, $5)")
        .bind(id)
        .bind(number)
        .bind(if generation.is_some() { "generation" } else { "status" })
        .bind(generation.map(i64::from))
        .bind(data)
        .execute(&mut **transaction)
        .await?;
    Ok(())
}

/// Records an experiment's new status, and returns the experiment. `row` is what the statement that gave it
/// the status returned, having also added one to its `last_event`.
pub(super) async fn announce_status(transaction: &mut Transaction, row: &AnyRow) -> Result<Experiment> {
    let experiment = Experiment::read(row)?;
    let data = to_json(&StatusChange {
        status: experiment.status,
        attempt: experiment.attempt,
        stop_reason: experiment.stop_reason.as_ref(),
        model_id: experiment.model_id,
        error: experiment.error.as_deref(),
    });
    insert(transaction, experiment.id, row.try_get("last_event")?, None, &data).await?;
    Ok(experiment)
}

/// Cancels the unfinished experiments of a sweep, whose rows are locked, in a few statements however many they are.
pub(super) async fn cancel_all(transaction: &mut Transaction, sweep: Id) -> Result<()> {
    let query = "SELECT DISTINCT attempt FROM experiments WHERE sweep_id = $1 AND status IN ('queued', 'running')";
    let attempts: Vec<i64> = sqlx::query_scalar(query).bind(sweep).fetch_all(&mut **transaction).await?;
    for attempt in attempts {
        let (status, attempt_number) = (Status::Cancelled, attempt as u64);
        sqlx::query(
            "INSERT INTO events (experiment_id, number, kind, data)
             SELECT id, last_event + 1, 'status', $3 FROM experiments
             WHERE sweep_id = $1 AND status IN ('queued', 'running') AND attempt = $2",
        )
        .bind(sweep)
        .bind(attempt)
        .bind(to_json(&StatusChange {
            status,
            attempt: attempt_number,
            stop_reason: None,
            model_id: None,
            error: None,
        }))
        .execute(&mut **transaction)
        .await?;
    }
    sqlx::query(
        "UPDATE experiments
         SET status = 'cancelled', last_event = last_event + 1, lease_until = NULL, ended_at = (SELECT now_ms FROM clock)
         WHERE sweep_id = $1 AND status IN ('queued', 'running')",
    )
    .bind(sweep)
    .execute(&mut **transaction)
    .await?;
    Ok(())
}

/// Passes over those that are there already, from a commit that took effect but reported an error.
pub(super) async fn append_generations(transaction: &mut Transaction, id: Id, new: &[(u32, String)]) -> Result<()> {
    let query = "SELECT COALESCE(MAX(generation), -1) FROM events WHERE experiment_id = $1";
    let last: i64 = sqlx::query_scalar(query).bind(id).fetch_one(&mut **transaction).await?;
    let new = &new[new.partition_point(|(generation, _)| i64::from(*generation) <= last)..];
    let first = take_numbers(transaction, id, new.len()).await?;
    for (number, (generation, data)) in (first..).zip(new) {
        insert(transaction, id, number, Some(*generation), data).await?;
    }
    Ok(())
}

/// Their numbers are not used again, so a reader's place stays valid.
pub(super) async fn forget_generations(transaction: &mut Transaction, id: Id) -> Result<()> {
    let query = "DELETE FROM events WHERE experiment_id = $1 AND generation IS NOT NULL";
    sqlx::query(query).bind(id).execute(&mut **transaction).await?;
    Ok(())
}

pub(super) async fn save_listing(transaction: &mut Transaction, id: Id, listing: Listing, items: &str) -> Result<()> {
    let query = "INSERT INTO listings (experiment_id, name, items) VALUES ($1, $2, $3)
                 ON CONFLICT (experiment_id, name) DO UPDATE SET items = excluded.items";
    sqlx::query(query).bind(id).bind(listing.name()).bind(items).execute(&mut **transaction).await?;
    Ok(())
}

/// A place in an experiment's events.
#[derive(Debug)]
pub struct Follower {
    store: Store,
    id: Id,
    after: i64,
    written: Subscription,
    /// When other processes were last told of this follower.
    told_at: Option<Instant>,
}

impl Follower {
    /// Waits for more events, also while the database is away. `None` after the experiment's last.
    pub async fn next(&mut self) -> Result<Option<Vec<Event>>> {
        loop {
            self.show_interest();
            match self.store.in_time(self.store.events(self.id, self.after)).await {
                Ok(Some(events)) => {
                    if let Some(last) = events.last() {
                        self.after = last.number;
                        return Ok(Some(events));
                    }
                }
                Err(error) if error.is_unavailable() => {}
                ended => return ended,
            }
            self.written.wait(POLL).await;
        }
    }

    fn show_interest(&mut self) {
        if self.told_at.is_none_or(|told_at| told_at.elapsed() > INTEREST / 2) {
            self.store.notices.send(Notice::Followed(self.id));
            self.told_at = Some(Instant::now());
        }
    }
}

impl Store {
    pub fn follow(&self, id: Id, after: i64) -> Follower {
        Follower { store: self.clone(), id, after, written: self.subscribe(Notice::Events(id)), told_at: None }
    }

    /// The next events after the one numbered `after`, or `None` if there will never be another.
    pub async fn events(&self, id: Id, after: i64) -> Result<Option<Vec<Event>>> {
        // The status is read first: if it has ended, every event is already there.
        let ended = self.experiment(id).await?.status.has_ended();
        let query = "SELECT number, kind, data FROM events
                     WHERE experiment_id = $1 AND number > $2 ORDER BY number LIMIT $3";
        let events = sqlx::query_as(query).bind(id).bind(after).bind(BATCH).fetch_all(self.database.reader()).await?;
        Ok((!ended || !events.is_empty()).then_some(events))
    }

    pub async fn generations(&self, id: Id, page: &PageRequest) -> Result<Page<Box<RawValue>>> {
        self.experiment(id).await?;
        let rows = sqlx::query(
            "SELECT generation, data FROM events
             WHERE experiment_id = $1 AND generation > $2 ORDER BY generation LIMIT $3",
        )
        .bind(id)
        .bind(page.cursor(-1_i64)?)
        .bind(page.rows_to_fetch())
        .fetch_all(self.database.reader())
        .await?;
        let generations = rows.iter().map(|row| Ok((row.count("generation")?, row.json("data")?)));
        Ok(page.page(generations.collect::<Result<_>>()?))
    }

    /// Empty until the experiment has succeeded.
    pub async fn listing(&self, id: Id, listing: Listing, page: &PageRequest) -> Result<Page<Box<RawValue>>> {
        self.experiment(id).await?;
        let query = sqlx::query("SELECT items FROM listings WHERE experiment_id = $1 AND name = $2");
        let row = query.bind(id).bind(listing.name()).fetch_optional(self.database.reader()).await?;
        let text: String = row.map_or(Ok("[]".into()), |row| row.try_get("items"))?;
        let items: Vec<&RawValue> = serde_json::from_str(&text).map_err(|_| StoreError::Damaged("items"))?;
        let numbered = (1_usize..).zip(items).skip(page.cursor(0)?).take(page.rows_to_fetch() as usize);
        Ok(page.page(numbered.map(|(number, item)| (number, item.to_owned())).collect()))
    }
}
