//! Stored files: datasets, models and stashed learners, in the data folder, a shared folder or a bucket.
//! A file that has its name is whole, and never changes. In a folder it is synced, renamed and then read in place.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use xxhash_rust::xxh3::Xxh3Default;

use super::data_folder::DataFolder;
use super::database::Record;
use super::objects::{BlobUrl, Objects};
use super::staging::{LocalFile, Staged, Staging};
use super::{Dataset, Id, Result, SavedModel, StoreError};

/// The staging folder beside the shelves of a shared folder, from which a file can be renamed onto them.
const INCOMING: &str = "incoming";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shelf {
    Datasets,
    Models,
    /// A model's held-out predictions, under the model's id.
    Predictions,
    Learners,
    /// What the points of an experiment's latency front are made from.
    Fronts,
    /// One file, whose name says which database the others belong to.
    Installation,
}

impl Shelf {
    /// All that hold users' data.
    pub const ALL: &[Self] = &[Self::Datasets, Self::Models, Self::Predictions, Self::Learners, Self::Fronts];
    /// Those that can have a file under a model's id.
    pub const OF_A_MODEL: &[Self] = &[Self::Models, Self::Predictions];

    pub fn name(self) -> &'static str {
        match self {
            Self::Datasets => "datasets",
            Self::Models => "models",
            Self::Predictions => "predictions",
            Self::Learners => "learners",
            Self::Fronts => "fronts",
            Self::Installation => "installation",
        }
    }

    /// The table in which each of its files has a record, by `id`.
    pub fn table(self) -> &'static str {
        match self {
            Self::Datasets => "datasets",
            Self::Models | Self::Predictions => "models",
            Self::Learners => "stashed_learners",
            Self::Fronts => "fronts",
            Self::Installation => "installation",
        }
    }

    /// The kind of record that is lost without such a file, and holds its checksum. Other files may be absent.
    pub fn vital_to(self) -> Option<&'static str> {
        match self {
            Self::Datasets => Some(Dataset::KIND),
            Self::Models => Some(SavedModel::KIND),
            _ => None,
        }
    }

    pub fn key(self, id: Id) -> Key {
        format!("{}/{id}", self.name()).into()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Blobs {
    pub data_folder: Arc<DataFolder>,
    /// What messages call the place.
    pub place: Arc<str>,
    pub objects: Objects,
    /// Where the shelves are, unless in a bucket.
    pub root: Option<Arc<Path>>,
    staging: Arc<Staging>,
}

impl Blobs {
    /// With no `url` the files are in the data folder. A bucket is not asked anything yet.
    pub fn open(data_folder: &Path, url: Option<&str>) -> Result<Self> {
        Self::beside(Arc::new(DataFolder::open(data_folder)?), url)
    }

    pub fn beside(data_folder: Arc<DataFolder>, url: Option<&str>) -> Result<Self> {
        let own = data_folder.staging.clone();
        let (objects, root, staging) = match url.map(BlobUrl::parse).transpose()? {
            None => (shelves_in(&data_folder.path, &own)?, Some(data_folder.path.as_path().into()), own),
            Some(BlobUrl::Folder(root)) => {
                let staging = Arc::new(Staging::Shared(root.join(INCOMING)));
                let objects = shelves_in(&root, &staging);
                let objects = objects.map_err(|error| match error {
                    StoreError::Io(error) => StoreError::Storage(format!("{}: {error}", root.display())),
                    other => other,
                });
                (objects?, Some(root.into()), staging)
            }
            Some(BlobUrl::Bucket { name, prefix }) => (Objects::in_bucket(&name, prefix)?, None, own),
        };
        Ok(Self { place: url.unwrap_or("the data folder").into(), data_folder, objects, root, staging })
    }

    pub fn stage(&self) -> io::Result<Staged> {
        self.staging.stage()
    }

    /// Removes the temporary files that a crash left, and counts them.
    pub async fn clear_staging(&self) -> io::Result<usize> {
        let (own, other) = (self.data_folder.staging.clone(), self.staging.clone());
        tokio::task::spawn_blocking(move || Ok(own.clear()? + other.clear()?)).await?
    }

    /// On return the file would survive a loss of power.
    pub async fn keep(&self, mut staged: Staged, shelf: Shelf, id: Id) -> Result<()> {
        match &self.root {
            Some(root) => Ok(staged.move_to(&root.join(shelf.name()), &id.to_string()).await?),
            None => self.upload(&staged.flushed_path().await?, shelf, id).await,
        }
    }

    pub async fn write(&self, bytes: &[u8], shelf: Shelf, id: Id) -> Result<()> {
        if self.root.is_none() {
            return self.objects.put(shelf.key(id), bytes).await;
        }
        let mut staged = self.stage()?;
        staged.append(bytes).await?;
        self.keep(staged, shelf, id).await
    }

    pub async fn copy_from(&self, original: &Path, shelf: Shelf, id: Id) -> Result<()> {
        if self.root.is_none() {
            return self.upload(original, shelf, id).await;
        }
        let mut staged = self.stage()?;
        tokio::fs::copy(original, staged.flushed_path().await?).await?;
        self.keep(staged, shelf, id).await
    }

    async fn upload(&self, file: &Path, shelf: Shelf, id: Id) -> Result<()> {
        self.objects.put(shelf.key(id), tokio::fs::File::open(file).await?).await
    }

    /// None if there is no such file.
    pub async fn fetch(&self, shelf: Shelf, id: Id) -> Result<Option<LocalFile>> {
        if let Some(root) = &self.root {
            let path = root.join(shelf.name()).join(id.to_string());
            return if tokio::fs::try_exists(&path).await? {
                Ok(Some(LocalFile::in_place(path)))
            } else {
                self.absent().await
            };
        }
        let Some(mut parts) = self.parts(shelf, id).await? else { return Ok(None) };
        let mut copy = self.stage()?;
        while let Some(part) = parts.try_next().await? {
            copy.append(&part).await?;
        }
        Ok(Some(LocalFile::copied(copy).await?))
    }

    pub async fn read(&self, shelf: Shelf, id: Id) -> Result<Option<Vec<u8>>> {
        let Some(parts) = self.parts(shelf, id).await? else { return Ok(None) };
        Ok(Some(parts.map_ok(Vec::from).try_concat().await?))
    }

    /// As [`LocalFile::checksum`] would give it, with no copy made.
    pub async fn checksum(&self, shelf: Shelf, id: Id) -> Result<Option<i64>> {
        let Some(mut parts) = self.parts(shelf, id).await? else { return Ok(None) };
        let mut hasher = Box::<Xxh3Default>::default();
        while let Some(part) = parts.try_next().await? {
            hasher.update(&part);
        }
        Ok(Some(hasher.digest().cast_signed()))
    }

    async fn parts(&self, shelf: Shelf, id: Id) -> Result<Option<BoxStream<'static, Result<Bytes>>>> {
        match self.objects.parts(shelf.key(id)).await? {
            None => self.absent().await,
            parts => Ok(parts),
        }
    }

    /// A server that is starting, or a share that is not mounted, denies every file. That is an outage, not a loss.
    pub async fn absent<T>(&self) -> Result<Option<T>> {
        if self.is_bare(Shelf::Installation).await? {
            return Err(StoreError::Storage(format!("{} shows none of this installation's files", self.place)));
        }
        Ok(None)
    }

    pub async fn is_bare(&self, shelf: Shelf) -> Result<bool> {
        Ok(self.objects.names(shelf.name()).next().await.transpose()?.is_none())
    }

    pub async fn ids(&self, shelf: Shelf) -> Result<Vec<Id>> {
        let names: Vec<String> = self.objects.names(shelf.name()).try_collect().await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// On return a loss of power would not bring the file back, so its row can go.
    pub async fn remove(&self, shelf: Shelf, id: Id) -> Result<()> {
        self.objects.remove(&shelf.key(id)).await?;
        if let Some(root) = &self.root {
            tokio::fs::File::open(root.join(shelf.name())).await?.sync_all().await?;
        }
        Ok(())
    }
}

/// Creates those that are absent.
fn shelves_in(root: &Path, staging: &Staging) -> Result<Objects> {
    let shelves = Shelf::ALL.iter().chain([&Shelf::Installation]).map(|shelf| root.join(shelf.name()));
    for folder in shelves.chain([staging.folder().to_owned()]) {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    File::open(root)?.sync_all()?;
    Objects::in_folder(root)
}
