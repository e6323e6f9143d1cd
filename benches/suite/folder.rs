//! A suite on disk. `manifest.json` lists `{name, target}`; each dataset has `NAME/train.csv.gz` and
//! `NAME/test.csv.gz`; and `peers.jsonl`, if there is one, has lines of `{peer, dataset, error, fit_s}`.

use std::fs::File;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use serde::Deserialize;

use crate::Result;

#[derive(Deserialize)]
pub struct Dataset {
    pub name: String,
    pub target: String,
}

#[derive(Deserialize)]
pub struct PeerResult {
    peer: String,
    dataset: String,
    /// 1 − AUC for two classes, and log loss for more.
    pub error: f64,
    pub fit_s: f64,
}

pub struct Suite {
    folder: PathBuf,
    pub datasets: Vec<Dataset>,
    results: Vec<PeerResult>,
}

impl Suite {
    /// With no `names`, every dataset.
    pub fn open(folder: &Path, names: &[String]) -> Result<Self> {
        let manifest = folder.join("manifest.json");
        let manifest = std::fs::read(&manifest).map_err(|error| format!("{}: {error}", manifest.display()))?;
        let mut datasets: Vec<Dataset> = serde_json::from_slice(&manifest)?;
        if let Some(name) = names.iter().find(|name| datasets.iter().all(|dataset| dataset.name != **name)) {
            return Err(format!("the manifest has no dataset {name}").into());
        }
        datasets.retain(|dataset| names.is_empty() || names.contains(&dataset.name));
        let peers = folder.join("peers.jsonl");
        let lines = if peers.exists() { std::fs::read(peers)? } else { Vec::new() };
        let results = serde_json::Deserializer::from_slice(&lines).into_iter().collect::<serde_json::Result<_>>()?;
        Ok(Self { folder: folder.into(), datasets, results })
    }

    pub fn peers(&self) -> Vec<&str> {
        let mut peers: Vec<_> = self.results.iter().map(|result| result.peer.as_str()).collect();
        peers.sort_unstable();
        peers.dedup();
        peers
    }

    /// The latest, if the peer was measured more than once.
    pub fn result(&self, peer: &str, dataset: &str) -> Option<&PeerResult> {
        self.results.iter().rfind(|result| result.peer == peer && result.dataset == dataset)
    }

    pub fn training_file(&self, dataset: &Dataset) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.folder.join(&dataset.name).join("train.csv.gz"))?)
    }

    /// The test rows as CSV without their target, which the server never sees, and the target.
    pub fn test_rows(&self, dataset: &Dataset) -> Result<(Vec<u8>, Vec<String>)> {
        let file = File::open(self.folder.join(&dataset.name).join("test.csv.gz"))?;
        let mut reader = csv::Reader::from_reader(MultiGzDecoder::new(file));
        let headings = reader.headers()?.clone();
        let target = headings.iter().position(|name| name == dataset.target).ok_or("the test rows have no target")?;
        let (mut writer, mut labels) = (csv::Writer::from_writer(Vec::new()), Vec::new());
        for record in std::iter::once(Ok(headings)).chain(reader.records()) {
            let record = record?;
            writer.write_record(record.iter().enumerate().filter(|(at, _)| *at != target).map(|(_, cell)| cell))?;
            labels.push(record[target].to_owned());
        }
        Ok((writer.into_inner()?, labels.split_off(1)))
    }
}
