//! The queue and its leases, on a real database. A lease with no term has run out as soon as it is given.
//! With MENAGERIE_TEST_DATABASE_URL set they run on that PostgreSQL database, each in a new schema that is left there.

mod races;

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use sqlx::Connection;
use tempfile::TempDir;

use super::lapses::{MAX_DEATHS, MAX_LAPSES, SUSPECT};
use super::*;
use crate::data::{self, Limits, ReadOptions, Source};
use crate::evolve::sweep::SweepRequest;
use crate::evolve::{Params, SavedSearch};

/// Counts down the points before and after each commit, and fails the one at which it reaches 0.
#[derive(Clone, Debug, Default)]
pub struct Faults(Arc<AtomicI64>);

impl Faults {
    /// Counting from 1.
    pub fn fail_at(&self, point: i64) {
        self.0.store(point, Ordering::Relaxed);
    }

    pub fn has_failed(&self) -> bool {
        self.0.load(Ordering::Relaxed) <= 0
    }

    pub(super) fn pass(&self) -> Result<()> {
        if self.0.fetch_sub(1, Ordering::Relaxed) == 1 { Err(io::Error::other("injected").into()) } else { Ok(()) }
    }
}

const LONG: Duration = Duration::from_secs(600);
pub const EVERYTHING: PageRequest = PageRequest { limit: 1000, after: None };

/// An empty store's place, on the database that the tests are asked to use.
pub async fn location(folder: &Path) -> Location {
    let Ok(url) = std::env::var("MENAGERIE_TEST_DATABASE_URL") else { return folder.into() };
    let schema = format!("test_{}", Id::fresh()).replace('-', "_");
    let mut connection = sqlx::PgConnection::connect(&url).await.unwrap();
    sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).execute(&mut connection).await.unwrap();
    let url = url::Url::parse_with_params(&url, [("options", format!("--search_path={schema}"))]).unwrap();
    Location { database: Some(String::from(url).into()), ..folder.into() }
}

pub struct Fixture {
    folder: TempDir,
    location: Location,
    pub store: Store,
    dataset: Dataset,
    claimant: Claimant,
}

impl Fixture {
    pub async fn new() -> Self {
        let folder = Self::folder();
        Self::at(location(folder.path()).await, folder).await
    }

    /// For tests of the database's own files.
    async fn on_sqlite() -> Self {
        let folder = Self::folder();
        Self::at(folder.path().into(), folder).await
    }

    fn folder() -> TempDir {
        tempfile::Builder::new().prefix("a b%20?#é").tempdir().unwrap()
    }

    async fn at(location: Location, folder: TempDir) -> Self {
        let store = Store::open(location.clone()).await.unwrap();
        let (table, options) = (include_bytes!("../../examples/breast-cancer.csv"), ReadOptions::default());
        let profile = data::profile(Source::Bytes(table), &options, &Limits::default()).unwrap();
        let mut file = store.stage().unwrap();
        file.append(table).await.unwrap();
        let id = store.add_dataset("biopsies", file, &options, &profile).await.unwrap();
        Self {
            dataset: store.dataset(id).await.unwrap(),
            claimant: store.enlist(LONG, 3).unwrap(),
            folder,
            location,
            store,
        }
    }

    fn settings(&self) -> Value {
        json!({"dataset_id": self.dataset.id, "target": "Class"})
    }

    async fn submit(&self) -> Id {
        self.submit_with(json!({})).await
    }

    pub async fn submit_with(&self, changes: Value) -> Id {
        let settings = [self.settings(), changes].into_iter().flat_map(|part| part.as_object().unwrap().clone());
        let params = Params::resolve(settings.collect(), &self.dataset.profile).unwrap();
        self.store.submit(self.dataset.id, &params).await.unwrap().id
    }

    pub fn files_in(&self, folder: &str) -> usize {
        std::fs::read_dir(self.folder.path().join(folder)).unwrap().count()
    }

    async fn submit_sweep(&self, points: u32) -> Id {
        let request = json!({"base": self.settings(), "grid": {"generations": Vec::from_iter(1..=points)}});
        let plan = serde_json::from_value::<SweepRequest>(request).unwrap().plan(&self.dataset.profile).unwrap();
        self.store.submit_sweep(self.dataset.id, &plan).await.unwrap()
    }

    async fn try_claim(&self) -> Option<Lease> {
        self.store.claim(&self.claimant, &[]).await.unwrap().map(|job| job.lease)
    }

    async fn claim(&self, term: Duration) -> Lease {
        let lease = Lease { term, ..self.try_claim().await.unwrap() };
        self.store.heartbeat(lease).await.unwrap();
        lease
    }

    /// A process claims all that it can, and dies.
    async fn crash(&self) -> Vec<Lease> {
        let (process, mut leases) = (self.store.enlist(LONG, 3).unwrap(), Vec::new());
        while let Some(job) = self.store.claim(&process, &[]).await.unwrap() {
            leases.push(job.lease);
        }
        leases
    }

    async fn status(&self, id: Id) -> Status {
        self.store.experiment(id).await.unwrap().status
    }

    pub async fn execute(&self, query: &'static str) {
        let mut transaction = self.store.database.begin().await.unwrap();
        sqlx::query(query).execute(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
    }
}

fn report(generations: std::ops::Range<u32>) -> Report {
    let checkpoint = SavedSearch { state: format!("before {}", generations.end).into(), trials: Vec::new() };
    let generations = generations.map(|number| (number, number.to_string())).collect();
    Report { generations, checkpoint, ..Report::default() }
}

#[tokio::test]
async fn a_held_lease_keeps_other_workers_off_until_its_process_dies() {
    let fixture = Fixture::new().await;
    let (store, id) = (&fixture.store, fixture.submit().await);
    let process = store.enlist(LONG, 1).unwrap();
    store.claim(&process, &[]).await.unwrap().unwrap();
    assert!(fixture.try_claim().await.is_none());
    drop(process);
    store.collect_orphans().await.unwrap();
    assert_eq!(fixture.try_claim().await.unwrap().experiment, id);
    store.collect_orphans().await.unwrap();
    assert_eq!(fixture.files_in("processes"), 1);
}

#[tokio::test]
async fn a_worker_does_not_take_an_experiment_from_itself() {
    let fixture = Fixture::new().await;
    let id = fixture.submit().await;
    let lease = fixture.claim(Duration::ZERO).await;
    assert!(fixture.store.claim(&fixture.claimant, &[id]).await.unwrap().is_none());
    fixture.store.heartbeat(lease).await.unwrap();
}

#[tokio::test]
async fn a_worker_that_lost_its_lease_can_write_nothing() {
    let fixture = Fixture::new().await;
    let (store, id) = (&fixture.store, fixture.submit().await);
    let taken_over = fixture.claim(Duration::ZERO).await;
    let cancelled = fixture.claim(LONG).await;
    let assert_void = async |lease| {
        assert!(matches!(store.heartbeat(lease).await, Err(StoreError::LeaseLost)));
        assert!(matches!(store.report(lease, &report(0..1)).await, Err(StoreError::LeaseLost)));
        assert!(matches!(store.fail(lease, "late").await, Err(StoreError::LeaseLost)));
        assert!(matches!(store.start_over(lease).await, Err(StoreError::LeaseLost)));
        assert!(matches!(store.stash_learner(lease, "late", b"rows").await, Err(StoreError::LeaseLost)));
        assert!(matches!(store.release(lease).await, Err(StoreError::LeaseLost)));
    };
    assert_void(taken_over).await;
    assert_eq!(store.experiment(id).await.unwrap().status, Status::Running);
    store.cancel(id).await.unwrap();
    assert_void(cancelled).await;
    assert!(store.generations(id, &EVERYTHING).await.unwrap().items.is_empty());
    assert!(store.checkpoint(id).await.unwrap().is_none());
    assert_eq!(fixture.files_in("learners"), 0);
}

#[tokio::test]
async fn starting_over_replaces_the_history_and_never_reuses_an_event_number() {
    let fixture = Fixture::new().await;
    let (store, id) = (&fixture.store, fixture.submit().await);
    store.report(fixture.claim(Duration::ZERO).await, &report(0..3)).await.unwrap();
    let seen = store.events(id, 0).await.unwrap().unwrap().last().unwrap().number;
    let lease = fixture.claim(LONG).await;
    assert_eq!(store.checkpoint(id).await.unwrap().unwrap().state, b"before 3");
    store.start_over(lease).await.unwrap();
    store.report(lease, &report(0..2)).await.unwrap();

    let history = store.generations(id, &EVERYTHING).await.unwrap().items;
    assert_eq!(history.iter().map(|item| item.get()).collect::<Vec<_>>(), ["0", "1"]);
    let unseen = store.events(id, seen).await.unwrap().unwrap();
    let kinds: Vec<_> = unseen.iter().map(|event| event.kind.as_str()).collect();
    assert_eq!(kinds, ["status", "status", "generation", "generation"]);
}

#[tokio::test]
async fn deaths_fail_an_experiment_in_the_end_but_clean_stops_never_do() {
    let fixture = Fixture::new().await;
    let (store, id) = (&fixture.store, fixture.submit().await);
    for _ in 0..2 * MAX_LAPSES {
        store.release(fixture.claim(LONG).await).await.unwrap();
    }
    for _ in 0..MAX_LAPSES {
        assert_eq!(fixture.crash().await.len(), 1);
    }
    assert!(fixture.try_claim().await.is_none());
    let experiment = store.experiment(id).await.unwrap();
    assert_eq!(experiment.status, Status::Failed);
    assert!(experiment.error.unwrap().contains("died 6 times"));
}

#[tokio::test]
async fn only_the_culprit_fails_when_it_shares_a_process() {
    let fixture = Fixture::new().await;
    let (healthy, culprit) = (fixture.submit().await, fixture.submit().await);
    let mut crashes = 0;
    while fixture.status(culprit).await != Status::Failed {
        // The healthy one's generations are long: it finishes one only if the culprit does not start.
        let process = fixture.store.enlist(LONG, 3).unwrap();
        let mut leases: Vec<Lease> = Vec::new();
        for _ in 0..2 {
            while let Some(job) = fixture.store.claim(&process, &[]).await.unwrap() {
                leases.push(job.lease);
            }
            if leases.iter().all(|lease| lease.experiment == healthy) {
                fixture.store.report(leases[0], &report(crashes..crashes + 1)).await.unwrap();
            }
        }
        crashes += 1;
        assert!(crashes <= 1 + MAX_LAPSES as u32);
    }
    assert_eq!(fixture.status(healthy).await, Status::Running);
}

#[tokio::test]
async fn deaths_start_from_zero_after_progress_and_count_for_less_at_different_points() {
    let fixture = Fixture::new().await;
    let id = fixture.submit().await;
    for generation in 0..3 {
        for _ in SUSPECT..MAX_LAPSES {
            fixture.crash().await;
        }
        fixture.store.report(fixture.crash().await[0], &report(generation..generation + 1)).await.unwrap();
    }
    for death in 2..=MAX_DEATHS {
        assert_eq!(fixture.crash().await.len(), 1);
        if death % 2 == 0 {
            fixture.execute("UPDATE experiments SET claimed_at = claimed_at - 3600000").await;
        }
    }
    assert!(fixture.try_claim().await.is_none());
    assert_eq!(fixture.status(id).await, Status::Failed);
}

#[tokio::test]
async fn sweeps_run_one_experiment_each_and_leave_a_slot_free() {
    let fixture = Fixture::new().await;
    let mut sweeps = Vec::new();
    for _ in 0..3 {
        sweeps.push(Some(fixture.submit_sweep(3).await));
    }
    for sweep in &sweeps[..2] {
        let lease = fixture.try_claim().await.unwrap();
        assert_eq!(fixture.store.experiment(lease.experiment).await.unwrap().sweep_id, *sweep);
    }
    assert!(fixture.try_claim().await.is_none());
    let lone = fixture.submit().await;
    assert_eq!(fixture.try_claim().await.unwrap().experiment, lone);
}

#[tokio::test]
async fn cancelling_a_sweep_tells_each_experiment_as_cancelling_it_alone_would() {
    let fixture = Fixture::new().await;
    let (store, sweep, lone) = (&fixture.store, fixture.submit_sweep(2).await, fixture.submit().await);
    let (running, _, queued) = (fixture.claim(LONG).await, fixture.claim(LONG).await, fixture.submit().await);
    store.cancel_sweep(sweep).await.unwrap();
    assert!(matches!(store.heartbeat(running).await, Err(StoreError::LeaseLost)));
    let told = async |id| {
        Vec::from_iter(store.events(id, 0).await.unwrap().unwrap().into_iter().map(|event| (event.number, event.data)))
    };
    for (member, alone) in store.sweep_members(sweep).await.unwrap().into_iter().zip([lone, queued]) {
        store.cancel(alone).await.unwrap();
        assert_eq!(told(member.id).await, told(alone).await);
    }
}

#[tokio::test]
async fn deleting_a_dataset_leaves_nothing_of_it_or_of_its_checkpoints() {
    let fixture = Fixture::on_sqlite().await;
    let (store, id) = (&fixture.store, fixture.submit().await);
    let lease = fixture.claim(LONG).await;
    store.report(lease, &report(0..77)).await.unwrap();
    store.stash_learner(lease, "neighbours", b"rows").await.unwrap();
    let holds = |text: &str| {
        let files = ["menagerie.db", "menagerie.db-wal"].map(|name| fixture.folder.path().join(name));
        // Another process reads them: closing the database's file here would drop this one's locks on it.
        std::process::Command::new("grep").arg("-qa").arg(text).args(files).status().unwrap().success()
    };
    assert!(holds("malignant") && holds("before 77"));
    assert!(matches!(store.delete_dataset(fixture.dataset.id).await, Err(StoreError::Conflict(_))));
    store.fail(lease, "done with").await.unwrap();
    store.delete_dataset(fixture.dataset.id).await.unwrap();
    assert!(!holds("malignant") && !holds("before 77") && store.checkpoint(id).await.unwrap().is_none());
    assert_eq!(fixture.files_in("datasets") + fixture.files_in("learners"), 0);
}

#[tokio::test]
async fn the_log_is_emptied_after_a_reader_that_held_it() {
    let fixture = Fixture::on_sqlite().await;
    let log_bytes = || fixture.folder.path().join("menagerie.db-wal").metadata().unwrap().len();
    let mut reader = fixture.store.database.reader().begin().await.unwrap();
    sqlx::query("SELECT 1 FROM datasets").fetch_all(&mut *reader).await.unwrap();
    fixture.store.delete_dataset(fixture.dataset.id).await.unwrap();
    assert!(log_bytes() > 0);
    reader.rollback().await.unwrap();
    let emptied = async {
        while log_bytes() > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), emptied).await.unwrap();
}

#[tokio::test]
async fn only_the_holder_of_the_lease_changes_the_stash() {
    let fixture = Fixture::new().await;
    let (store, id) = (&fixture.store, fixture.submit().await);
    let stale = fixture.claim(LONG).await;
    let file = store.stash_learner(stale, "learner", b"trained").await.unwrap();
    store.release(stale).await.unwrap();
    let holder = fixture.claim(LONG).await;
    assert!(matches!(store.unstash(stale, &[file]).await, Err(StoreError::LeaseLost)));
    assert!(matches!(store.stash_learner(stale, "learner", b"late").await, Err(StoreError::LeaseLost)));
    assert_eq!(store.stashed_learner(store.stash(id).await.unwrap()["learner"]).await.unwrap().unwrap(), b"trained");
    store.unstash(holder, &[file]).await.unwrap();
    assert_eq!((store.stash(id).await.unwrap().len(), fixture.files_in("learners")), (0, 0));
}

#[tokio::test]
async fn a_test_dataset_is_in_use_too() {
    let fixture = Fixture::new().await;
    let (store, Dataset { options, profile, .. }) = (&fixture.store, &fixture.dataset);
    let test = store.add_dataset("test", store.stage().unwrap(), options, profile).await.unwrap();
    let id = fixture.submit_with(json!({"test_dataset_id": test})).await;
    assert!(matches!(store.delete_dataset(test).await, Err(StoreError::Conflict(_))));
    store.cancel(id).await.unwrap();
    store.delete_dataset(test).await.unwrap();
}

#[tokio::test]
async fn an_upload_whose_commit_fails_keeps_its_file_only_with_its_record() {
    let fixture = Fixture::new().await;
    let (store, Dataset { options, profile, .. }) = (&fixture.store, &fixture.dataset);
    for (point, datasets) in [(1, 1), (2, 2)] {
        store.faults.fail_at(point);
        assert!(store.add_dataset("again", store.stage().unwrap(), options, profile).await.is_err());
        assert_eq!(store.datasets(&EVERYTHING).await.unwrap().items.len(), datasets);
        assert_eq!(fixture.files_in("datasets"), datasets);
    }
}

#[tokio::test]
async fn sweeps_and_lone_experiments_take_turns() {
    let fixture = Fixture::new().await;
    let first = Some(fixture.submit_sweep(5).await);
    let mut running = fixture.claim(LONG).await;
    let second = Some(fixture.submit_sweep(2).await);
    for _ in 0..3 {
        fixture.submit().await;
    }
    let mut order = Vec::new();
    for _ in 0..9 {
        fixture.store.fail(running, "done with").await.unwrap();
        running = fixture.claim(LONG).await;
        order.push(fixture.store.experiment(running.experiment).await.unwrap().sweep_id);
    }
    assert_eq!(order, [second, None, first, second, None, first, None, first, first]);
}

#[tokio::test]
async fn settings_that_cannot_be_read_do_not_block_the_queue() {
    let fixture = Fixture::new().await;
    fixture.submit().await;
    fixture.execute("UPDATE experiments SET params = '{}'").await;
    let job = fixture.store.claim(&fixture.claimant, &[]).await.unwrap().unwrap();
    assert!(matches!(job.params, Err(StoreError::Damaged("params"))));
}

#[tokio::test]
async fn every_file_is_private_to_its_owner() {
    let fixture = Fixture::on_sqlite().await;
    let top = std::fs::read_dir(fixture.folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> =
        top.chain([fixture.store.checked_dataset_file(fixture.dataset.id).await.unwrap().to_path_buf()]).collect();
    assert!(paths.iter().any(|path| path.ends_with("menagerie.db-wal")));
    for path in paths {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn stored_files_are_not_opened_without_their_database() {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("models")).unwrap();
    std::fs::write(folder.path().join("models/kept"), "a model").unwrap();
    assert!(Store::open(folder.path()).await.is_err());
    assert!(!folder.path().join("menagerie.db").exists());
}
