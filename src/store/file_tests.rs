//! Stored files in each kind of place. The bucket is under MENAGERIE_TEST_BLOB_URL; without that,
//! a folder is put through the code for buckets.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::blobs::Shelf;
use super::objects::PART_BYTES;
use super::*;
use crate::data::{self, Limits, ReadOptions, Source};

const DATASETS: &[Shelf] = &[Shelf::Datasets];

struct Place {
    folder: TempDir,
    location: Location,
    store: Store,
}

impl Place {
    async fn new(url: impl FnOnce(&Path) -> Option<String>) -> Self {
        let folder = tempfile::Builder::new().prefix("a b%20?#é").tempdir().unwrap();
        let location = Location { blobs: url(folder.path()), ..tests::location(&folder.path().join("data")).await };
        Self { store: Store::open(location.clone()).await.unwrap(), folder, location }
    }

    async fn shared_folder() -> Self {
        Self::new(|folder| Some(Url::from_file_path(folder.join("shared")).unwrap().into())).await
    }

    async fn bucket() -> Self {
        let url = std::env::var("MENAGERIE_TEST_BLOB_URL").ok();
        let mut place = Self::new(|_| url.map(|url| format!("{url}/{}", Id::fresh()))).await;
        place.store.blobs.root = None;
        place
    }

    async fn each() -> [Self; 3] {
        [Self::new(|_| None).await, Self::shared_folder().await, Self::bucket().await]
    }

    async fn upload(&self, content: &[u8]) -> Id {
        let options = ReadOptions::default();
        let profile = data::profile(Source::Bytes(b"a,b\n1,2\n3,4\n"), &options, &Limits::default()).unwrap();
        let mut file = self.store.stage().unwrap();
        file.append(content).await.unwrap();
        self.store.add_dataset("table", file, &options, &profile).await.unwrap()
    }

    async fn datasets(&self) -> Vec<Id> {
        self.store.blobs.ids(Shelf::Datasets).await.unwrap()
    }

    fn temporary_files(&self) -> usize {
        self.location.folder.join("staging").read_dir().unwrap().count()
    }

    async fn let_two_hours_pass(&self) {
        let mut transaction = self.store.database.begin().await.unwrap();
        sqlx::query("UPDATE loose_files SET since = since - 7200000").execute(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
    }
}

#[tokio::test]
async fn a_file_of_any_size_comes_back_whole_and_leaves_nothing_behind() {
    let mut large = vec![0; 2 * PART_BYTES + 1];
    StdRng::seed_from_u64(1).fill_bytes(&mut large);
    for place in Place::each().await {
        let Place { store, .. } = &place;
        for content in [&large[..0], &large[..9], &large[..PART_BYTES], &large] {
            let id = place.upload(content).await;
            let file = store.checked_dataset_file(id).await.unwrap();
            store.collect_orphans().await.unwrap();
            assert!(std::fs::read(&file).unwrap() == content);
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
            assert!(store.blobs.read(Shelf::Datasets, id).await.unwrap().unwrap() == content);
            assert_eq!(store.blobs.checksum(Shelf::Datasets, id).await.unwrap(), Some(xxh3_64(content).cast_signed()));
            drop(file);
            store.delete_dataset(id).await.unwrap();
            assert_eq!((place.datasets().await.len(), place.temporary_files()), (0, 0));
        }
        assert_eq!(store.collect_orphans().await.unwrap(), 0);
    }
}

#[tokio::test]
async fn a_changed_or_missing_file_is_damage_but_a_place_that_shows_nothing_is_an_outage() {
    for place in Place::each().await {
        let (store, id) = (&place.store, place.upload(b"content").await);
        let fault = async || store.checked_dataset_file(id).await.err().unwrap();
        store.blobs.write(b"changed", Shelf::Datasets, id).await.unwrap();
        assert!(matches!(fault().await, StoreError::DamagedFile { .. }));
        store.blobs.remove(Shelf::Datasets, id).await.unwrap();
        assert!(matches!(fault().await, StoreError::DamagedFile { .. }));
        store.blobs.remove(Shelf::Installation, store.check_paired().await.unwrap()).await.unwrap();
        assert!(fault().await.may_pass());
        if let Some(root) = &store.blobs.root {
            std::fs::create_dir(root.join("datasets").join(id.to_string())).unwrap();
            assert!(fault().await.may_pass(), "a file that cannot be read is no more lost than one that is absent");
        }
    }
}

#[tokio::test]
async fn a_file_is_collected_only_after_a_long_wait_and_can_then_never_have_a_record() {
    for place in Place::each().await {
        let (place, store) = (&place, &place.store);
        let (kept, unknown) = (place.upload(b"content").await, Id::fresh());
        store.blobs.write(b"of a later state of the database", Shelf::Datasets, unknown).await.unwrap();
        let slow = |id| async move {
            store.blobs.write(b"content", Shelf::Datasets, id).await?;
            assert_eq!((store.collect_orphans().await?, place.datasets().await.len()), (0, 3));
            place.let_two_hours_pass().await;
            assert_eq!((store.collect_orphans().await?, place.datasets().await.len()), (1, 2));
            store.blobs.write(b"a write that lands late", Shelf::Datasets, id).await?;
            loose::adopt(&mut store.database.begin().await?, id).await
        };
        assert!(store.with_new_files(DATASETS, slow).await.unwrap_err().may_pass());
        let left = place.datasets().await;
        assert!(left.len() == 2 && left.contains(&kept) && left.contains(&unknown));
    }
}

#[tokio::test]
async fn a_file_stays_if_a_commit_that_was_given_up_on_lands_after_all() {
    let place = Place::bucket().await;
    let store = &place.store;
    let given_up = |id| async move {
        store.blobs.write(b"content", Shelf::Datasets, id).await?;
        let mut transaction = store.database.begin().await?;
        sqlx::query("INSERT INTO datasets VALUES ($1, '', 0, 0, '', '', 0)")
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        loose::adopt(&mut transaction, id).await?;
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(200)).await;
            transaction.commit().await.unwrap();
        });
        Err(io::Error::other("the connection broke").into())
    };
    assert!(store.with_new_files(DATASETS, given_up).await.is_err());
    assert_eq!(place.datasets().await.len(), 1);
}

#[tokio::test]
async fn a_deletion_that_is_cut_short_is_finished_later() {
    for place in Place::each().await {
        let id = place.upload(b"content").await;
        place.store.faults.fail_at(2);
        assert!(place.store.delete_dataset(id).await.is_err());
        assert_eq!(place.datasets().await, [id]);
        assert_eq!((place.store.collect_orphans().await.unwrap(), place.datasets().await.len()), (1, 0));
    }
}

#[tokio::test]
async fn a_start_clears_the_temporary_files_that_nobody_can_be_using() {
    let place = Place::shared_folder().await;
    let paths = ["data/staging/left", "shared/incoming/old", "shared/incoming/young"];
    let paths = paths.map(|path| place.folder.path().join(path));
    let files = paths.each_ref().map(|path| File::create(path).unwrap());
    files[1].set_modified(SystemTime::UNIX_EPOCH).unwrap();
    Store::open(place.location.clone()).await.unwrap();
    assert_eq!(paths.map(|path| path.exists()), [false, false, true]);
}

#[tokio::test]
async fn a_database_and_a_place_that_are_not_a_pair_are_refused() {
    let [ours, theirs] = [Place::shared_folder().await, Place::shared_folder().await];
    let (id, blobs) = (ours.upload(b"content").await, ours.location.blobs.clone());
    let strangers = [
        Location { blobs: blobs.clone(), ..theirs.location.clone() },
        Location { blobs: blobs.clone(), ..theirs.folder.path().join("new").as_path().into() },
        Location { blobs: blobs.map(|url| url + "-mistyped"), ..ours.location.clone() },
        Location { blobs: None, ..ours.location.clone() },
    ];
    for location in strangers {
        assert!(matches!(Store::open(location).await, Err(StoreError::Refused(_))));
    }
    Store::open(ours.location.clone()).await.unwrap().checked_dataset_file(id).await.unwrap();
}

#[tokio::test]
async fn no_two_databases_claim_one_place() {
    for place in Place::each().await {
        let blobs = &place.store.blobs;
        blobs.remove(Shelf::Installation, place.store.check_paired().await.unwrap()).await.unwrap();
        let (first, second) = tokio::join!(blobs.claim(Id::fresh()), blobs.claim(Id::fresh()));
        assert!(first.is_err() || second.is_err());
    }
}
