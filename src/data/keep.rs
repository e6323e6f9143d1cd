//! The columns that a user wants to see again beside the predictions, such as a patient's id.

use super::cell::trim;

/// Names, none of them twice.
#[derive(Clone, Debug, Default)]
pub struct Keep(Vec<String>);

impl Keep {
    /// Each list is a line of CSV: commas separate the names, and a name that has one is in double quotes.
    pub fn new(lists: &[impl AsRef<str>]) -> Self {
        let mut names: Vec<String> = Vec::new();
        for list in lists {
            let mut reader =
                csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(list.as_ref().as_bytes());
            for record in reader.records().flatten() {
                for name in record.iter().map(trim) {
                    if !name.is_empty() && !names.iter().any(|other| other == name) {
                        names.push(name.to_owned());
                    }
                }
            }
        }
        Self(names)
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }
}
