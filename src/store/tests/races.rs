//! Several processes at one store at once, each with connections of its own, and what two databases must do alike.

use std::collections::{BTreeSet, HashSet};

use futures_util::future::{join_all, try_join_all};

use super::*;

const PROCESSES: usize = 6;

impl Fixture {
    async fn processes(&self) -> Vec<Store> {
        try_join_all((0..PROCESSES).map(|_| Store::open(self.location.clone()))).await.unwrap()
    }

    fn params(&self) -> Params {
        Params::resolve(self.settings().as_object().unwrap().clone(), &self.dataset.profile).unwrap()
    }

    /// The status in each event, once the events are found to be numbered from 1 with no gap.
    async fn statuses(&self, id: Id) -> Vec<String> {
        let events = self.store.events(id, 0).await.unwrap().unwrap();
        assert!(events.iter().map(|event| event.number).eq(1..=events.len() as i64), "{events:?}");
        events.iter().map(|event| event.data.parse::<Value>().unwrap()["status"].as_str().unwrap().into()).collect()
    }

    /// A model's record, with no file.
    async fn add_model(&self) -> Id {
        let (id, mut transaction) = (Id::fresh(), self.store.database.begin().await.unwrap());
        let query = "INSERT INTO models (id, bytes, checksum, summary, created_at) VALUES ($1, 0, 0, '{}', 0)";
        sqlx::query(query).bind(id).execute(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
        id
    }
}

#[tokio::test]
async fn every_experiment_is_claimed_once() {
    let fixture = Fixture::new().await;
    let sweep = fixture.submit_sweep(60).await;
    let drain = async |store: Store| {
        let (claimant, mut claimed) = (store.enlist(LONG, 1).unwrap(), Vec::new());
        while let Some(job) = store.claim(&claimant, &[]).await.unwrap() {
            store.fail(job.lease, "done with").await.unwrap();
            claimed.push(job.lease.experiment);
        }
        claimed
    };
    let claimed = join_all(fixture.processes().await.into_iter().map(drain)).await.concat();
    assert_eq!((claimed.len(), HashSet::<&Id>::from_iter(&claimed).len()), (60, 60));
    for member in fixture.store.sweep_members(sweep).await.unwrap() {
        assert_eq!(fixture.statuses(member.id).await, ["queued", "running", "failed"]);
    }
}

#[tokio::test]
async fn a_lapsed_lease_is_taken_back_once() {
    let fixture = Fixture::new().await;
    let (id, stores) = (fixture.submit().await, fixture.processes().await);
    fixture.claim(Duration::ZERO).await;
    let claimants = Vec::from_iter(stores.iter().map(|store| store.enlist(LONG, 1).unwrap()));
    let claims = stores.iter().zip(&claimants).map(|(store, claimant)| store.claim(claimant, &[]));
    assert_eq!(try_join_all(claims).await.unwrap().iter().flatten().count(), 1);
    assert_eq!(fixture.statuses(id).await, ["queued", "running", "queued", "running"]);
}

#[tokio::test]
async fn a_dead_workers_experiment_does_not_wait_behind_its_own_sweep() {
    let fixture = Fixture::new().await;
    fixture.submit_sweep(3).await;
    fixture.claim(LONG).await;
    let orphan = fixture.crash().await[0].experiment;
    assert_eq!(fixture.try_claim().await.unwrap().experiment, orphan);
    assert!(fixture.try_claim().await.is_none());
}

#[tokio::test]
async fn an_experiment_that_is_cancelled_as_it_ends_ends_once() {
    let fixture = Fixture::new().await;
    let (owner, worker) = (Store::open(fixture.location.clone()).await.unwrap(), &fixture.store);
    for round in 0..24 {
        let sweep = fixture.submit_sweep(1).await;
        let lease = fixture.claim(LONG).await;
        // The worker's transaction is open when the owner's begins, and commits at a different point of it each time.
        let (mut ending, _) = worker.begin_under(lease).await.unwrap();
        experiments::end(&mut ending, lease.experiment, Status::Failed, None).await.unwrap();
        let end = async {
            tokio::time::sleep(Duration::from_millis(round)).await;
            ending.commit().await.unwrap();
        };
        let cancel = async {
            if round % 2 == 0 { owner.cancel(lease.experiment).await } else { owner.cancel_sweep(sweep).await }
        };
        assert!(matches!(tokio::join!(end, cancel).1, Err(StoreError::Conflict(_))));
        assert_eq!(fixture.statuses(lease.experiment).await, ["queued", "running", "failed"]);
    }
}

#[tokio::test]
async fn the_limit_on_the_queue_and_a_key_hold_across_processes() {
    let fixture = Fixture::new().await;
    let (stores, params) = (fixture.processes().await, fixture.params());
    let admitted = async |handle: &dyn Fn(Store) -> Store| {
        let submit = async |store: &Store| handle(store.clone()).submit(fixture.dataset.id, &params).await;
        join_all(stores.iter().map(submit)).await.iter().flatten().count()
    };
    let key = RequestKey { key: Digest::of("key"), fingerprint: Digest::of("request") };
    assert_eq!(admitted(&|store| store.with_key(key.clone())).await, 1);
    assert_eq!(admitted(&|store| store.with_max_queue(3)).await, 2);
}

#[tokio::test]
async fn no_move_of_an_alias_is_lost() {
    let fixture = Fixture::new().await;
    let (stores, name) = (fixture.processes().await, AliasName::try_from("live".to_owned()).unwrap());
    let models = join_all(stores.iter().map(|_| fixture.add_model())).await;
    try_join_all(stores.iter().zip(&models).map(|(store, &model)| store.set_alias(&name, model))).await.unwrap();
    let AliasHistory { alias, history } = fixture.store.alias("live").await.unwrap();
    assert_eq!(history.len(), PROCESSES);
    assert_eq!(fixture.store.alias_targets().await.unwrap()["live"], alias.model_id);
}

#[tokio::test]
async fn names_sort_by_their_bytes_and_nul_is_only_a_character() {
    let fixture = Fixture::new().await;
    let (store, model, id) = (&fixture.store, fixture.add_model().await, fixture.submit().await);
    for name in ["b", "a_b", "B", "a-c"] {
        store.set_alias(&name.to_owned().try_into().unwrap(), model).await.unwrap();
    }
    let page = store.aliases(&PageRequest { limit: 9, after: Some("A\0".into()) }).await.unwrap();
    assert_eq!(Vec::from_iter(page.items.iter().map(|alias| &alias.name)), ["B", "a-c", "a_b", "b"]);
    assert!(matches!(store.alias("b\0").await, Err(StoreError::NoAlias(_))));
    assert!(matches!(store.delete_alias("b\0").await, Err(StoreError::NoAlias(_))));
    store.fail(fixture.claim(LONG).await, "the cell `a\0b`").await.unwrap();
    assert_eq!(store.experiment(id).await.unwrap().error.unwrap(), "the cell `a\u{fffd}b`");
}

#[tokio::test]
async fn a_notice_reaches_every_process_that_it_can() {
    let fixture = Fixture::new().await;
    let other = Store::open(fixture.location.clone()).await.unwrap();
    let mut queued = if other.is_shared() { &other } else { &fixture.store }.subscribe(Notice::Queued);
    // The first may be sent before the other is listening.
    let submit = async {
        for _ in 0..600 {
            fixture.submit().await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        () = queued.wait(LONG) => {}
        () = submit => panic!("no notice came"),
    }
}

#[test]
fn both_databases_have_the_same_tables_columns_and_indexes() {
    let outline = |migrator: sqlx::migrate::Migrator| {
        let (mut table, mut parts) = (String::new(), BTreeSet::new());
        for line in migrator.iter().flat_map(|migration| migration.sql.as_str().lines()) {
            let line = line.split("--").next().unwrap().replace("BYTEA", "BLOB").replace(',', " ");
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["CREATE", "TABLE", name, ..] => table = name.into(),
                ["CREATE", "INDEX" | "UNIQUE", ..] => drop(parts.insert(line.trim().to_owned())),
                [name, kind @ ("TEXT" | "BIGINT" | "BLOB"), ..] => {
                    parts.insert(format!("{table}.{name} {kind} {}", line.contains("NOT NULL")));
                }
                _ => {}
            }
        }
        parts
    };
    let on_sqlite = outline(sqlx::migrate!("migrations/sqlite"));
    assert!(on_sqlite.contains("experiments.turn BIGINT true"));
    assert_eq!(on_sqlite, outline(sqlx::migrate!("migrations/postgres")));
}
