//! The queue and its leases, on a real database. A lease with no term has run out as soon as it is given.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::queue::MAX_LAPSES;
use super::*;
use crate::data::{self, Limits, ReadOptions, Source};
use crate::evolve::Params;
use crate::evolve::sweep::SweepRequest;

const LONG: Duration = Duration::from_secs(600);
const EVERYTHING: PageRequest = PageRequest { limit: 1000, after: None };

struct Fixture {
    folder: TempDir,
    store: Store,
    dataset: Dataset,
}

impl Fixture {
    async fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("a b%20?#é").tempdir().unwrap();
        let store = Store::open(folder.path()).await.unwrap();
        let (table, options) = (include_bytes!("../../examples/breast-cancer.csv"), ReadOptions::default());
        let profile = data::profile(Source::Bytes(table), &options, &Limits::default()).unwrap();
        let mut file = store.stage().unwrap();
        file.append(table).await.unwrap();
        let id = store.add_dataset("biopsies", file, &options, &profile).await.unwrap();
        Self { dataset: store.dataset(id).await.unwrap(), folder, store }
    }

    fn settings(&self) -> Value {
        json!({"dataset_id": self.dataset.id, "target": "Class"})
    }

    async fn submit(&self) -> Id {
        let params = Params::resolve(serde_json::from_value(self.settings()).unwrap(), &self.dataset.profile).unwrap();
        self.store.submit(self.dataset.id, &params).await.unwrap().id
    }

    async fn submit_sweep(&self, points: u32) -> Id {
        let request = json!({"base": self.settings(), "grid": {"generations": Vec::from_iter(1..=points)}});
        let plan = serde_json::from_value::<SweepRequest>(request).unwrap().plan(&self.dataset.profile).unwrap();
        self.store.submit_sweep(self.dataset.id, &plan).await.unwrap()
    }

    async fn claim(&self, term: Duration) -> Lease {
        self.store.claim(term).await.unwrap().unwrap().lease
    }
}

fn report(generations: std::ops::Range<u32>) -> Report {
    Report { generations: generations.map(|number| (number, number.to_string())).collect(), ..Report::default() }
}

#[tokio::test]
async fn a_held_lease_keeps_other_workers_off() {
    let fixture = Fixture::new().await;
    fixture.submit().await;
    let lease = fixture.claim(Duration::ZERO).await;
    fixture.store.heartbeat(Lease { term: LONG, ..lease }).await.unwrap();
    assert!(fixture.store.claim(LONG).await.unwrap().is_none());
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
        assert!(matches!(store.release(lease).await, Err(StoreError::LeaseLost)));
    };
    assert_void(taken_over).await;
    assert_eq!(store.experiment(id).await.unwrap().status, Status::Running);
    store.cancel(id).await.unwrap();
    assert_void(cancelled).await;
    assert!(store.generations(id, &EVERYTHING).await.unwrap().items.is_empty());
}

#[tokio::test]
async fn a_takeover_replaces_the_history_and_never_reuses_an_event_number() {
    let fixture = Fixture::new().await;
    let (store, id) = (&fixture.store, fixture.submit().await);
    store.report(fixture.claim(Duration::ZERO).await, &report(0..3)).await.unwrap();
    let seen = store.events(id, 0).await.unwrap().unwrap().last().unwrap().number;
    store.report(fixture.claim(LONG).await, &report(0..2)).await.unwrap();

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
        fixture.claim(Duration::ZERO).await;
    }
    assert!(store.claim(LONG).await.unwrap().is_none());
    let experiment = store.experiment(id).await.unwrap();
    assert_eq!(experiment.status, Status::Failed);
    assert!(experiment.error.unwrap().contains("died 5 times"));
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
    let mut transaction = fixture.store.database.begin().await.unwrap();
    sqlx::query("UPDATE experiments SET params = '{}'").execute(&mut *transaction).await.unwrap();
    transaction.commit().await.unwrap();
    let job = fixture.store.claim(LONG).await.unwrap().unwrap();
    assert!(matches!(job.params, Err(StoreError::Damaged("params"))));
}

#[tokio::test]
async fn only_old_files_without_a_record_are_collected() {
    let fixture = Fixture::new().await;
    let (store, kept) = (&fixture.store, fixture.store.dataset_file(fixture.dataset.id));
    let [old, young] = [(); 2].map(|()| store.dataset_file(Id::fresh()));
    let abandoned = fixture.folder.path().join("staging/abandoned");
    std::fs::write(&young, "").unwrap();
    for path in [&kept, &old, &abandoned] {
        std::fs::File::create(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    assert_eq!(store.collect_orphans().await.unwrap(), 2);
    assert_eq!([kept, young, old, abandoned].map(|path| path.exists()), [true, true, false, false]);
}

#[tokio::test]
async fn every_file_is_private_to_its_owner() {
    let fixture = Fixture::new().await;
    let top = std::fs::read_dir(fixture.folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = top.chain([fixture.store.dataset_file(fixture.dataset.id)]).collect();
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
