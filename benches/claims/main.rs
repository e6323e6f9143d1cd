//! How many claims a second the queue sustains on PostgreSQL, with many claimers and many finished jobs stored.
//! Each claimer is a store of its own, as a worker is, and ends each job before it claims the next.
//!
//! `python3 tests/cluster/postgres.py cargo bench --bench claims` runs it on a new, empty server.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use clap::Parser;
use futures_util::future::try_join_all;
use menagerie::data::{self, Limits, ReadOptions, Source};
use menagerie::evolve::sweep::SweepRequest;
use menagerie::store::{Id, Location, Store};
use serde_json::json;
use sqlx::{Connection, PgConnection};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct Arguments {
    /// An empty database
    #[arg(long, env = "MENAGERIE_TEST_DATABASE_URL", hide_env_values = true)]
    database_url: String,
    #[arg(long, default_value_t = 50)]
    claimers: usize,
    #[arg(long, default_value_t = 100_000)]
    finished: i64,
    /// It runs until these are all claimed
    #[arg(long, default_value_t = 15_000)]
    queued: i64,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

/// Copies the one real experiment, as `$1` finished ones and then `$2` queued ones.
const COPIES: &str = "
    INSERT INTO experiments (id, dataset_id, sweep_id, sweep_point, params, status, turn, last_event, created_at)
    SELECT CAST(CAST(lpad(to_hex(n), 32, '0') AS UUID) AS TEXT), dataset_id, sweep_id, sweep_point, params,
           CASE WHEN n <= $1 THEN 'succeeded' ELSE 'queued' END, n, 3, created_at
    FROM experiments, generate_series(1, $1 + $2 - 1) AS n";
const THEIR_EVENTS: &str = "
    INSERT INTO events (experiment_id, number, kind, data)
    SELECT id, n, 'status', (SELECT data FROM events LIMIT 1) FROM experiments, generate_series(1, 3) AS n
    WHERE status = 'succeeded'";

async fn fill(store: &Store, arguments: &Arguments) -> Result {
    let (table, options) = (include_bytes!("../../examples/breast-cancer.csv"), ReadOptions::default());
    let profile = data::profile(Source::Bytes(table), &options, &Limits::default())?;
    let mut file = store.stage()?;
    file.append(table).await?;
    let dataset = store.add_dataset("biopsies", file, &options, &profile).await?;
    let request = json!({"base": {"dataset_id": dataset, "target": "Class"}, "grid": {"seed": [1]}});
    store.submit_sweep(dataset, &serde_json::from_value::<SweepRequest>(request)?.plan(&profile)?).await?;

    let mut connection = PgConnection::connect(&arguments.database_url).await?;
    sqlx::query(COPIES).bind(arguments.finished).bind(arguments.queued).execute(&mut connection).await?;
    for statement in [THEIR_EVENTS, "VACUUM ANALYZE", "CHECKPOINT"] {
        sqlx::raw_sql(statement).execute(&mut connection).await?;
    }
    Ok(())
}

/// Each job that it claimed, and how long the claim took.
async fn drain(store: Store) -> Result<Vec<(Id, Duration)>> {
    let (claimant, mut claims) = (store.enlist(Duration::from_secs(10), 1)?, Vec::new());
    loop {
        let asked = Instant::now();
        let Some(job) = store.claim(&claimant, &[]).await? else { return Ok(claims) };
        claims.push((job.lease.experiment, asked.elapsed()));
        store.fail(job.lease, "only claimed").await?;
    }
}

#[tokio::main]
async fn main() -> Result {
    let (arguments, scratch) = (Arguments::parse(), tempfile::tempdir()?);
    let blobs = tempfile::tempdir()?;
    let place = |claimer: usize| Location {
        database: Some(arguments.database_url.clone().into()),
        blobs: Some(format!("file://{}", blobs.path().display())),
        connections: Some(1),
        ..scratch.path().join(claimer.to_string()).as_path().into()
    };
    let stores = try_join_all((0..arguments.claimers).map(|claimer| Store::open(place(claimer)))).await?;
    fill(&stores[0], &arguments).await?;

    let started = Instant::now();
    let drained = try_join_all(stores.into_iter().map(|store| tokio::spawn(drain(store)))).await?;
    let seconds = started.elapsed().as_secs_f64();
    let (jobs, mut waits): (HashSet<_>, Vec<_>) =
        drained.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().unzip();
    assert_eq!([jobs.len(), waits.len()], [arguments.queued as usize; 2], "each job is claimed once");
    waits.sort();
    println!(
        "{} claimers, {} finished jobs stored: {} jobs claimed and ended in {seconds:.1} s, {:.0} a second; \
         a claim takes {:.1?} at the median and {:.1?} at the 99th percentile",
        arguments.claimers,
        arguments.finished,
        jobs.len(),
        jobs.len() as f64 / seconds,
        waits[waits.len() / 2],
        waits[waits.len() * 99 / 100],
    );
    Ok(())
}
