//! The predictions that an evaluation scored, row by row.

use std::io::Write;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::data::spreadsheet_safe;
use crate::metrics::{Predictions, Truth};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldOut {
    /// Each row's place among the data rows of its file, from 1.
    pub rows: Vec<u32>,
    pub truth: Truth,
    pub predictions: Predictions,
}

impl HeldOut {
    /// The XXH3-64 of the rest, little-endian, and then MessagePack with named fields.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = rmp_serde::to_vec_named(self).expect("predictions are plain data, written to memory");
        [xxh3_64(&body).to_le_bytes().as_slice(), &body].concat()
    }

    /// None if they are damaged. Such files are never imported, so one with the right checksum is sound.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.split_first_chunk()?;
        (u64::from_le_bytes(*checksum) == xxh3_64(body)).then(|| rmp_serde::from_slice(body).ok())?
    }

    /// The columns are `row`, `actual`, `label`, `probability_CLASS` for each class, and `weight` unless all are 1.
    pub fn write_csv(&self, classes: &[String], output: impl Write) -> csv::Result<()> {
        let Self { rows, truth, predictions } = self;
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(output);
        let is_weighted = truth.weights.iter().any(|&weight| weight != 1.0);
        let headings = classes.iter().map(|class| format!("probability_{class}"));
        let headings: Vec<_> = headings.chain(is_weighted.then(|| "weight".to_owned())).collect();
        writer.serialize((["row", "actual", "label"], headings))?;
        let (names, mut numbers): (Vec<_>, _) =
            (classes.iter().map(|class| spreadsheet_safe(class)).collect(), Vec::new());
        for (at, row) in rows.iter().enumerate() {
            numbers.clear();
            numbers.extend(predictions.probabilities.row(at).chain(is_weighted.then(|| truth.weights[at])));
            let [actual, label] = [truth.labels[at], predictions.labels[at]].map(|class| &names[class as usize]);
            writer.serialize((row, actual, label, &numbers))?;
        }
        Ok(writer.flush()?)
    }
}
